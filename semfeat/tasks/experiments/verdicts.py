"""Hypothesis tests on paired per-seed scores."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import stats

_MIN_DRAWS = 3  # two draws often agree by chance, which gives a variance of zero


def lead(scores: pd.DataFrame, name: Hashable) -> pd.DataFrame:
    """Subtract each other column from one column.

    Parameters
    ----------
    scores : DataFrame
        One row per seed and one column per method.
    name : hashable
        The column to compare with the others.

    Returns
    -------
    DataFrame
        The paired differences, for :func:`judge`.

    Examples
    --------
    >>> lead(pd.DataFrame({"a": [3, 5], "b": [1, 1]}), "a")["b"].tolist()
    [2, 4]
    """
    return scores.drop(columns=[name]).rsub(scores[name], axis=0)


def judge(
    differences: pd.Series | pd.DataFrame, allowance: float = 0.0, confidence: float = 0.95
) -> pd.Series:
    """Test the claim that the mean paired difference exceeds ``-allowance``.

    The claim "holds" if Student's t interval is above that bound, and "does not hold" if it is
    at or below it. Otherwise, or with under three draws, the verdict is "cannot tell".

    Parameters
    ----------
    differences : Series or DataFrame
        One row per seed. With several columns the claim is about all of them: the intervals get
        a Bonferroni correction, and the least favourable column is reported.
    allowance : float, default=0.0
        The non-inferiority margin.
    confidence : float, default=0.95
        The joint confidence level.

    Returns
    -------
    Series
        The verdict, the mean difference, its interval (low, high), the bound ``-allowance``, and
        the column that it is against.

    Examples
    --------
    >>> judge(pd.Series([0.10, 0.12, 0.11]))["verdict"]
    'holds'
    """
    table = pd.DataFrame(differences)
    if table.empty or table.isna().any(axis=None):
        raise ValueError("differences is empty or has NaN. Use the same seeds for both methods.")
    n_draws, n_comparisons = table.shape
    mean = table.mean().to_numpy()
    t = stats.t.ppf(1 - (1 - confidence) / (2 * n_comparisons), n_draws - 1)
    radius = t * table.sem().to_numpy() if n_draws >= _MIN_DRAWS else np.inf
    low, high = np.round([mean - radius, mean + radius], 12)  # rounding error must not break a tie
    outcomes = (low > -allowance).astype(int) + (high > -allowance)
    worst_index = np.lexsort([mean, outcomes])[0]
    verdict = ("does not hold", "cannot tell", "holds")[outcomes[worst_index]]
    interval = {"difference": mean[worst_index], "low": low[worst_index], "high": high[worst_index]}
    against = table.columns[worst_index] if n_comparisons > 1 else ""
    return pd.Series({"verdict": verdict, **interval, "bound": 0.0 - allowance, "against": against})
