import numpy as np
import pytest

import semfeat as sf
from semfeat.display.warp import _match_regions, _select_stable_regions, plot_warp, warp_image
from tests.controls import move_controls


@pytest.fixture(scope="module")
def grey():
    return sf.read_image(sf.load_images("sample")[43])


def get_distances(figure):
    texts = [label.get_text().split()[1] for label in figure.axes[2].get_yticklabels()]
    return [float(text) for text in texts if text != "lost"]


@pytest.mark.slow
def test_controls_redraw(grey):
    widget = sf.explore_warp(grey)
    assert move_controls(widget) == set(widget.controls)


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (60, 80)])
@pytest.mark.slow
def test_image_without_regions_is_drawn(shape):
    widget = sf.explore_warp(np.full(shape, 90, np.uint8), {"MSER": sf.MSER()})
    widget.controls["degrees"].value = 90
    assert widget.picture.value and widget.status.value == ""


def test_homography_maps_pixel_coordinates():
    image = np.zeros((41, 61), np.uint8)
    image[15, 40] = 255
    warped, homography = warp_image(image, np.array([[2, 0], [1, 1]]))
    assert (homography @ [40, 15, 1]).tolist() == [50, 25, 1]
    assert warped[25, 50] == 255


def test_region_matches_by_overlap():
    expected = sf.Regions([[20, 20], [80, 80]], [5 * np.eye(2)] * 2)
    detected = sf.Regions([[20, 20]] * 2, [10 * np.eye(2), 5 * np.eye(2)])
    indices, errors = _match_regions(expected, detected)
    assert indices[0] == 1
    assert errors == pytest.approx([0, 1], abs=0.01)


@pytest.mark.slow
def test_descriptors_are_invariant_to_shear_but_not_rotation(grey):
    detector = sf.HarrisAffine()
    tracked = _select_stable_regions(grey, detector)
    sheared = get_distances(plot_warp(grey, np.array([[0.8, 0], [0.2, 1]]), detector, tracked))
    rotated = get_distances(plot_warp(grey, np.array([[0, 1], [-1, 0]]), detector, tracked))
    assert np.median(sheared) < 0.35 and np.median(rotated) > 0.6
