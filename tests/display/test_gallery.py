import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

import semfeat as sf
from semfeat.display.gallery import plot_images, plot_patches, plot_regions
from semfeat.display.palette import topic_colour
from semfeat.display.style import encode_figure
from semfeat.features.regions import Regions


def test_ellipses_use_original_coordinates_and_topic_colours():
    frames = np.array([[[100.0, 0], [30, 50]], [[10, 0], [0, 10]]])
    regions = Regions(np.array([[1500.0, 400], [20, 20]]), frames)
    ax = plot_regions(np.zeros((1000, 2000), np.uint8), regions, [7, 2]).axes[0]
    assert ax.get_xlim() == (-0.5, 1999.5) and ax.get_ylim() == (999.5, -0.5)
    (ellipses,) = ax.collections
    on_circle = np.linalg.solve(frames[0], (ellipses.get_paths()[0].vertices - [1500, 400]).T)
    np.testing.assert_allclose(np.linalg.norm(on_circle, axis=0), 1, rtol=1e-5)
    assert [to_hex(c) for c in ellipses.get_edgecolors()] == [topic_colour(7), topic_colour(2)]


def test_thumbnails_accept_any_shape_and_caption():
    images = [np.zeros(shape, np.uint8) for shape in [(1, 1), (2, 500), (400, 20)]]
    figure = plot_images(images, [r"$\x$", "猫\n0.5", 7], columns=2, topics=[0, 1, -1])
    assert len(figure.axes[0].texts) == len(figure.axes[0].artists) + len(figure.axes[0].patches)
    encode_figure(figure)


def test_empty_inputs_are_drawn():
    empty = Regions(np.zeros((0, 2)), np.zeros((0, 2, 2)))
    for figure in (
        plot_regions(np.zeros((9, 9), np.uint8), empty, []),
        plot_images([]),
        plot_patches([np.zeros((0, 8, 8)), np.zeros((2, 8, 8))], ["unused", "used"]),
    ):
        assert encode_figure(figure)[1]


def test_deep_collection_is_drawn_on_one_scale(scene, tmp_path):
    for gain in 10, 40:
        Image.fromarray(gain * scene(0, 64, 64).astype(np.uint16)).save(tmp_path / f"{gain}.png")
    images = sf.load_images(tmp_path)
    dark, bright = np.hsplit(plot_images(images).axes[0].images[0].get_array()[:128], 2)
    assert bright[:, :128].mean() > 3 * dark[:, :128].mean()


@pytest.mark.slow
def test_widget_uses_intensity_range_of_vocabulary(scene):
    images = [gain * scene(0, 90, 90).astype(np.uint16) for gain in (10, 40)]
    words = sf.VisualWords(n_words=2).fit(images)
    plsa = sf.PLSA(2, n_init=1).fit(words.transform(images))
    plot = sf.explore_image(images, words, plsa).plot
    dark, bright = (plot(index).axes[0].images[0].get_array().mean() for index in (0, 1))
    assert bright > 3 * dark
