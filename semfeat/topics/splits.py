"""Data splitting: missing labels, groups, predefined splits, folds and document halves."""

import zlib
from collections.abc import Iterator
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state, check_scalar, column_or_1d

from semfeat._utils.types import Labels, Seed

type Fold = tuple[np.ndarray, np.ndarray]  # the training rows and the test rows
type Groups = ArrayLike | None  # equal values mark rows that are held out together


def is_labelled(y: Labels) -> np.ndarray:
    """Mask the labels that are neither None nor NaN. -1 is an ordinary class.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels.

    Returns
    -------
    ndarray of shape (n_samples,)
        True for each labelled row.
    """
    return ~pd.isna(column_or_1d(np.asarray(y, dtype=object)))


def get_known_labels(y: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Separate the known labels from the missing ones.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels, with None or NaN for an unlabelled row.

    Returns
    -------
    labelled : ndarray of shape (n_samples,)
        True for each labelled row.
    labels : ndarray of shape (n_labelled,)
        Those rows' labels, as an array of strings or of numbers.
    """
    labelled = is_labelled(y)
    labels = np.asarray(y, dtype=object).ravel()[labelled].tolist()
    if not labels:
        raise ValueError("Every label in y is None or NaN. Label at least one row of each class.")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("The labels mix text and numbers. Use one type, and None where unknown.")
    return labelled, np.array(labels)


def encode_labels(y: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Validate a classifier's targets, and convert them to class indices.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels, with None or NaN for an unlabelled row. Continuous values are refused.

    Returns
    -------
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    indices : ndarray of shape (n_samples,)
        Each row's index in ``classes``, or -1 if it is unlabelled.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labelled, labels = get_known_labels(column_or_1d(np.asarray(y, dtype=object), warn=True))
    if labels.dtype.kind == "f" and not all(map(float.is_integer, labels.tolist())):
        raise ValueError("Unknown label type: continuous. Name classes by text or by integers.")
    indices = np.full(len(labelled), -1)
    classes, indices[labelled] = np.unique(labels, return_inverse=True)
    return classes, indices


def get_groups(X: object, groups: Groups = None) -> Groups:
    """Get the explicit groups, or else those of an ``ImageSet``.

    Parameters
    ----------
    X : object
        The samples. A data frame's column named "groups" is a feature, and is ignored.
    groups : array-like of shape (n_samples,), optional
        The explicit groups.

    Returns
    -------
    array-like of shape (n_samples,) or None
        The groups, if there are any.
    """
    default = getattr(X, "groups", None)
    return default if groups is None and isinstance(default, np.ndarray) else groups


class LabelledKFold(BaseCrossValidator):
    """Stratified folds in which each labelled row is tested once, and unlabelled rows only train.

    Rows with equal ``groups`` values, such as a patient's images, are never on both sides of a
    split: an unlabelled row is excluded from the fold that tests its group. A class may be smaller
    than ``n_splits``. With fewer labelled groups than ``n_splits``, there is one fold for each.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    shuffle : bool, default=True
        Whether to assign the rows to folds in a random order.
    random_state : int, RandomState or None, default=0
        The seed of that order.

    Examples
    --------
    >>> import semfeat as sf
    >>> labels = ["cat", "cup", "cat", "cup", None]
    >>> for train, test in sf.LabelledKFold(2, shuffle=False).split(labels, labels):
    ...     print(train, test)
    [2 3 4] [0 1]
    [0 1 4] [2 3]
    """

    __metadata_request__split = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Seed = 0) -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: Labels | None = None, groups: Groups = None) -> int:
        """Count the folds that ``split`` yields for the same arguments.

        Parameters
        ----------
        X : ImageSet or array-like of length n_samples, optional
            The samples.
        y : array-like of shape (n_samples,), optional
            The labels, with None or NaN for an unlabelled row.
        groups : array-like of shape (n_samples,), optional
            By default, the ``groups`` of an ``ImageSet``.

        Returns
        -------
        int
            ``n_splits``, or the number of labelled groups if that is smaller.
        """
        if y is None:
            return self.n_splits
        labelled = is_labelled(y)
        group_indices = join_groups(len(labelled), get_groups(X, groups))
        return min(self.n_splits, len(np.unique(group_indices[labelled])))

    def split(self, X: object, y: Labels | None = None, groups: Groups = None) -> Iterator[Fold]:
        """Generate the folds.

        Parameters
        ----------
        X : ImageSet or array-like of length n_samples
            The samples.
        y : array-like of shape (n_samples,)
            The labels, with None or NaN for an unlabelled row.
        groups : array-like of shape (n_samples,), optional
            Rows with equal values stay on one side. By default, the ``groups`` of an ``ImageSet``.

        Yields
        ------
        train, test : ndarray
            The row indices of one fold.
        """
        if y is None:
            raise ValueError("LabelledKFold needs the labels: call split(X, y).")
        check_consistent_length(X, y, groups)
        labelled, labels = get_known_labels(y)
        fold_count = self.get_n_splits(X, y, groups)
        if fold_count < 2:
            raise ValueError("Cross-validation needs two labelled rows, in different groups.")
        groups = join_groups(len(labelled), get_groups(X, groups))
        folds = self._assign_groups_to_folds(groups[labelled], pd.factorize(labels)[0], fold_count)
        for fold_groups in folds:
            held_out = np.isin(groups, fold_groups)
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out & labelled)

    def _assign_groups_to_folds(
        self, groups: np.ndarray, classes: np.ndarray, fold_count: int
    ) -> list[list[int]]:
        """Add each group, the largest first, to the fold with the fewest rows of its classes."""
        rows = np.arange(len(groups))
        if self.shuffle:
            check_random_state(self.random_state).shuffle(rows)
        members: dict[int, list[int]] = {}
        for row in rows:
            members.setdefault(groups[row], []).append(classes[row])
        counts = np.zeros((classes.max() + 1, fold_count), int)
        folds: list[list[int]] = [[] for _ in range(fold_count)]
        for group, labels in sorted(members.items(), key=lambda item: (-len(item[1]), item[1][0])):
            # The smallest fold wins a tie.
            fold = np.lexsort([counts.sum(axis=0), counts[labels].sum(axis=0)])[0]
            np.add.at(counts[:, fold], labels, 1)
            folds[fold].append(group)
        return folds


def join_groups(n_rows: int, *groupings: Groups) -> np.ndarray:
    """Merge groupings, such as patients and copies, into their connected components.

    Parameters
    ----------
    n_rows : int
        The number of rows.
    *groupings : array-like of shape (n_rows,) or None
        Each links the rows that have equal values. A value of None links nothing.

    Returns
    -------
    ndarray of shape (n_rows,)
        The group indices, from 0 in order of first appearance.
    """
    rows = pd.Series(np.arange(n_rows))
    keys = [rows, *(np.asarray(key, dtype=object) for key in groupings if key is not None)]
    first_rows = [rows.groupby(key, sort=False).transform("min").fillna(rows) for key in keys]
    edges = np.tile(rows, len(keys)), np.concatenate(first_rows).astype(int)
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def given_split(labels: ArrayLike, splits: ArrayLike | None, groups: Groups = None) -> Fold:
    """Select the training rows and the scored rows of a collection's predefined split.

    The scored rows are the labelled rows of "test", or else of "val". Training excludes that side,
    "test", and the groups of the scored rows.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The labels, with None or NaN for an unlabelled row.
    splits : array-like of shape (n_samples,) or None
        "train", "val", "test" or None for each row.
    groups : array-like of shape (n_samples,), optional
        Rows with equal values stay on one side.

    Returns
    -------
    train : ndarray
        The training rows.
    test : ndarray
        The scored rows. There are none if there is no side to score, or if under half of the other
        labels would remain. The caller then cross-validates on ``train``.

    Examples
    --------
    >>> given_split(["cat", "cup", "cat"], ["train", "train", "test"])
    (array([0, 1]), array([2]))
    """
    labelled = is_labelled(labels)
    groups, available = join_groups(len(labelled), groups), np.ones(len(labelled), bool)
    for name in ("test", "val") if labelled.any() else ():
        side = np.asarray(splits, dtype=object) == name
        test, remaining = side & labelled, available & ~side
        if test.any():
            train = remaining & ~np.isin(groups, groups[test])
            if 0 < labelled[remaining].sum() <= 2 * labelled[train].sum():
                return np.flatnonzero(train), np.flatnonzero(test)
            break
        available = remaining
    return np.flatnonzero(available), np.zeros(0, int)


def fair_folds(
    labels: np.ndarray, splits: ArrayLike, groups: np.ndarray, n_folds: int = 3, seed: Seed = 0
) -> list[Fold]:
    """Return the predefined split as one fold, or else stratified folds of whole groups.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The labels, with None or NaN for an unlabelled row.
    splits : array-like of shape (n_samples,)
        "train", "val", "test" or None for each row.
    groups : ndarray of shape (n_samples,)
        Rows with equal values stay on one side.
    n_folds : int, default=3
        The number of folds, if there is no predefined split.
    seed : int, RandomState or None, default=0
        The seed of those folds.

    Returns
    -------
    list of (ndarray, ndarray)
        The training rows and the test rows of each fold.

    Examples
    --------
    >>> fair_folds(np.array(["cat", "cup", "cat"]), ["train", "train", "test"], np.arange(3))
    [(array([0, 1]), array([2]))]
    """
    rows, test = given_split(labels, splits, groups)
    if len(test):
        return [(rows, test)]
    folds = LabelledKFold(n_folds, random_state=seed).split(rows, labels[rows], groups[rows])
    return [(rows[train], rows[test]) for train, test in folds]


def turns(labels: Labels, order: ArrayLike | None = None) -> np.ndarray:
    """Rank each row within its class, so that ``turns(labels) < n`` selects n of each class.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The labels. The unlabelled rows count as one more class.
    order : array-like of int, optional
        The rows to rank, in order. By default, every row.

    Returns
    -------
    ndarray of shape (n_samples,)
        The ranks, from 0. A row that is not in ``order`` gets infinity.

    Examples
    --------
    >>> turns(["cat", "cup", "cat", "cat"]).tolist()
    [0, 0, 1, 2]
    """
    classes = pd.Series(pd.factorize(np.asarray(labels, dtype=object))[0])
    ordered = classes if order is None else classes.iloc[order]
    return ordered.groupby(ordered).cumcount().reindex(classes.index).fillna(np.inf).to_numpy()


def keep_labels(labels: Labels, per_class: int, seed: int | None = 0) -> np.ndarray:
    """Replace all but a random few labels of each class with None.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The labels, with None or NaN for an unlabelled row.
    per_class : int
        The labels to keep in each class. For one seed, a larger value keeps a superset.
    seed : int or None, default=0
        The seed of the choice.

    Returns
    -------
    ndarray of shape (n_samples,), dtype object
        The remaining labels.

    Examples
    --------
    >>> keep_labels(["cat", "cat", "cat", "cup"], 1).tolist().count(None)
    2
    """
    order = np.random.default_rng(seed).permutation(np.flatnonzero(is_labelled(labels)))
    return np.where(turns(labels, order) < per_class, np.asarray(labels, object), np.array(None))


def split_tokens(counts: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Assign each token at random to one of two halves of its document.

    A document's content seeds its generator, so its halves do not depend on its row.

    Parameters
    ----------
    counts : csr_array of shape (n_documents, n_words)
        The word counts. The fractional part of a count is assigned as one token.

    Returns
    -------
    tuple of two csr_array of shape (n_documents, n_words)
        The observed half and the held-out half, which sum to ``counts``.
    """
    observed = counts.astype(float)
    for start, end in zip(observed.indptr[:-1], observed.indptr[1:], strict=True):
        tokens, words = observed.data[start:end], observed.indices[start:end].astype(np.int64)
        rng = np.random.default_rng(zlib.crc32(words.tobytes() + tokens.tobytes()))
        whole, fraction = np.divmod(tokens, 1)
        selected = rng.binomial(whole.astype(np.int64), 0.5)
        observed.data[start:end] = selected + fraction * rng.integers(2, size=len(tokens))
    return observed, counts - observed
