from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from semfeat.tasks import experiments as ex
from semfeat.tasks.paper_methods import METHODS, make_method

pytestmark = pytest.mark.slow


def test_separable_classes_are_recognised_and_split_is_returned(make_draw):
    scores, splits, _ = ex.compare_methods([make_draw(0), make_draw(1)], n_topics=3)
    assert scores.columns.tolist() == list(METHODS)
    assert scores.shape == (2, 5) and (scores == 1).all(axis=None)
    assert splits.loc[1, "role"].tolist() == ["train"] * 30 + ["test"] * 24 + ["unused"] * 6


def test_recognition_rate_is_balanced_accuracy(make_draw):
    draw = replace(make_draw(2, noise=0.9), test=np.r_[30:60:3, 31, 32, 34])
    scores = ex.compare_methods([draw], 3, ["pLSA+CP", "kNN"]).scores
    for name in scores:
        model = make_method(name, 3, 2).fit(draw.train_counts, draw.labels[draw.train])
        expected = balanced_accuracy_score(draw.labels[draw.test], model.predict(draw.test_counts))
        assert scores.loc[2, name] == pytest.approx(expected)


def test_vocabulary_size_is_selected_on_training_images(make_draw):
    scores, _, sizes = ex.compare_methods([make_draw(0)], 3, sizes=[1, 24, 2])
    assert sizes.loc[0].tolist() == [24] * 5
    assert (scores == 1).all(axis=None)

    draw, permuted = make_draw(1, noise=0.8), make_draw(1, noise=0.8)
    permuted.images[30:] = permuted.images[:29:-1]
    scores, _, sizes = ex.compare_methods([draw, permuted], 3, sizes=[6, 12, 100])
    assert sizes.iloc[0].nunique() > 1
    assert sizes.iloc[0].tolist() == sizes.iloc[1].tolist()
    for name, size in sizes.iloc[0].items():
        baseline = ex.compare_methods([draw], 3, [name], [size]).scores
        assert scores[name].iloc[0] == baseline.loc[1, name] > scores[name].iloc[1]


def test_few_labels_matches_reference_procedures(make_draw):
    draw = make_draw(4, noise=0.8)
    scores, splits, _ = ex.few_labels([draw], [2, 500], n_topics=3)
    assert scores.columns.unique("labels").tolist() == [2, 10]
    is_labelled = (splits["rank"] <= 2).to_numpy()
    assert sorted(draw.labels[is_labelled]) == list("aabbcc")
    assert set(splits["role"][is_labelled]) == {"train"}

    is_labelled, labels = is_labelled[draw.train], draw.labels[draw.train]
    baseline = make_method("pLSA+CP", 3, 4).fit(draw.train_counts[is_labelled], labels[is_labelled])
    semi_supervised = make_method("pLSA+CP", 3, 4).fit(
        draw.train_counts, np.where(is_labelled, labels, None)
    )
    for procedure, model in {"(i)": baseline, "(ii)": semi_supervised}.items():
        expected = model.score(draw.test_counts, draw.labels[draw.test])
        assert scores.loc[4, (procedure, "pLSA+CP", 2)] == pytest.approx(expected)
    fully_labelled = scores.xs(10, level="labels", axis=1)
    assert fully_labelled["(i)"].equals(fully_labelled["(ii)"])


def test_zero_labels_raises(make_draw):
    with pytest.raises(ValueError, match="at least one label"):
        ex.few_labels([make_draw(0)], [0, 1])
