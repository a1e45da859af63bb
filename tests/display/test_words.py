import numpy as np
import pytest
from scipy import sparse

import semfeat as sf
from semfeat.course.feature_figures import _MAX_MATRIX_SHAPE, plot_counts
from semfeat.display.gallery import MAX_DRAWN_REGIONS
from semfeat.display.style import encode_figure
from semfeat.display.words import PatchSample, full_contrast, plot_word
from tests.controls import move_controls


@pytest.fixture(scope="module")
def fitted_models():
    images = sf.load_images("sample")[::27]
    return images, sf.VisualWords(n_words=[20, 10], n_jobs=1).fit(images)


@pytest.mark.slow
def test_controls_redraw_without_modifying_model(fitted_models):
    images, words = fitted_models
    before = [centres.copy() for centres in words.centres_]
    widget = sf.explore_vocabulary(images, words, sizes=(6, 90, 100_000))
    assert widget.controls["size"].options == (6, 30, 90)  # too few regions for the last
    assert move_controls(widget) == {"word", "size"}
    assert all(map(np.array_equal, before, words.centres_))


@pytest.mark.slow
def test_images_without_regions_are_drawn(fitted_models):
    widget = sf.explore_vocabulary([np.zeros((40, 40), np.uint8)], fitted_models[1])
    assert move_controls(widget) == {"word"}
    with pytest.raises(ValueError, match="no images"):
        sf.explore_vocabulary([], fitted_models[1])


@pytest.mark.slow
def test_drawn_regions_match_count_matrix(fitted_models):
    images, words = fitted_models
    sample, column = PatchSample(images, words), words.transform(images).toarray()[:, 3]
    left, right = plot_word(sample, sample.assign_words(words) == 3).axes
    assert f"{column.sum()} patches in {np.count_nonzero(column)} of 6" in left.get_title()
    assert len(right.collections[0].get_paths()) == column.max()


@pytest.mark.slow
def test_drawn_regions_are_capped(fitted_models):
    sample = PatchSample(*fitted_models)
    right = plot_word(sample, np.ones(len(sample.image_indices), bool)).axes[1]
    assert len(right.collections[0].get_paths()) == MAX_DRAWN_REGIONS
    assert f"{MAX_DRAWN_REGIONS} of {np.bincount(sample.image_indices).max()}" in right.get_title()


def test_full_contrast_stretches_patches_and_handles_flat_patch():
    patches = np.array([[[10, 20], [40, 60]], [[7, 7], [7, 7]]], np.uint8)
    assert full_contrast(patches).tolist() == [[[0, 51], [153, 255]], [[0, 0], [0, 0]]]


def test_counts_are_sorted_into_blocks():
    counts = sparse.csr_matrix([[0, 5], [4, 0], [0, 3], [2, 0]])
    figure = plot_counts(counts, [r"$\nope$", None, r"$\nope$", None])
    assert figure.axes[0].images[0].get_array().tolist() == [[5, 0], [3, 0], [0, 4], [0, 2]]
    assert figure.axes[0].get_yticklabels()[1].get_text() == "unlabelled"
    assert encode_figure(figure)[1]  # mathtext would raise


@pytest.mark.slow
def test_large_count_matrix_is_subsampled():
    counts = sparse.random(3000, 2000, 0.001, "csr", random_state=0)
    matrix = plot_counts(counts, np.arange(3000) % 100).axes[0].images[0].get_array()
    assert np.less_equal(matrix.shape, _MAX_MATRIX_SHAPE).all()
