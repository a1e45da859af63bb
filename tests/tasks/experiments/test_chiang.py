from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import semfeat as sf
from semfeat.tasks import experiments as ex
from semfeat.topics.scoring import vote_by_neighbours

pytestmark = pytest.mark.slow


def test_separable_classes_are_clustered_and_all_images_listed(make_draw):
    scores, splits, details = ex.group_images([make_draw(3), make_draw(7)], n_topics=3)
    assert scores.index.tolist() == [3, 7]
    assert (scores == 1).all(axis=None)
    np.testing.assert_array_equal(details.loc[7, "words"].unstack(), np.eye(3))
    assert splits.loc[7, "role"].tolist() == ["all"] * 60


def test_clustering_matches_reference_pipeline(make_draw):
    draw = make_draw(1, noise=0.9)
    feature = sf.SemanticFeature(5, 0.1, random_state=1).fit_transform(draw.counts)
    topics = sf.PLSA(3, random_state=1).fit(feature).p_z_given_d_.argmax(axis=1)
    orders = ["abc", "acb", "bac", "bca", "cab", "cba"]
    expected = max(np.mean(np.array(list(order))[topics] == draw.labels) for order in orders)
    assert expected < 0.9
    assert ex.group_images([draw], 5, 0.1).scores.loc[1, "semantic"] == pytest.approx(expected)
    sweep = ex.sweep_settings([draw], [0.3, 0.1], [4, 5]).scores
    assert sweep.columns.tolist() == [(0.1, 4), (0.1, 5), (0.3, 4), (0.3, 5)]
    assert sweep.loc[1, (0.1, 5)] == pytest.approx(expected)


def test_filtering_every_word_scores_zero(make_draw):
    draws = [make_draw(0, noise=0.9)]
    filtered, unfiltered = draws[0].fit_semantic(3, 1.0), draws[0].fit_semantic(3, 0.0)
    assert (filtered.words_filtered_, unfiltered.words_filtered_) == (
        1,
        0,
    ) and filtered.plsa_ is unfiltered.plsa_
    assert ex.sweep_settings(draws, [1.0], [3]).scores.iloc[0, 0] == 0


@given(st.integers(0, 1000), st.integers(4, 30), st.integers(1, 7))
def test_vote_matches_sklearn_leave_one_group_out(seed, n_groups, k):
    rng = np.random.default_rng(seed)
    feature, labels = rng.random((30, 3)), rng.choice(["a", "b", "c"], 30)
    groups = rng.permutation(30) % n_groups
    knn, splitter = KNeighborsClassifier(k), LeaveOneGroupOut()
    expected = cross_val_predict(knn, feature, labels, groups=groups, cv=splitter)
    votes = vote_by_neighbours(feature, labels, groups, [k], np.arange(30), np.arange(30))
    np.testing.assert_array_equal(votes[k], expected)


def test_duplicate_is_excluded_from_neighbours(make_draw):
    draw = make_draw(0, noise=1)
    draw.images[30:] = draw.images[:30]
    assert ex.leave_one_out([draw], [1], 4).scores.loc[0, ("semantic", 1)] == 1
    draw.table["group"] %= 30
    scores, _, details = ex.leave_one_out([draw], [1], 4)
    assert scores.loc[0, ("semantic", 1)] < 0.6
    assert details["semantic"].mean(axis=None) == pytest.approx(scores.loc[0, ("semantic", 1)])


def test_fixed_split_does_not_leak_test_labels(make_draw):
    draw = replace(make_draw(0), fixed_split=True)
    permuted = draw.table["label"].map({"a": "b", "b": "c", "c": "a"})
    draw.table.loc[draw.test, "label"] = permuted  # test labels now disagree with training labels
    scores, splits, _ = ex.leave_one_out([draw], [1], 3)
    assert scores.max(axis=None) == 0 and set(splits["role"]) == {"train", "test", "unused"}
    assert ex.group_images([draw], 3).scores.max(axis=None) == 0
    assert ex.sweep_settings([draw], [0.05], [3]).scores.max(axis=None) == 0
    assert (draw.counts[draw.train] != draw.train_counts).nnz == 0
