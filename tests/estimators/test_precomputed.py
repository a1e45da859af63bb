"""The classifier and the clustering, on vectors with planted classes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat.estimators import base
from semfeat.topics.scoring import compute_class_recalls

CENTRES = np.random.default_rng(1234).normal(size=(60, 400))


def make_vectors(labels, seed, noise=3.0):
    return CENTRES[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), 400))


def fit_classifier(vectors, labels, groups=None):
    return sf.ImageClassifier(encoder="precomputed").fit(vectors, labels, groups)


@pytest.mark.slow
@parametrize_with_checks(
    [sf.ImageClassifier(encoder="precomputed"), sf.ImageClustering(encoder="precomputed")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [1500, 6000, 20_000])
@pytest.mark.parametrize(
    "shares", [[0.25] * 4, [0.7, 0.2, 0.095, 0.005], [0.005] * 200], ids=["even", "uneven", "200"]
)
def test_balanced_accuracy_matches_balanced_ridge(shares, row_count):
    rng, classes = np.random.default_rng(7), np.arange(len(shares))
    centres = rng.normal(0, 0.13, (len(shares), 384))
    y = classes.repeat(np.ceil(np.multiply(shares, row_count)).astype(int))
    y_test = classes.repeat(4000 // len(shares))
    X, X_test = rng.normal(centres[y]), rng.normal(centres[y_test])
    expected = RidgeClassifier(class_weight="balanced").fit(X, y).score(X_test, y_test)
    assert fit_classifier(X, y).score(X_test, y_test) >= expected - 0.01


@pytest.mark.parametrize("kernel_size", [40, 100, 2000], ids=["stream", "subsample", "kernel"])
def test_model_is_independent_of_row_order(kernel_size, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", kernel_size)
    classes, groups = np.repeat([0, 1, 2], [120, 30, 6]), np.arange(156) // 3
    X, y = make_vectors(classes, 0), np.where(np.arange(156) % 2, classes, None)
    order, X_test = np.random.default_rng(0).permutation(156), make_vectors(classes, 1)
    np.testing.assert_array_equal(
        fit_classifier(X[order], y[order], groups[order]).predict_proba(X_test),
        fit_classifier(X, y, groups).predict_proba(X_test),
    )


@pytest.mark.slow
def test_memory_is_below_the_size_of_100000_rows():
    y = np.arange(100_000) % 5
    X = np.random.default_rng(0).standard_normal((len(y), 400), np.float32)
    X += CENTRES.astype(np.float32)[y] / 4
    tracemalloc.start()
    model = fit_classifier(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 2 and model.score(X[:1000], y[:1000]) > 0.98


@pytest.mark.parametrize("group_count", [1, 2])
def test_streaming_fit_accepts_few_groups(group_count, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", 20)
    y = np.arange(3).repeat(20)
    model = fit_classifier(make_vectors(y, 0, 1), y, np.arange(60) % group_count)
    assert model.score(make_vectors(y, 1, 1), y) == 1


def test_single_group_does_not_inflate_confidence():
    X, y = make_vectors(np.zeros(40, int), 0), np.arange(40) % 2
    probabilities = fit_classifier(X, y, np.zeros(40)).predict_proba(make_vectors([0] * 100, 1))
    assert probabilities.max(axis=1).mean() < 0.65


def test_more_classes_than_kernel_rows_are_learnt(monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", 50)
    y = np.arange(60).repeat(5)
    assert fit_classifier(make_vectors(y, 0, 1.5), y).score(make_vectors(y, 1, 1.5), y) > 0.97


@pytest.mark.parametrize(
    ("mixed_size", "kernel_size"),
    [(10, 2000), (100, 2000), pytest.param(1000, 2000, marks=pytest.mark.slow), (1000, 300)],
)
def test_mixed_class_of_any_size_matches_balanced_ridge(mixed_size, kernel_size, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", kernel_size)
    classes = np.concatenate([np.arange(4).repeat(10), 4 + np.arange(mixed_size) % 56])
    X, y = make_vectors(classes, 1), classes.clip(0, 4)
    X_test, y_test = make_vectors(classes.repeat(5), 2), y.repeat(5)
    ridge = RidgeClassifier(class_weight="balanced").fit(normalise_l2(X - X.mean(axis=0)), y)
    expected = ridge.predict(normalise_l2(X_test - X.mean(axis=0)))
    predicted = fit_classifier(X, y).predict(X_test)
    assert np.mean(predicted == y_test) >= np.mean(expected == y_test) - 0.01
    recall, ridge_recall = (compute_class_recalls(y_test, p).mean() for p in (predicted, expected))
    assert recall >= ridge_recall - 0.01


def compute_mean_accuracy(unlabelled_classes, label_count):
    y, y_test, scores = np.arange(4).repeat(label_count), np.arange(4).repeat(50), []
    for seed in range(4):
        X = make_vectors(np.concatenate([y, unlabelled_classes]).astype(int), seed, 3.5)
        model = fit_classifier(X, [*y, *[None] * len(unlabelled_classes)])
        scores.append(model.score(make_vectors(y_test, 9, 3.5), y_test))
    return np.mean(scores)


@pytest.mark.parametrize("label_count", [1, 2])
def test_unlabelled_rows_of_the_same_classes_raise_accuracy(label_count):
    assert compute_mean_accuracy([], label_count) < 0.9
    assert compute_mean_accuracy(np.arange(4).repeat(50), label_count) > 0.97


@pytest.mark.parametrize("label_count", [1, 2])
@pytest.mark.parametrize(
    "classes", [np.arange(4, 8).repeat(50), np.zeros(150)], ids=["foreign", "one class"]
)
def test_unrepresentative_unlabelled_rows_keep_accuracy(classes, label_count):
    baseline = compute_mean_accuracy([], label_count)
    assert compute_mean_accuracy(classes, label_count) > baseline - 0.03


def test_singleton_class_does_not_absorb_unlabelled_rows():
    rows = np.arange(91)
    classes = rows // 30
    X = make_vectors(classes, 0, 2) + CENTRES[10 + classes * 3 + rows % 3]
    model = fit_classifier(X, np.where(rows % 30 < 6, classes, None))
    assert model.predict(X).tolist() == classes.tolist()


@pytest.mark.parametrize(("label_count", "kernel_size"), [(2, 99), (5, 99), (20, 99), (40, 50)])
def test_confidence_is_close_to_accuracy(label_count, kernel_size, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", kernel_size)
    y, y_test, errors = np.arange(4).repeat(label_count), np.arange(4).repeat(50), []
    noise = 3.5 * (label_count / 2) ** 0.25
    for seed in range(10):
        model = fit_classifier(make_vectors(y, seed, noise), y)
        p = model.predict_proba(make_vectors(y_test, 99, noise))
        errors.append(p.max(axis=1).mean() - np.mean(p.argmax(axis=1) == y_test))
    assert abs(np.mean(errors)) < 0.1


def test_duplicate_rows_count_once():
    X, y = make_vectors(np.zeros(40, int), 0), np.arange(40) % 2
    X_test = make_vectors(np.zeros(100, int), 1)
    duplicated = fit_classifier(np.tile(X, (2, 1)), np.tile(y, 2)).predict_proba(X_test)
    np.testing.assert_array_equal(duplicated, fit_classifier(X, y).predict_proba(X_test))
    assert duplicated.max(axis=1).mean() < 0.65


def test_zero_vector_is_an_ordinary_vector():
    y = np.arange(2).repeat(20)
    X = np.random.default_rng(0).normal(5.0 * y[:, None], 0.5, (40, 6))
    queries = np.array([np.zeros(6), np.full(6, 1e-6)])
    for model in fit_classifier(X, y), sf.ImageClustering(2, encoder="precomputed").fit(X):
        zero, near_zero = model.predict_proba(queries)
        assert zero == pytest.approx(near_zero, abs=1e-4) and zero.max() > 0.9
    assert sf.ImageSearch(encoder="precomputed").fit(X).search(queries[0], 20)[0].max() < 20


class PixelRowView(BaseEstimator):
    """A view of one row of an image's pixels."""

    share, width = 1, 400

    def __init__(self, row):
        self.row = row

    def draw(self, picture, rng, quota):
        return np.zeros((0, 1))

    def learn(self, sample, seed):
        pass

    def encode(self, picture):
        return normalise_l2(picture.grey[self.row] - 128.0)


@pytest.mark.parametrize("view", range(3))
def test_informative_view_gets_largest_weight(view):
    y = np.arange(3).repeat(10)
    pixels = 5 * np.random.default_rng(1).normal(size=(30, 3, 400))
    pixels[:, view] += CENTRES[y]
    encoder = sf.ImageEncoder([PixelRowView(row) for row in range(3)])
    model = sf.ImageClassifier(encoder=encoder).fit(list((128 + 4 * pixels).astype(np.uint8)), y)
    assert model.view_weights_[view] > np.delete(model.view_weights_, view).max()


def test_ambiguous_cluster_members_get_lower_probabilities():
    X = make_vectors(np.array([*np.arange(3).repeat(30), 50]), 0, 1)
    midpoint = (CENTRES[0] + CENTRES[1]) / 2 + np.random.default_rng(1).normal(size=400)
    model = sf.ImageClustering(3, encoder="precomputed").fit(X := np.vstack([X, midpoint]))
    p = model.predict_proba(X)
    assert p.argmax(axis=1).tolist() == model.labels_.tolist()
    assert p[:90].max(axis=1).min() > 0.9 and p[90:].max() < 0.7


def test_invalid_input_is_refused():
    y = np.arange(4).repeat(10)
    X = pd.DataFrame(make_vectors(y, 0, 1))
    with pytest.raises(ValueError, match="3 features, but .* 400"):
        fit_classifier(X, y).predict(np.eye(3))
    with pytest.raises(ValueError, match="NaN"):
        fit_classifier(X.where(X > 0), y)
    with pytest.raises(ValueError, match="continuous"):
        fit_classifier(X, y + 0.5)
    with pytest.raises(ValueError, match="'deep'"):
        sf.ImageClassifier(encoder="deep").fit([np.eye(9)], ["a"])
