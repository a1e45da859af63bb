"""The plot of a table from ``estimate_prevalence``."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from semfeat.display.palette import GREY, topic_colour
from semfeat.display.style import plain, subplots

_MAX_COLUMNS = 4


def plot_prevalence(table: pd.DataFrame) -> Figure:
    """Plot each topic's share and 95% intervals, by level or as a trend.

    Parameters
    ----------
    table : DataFrame
        The result of ``estimate_prevalence``, or a selection of its rows.

    Returns
    -------
    Figure
        A panel for each topic, on its own scale. It is grey unless ``p_adjusted`` is below 0.05.

    Examples
    --------
    >>> from semfeat import estimate_prevalence
    >>> metadata = pd.DataFrame({"year": ["1940", "1941", "1942", "1943"]})
    >>> shares = [[0.1, 0.9], [0.3, 0.7], [0.4, 0.6], [0.7, 0.3]]
    >>> len(plot_prevalence(estimate_prevalence(shares, metadata, by="year")).axes)
    2
    """
    panels = table.dropna(subset="level").groupby("topic", sort=False)
    if not len(panels):
        raise ValueError("table has no rows with a level to plot.")
    is_trend = table["level"].dtype.kind in "ifM"
    levels = table.dropna(subset="level").drop_duplicates("level")
    column_count = min(_MAX_COLUMNS, len(panels))
    row_count = math.ceil(len(panels) / column_count)
    height = 1.7 if is_trend else 0.9 + 0.16 * len(levels)
    size = (min(9, 3 + 2 * column_count), 0.4 + height * row_count)
    figure, axes = subplots(row_count, column_count, size, squeeze=False)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    for ax, (topic, rows) in zip(figure.axes, panels, strict=True):
        p_value = rows["p_adjusted"].iloc[0]
        colour = topic_colour(0) if p_value < 0.05 else GREY
        if is_trend:
            _draw_trend(ax, rows.sort_values("level"), colour)
        else:
            _draw_levels(ax, rows, levels, colour)
        result = "not tested" if math.isnan(p_value) else f"adjusted p = {p_value:.2g}"
        ax.set_title(f"{plain(topic, 22)}\n{result}", fontsize=9)
        ax.tick_params(labelsize=8)
    title = f"Mean share by {plain(table.attrs.get('by', 'level'))}, with 95% intervals"
    if missing_count := table["image_count"][table["level"].isna()].iloc[:1].sum():
        title += f"\nImages excluded for missing values: {missing_count}"
    figure.suptitle(title, fontsize=11)
    return figure


def _format_percentage(share: float, _: float) -> str:
    """Format a tick with no trailing zeros."""
    return f"{100 * share:g}%"


def _draw_trend(ax: Axes, rows: pd.DataFrame, colour: str) -> None:
    """Draw one topic's fitted curve and its band."""
    ax.plot(rows["level"], rows["estimate"], color=colour)
    ax.fill_between(rows["level"], rows["low"], rows["high"], color=colour, alpha=0.25, linewidth=0)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(_format_percentage)
    if rows["level"].dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=4))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=(rows["level"] % 1 == 0).all()))
        ax.ticklabel_format(axis="x", useOffset=False)


def _draw_levels(ax: Axes, rows: pd.DataFrame, levels: pd.DataFrame, colour: str) -> None:
    """Draw one topic's estimate at each of ``levels``, hollow if it has no interval."""
    positions = pd.Index(levels["level"]).get_indexer(rows["level"])
    fills = ["white" if math.isnan(low) else colour for low in rows["low"]]
    ax.hlines(positions, rows["low"], rows["high"], color=colour)
    ax.scatter(rows["estimate"], positions, 16, fills, edgecolors=colour, zorder=3, clip_on=False)
    ax.set(xlim=(0, None), ylim=(len(levels) - 0.5, -0.5), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(_format_percentage)
    if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        labels = [f"{plain(row.level, 24)} ({row.image_count})" for row in levels.itertuples()]
        ax.set_yticks(range(len(levels)), labels)
