import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semfeat import Regions
from semfeat.features.repeatability import compute_overlap_errors, repeatability, warp_regions

ANGLES = np.linspace(0, 2 * np.pi, 17)
CIRCLE = np.stack([np.cos(ANGLES), np.sin(ANGLES)])


def test_tilted_ellipse_becomes_a_lower_triangular_frame():
    frame = Regions.from_ellipses([[0, 0]], [[1, 0.5, 1]]).frames[0]
    x, y = frame @ CIRCLE
    np.testing.assert_allclose(x * x + 2 * 0.5 * x * y + y * y, 1, rtol=1e-5)
    assert frame[0, 1] == 0


@given(st.floats(0.2, 5), st.floats(-2, 2), st.floats(0.2, 5))
def test_inverse_warp_restores_regions(a, c, d):
    regions = Regions([[30, 40]], [[[a, 0], [c, d]]])
    homography = np.array([[0.9, 0.3, 5], [-0.2, 1.1, 2], [1e-3, 2e-4, 1]])
    restored = warp_regions(warp_regions(regions, homography), np.linalg.inv(homography))
    np.testing.assert_allclose(restored.centres, regions.centres, atol=1e-3)
    np.testing.assert_allclose(restored.frames, regions.frames, atol=1e-3)


def test_resizing_preserves_the_image_centre():
    resized = Regions([[49.5, 24.5]], [np.eye(2)]).resized((50, 100), (200, 400))
    assert resized.centres.tolist() == [[199.5, 99.5]]
    assert resized.radii.tolist() == [4]


def test_overlap_error_of_circles_matches_geometry():
    circles = Regions([[0, 0], [0, 0], [30, 0]], [r * np.eye(2) for r in (30, 60, 30)])
    lens = 2 * np.pi / 3 - np.sqrt(3) / 2
    expected = [0, 0.75, 1 - lens / (2 * np.pi - lens)]
    np.testing.assert_allclose(
        compute_overlap_errors(circles[[0, 0, 0]], circles), expected, atol=0.01
    )


def test_regions_match_one_to_one():
    first = Regions([[50, 50], [50, 50], [150, 150]], [5 * np.eye(2)] * 3)
    second = Regions([[50, 50], [100, 20]], [5 * np.eye(2)] * 2)
    assert repeatability(first, second, np.eye(3), (200, 200), (200, 200)) == 0.5


def test_non_finite_regions_are_rejected():
    with pytest.raises(ValueError, match="finite"):
        Regions([[0, np.nan]], [np.eye(2)])
