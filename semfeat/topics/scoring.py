"""Scores against labels, some of which may be missing."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_consistent_length

from semfeat._utils.types import Counts, Label, Labels
from semfeat.topics.splits import Groups, get_known_labels, given_split, join_groups


class SemiSupervisedClassifierMixin(ClassifierMixin):
    """Provide ``predict`` from ``predict_proba``, and a ``score`` that skips unlabelled rows."""

    classes_: np.ndarray

    def predict(self, X: Iterable) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : iterable of length n_samples
            The samples, as ``predict_proba`` takes them.

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of ``classes_``.
        """
        indices = self.predict_proba(X).argmax(axis=1)  # first, since it checks the fit
        return self.classes_[indices]

    def score(self, X: Iterable, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy on the labelled samples.

        Parameters
        ----------
        X : iterable of length n_samples
            The samples, as ``predict`` takes them.
        y : array-like of shape (n_samples,)
            The labels, with None or NaN for an unlabelled sample.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each sample.

        Returns
        -------
        float
            The weighted share of correct predictions.
        """
        predicted = self.predict(X)
        check_consistent_length(y, predicted, sample_weight)
        labelled, labels = get_known_labels(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, predicted[labelled], sample_weight=weights))


def match_topics(labels: Labels, topics: ArrayLike) -> dict[int, Label]:
    """Pair topics with classes one to one, by the Hungarian algorithm, so that most rows agree.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The labels. Unlabelled rows are skipped.
    topics : array-like of shape (n_samples,)
        Each row's topic or cluster, such as ``p_z_given_d.argmax(axis=1)``.

    Returns
    -------
    dict
        The class of each topic. Topics beyond the number of classes are omitted.

    Examples
    --------
    >>> match_topics(["cat", "cat", "cup"], [1, 1, 0])
    {0: 'cup', 1: 'cat'}
    """
    check_consistent_length(labels, topics)
    labelled, known = get_known_labels(labels)
    topics = np.asarray(topics)[labelled]
    rows, columns = linear_sum_assignment(contingency_matrix(topics, known), maximize=True)
    pairs = np.unique(topics)[rows].tolist(), np.unique(known)[columns].tolist()
    return dict(zip(*pairs, strict=True))


def matched_accuracy(labels: Labels, topics: ArrayLike) -> float:
    """Compute the accuracy of topics or clusters under the pairing of :func:`match_topics`.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The labels. Unlabelled rows are skipped.
    topics : array-like of shape (n_samples,)
        Each row's topic or cluster.

    Returns
    -------
    float
        The share of the labelled rows whose topic is paired with their class.

    Examples
    --------
    >>> matched_accuracy(["cat", "cat", "cup", "cup"], [1, 1, 1, 0])
    0.75
    """
    labelled, known = get_known_labels(labels)
    predicted = map(match_topics(labels, topics).get, np.asarray(topics)[labelled].tolist())
    return float(np.mean(np.fromiter(predicted, object) == known.astype(object)))


def compute_class_recalls(labels: np.ndarray, predicted: ArrayLike) -> pd.Series:
    """Compute each class's recall. Their mean is the papers' recognition rate.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The true classes.
    predicted : array-like of shape (n_samples,)
        The predicted classes.

    Returns
    -------
    Series
        The recall, indexed by class.
    """
    return pd.Series(labels == np.asarray(predicted)).groupby(labels).mean()


def accuracy_interval(correct: np.ndarray, groups: ArrayLike) -> tuple[float, float]:
    """Compute Wilson's 95% interval for an accuracy, if the errors within a group coincide.

    Parameters
    ----------
    correct : ndarray of shape (n_samples,)
        Whether each prediction is correct.
    groups : array-like of shape (n_samples,)
        Each sample's group, which sets Kish's effective sample size.

    Returns
    -------
    tuple of float
        The lower and upper limits of the interval.

    Examples
    --------
    >>> np.round(accuracy_interval(np.arange(100) < 90, np.arange(100)), 2).tolist()
    [0.83, 0.94]
    """
    sizes = np.unique(groups, return_counts=True)[1]
    effective_size = sizes.sum() ** 2 / np.square(sizes).sum()
    p, shrinkage = np.mean(correct), 1.96**2 / effective_size
    margin = np.sqrt(shrinkage * p * (1 - p) + shrinkage**2 / 4)
    low, high = (p + shrinkage / 2 + np.array([-margin, margin])) / (1 + shrinkage)
    return float(np.clip(low, 0, p)), float(np.clip(high, p, 1))


def knn_accuracy(
    features: Counts, labels: Labels, k: int = 9, groups: Groups = None, splits: Groups = None
) -> float:
    """Compute the leave-one-group-out accuracy of kNN (Chiang, Wu and Lee, Table 4).

    Parameters
    ----------
    features : {ndarray, sparse matrix} of shape (n_samples, n_features)
        The features, compared by Euclidean distance.
    labels : array-like of shape (n_samples,)
        The labels. Unlabelled rows are skipped.
    k : int, default=9
        The number of neighbours. It is capped at the median class size less one.
    groups : array-like of shape (n_samples,), optional
        A row's own group has no vote.
    splits : array-like of shape (n_samples,), optional
        A predefined split, whose training side then classifies the other.

    Returns
    -------
    float
        The share of the scored rows that are classified correctly.

    Examples
    --------
    >>> knn_accuracy(np.array([[0], [1], [10], [11]]), ["cat", "cat", "cup", "cup"])
    1.0
    """
    labelled, known = get_known_labels(labels)
    groups = join_groups(len(labelled), groups)[labelled]
    if len(set(groups)) < 2:
        raise ValueError("Leaving one out needs two labelled images, in different groups.")
    train, test = given_split(known, np.full(len(labelled), splits)[labelled], groups)
    test = test if len(test) else train
    k = max(1, min(k, int(np.median(np.unique(known[train], return_counts=True)[1])) - 1))
    predictions = vote_by_neighbours(features[labelled], known, groups, [k], train, test)
    return float(np.mean(predictions[k] == known[test]))


def vote_by_neighbours(
    features: Counts,
    labels: np.ndarray,
    groups: np.ndarray,
    ks: Sequence[int],
    train: np.ndarray,
    test: np.ndarray,
) -> dict[int, np.ndarray]:
    """Classify the test rows by their nearest training rows of other groups, for several k.

    Parameters
    ----------
    features : {ndarray, sparse matrix} of shape (n_samples, n_features)
        The features, compared by Euclidean distance.
    labels, groups : ndarray of shape (n_samples,)
        Each row's class and group.
    ks : sequence of int
        The numbers of neighbours.
    train, test : ndarray
        The row indices of each side.

    Returns
    -------
    dict of int to ndarray of shape (n_test,)
        The majority classes, for each k.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    count = min(max(ks) + np.unique(groups, return_counts=True)[1].max(), len(train))
    neighbours = NearestNeighbors().fit(features[train]).kneighbors(features[test], count)[1]
    pairs = zip(train[neighbours], groups[test], strict=True)
    votes = [codes[rows[groups[rows] != group]] for rows, group in pairs]
    return {k: classes[[np.bincount(ranked[:k]).argmax() for ranked in votes]] for k in ks}
