"""Bar charts, heat maps and line charts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semfeat._utils.types import Labels
from semfeat.display.palette import topic_colour
from semfeat.display.style import get_figure_and_axes, plain

# Colour, dash and marker. The colours are dark, to differ from those of the first topics.
_LINE_STYLES = [("black", "-", "o"), ("#882255", "--", "s"), ("#332288", ":", "^")]
_LINE_STYLES += [("#999933", "-.", "D"), ("0.5", "-", "v"), ("#117733", "--", "x")]


def plot_bars(
    values: Mapping[str, float] | pd.Series,
    xlabel: str,
    ylabel: str = "",
    errors: Sequence[float] | None = None,
    colours: Sequence[str] | None = None,
    number: str = "{:.2f}",
    ax: Axes | None = None,
) -> Figure:
    """Plot a horizontal bar for each value, in the given order.

    Parameters
    ----------
    values : mapping or Series
        The length of each bar, by name.
    xlabel : str
        The label of the x axis.
    ylabel : str, default=""
        The label of the y axis.
    errors : sequence of float, optional
        The half-width of each error bar.
    colours : sequence of str, optional
        The colour of each bar.
    number : str, default="{:.2f}"
        The format of the value that is written beside each bar.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> len(plot_bars({"cat": 0.9, "cup": 0.7}, "recall").axes[0].patches)
    2
    """
    series = pd.Series(values, dtype=float)
    figure, ax = get_figure_and_axes(ax, (6.5, 0.8 + 0.28 * len(series)))
    names, colour = [*map(plain, series.index)], topic_colour(0) if colours is None else colours
    bars = ax.barh(range(len(names)), series, xerr=errors, color=colour, tick_label=names)
    ax.bar_label(bars, fmt=number, padding=3, fontsize=9)
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(len(series) - 0.4, -0.6), xmargin=0.12)
    return figure


def draw_heatmap(ax: Axes, shades: pd.DataFrame, texts: np.ndarray | None, font: float) -> None:
    """Draw a table as shaded cells, with the names of its rows and columns as tick labels.

    Parameters
    ----------
    ax : Axes
        The axes.
    shades : DataFrame of shape (n_rows, n_columns)
        Values from 0, which is white, to 1.
    texts : ndarray of shape (n_rows, n_columns) or None
        The text of each cell. An empty or zero entry is omitted.
    font : float
        The font size.
    """
    ax.imshow(shades, "Blues", vmin=0, vmax=1, aspect="auto")
    stride = -(-max(shades.shape) // 70)  # more tick labels would overlap
    for axis, names in zip((ax.yaxis, ax.xaxis), shades.axes, strict=True):
        labels = [plain(name, 24) for name in names[::stride]]
        axis.set_ticks(range(0, len(names), stride), labels, fontsize=font)
    if max(map(len, labels)) > 4:
        ax.set_xticklabels(labels, fontsize=font, rotation=40, ha="right", rotation_mode="anchor")
    if texts is not None:
        for i, j in np.argwhere(texts):
            colour = "white" if shades.iat[i, j] > 0.55 else "black"
            ax.text(j, i, texts[i, j], ha="center", va="center", color=colour, fontsize=font)


def plot_confusion(
    truth: Labels,
    predicted: Labels,
    xlabel: str = "predicted class",
    ylabel: str = "true class",
    ax: Axes | None = None,
) -> Figure:
    """Plot a confusion matrix, in which a cell's shade is its share of the row.

    Parameters
    ----------
    truth : array-like of shape (n_images,)
        The class of each image. Unlabelled images are omitted.
    predicted : array-like of shape (n_images,)
        The predicted class, topic or cluster of each image.
    xlabel : str, default="predicted class"
        The label of the x axis.
    ylabel : str, default="true class"
        The label of the y axis.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> ax = plot_confusion(["cat", "cat", "cup"], ["cat", "cat", "cat"]).axes[0]
    >>> [text.get_text() for text in ax.texts]
    ['2', '1']
    """
    table = pd.crosstab(np.asarray(truth, dtype=object), np.asarray(predicted, dtype=object))
    if set(table.columns) <= set(table.index):  # keep the diagonal if a class is never predicted
        table = table.reindex(columns=table.index, fill_value=0)
    if table.empty:
        raise ValueError("truth has no known label, so there is no confusion matrix.")
    cell = min(0.55, 7 / max(table.shape))
    font = min(10, max(6, 30 * cell))
    left, bottom = (max(len(plain(name, 24)) for name in axis) * font / 110 for axis in table.axes)
    size = 0.6 + left + cell * table.shape[1], 0.6 + bottom / 1.5 + cell * len(table)
    figure, ax = get_figure_and_axes(ax, size)
    texts = table.to_numpy() if max(table.shape) <= 30 else None
    draw_heatmap(ax, table.div(table.sum(axis=1), axis=0), texts, font)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[:].set_visible(True)
    return figure


def plot_curves(
    table: pd.DataFrame | pd.Series,
    xlabel: str,
    ylabel: str,
    log: bool = False,
    mark: float | None = None,
    ax: Axes | None = None,
    band: tuple[pd.DataFrame, pd.DataFrame] | None = None,
) -> Figure:
    """Plot each column of a table as a line, against the index.

    Parameters
    ----------
    table : DataFrame or Series
        The y values. A DataFrame gets a legend.
    xlabel : str
        The label of the x axis.
    ylabel : str
        The label of the y axis.
    log : bool, default=False
        Whether the x axis is logarithmic, with a tick at each row.
    mark : float, optional
        The x value of a vertical line.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.
    band : tuple of DataFrame, optional
        The lower and upper bounds of a shaded band around each line.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> len(plot_curves(pd.DataFrame({"CP": [0.6, 0.8]}), "labels", "accuracy").axes[0].lines)
    1
    """
    figure, ax = get_figure_and_axes(ax, (6, 3.2))
    for i, (name, values) in enumerate(pd.DataFrame(table).items()):
        colour, dash, marker = _LINE_STYLES[i % len(_LINE_STYLES)]
        ax.plot(values, color=colour, linestyle=dash, marker=marker, ms=4, label=plain(name))
        if band:
            ax.fill_between(table.index, band[0][name], band[1][name], fc=colour, alpha=0.1)
    if log:
        ax.set_xscale("log")
        ax.set_xticks(table.index, [f"{x:g}" for x in table.index])
        ax.minorticks_off()
    if mark is not None:
        ax.axvline(mark, color="0.8", linewidth=4, zorder=0)
    if isinstance(table, pd.DataFrame):
        ax.legend(fontsize=9, handlelength=2.8)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return figure
