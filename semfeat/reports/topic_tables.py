"""The topics report's tables: metadata, shares and prevalence."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from semfeat import ImageSet, estimate_prevalence
from semfeat.display.browser.content import BrowserContent
from semfeat.estimators.image_topics.tables import join_metadata, sum_by_name
from semfeat.reports.parameters import Settings
from semfeat.reports.sources import load_collection
from semfeat.topics.prevalence import parse_column

_COLUMNS = ["by", "topic", "level", "image_count", "estimate", "low", "high", "p_adjusted"]
_MAX_DEFAULT_COLUMNS = 2
_MAX_LEVELS, _MAX_TREND_POINTS = 12, 6  # on the page


def check_columns(images: ImageSet, settings: Settings) -> None:
    """Validate the columns that the parameters name, without reading any image.

    Parameters
    ----------
    images : ImageSet
        The collection. If a parameter names its label column, ``columns`` gains that column.
    settings : dict
        The report's parameters.
    """
    if settings["adjust_for"] and not settings["by"]:
        raise ValueError("adjust_for needs by, the columns to compare.")
    for parameter in "by", "adjust_for", "categorical":
        for name in settings[parameter] or ():
            if name not in images.to_frame():  # it has the label column only as "label"
                with suppress(ValueError):
                    labels = load_collection(settings | {"label_column": name})[0].labels
                    if np.array_equal(labels, images.labels) and pd.notna(labels).any():
                        images.columns[name] = pd.Series(labels).fillna("").map(str)
            if name not in (metadata := _get_metadata(images)):
                raise ValueError(f"{parameter}={name!r} is not one of {list(metadata)[1:]}.")
    placeholder = pd.DataFrame(np.linspace(0, 1, len(images)))
    _ = [*_estimate_by_columns(placeholder, images, settings["by"] or [], settings)]


def build_tables(
    content: BrowserContent, images: ImageSet, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame, list[dict]]:
    """Sum the shares by name, and estimate their prevalence.

    Parameters
    ----------
    content : BrowserContent
        The named model, and its shares of ``images``.
    images : ImageSet
        The readable images.
    settings : dict
        The report's parameters. Without ``by``, the first two comparable columns are used.

    Returns
    -------
    shares : DataFrame
        The rows of shares.csv, as from ``ImageTopics.get_shares``.
    prevalence : DataFrame
        The rows of prevalence.csv.
    comparisons : list of dict
        What the page shows for each column of ``by``.
    """
    shares = sum_by_name(content.shares, content.model.topic_names_)
    metadata = _get_metadata(images)
    defaults = [name for name in content.comparable_columns if name in metadata and name != "split"]
    columns = settings["by"] or defaults[:_MAX_DEFAULT_COLUMNS]
    tables = list(_estimate_by_columns(shares, images, columns, settings))
    comparisons = [*map(_describe_comparison, tables)]
    tables = [t.assign(level=t["level"].astype(object).map(_format_level)) for t in tables]
    prevalence = pd.concat(tables or [pd.DataFrame(columns=_COLUMNS)])[_COLUMNS]
    return join_metadata(shares.round(6), metadata), prevalence, comparisons


def _get_metadata(images: ImageSet) -> pd.DataFrame:
    """Return the path, any labels, splits and groups, and the label file's other columns."""
    return images.to_frame().dropna(axis=1, how="all")


def _estimate_by_columns(
    shares: pd.DataFrame, images: ImageSet, columns: list[str], settings: Settings
) -> Iterator[pd.DataFrame]:
    """Yield the prevalence by each column, adjusted for the other columns of ``adjust_for``."""
    metadata = images.to_frame()
    for name in {"label", *(settings["categorical"] or ())}:
        with suppress(ValueError):  # over 500 levels, which is an error only if the column is used
            values = parse_column(metadata[name]).astype("category")  # numbers sort as numbers
            metadata[name] = values.cat.rename_categories(_format_level)
    for name in dict.fromkeys(columns):
        others = [other for other in settings["adjust_for"] or () if other != name]
        table = estimate_prevalence(shares.to_numpy(), metadata, name, others, images.groups)
        table = table.assign(by=name, topic=shares.columns[table["topic"]])
        table.attrs["adjust_for"] = others
        yield table


def _format_level(level: object) -> str | None:
    """Format a number without a trailing ".0", and a date without a time of midnight."""
    if pd.isna(level):
        return None
    if isinstance(level, pd.Timestamp):
        return str(level).removesuffix(" 00:00:00")
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _describe_comparison(table: pd.DataFrame) -> dict:
    """Select the page's levels, and order the topics by ``p_adjusted``."""
    is_trend, rows = table["level"].dtype.kind in "fM", table.dropna(subset="level")
    rows = rows.assign(level=rows["level"].astype(object).map(_format_level))
    counts = rows.drop_duplicates("level").set_index("level")["image_count"]
    positions = np.linspace(0, len(counts) - 1, _MAX_TREND_POINTS).round().astype(int)
    levels = counts.index[positions] if is_trend else counts.nlargest(_MAX_LEVELS).index
    rows = rows[rows["level"].isin(levels)].sort_values("p_adjusted", kind="stable")
    topics = [part for _, part in rows.groupby("topic", sort=False)]
    return {
        "by": table["by"].iloc[0],
        "adjust_for": table.attrs["adjust_for"],
        "is_trend": is_trend,
        "level_count": len(counts),
        "missing_count": table["image_count"][table["level"].isna()].iloc[:1].sum(),
        "topics": topics,
        "varying": [part for part in topics if part["p_adjusted"].iloc[0] < 0.05],
    }
