"""The classifiers that the two papers compare, each as a pipeline that takes word counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

from semfeat import PLSA, CPClassifier, LabelledKFold, SemanticFeature
from semfeat._utils.types import Counts, Labels, Seed
from semfeat.topics.scoring import SemiSupervisedClassifierMixin, vote_by_neighbours
from semfeat.topics.splits import Fold, get_known_labels

# Yamaguchi and Maruyama's five. The last two take L1-normalised histograms, and no topics.
METHODS = ("pLSA+CP", "pLSA+kNN", "pLSA+SVM", "kNN", "SVM")
SEMANTIC = "semantic+kNN"  # Chiang, Wu and Lee, Table 4

_MAX_TUNING_ROWS = 600


@dataclass(eq=False, repr=False)
class Baseline(SemiSupervisedClassifierMixin, BaseEstimator):
    """Classify by kNN, or by an SVM with a Gaussian kernel, trained on the labelled rows.

    The papers leave k and C open, so three folds of the training rows choose them. With fewer than
    three labels a class, k = 1 and C = 10.

    Parameters
    ----------
    kind : {"kNN", "SVM"}, default="kNN"
        The classifier, in any letter case.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    model_ : estimator
        The fitted scikit-learn classifier.

    Examples
    --------
    >>> Baseline("kNN").fit([[0], [10]], ["cat", "cup"]).predict([[2]]).tolist()
    ['cat']
    """

    kind: str = "kNN"

    def fit(self, X: Counts, y: Labels) -> Self:
        """Choose k or C, and train the classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The labels, with None or NaN for an unlabelled row.

        Returns
        -------
        Baseline
            The fitted estimator.
        """
        if (kind := str(self.kind).lower()) not in ("knn", "svm"):
            raise ValueError(f"kind must be 'kNN' or 'SVM', not {self.kind!r}.")
        labelled, labels = get_known_labels(y)
        X, self.classes_ = _to_dense(X)[labelled], np.unique(labels)
        rows = np.random.default_rng(0).permutation(len(labels))[:_MAX_TUNING_ROWS]
        size = np.median(np.unique(labels[rows], return_counts=True)[1])
        folds = LabelledKFold(3).split(rows, labels[rows]) if size >= 3 else []
        folds = [(train, test) for train, test in folds if len(set(labels[rows[train]])) > 1]
        if len(self.classes_) == 1:
            model = DummyClassifier()
        elif kind == "knn":
            model = KNeighborsClassifier(_select_k(X[rows], labels[rows], folds, size * 2 / 3))
        else:  # SVC's default kernel, but as a matrix product, which is many times faster
            kernel = partial(rbf_kernel, gamma=1 / (X.shape[1] * X.var() or 1))
            model = SVC(C=_select_c(kernel(X[rows]), labels[rows], folds), kernel=kernel)
        self.model_ = model.fit(X, labels)
        return self

    def predict(self, X: Counts) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of ``classes_``.
        """
        return self.model_.predict(_to_dense(X))


def make_method(name: str, n_topics: int = 10, random_state: Seed = 0) -> Pipeline:
    """Build one of the papers' methods, unfitted.

    Parameters
    ----------
    name : str
        One of ``METHODS``, or ``SEMANTIC``.
    n_topics : int, default=10
        Z for pLSA. The semantic feature always has its paper's Z = 30 and h = 0.05.
    random_state : int, RandomState or None, default=0
        The seed of the topic model.

    Returns
    -------
    Pipeline
        Its steps are "features" and "classifier".
    """
    if name not in (*METHODS, SEMANTIC):
        raise ValueError(f"There is no method {name!r}. Choose from {(*METHODS, SEMANTIC)}.")
    feature, _, kind = name.rpartition("+")
    transformer = {
        "pLSA": PLSA(n_topics, random_state=random_state),
        "semantic": SemanticFeature(random_state=random_state),
    }.get(feature, Normalizer("l1"))
    classifier = CPClassifier() if kind == "CP" else Baseline(kind)
    return Pipeline([("features", transformer), ("classifier", classifier)])


def fit_methods(
    counts: Counts,
    labels: Labels,
    names: Iterable[str] = METHODS,
    n_topics: int = 10,
    random_state: Seed = 0,
    **parameters: object,
) -> dict[str, Pipeline]:
    """Fit the named methods. Those with the same features share one fit, so they compare fairly.

    Parameters
    ----------
    counts : {ndarray, sparse matrix} of shape (n_images, n_words)
        The word counts.
    labels : array-like of shape (n_images,)
        Rows labelled None help to find the topics, which is the paper's procedure (ii). Omit those
        rows for procedure (i).
    names : iterable of str, default=METHODS
        The methods, as for :func:`make_method`.
    n_topics : int, default=10
        Z for pLSA.
    random_state : int, RandomState or None, default=0
        The seed of the topic models.
    **parameters : dict
        Passed to the feature steps that have them, such as ``threshold`` or ``n_jobs``. One that
        no step has raises a ValueError.

    Returns
    -------
    dict of str to Pipeline
        The fitted methods, by name.

    Examples
    --------
    >>> counts = np.array([[9, 1], [1, 9]])
    >>> fit_methods(counts, ["cat", "cup"], ["kNN"])["kNN"].predict([[7, 2]]).tolist()
    ['cat']
    """
    methods = {name: make_method(name, n_topics, random_state) for name in names}
    steps = {type(method["features"]): method["features"] for method in methods.values()}
    valid = sorted({key for step in steps.values() for key in step.get_params()})
    if unknown := parameters.keys() - valid:
        raise ValueError(f"These methods have no parameter {min(unknown)!r}, only {valid}.")
    for step in steps.values():
        step.set_params(**{key: parameters[key] for key in parameters.keys() & step.get_params()})
        features = step.fit_transform(counts)
        for method in methods.values():
            if type(method["features"]) is type(step):
                method.set_params(features=step)["classifier"].fit(features, labels)
    return methods


def predict_methods(methods: dict[str, Pipeline], counts: Counts) -> pd.DataFrame:
    """Predict with each method. Those that share a feature step compute it once.

    Parameters
    ----------
    methods : dict of str to Pipeline
        The result of :func:`fit_methods`.
    counts : {ndarray, sparse matrix} of shape (n_images, n_words)
        The word counts.

    Returns
    -------
    DataFrame of shape (n_images, n_methods)
        The predicted classes.
    """
    features = {step: step.transform(counts) for step in {steps[0] for steps in methods.values()}}
    columns = {name: steps[1].predict(features[steps[0]]) for name, steps in methods.items()}
    return pd.DataFrame(columns, dtype=object)


def _to_dense(X: Counts) -> np.ndarray:
    """Convert a sparse matrix or an array-like to an array."""
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def _select_k(X: np.ndarray, labels: np.ndarray, folds: list[Fold], max_k: float) -> int:
    """Cross-validate the number of neighbours, with one neighbour search for each fold."""
    ks = [k for k in (1, 3, 5, 9, 15) if k <= max(1, max_k)]
    accuracies = np.zeros(len(ks))
    for train, test in folds:
        predictions = vote_by_neighbours(X, labels, np.arange(len(X)), ks, train, test)
        accuracies += [np.mean(predictions[k] == labels[test]) for k in ks]
    return ks[accuracies.argmax()]


def _select_c(kernel: np.ndarray, labels: np.ndarray, folds: list[Fold]) -> float:
    """Cross-validate the SVM's C on a precomputed kernel. A tie goes to 10."""

    def score_fold(c: float, train: np.ndarray, test: np.ndarray) -> float:
        model = SVC(C=c, kernel="precomputed").fit(kernel[np.ix_(train, train)], labels[train])
        return np.mean(model.predict(kernel[np.ix_(test, train)]) == labels[test])

    return max((10, 1, 100), key=lambda c: sum(score_fold(c, *fold) for fold in folds))
