import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score

from semfeat import ImageSet, LabelledKFold
from semfeat.topics.scoring import match_topics, matched_accuracy
from semfeat.topics.splits import fair_folds, given_split, join_groups

ROWS = st.lists(st.tuples(st.sampled_from(["a", "b", "c", None]), st.integers(0, 9)), min_size=2)


@given(ROWS, st.integers(2, 6))
def test_labelled_rows_are_tested_once_and_groups_stay_whole(rows, n_splits):
    labels, groups = (np.array(column, dtype=object) for column in zip(*rows, strict=True))
    labelled = [i for i, label in enumerate(labels) if label is not None]
    assume(len(set(groups[labelled])) > 1)
    splitter = LabelledKFold(n_splits)
    folds = list(splitter.split(labels, labels, groups))
    assert len(folds) == splitter.get_n_splits(labels, labels, groups)
    assert sorted(np.concatenate([test for _, test in folds])) == labelled
    for train, test in folds:
        assert len(test) > 0
        assert set(train) == {i for i, group in enumerate(groups) if group not in groups[test]}


@given(st.lists(st.integers(1, 12), min_size=2, max_size=5), st.integers(2, 5))
def test_folds_are_stratified_and_balanced(sizes, n_splits):
    labels = np.repeat(np.arange(len(sizes)) - 1, sizes)
    folds = LabelledKFold(n_splits).split(labels, labels)
    class_counts = np.array(
        [np.bincount(labels[test] + 1, minlength=len(sizes)) for _, test in folds]
    )
    assert np.ptp(class_counts, axis=0).max() <= 1
    assert np.ptp(class_counts.sum(axis=1)) <= 1


def test_random_state_determines_folds():
    labels = np.arange(30) % 2

    def get_first_fold(**parameters):
        return next(LabelledKFold(**parameters).split(labels, labels))[1].tolist()

    assert get_first_fold() == get_first_fold() != get_first_fold(random_state=1)
    assert get_first_fold(shuffle=False) == [0, 1, 10, 11, 20, 21]


def test_missing_groups_link_no_rows():
    labels = ["a", "a", "a", "a"]
    assert LabelledKFold().get_n_splits(labels, labels, [None, None, "x", "x"]) == 3


def test_single_labelled_group_is_refused():
    with pytest.raises(ValueError, match="two labelled rows"):
        next(LabelledKFold().split([0, 0, 0], ["a", "b", None], groups=[7, 7, 8]))


def test_topics_are_matched_one_to_one():
    labels = ["a"] * 5 + ["b"] * 2 + ["a", None]
    topics = [7, 7, 7, 2, 2, 7, 7, 4, 4]  # the largest cell, 7 with "a", is not in the best match
    assert match_topics(labels, topics) == {7: "b", 2: "a"}
    assert matched_accuracy(labels, topics) == 4 / 8


@given(st.lists(st.tuples(st.sampled_from([*"abcdef", None]), st.integers(0, 12)), min_size=1))
def test_groups_are_joined_transitively(rows):
    linked = np.array([[a is not None and a == c or b == d for c, d in rows] for a, b in rows])
    for _ in rows:
        linked = linked @ linked
    groups = join_groups(len(rows), *zip(*rows, strict=True))
    np.testing.assert_array_equal(groups[:, None] == groups, linked)


@pytest.mark.parametrize(
    ("splits", "labels", "groups", "roles"),
    [
        (
            "rrv.tt",
            "ababa.",
            "123456",
            "LLLLS.",
        ),  # test is scored; val and None train
        ("rrvvtt", "abab..", "123456", "LLSS.."),  # a test side without labels falls back to val
        ("rrrrtt", "abab..", "123456", "LLLL.."),  # or else to folds of the other rows
        ("tttttt", "ababab", "123456", "LLLLLL"),  # nothing to train on
        ("rrrttt", "...aba", "123456", "LLLLLL"),
        ("rrrrtt", "aba.ab", "123612", "LLLLLL"),  # most of the training labels straddle
        ("rrrrtt", "aba.ab", "123616", ".LL.SS"),  # a few do, and so does an unlabelled image
        ("tttttt", "......", "123456", "LLLLLL"),
    ],
)
def test_given_split_selects_training_and_scored_rows(splits, labels, groups, roles):
    splits = [*map({"r": "train", "v": "val", "t": "test"}.get, splits)]
    train, test = given_split([*map({"a": 0, "b": 1}.get, labels)], splits, list(groups))
    assert "".join("L" if n in train else "S" if n in test else "." for n in range(6)) == roles


@given(ROWS, st.data())
def test_fair_folds_exclude_test_groups_and_test_side(rows, data):
    labels, groups = (np.array(column, dtype=object) for column in zip(*rows, strict=True))
    assume(len({group for label, group in rows if label}) > 1)
    splits = np.array([data.draw(st.sampled_from(["train", "val", "test", None])) for _ in rows])
    folds = fair_folds(labels, splits, groups)
    pooled = len(folds) > 1 and any(labels[splits == "test"])
    for train, test in folds:
        assert any(labels[train]) and len(test) and all(labels[test])
        assert not set(groups[train]) & set(groups[test])
        assert pooled or "test" not in splits[train]


class GroupLeakDetector(DummyClassifier):
    """Scores the share of the test images whose group was in the training images."""

    def fit(self, X, y):
        self.training_groups_ = set(X.groups)
        return self

    def score(self, X, y):
        return np.mean([group in self.training_groups_ for group in X.groups])


def test_image_set_groups_are_the_default_groups():
    labels, patients = np.arange(24) % 2, np.arange(24) // 8
    images = ImageSet([f"{row}.png" for row in range(24)], labels, groups=patients)
    folds, model = LabelledKFold(5), GroupLeakDetector()
    assert cross_val_score(model, images, labels, cv=folds).tolist() == [0, 0, 0]
    search = GridSearchCV(model, {"strategy": ["prior"]}, cv=folds).fit(images, labels)
    assert (search.n_splits_, search.best_score_) == (3, 0)
    assert cross_val_score(model, images, labels, groups=np.arange(24), cv=folds).min() == 1


def test_data_frame_column_named_groups_is_ignored():
    assert LabelledKFold(3).get_n_splits(pd.DataFrame({"groups": [0] * 6}), list("ababab")) == 3
