"""The prevalence of the topics by every column of metadata that can be compared."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from semfeat._utils.cache import hash_content
from semfeat.topics.prevalence import estimate_prevalence, parse_column

type Loader = Callable[[tuple, Callable[[], Sequence[np.ndarray]]], Sequence[np.ndarray]]

_MAX_LEVELS = 120  # the regression's cost grows with their square


def list_comparable_columns(metadata: pd.DataFrame) -> list[str]:
    """List the columns of numbers, of dates, and of categories that repeat.

    Parameters
    ----------
    metadata : DataFrame
        A row for each image.

    Returns
    -------
    list of str
        The names of those that have at least two values.
    """

    def is_comparable(column: pd.Series) -> bool:
        try:
            values = parse_column(column)
        except ValueError:  # too many levels
            return False
        limit = min(values.count() / 2, _MAX_LEVELS) if values.dtype == "category" else np.inf
        return 2 <= values.nunique() <= limit

    return [name for name in metadata if is_comparable(metadata[name])]


def describe_prevalence(
    shares: np.ndarray,
    column: pd.Series,
    groups: np.ndarray,
    partitions: Iterable[list[list[int]]],
    load: Loader,
) -> dict[str, object]:
    """Estimate the prevalence of sets of topics by one column.

    Parameters
    ----------
    shares : ndarray of shape (n_images, n_topics)
        The shares.
    column : Series of shape (n_images,)
        The metadata.
    groups : ndarray of shape (n_images,)
        Each image's group index, or NaN.
    partitions : iterable of list of list of int
        Each divides the topics into sets, which are summed and tested together. A set that is in
        several partitions gets the result of the last.
    load : callable
        The cache, with the signature of ``load_or_compute``.

    Returns
    -------
    dict
        A ``Prevalence`` of browser.js.
    """
    estimates: dict[str, list] = {}
    for partition in partitions:
        sums = np.column_stack([shares[:, topics].sum(axis=1) for topics in partition])
        levels, counts, is_trend, results = _estimate_cached(sums, column, groups, load)
        keys = [",".join(map(str, topics)) for topics in partition]
        rows = np.ma.masked_invalid(results.round(5)).tolist()
        estimates |= dict(zip(keys, rows, strict=True))
    description = {"name": column.name, "levels": levels.tolist(), "counts": counts.tolist()}
    return description | {"isTrend": bool(is_trend), "estimates": estimates}


def _estimate_cached(
    shares: np.ndarray, column: pd.Series, groups: np.ndarray, load: Loader
) -> list[np.ndarray]:
    """Return the levels' names, their image counts, whether they are a trend, and the results."""

    def estimate() -> list[np.ndarray]:
        table = estimate_prevalence(shares, column.to_frame("by"), "by", groups=groups)
        table = table.dropna(subset="level")
        first = table[table["topic"] == 0]
        levels, is_trend = first["level"], np.array(first["level"].dtype.kind in "fM")
        names = levels.map("{:.10g}".format) if levels.dtype.kind == "f" else levels.astype(str)
        results = table[["estimate", "low", "high", "p_adjusted"]].to_numpy(float)
        results = results.reshape(shares.shape[1], len(first), -1)
        return [np.array(names.tolist()), first["image_count"].to_numpy(int), is_trend, results]

    digest = hashlib.sha256(ascii((column.dtype.name, column.tolist())).encode()).hexdigest()
    key = "estimates", hash_content(shares), digest, hash_content(groups)
    return list(load(key, estimate))
