import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat.encoders.encoder import _make_named_views
from semfeat.encoders.fisher_views import GridView, RegionView, _sample_by_weight
from semfeat.features.picture import Picture


@pytest.fixture(scope="module")
def greys():
    return [sf.read_image(path) for path in sf.load_images("sample")[::20]]


@pytest.fixture(scope="module")
def encoder(greys):
    return sf.ImageEncoder(_make_named_views("classic")[:2]).fit(greys)


@pytest.mark.parametrize("view_index", [0, 1])
@pytest.mark.slow
def test_vector_is_the_normalised_log_likelihood_gradient(encoder, greys, view_index):
    view = encoder.views_[view_index]
    descriptors, positions, weights, _ = view._get_patches(Picture(greys[0]))
    x = np.hstack([descriptors @ view.axes_, positions])[:, None]
    mean, deviation = view.means_, np.sqrt(view.variances_)
    log_joint = np.log(view.priors_) + stats.norm.logpdf(x, mean, deviation).sum(axis=2)
    posteriors = (special.softmax(log_joint, axis=1) * weights[:, None])[..., None]
    u = (x - mean) / deviation
    spread = view.spread_weight * (posteriors * (u**2 - 1)).sum(axis=0) / np.sqrt(2)
    gradient = np.hstack([(posteriors * u).sum(axis=0), spread])
    expected = np.sign(gradient) * np.abs(gradient) ** 0.6

    actual = encoder.transform(greys[:1]).reshape(2, *expected.shape)[view_index]
    is_used = posteriors.sum(axis=0)[:, 0] > 0.5
    cosines = (normalise_l2(actual) * normalise_l2(expected)).sum(axis=1)
    assert is_used.sum() > 10 and cosines[is_used].min() > 0.99


@given(st.integers(0, 99), st.floats(0, 4))
def test_thinning_keeps_heavy_rows_and_local_weight_sums(seed, thinning):
    weights = np.random.default_rng(seed).random(100).repeat(200) ** 2
    threshold = thinning * weights.mean()
    rows, new_weights = _sample_by_weight(weights, threshold)
    assert set(np.flatnonzero(weights >= threshold)) <= set(rows)
    assert len(rows) * thinning <= 1.01 * len(weights)
    sums = np.bincount(rows // 200, new_weights, 100)
    np.testing.assert_allclose(sums, 200 * weights[::200], atol=4 * threshold + 1e-9)


def test_vector_is_robust_to_size_and_contrast(encoder, greys):
    vectors = encoder.transform(greys)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)
    changed = encoder.transform([cv2.resize(grey, None, fx=3, fy=3) // 2 for grey in greys])
    assert (changed @ vectors.T).argmax(axis=1).tolist() == list(range(len(greys)))


def test_flat_and_narrow_images_keep_their_rows(encoder):
    rng = np.random.default_rng(0)
    strips = [rng.integers(256, size=size, dtype=np.uint8) for size in [(2, 50), (3000, 1)]]
    vectors = encoder.transform([np.full((90, 70), 137, np.uint8), np.zeros((1, 1)), *strips])
    assert np.isfinite(vectors).all()
    assert vectors.any(axis=1).tolist() == [False, False, True, True]


@pytest.mark.slow
def test_custom_views_are_fitted_and_saved(greys, tmp_path):
    grid = GridView(sf.DenseGrid(8), 96, layout=2, focus=0, faint=0.2, n_words=5, n_axes=7)
    encoder = sf.ImageEncoder([grid, RegionView([sf.MSER()], n_words=3, share=0.25)])
    first, second = np.hsplit(encoder.fit_transform(greys), [2 * 5 * 10])
    assert second.shape == (8, 2 * 3 * 64) and not hasattr(grid, "means_")
    np.testing.assert_allclose(np.linalg.norm(second, axis=1), 0.5, atol=1e-4)
    labels = list("aabbccdd")
    sf.save(sf.ImageClassifier(encoder=encoder).fit(greys, labels), tmp_path / "model.npz")
    assert sf.load(tmp_path / "model.npz").score(greys, labels) == 1
    assert sf.ImageClustering(2, encoder=sf.ImageEncoder([grid])).fit(greys).n_clusters_ == 2
