"""How the topics' shares vary with a column of metadata."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from semfeat.topics.regression import GroupedRegression

_MIN_GROUPS = 3  # for an interval
_MAX_LEVELS = 500
_MAX_TREND_POINTS = 25
_MISSING_NUMBERS = ["na", "n/a", "nan", "nat", "none", "null"]


class _Collection(Protocol):
    """An ``ImageSet``, which this layer cannot import."""

    def to_frame(self) -> pd.DataFrame: ...


def estimate_prevalence(
    shares: ArrayLike | pd.DataFrame,
    metadata: pd.DataFrame | _Collection,
    by: str,
    adjust_for: str | Iterable[str] | None = None,
    groups: str | ArrayLike | None = None,
) -> pd.DataFrame:
    """Estimate each topic's mean share at each level of a column, with 95% intervals.

    The intervals treat the topics as fixed. docs/prevalence.md describes the method.

    Parameters
    ----------
    shares : array-like or DataFrame of shape (n_images, n_topics)
        Each topic's share of each image. A DataFrame's topics are its float columns.
    metadata : DataFrame or ImageSet
        A row for each image. Rows are matched by ``path`` if both tables have that column, by
        index if both are DataFrames, and otherwise by position.
    by : str
        The column to compare. Numbers and ISO dates give a trend, even as text. Other values, and
        any column of dtype ``category``, give a mean for each level.
    adjust_for : str or list of str, optional
        Columns over whose distribution in the whole collection each estimate is standardised.
    groups : str or array-like of shape (n_images,), optional
        A column, or a value for each row of ``metadata``. Images of one group may be correlated,
        and an image without a group is independent. By default, the column ``group``, if any.

    Returns
    -------
    DataFrame
        The columns ``topic``, ``level``, ``image_count``, ``estimate``, ``low``, ``high`` and
        ``p_adjusted``, which tests whether the topic varies, with Holm's correction across topics.
        A level with fewer than 3 groups has no interval. Images that lack a value of ``by`` or
        ``adjust_for`` are counted in a row whose ``level`` is missing.

    Examples
    --------
    >>> shares = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.6, 0.4], [0.7, 0.3], [0.8, 0.2]]
    >>> metadata = pd.DataFrame({"site": ["coast"] * 3 + ["city"] * 3})
    >>> estimate_prevalence(shares, metadata, by="site").round(2).iloc[:2, :6]
       topic  level  image_count  estimate   low  high
    0      0   city            3       0.7  0.52  0.83
    1      0  coast            3       0.2  0.09  0.40
    """
    adjust_for = [adjust_for] if isinstance(adjust_for, str) else list(adjust_for or [])
    shares, columns, group_indices = _align_inputs(shares, metadata, [by, *adjust_for], groups)
    columns = [parse_column(column) for column in columns]
    is_complete = np.all([column.notna() for column in columns], axis=0)
    values, *others = [column[is_complete] for column in columns]
    if values.nunique() < 2:
        raise ValueError(
            f"by={by!r} needs at least 2 distinct values, but has {values.nunique()} in the "
            f"{len(values)} rows where none of {[by, *adjust_for]} is missing."
        )
    group_indices = pd.factorize(group_indices[is_complete])[0]

    levels, level_indices = _choose_levels(values)
    predictors, grid = np.split(_encode_column(pd.concat([values, levels])), [len(values)])
    covariates = linalg.orth(np.hstack([np.ones((len(values), 1)), *map(_encode_column, others)]))
    design = np.hstack([predictors, covariates])
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise ValueError(
            f"by={by!r} cannot be separated from adjust_for={adjust_for}: those columns determine "
            f"{by!r}, or one of its levels. Adjust for fewer columns, or merge rare levels."
        )

    image_counts = np.bincount(level_indices, minlength=len(levels))
    if values.dtype == "category":
        group_counts = pd.Series(group_indices).groupby(level_indices).nunique()
        has_interval = group_counts.to_numpy() >= _MIN_GROUPS
        # Each level is compared with the mean of the others that have an interval.
        weights = image_counts * has_interval
        contrasts = (np.diag(np.full(len(levels), weights.sum())) - weights)[has_interval]
    else:
        has_interval = np.full(len(levels), group_indices.max() + 1 >= _MIN_GROUPS)
        contrasts = np.diff(np.eye(len(levels))[:2], axis=0)
    if has_interval.sum() < 2:
        contrasts = contrasts[:0]

    regression = GroupedRegression(predictors, covariates, group_indices, grid, contrasts)
    responses = shares[is_complete].to_numpy().T
    results = np.array([regression.estimate_means(y) for y in responses])
    results[:, 1:, ~has_interval] = np.nan
    p_values = _adjust_p_values(np.array([regression.compute_p_value(y) for y in responses]))

    table = pd.DataFrame({"level": levels, "image_count": image_counts})
    if not is_complete.all():
        table = table.reindex(range(len(levels) + 1))
        table["image_count"] = [*image_counts, (~is_complete).sum()]
    tables = [table.join(pd.DataFrame(r.T, columns=["estimate", "low", "high"])) for r in results]
    table = pd.concat(tables, ignore_index=True).assign(p_adjusted=p_values.repeat(len(table)))
    table.insert(0, "topic", shares.columns.repeat(len(tables[0])))
    table.attrs = {"by": by}
    return table


def _align_inputs(
    shares: ArrayLike | pd.DataFrame,
    metadata: pd.DataFrame | _Collection,
    names: list[str],
    groups: str | ArrayLike | None,
) -> tuple[pd.DataFrame, list[pd.Series], np.ndarray]:
    """Return the topics' columns, the columns ``names`` and the group indices, in one row order."""
    frame = metadata if isinstance(metadata, pd.DataFrame) else metadata.to_frame()
    used_names = [*names, groups] if isinstance(groups, str) else names
    if unknown := [name for name in used_names if name not in frame]:
        raise ValueError(f"metadata has no column {unknown[0]!r}, only {list(frame)}.")
    rows, other_columns = _match_rows(shares, frame), pd.DataFrame()
    if isinstance(shares, pd.DataFrame):
        other_columns = shares.select_dtypes(exclude="floating")
        shares = shares.select_dtypes("floating").drop(columns=used_names, errors="ignore")
    shares = pd.DataFrame(shares, dtype=float)
    if invalid := list(shares.columns[~shares.ge(0).all() | ~shares.le(1 + 1e-6).all()]):
        raise ValueError(f"shares must be from 0 to 1, with no NaN, but columns {invalid} are not.")
    if shares.empty:
        raise ValueError("shares has no rows, or no float columns.")

    if groups is None:
        group_values = other_columns.get("group", pd.Series(range(len(rows))))
        if "group" in frame and not frame["group"].equals(shares.get("group")):  # not a topic
            group_values = frame["group"].iloc[rows]
    elif isinstance(groups, str):
        group_values = frame[groups].iloc[rows]
    else:
        group_values = pd.Series(groups)
        index = groups.index if isinstance(groups, pd.Series) else frame.index
        if len(group_values) != len(frame) or not index.equals(frame.index):
            raise ValueError(f"groups must have the {len(frame)} rows and the index of metadata.")
        group_values = group_values.iloc[rows]
    indices = pd.factorize(group_values.astype(object).mask(group_values == ""))[0]
    indices = np.where(indices < 0, len(rows) + np.arange(len(rows)), indices)
    return shares, [frame[name].iloc[rows] for name in names], indices


def _match_rows(shares: ArrayLike | pd.DataFrame, metadata: pd.DataFrame) -> np.ndarray:
    """Return the position in ``metadata`` of each row of ``shares``."""
    if not isinstance(shares, pd.DataFrame):
        if (row_count := len(np.asarray(shares))) != len(metadata):
            raise ValueError(f"shares has {row_count} rows, but metadata has {len(metadata)}.")
        return np.arange(row_count)
    has_paths = "path" in shares and "path" in metadata
    keys, index = (
        pd.Index(t["path"].map(str)) if has_paths else t.index for t in (shares, metadata)
    )
    if keys.equals(index):
        return np.arange(len(keys))
    # Integer indices may be left over from sorting or filtering only one of the tables.
    if pd.api.types.is_integer_dtype(keys) or not (index.is_unique and keys.isin(index).all()):
        raise ValueError(
            f"shares and metadata differ in their {'paths' if has_paths else 'index'}. Give them "
            "the same rows, or pass shares as an array to match the rows by position."
        )
    return index.get_indexer(keys)


def parse_column(column: pd.Series) -> pd.Series:
    """Convert a column to floats, or else dates, or else categories. Blank text is missing.

    Parameters
    ----------
    column : Series
        Values of any type. A column of dtype ``category`` stays one.

    Returns
    -------
    Series
        The converted values. Over 500 categories raise a ValueError.
    """
    text = column.astype(str).str.strip().where(column.notna(), "")
    if column.dtype != "category":
        is_present = (text != "") & ~text.str.lower().isin(_MISSING_NUMBERS)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if numbers[is_present].notna().all():
            return numbers.where(np.isfinite(numbers))
        dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        if dates[is_present].notna().all():
            return dates.dt.tz_localize(None)
        column = text.where(text != "").astype("category")
    if column.nunique() > _MAX_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {column.nunique()} levels, more than {_MAX_LEVELS}. "
            "If it holds numbers or dates, convert it with pandas.to_numeric or pandas.to_datetime."
        )
    return column.where(text != "")


def _choose_levels(values: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return the values at which to report, and the index of the nearest one to each image's."""
    indices, levels = pd.factorize(values, sort=True)
    if values.dtype != "category" and len(levels) > _MAX_TREND_POINTS:
        fractions = np.linspace(0, 1, _MAX_TREND_POINTS)
        targets = levels[0] + (levels[-1] - levels[0]) * pd.Index(fractions)
        levels = levels[np.unique(levels.get_indexer(targets, method="nearest"))]
        indices = levels.get_indexer(values, method="nearest")
    return pd.Series(levels), indices


def _encode_column(column: pd.Series) -> np.ndarray:
    """Encode categories as indicators without the first, and numbers or dates from 0 to 1."""
    if column.dtype == "category":
        column = column.cat.remove_unused_categories()
        return pd.get_dummies(column, drop_first=True).to_numpy(float)
    return ((column - column.min()) / np.ptp(column.to_numpy())).fillna(0).to_numpy()[:, None]


def _adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's correction, which bounds the probability of any false positive."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
