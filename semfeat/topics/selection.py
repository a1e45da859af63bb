"""Cross-validated selection of the number of topics, Z, without labels (lesson 04)."""

import warnings
from collections.abc import Iterable
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.model_selection import KFold
from sklearn.utils import check_array, check_random_state, check_scalar

from semfeat._utils.types import Counts, Seed
from semfeat.topics.plsa import PLSA


class TopicChoice(NamedTuple):
    """The result of :func:`choose_n_topics`.

    Attributes
    ----------
    n_topics : int
        The selected number of topics.
    table : DataFrame
        Indexed by Z. ``completion`` is the held-out perplexity by document completion, which
        increases once Z overfits. ``fold_in`` is that by fold-in, which favours the largest Z.
        ``stability`` is the mean :func:`topic_agreement` between the folds' models.
    """

    n_topics: int
    table: pd.DataFrame

    @property
    def is_at_boundary(self) -> bool:
        """Test whether a better Z may lie outside the range of the candidates.

        Returns
        -------
        bool
            True if ``n_topics`` is the largest candidate, or is the smallest and exceeds 1.
        """
        return self.n_topics == max(self.table.index) or 1 < self.n_topics == min(self.table.index)


def choose_n_topics(
    counts: Counts,
    candidates: Iterable[int] = (2, 3, 4, 6, 8, 12, 16, 24, 32),
    *,
    n_splits: int = 3,
    random_state: Seed = 0,
    **plsa_parameters: Any,
) -> TopicChoice:
    """Select the number of topics by cross-validating :class:`semfeat.PLSA`.

    Among the candidates with the lowest completion perplexity on at least one fold, the most
    stable is selected. On real images perplexity often keeps decreasing with Z; for a few
    interpretable topics, take the Z after which the table's stability drops.

    Parameters
    ----------
    counts : array or sparse matrix of shape (n_documents, n_words)
        The counts n(w,d). Empty documents are ignored.
    candidates : iterable of int, default=(2, 3, 4, 6, 8, 12, 16, 24, 32)
        The values of Z to evaluate.
    n_splits : int, default=3
        The number of folds.
    random_state : int, RandomState or None, default=0
        The seed of the folds and of each fold's initialisations.
    **plsa_parameters : dict
        Passed to ``PLSA``, such as ``beta`` or ``n_jobs``.

    Returns
    -------
    TopicChoice
        The named tuple ``(n_topics, table)``, which also has the property ``is_at_boundary``.

    Warns
    -----
    UserWarning
        If the selected Z is the largest candidate, or is the smallest and exceeds 1. The optimum
        may then be outside the range, and the result's ``is_at_boundary`` is True.

    Examples
    --------
    >>> counts = np.tile(np.kron(np.eye(3), [20, 20]), (6, 1))  # three disjoint topics
    >>> n_topics, table = choose_n_topics(counts, [2, 3, 6])
    >>> n_topics, table.columns.tolist()
    (3, ['completion', 'fold_in', 'stability'])
    """
    counts = sparse.csr_array(check_array(counts, accept_sparse="csr", ensure_non_negative=True))
    counts = counts[counts.sum(axis=1) > 0]
    topic_counts = sorted(set(candidates))
    check_scalar(n_splits, "n_splits", Integral, min_val=2)
    if not topic_counts:
        raise ValueError("candidates is empty. Pass numbers of topics, such as [2, 4, 8].")
    if counts.shape[0] < n_splits:
        raise ValueError(f"n_splits={n_splits} exceeds the {counts.shape[0]} non-empty documents.")
    rng = check_random_state(random_state)
    folds = list(KFold(n_splits, shuffle=True, random_state=rng).split(counts))
    seeds = rng.randint(2**31 - 1, size=n_splits)

    completion, fold_in = np.empty((2, len(topic_counts), n_splits))
    stability = np.empty(len(topic_counts))
    for i, n_topics in enumerate(topic_counts):
        topics = []
        for fold, (train, test) in enumerate(folds):
            plsa = PLSA(n_topics, random_state=seeds[fold], **plsa_parameters).fit(counts[train])
            topics.append(plsa.components_)
            completion[i, fold] = plsa.perplexity(counts[test])
            fold_in[i, fold] = plsa.perplexity(counts[test], method="fold-in")
        stability[i] = np.mean([topic_agreement(*pair) for pair in combinations(topics, 2)])

    means = {"completion": completion.mean(1), "fold_in": fold_in.mean(1), "stability": stability}
    table = pd.DataFrame(means, pd.Index(topic_counts, name="n_topics"))
    fold_winners = table.iloc[np.unique(completion.argmin(axis=0))]
    choice = TopicChoice(int(fold_winners["stability"].idxmax()), table)
    if choice.is_at_boundary:
        message = f"n_topics={choice.n_topics} is at the boundary of candidates={topic_counts}. "
        warnings.warn(message + "Extend candidates beyond it to find the optimum.", stacklevel=2)
    return choice


def topic_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the mean probability mass shared by optimally matched pairs of topics.

    Parameters
    ----------
    first, second : ndarray of shape (n_topics, n_words)
        Two sets of distributions p(w|z), in any order.

    Returns
    -------
    float
        1 for identical sets, and 0 for sets with disjoint supports.

    Examples
    --------
    >>> topic_agreement(np.eye(2), np.array([[0.5, 0.5], [1, 0]]))
    0.75
    """
    overlap = np.array([np.minimum(topic, second).sum(axis=1) for topic in first])
    return float(overlap[linear_sum_assignment(overlap, maximize=True)].mean())
