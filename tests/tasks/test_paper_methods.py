import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from semfeat import LabelledKFold
from semfeat.tasks.paper_methods import METHODS, SEMANTIC, Baseline, fit_methods, make_method

ALL_METHODS = (*METHODS, SEMANTIC)


def make_counts(n, seed):
    """Draw counts of three classes, each of which favours its own third of 30 words."""
    classes = np.arange(n) % 3
    rates = 0.5 + 4 * (np.arange(30) // 10 == classes[:, None])
    counts = np.random.default_rng(seed).poisson(rates)
    return sparse.csr_array(counts), np.array(["a", "b", "c"], dtype=object)[classes]


@pytest.mark.parametrize("n_labels", [3, 45])
def test_every_method_learns_planted_classes(n_labels):
    counts, labels = make_counts(45, 0)
    labels[n_labels:] = None
    fitted = fit_methods(counts, labels, METHODS, n_topics=3)
    assert all(method.score(*make_counts(30, 1)) > 0.9 for method in fitted.values())


def test_shared_fits_equal_separate_fits_and_take_parameters():
    counts, labels = make_counts(30, 0)
    fitted = fit_methods(counts, labels, ALL_METHODS, n_topics=4, threshold=0.2)
    assert fitted["pLSA+CP"]["features"] is fitted["pLSA+SVM"]["features"]
    assert fitted[SEMANTIC]["features"].threshold == 0.2
    separate = make_method("pLSA+CP", 4).fit(counts, labels)
    np.testing.assert_allclose(
        separate.predict_proba(counts), fitted["pLSA+CP"].predict_proba(counts)
    )


@pytest.mark.parametrize("labels", ["aaaaaa", "aaaaab"])
def test_single_class_and_singleton_class_are_accepted(labels):
    counts, _ = make_counts(6, 0)
    for method in fit_methods(counts, list(labels), ALL_METHODS, n_topics=2).values():
        assert set(method.predict(counts)) <= set(labels)


def test_unknown_method_is_refused():
    with pytest.raises(ValueError, match="pLSA\\+CP"):
        make_method("forest")


@pytest.mark.parametrize(("name", "parameter"), [(SEMANTIC, "treshold"), ("kNN", "threshold")])
def test_unknown_parameter_is_named(name, parameter):
    with pytest.raises(ValueError, match=f"no parameter '{parameter}'"):
        fit_methods(*make_counts(6, 0), [name], **{parameter: 0.2})


@pytest.mark.parametrize("seed", range(3))
def test_baselines_equal_scikit_learn_grid_search(seed):
    X, y = make_classification(150, n_informative=6, n_classes=3, flip_y=0.2, random_state=seed)
    rows = np.random.default_rng(0).permutation(100)
    folds = [(rows[a], rows[b]) for a, b in LabelledKFold(3).split(rows, y[rows])]
    references = {
        "kNN": (KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9, 15]}),
        "SVM": (SVC(), {"C": [10, 1, 100]}),
    }
    for kind, (model, grid) in references.items():
        expected = GridSearchCV(model, grid, cv=folds).fit(X[:100], y[:100]).predict(X[100:])
        assert Baseline(kind).fit(X[:100], y[:100]).predict(X[100:]).tolist() == expected.tolist()


@pytest.mark.parametrize(("kind", "expected"), [("knn", KNeighborsClassifier), ("svm", SVC)])
def test_baseline_kind_ignores_case(kind, expected):
    assert type(Baseline(kind).fit(*make_counts(6, 0)).model_) is expected


def test_unknown_baseline_kind_is_refused():
    with pytest.raises(ValueError, match="'kNN' or 'SVM', not 'forest'"):
        Baseline("forest").fit(*make_counts(6, 0))
