from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from semfeat.topics.scoring import accuracy_interval, knn_accuracy
from semfeat.topics.splits import keep_labels


@pytest.mark.parametrize("k", [1, 3, 9])
def test_knn_accuracy_equals_leave_one_out_vote(k):
    rng = np.random.default_rng(k)
    labels = np.repeat(np.array([-1, 1, None]), 20)
    features = rng.normal(size=(60, 3)) + (labels == 1)[:, None]
    correct = 0
    for row in range(40):
        distances = np.linalg.norm(features[:40] - features[row], axis=1)
        correct += np.sign(labels[distances.argsort()[1 : k + 1]].sum()) == labels[row]
    assert knn_accuracy(features, labels, k) == correct / 40


def test_k_is_capped_by_class_size():
    assert knn_accuracy(np.array([[0], [1], [10], [11]]), list("aabb"), k=9) == 1


def test_single_label_is_refused():
    with pytest.raises(ValueError, match="two labelled images"):
        knn_accuracy(np.eye(2), ["a", None])


@given(st.lists(st.sampled_from(["a", "b", "NA", None]), min_size=1), st.integers(1, 4))
def test_keep_labels_keeps_count_and_draws_are_nested(labels, per_class):
    subset, superset = keep_labels(labels, per_class), keep_labels(labels, per_class + 1)
    available = Counter(filter(None, labels))
    assert Counter(filter(None, subset)) == {c: min(n, per_class) for c, n in available.items()}
    for in_subset, in_superset, label in zip(subset, superset, labels, strict=True):
        assert in_subset is None or in_subset == in_superset == label


def test_seed_determines_kept_labels():
    assert len({tuple(keep_labels(["a"] * 30, 2, seed)) for seed in range(3)}) == 3


def test_same_group_and_test_side_have_no_vote():
    features, labels = np.array([[0], [1], [10], [11], [20], [21]]), list("aabbaa")
    assert knn_accuracy(features, labels, 1) == 1
    assert knn_accuracy(features, labels, 1, groups=list("xxyyzz")) == 0
    assert knn_accuracy(features, labels, 1, splits=np.array(["train"] * 4 + ["test"] * 2)) == 0


@given(st.lists(st.booleans(), min_size=1), st.integers(1, 9))
def test_interval_equals_wilson_and_ignores_copies(correct, n_copies):
    expected = binomtest(sum(correct), len(correct)).proportion_ci(method="wilson")
    interval = accuracy_interval(
        np.repeat(correct, n_copies), np.repeat(range(len(correct)), n_copies)
    )
    assert interval == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize("accuracy", [0.5, 0.95])
def test_interval_covers_accuracy_with_correlated_errors(accuracy):
    rng = np.random.default_rng(0)
    groups = np.repeat(range(30), rng.geometric(0.15, 30))
    intervals = np.array(
        [accuracy_interval((rng.random(30) < accuracy)[groups], groups) for _ in range(500)]
    )
    assert np.mean((intervals[:, 0] <= accuracy) & (accuracy <= intervals[:, 1])) > 0.92
