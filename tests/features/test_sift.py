import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from semfeat import HarrisAffine, Regions, describe, normalised_patches
from semfeat.features.repeatability import warp_regions
from semfeat.features.sift import compute_orientation


def compute_naive_sift(image, centre, frame):
    """Lowe's descriptor, a sample at a time, for a region small enough to use the finest level."""
    ticks = (np.arange(26) - 12.5) / 4
    x, y = centre[:, None, None] + np.einsum("ij,jkl", frame, np.array(np.meshgrid(ticks, ticks)))
    blurred = ndimage.gaussian_filter(image.astype(float), np.sqrt(0.75))
    patch = ndimage.map_coordinates(blurred, [y, x], order=1)
    gy, gx = (g[1:-1, 1:-1] for g in np.gradient(patch))
    histogram = np.zeros((4, 4, 8))
    for i, j in itertools.product(range(24), repeat=2):
        v, u = (i - 11.5) / 6, (j - 11.5) / 6
        vote = np.hypot(gx[i, j], gy[i, j]) * np.exp(-(u * u + v * v) / 8)
        angle = np.arctan2(gy[i, j], gx[i, j]) / (np.pi / 4)
        offsets = v + 1.5 - np.arange(4), u + 1.5 - np.arange(4), (angle - np.arange(8) + 4) % 8 - 4
        histogram += vote * np.einsum(
            "i,j,k", *(np.maximum(0, 1 - abs(offset)) for offset in offsets)
        )
    clipped = np.minimum(histogram.ravel() / np.linalg.norm(histogram), 0.2)
    return clipped / np.linalg.norm(clipped)


def test_descriptors_equal_the_definition(scene):
    image, regions = scene(0), Regions([[100.3, 80.6]], [[[5, 0], [1.5, 4]]])
    expected = compute_naive_sift(image, regions.centres[0], regions.frames[0])
    np.testing.assert_allclose(describe(image, regions, root=False)[0], expected, atol=2e-3)
    np.testing.assert_allclose(
        describe(image, regions)[0] ** 2, expected / expected.sum(), atol=5e-4
    )


@given(st.floats(0, 2 * np.pi), st.floats(0.01, 500))
def test_orientation_approximates_the_arctangent(angle, length):
    actual = compute_orientation(
        np.float32(length * np.cos(angle)), np.float32(length * np.sin(angle))
    )
    assert abs((actual * 45 - np.degrees(angle) + 180) % 360 - 180) < 0.25


def test_descriptor_is_independent_of_the_batch(scene):
    regions = HarrisAffine().detect(scene(0))
    batch = describe(scene(0), regions)
    for n in 0, 17, len(regions) - 1:
        np.testing.assert_array_equal(describe(scene(0), regions[[n]])[0], batch[n])


def test_descriptors_are_invariant_to_upright_warp_and_illumination(scene):
    image, warp = scene(2), np.array([[1.5, 0, 0], [0.4, 0.9, 0], [0, 0, 1]])
    regions = HarrisAffine().detect(image[:150, :200])
    warped = (cv2.warpPerspective(image, warp, (400, 300)) * 0.6 + 30).astype(np.uint8)
    similarity = describe(image, regions) @ describe(warped, warp_regions(regions, warp)).T
    assert np.median(similarity.diagonal()) > 0.98 and np.median(similarity) < 0.8


def test_normalised_patch_maps_an_ellipse_to_a_disc():
    region = Regions([[100, 100]], [[[20, 0], [8, 10]]])
    points = np.moveaxis(np.mgrid[:200, :200][::-1], 0, -1) - 100
    ellipse = np.linalg.norm(points @ np.linalg.inv(region.frames[0]).T, axis=-1) < 1
    disc = np.hypot(*(np.mgrid[:48, :48] - 23.5)) < 8
    assert np.mean((normalised_patches(ellipse, region, 48)[0] > 127) != disc) < 0.01


@pytest.mark.parametrize("centre", [(5, 5), (-1e6, 1e9)])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (64, 64)])
def test_flat_patch_gives_zeros_at_any_position(shape, centre):
    regions = Regions([centre] * 3, [r * np.eye(2) for r in (0, 3, 1e6)])
    assert not describe(np.full(shape, 201, np.uint8), regions).any()
