import numpy as np
import pytest

from semfeat.course.feature_figures import plot_detections, plot_gradients, plot_sift
from semfeat.display.gallery import MAX_DRAWN_REGIONS
from semfeat.features.regions import Regions

IMAGE = np.zeros((40, 60), np.uint8)


def test_gradients_are_sampled_around_point():
    y, x = np.indices(IMAGE.shape)
    scatter = plot_gradients(IMAGE, x, y, {"here": (30, 10)}).axes[1].collections[0]
    assert scatter.get_offsets().mean(axis=0).tolist() == [30, 10]


def test_detections_have_all_centres_and_capped_ellipses():
    regions = Regions(np.arange(600).reshape(300, 2) / 20, [np.eye(2)] * 300)
    (ax,) = plot_detections({"Many": (IMAGE, regions)}).axes
    ellipses, centres = ax.collections
    assert 0 < len(ellipses.get_paths()) <= MAX_DRAWN_REGIONS and len(centres.get_offsets()) == 300
    assert ax.get_title() == f"Many: {len(ellipses.get_paths())} of 300 outlined"


def test_sift_ray_has_cell_origin_and_orientation():
    sums = np.zeros((4, 4, 8))
    sums[0, 3, 2] = 1  # top row, last column, a quarter turn from x: down
    figure = plot_sift(IMAGE, Regions([30, 20], np.eye(2)), IMAGE[:24, :24], sums)
    rays = figure.axes[2].collections[0].get_segments()
    assert rays[sums.argmax()] == pytest.approx(np.array([[3.5, 0.5], [3.5, 1]]))
