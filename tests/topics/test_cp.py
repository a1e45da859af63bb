import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from semfeat import CPClassifier

SHARES = np.array([[0.9, 0.1, 0], [0.2, 0.8, 0], [0.7, 0.3, 0], [0.5, 0.5, 0]])


def test_empirical_prior_matches_equations_8_to_10():
    rng = np.random.default_rng(0)
    p_z_given_d, labels = rng.dirichlet(np.ones(5), 60), rng.choice(3, 60, p=[0.6, 0.3, 0.1])
    joint = np.array([p_z_given_d[labels == c].mean(0) * np.mean(labels == c) for c in range(3)])
    p_c_given_z = (joint / joint.sum(axis=0)).T  # eq. 9 and 10
    cp = CPClassifier(prior="empirical").fit(p_z_given_d, labels)
    assert_allclose(cp.p_c_given_z_, p_c_given_z)
    assert_allclose(cp.predict_proba(p_z_given_d), p_z_given_d @ p_c_given_z)  # eq. 8


def test_default_prior_predicts_rare_class():
    shares, labels = [[0.7, 0.3]] * 9 + [[0.3, 0.7]], ["common"] * 9 + ["rare"]
    assert set(CPClassifier(prior="empirical").fit(shares, labels).predict(shares)) == {"common"}
    assert CPClassifier().fit(shares, labels).predict(shares).tolist() == labels


def test_unused_topic_and_empty_row_get_prior():
    cp = CPClassifier(prior=[1, 3]).fit(SHARES, [0, 1, 0, 1])
    assert_allclose(cp.predict_proba([[0, 0, 1], [0, 0, 0]]), [[0.25, 0.75]] * 2)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "a", None],
        ["a", "b", "a", float("nan")],
        np.array([-1, 1, -1, None]),
        np.array([-1, 1, -1, np.nan]),
        pd.Series(["None", "nan", "None", pd.NA], dtype="string", index=[9, 8, 7, 6]),
        pd.Categorical(["a", "b", "a", None]),
    ],
)
def test_unlabelled_rows_are_skipped_and_minus_one_is_a_class(labels):
    cp = CPClassifier(prior="empirical").fit(SHARES, labels)
    assert cp.predict(SHARES[:3]).tolist() == list(labels)[:3]
    assert_allclose(cp.p_c_, [2 / 3, 1 / 3])
    assert cp.score(SHARES, labels) == 1
    assert cp.score(SHARES[[0, 0, 0, 0]], labels, sample_weight=[1, 2, 1, 9]) == 0.5


@pytest.mark.filterwarnings("error")
def test_one_label_per_class_gives_no_warning():
    assert CPClassifier().fit(np.eye(30), np.arange(30)).score(np.eye(30), np.arange(30)) == 1


@pytest.mark.parametrize(
    ("prior", "labels", "message"),
    [
        ("uniform", [None] * 4, "Label at least one"),
        ("uniform", ["a", 1, "a", 1], "mix text and numbers"),
        ("uniform", [0, 1, 0], "inconsistent numbers"),
        ("flat", [0, 1, 0, 1], "prior must be"),
        (None, [0, 1, 0, 1], "prior must be"),
        ([1, 2, 3], [0, 1, 0, 1], "2 classes"),
    ],
)
def test_invalid_input_raises(prior, labels, message):
    with pytest.raises(ValueError, match=message):
        CPClassifier(prior).fit(SHARES, labels)
