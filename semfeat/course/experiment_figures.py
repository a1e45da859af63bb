"""Tables and charts of experiments (lesson 08). A table of scores has a row for each seed."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from semfeat.display.charts import draw_heatmap, plot_curves
from semfeat.display.style import plain, subplots
from semfeat.files import bundled

type _Scores = pd.DataFrame | pd.Series


def published(name: str) -> pd.Series:
    """Load a table of results that Chiang, Wu and Lee published.

    Parameters
    ----------
    name : str
        A key of data/published.json, such as "table_1".

    Returns
    -------
    Series
        The values, indexed like the columns of the corresponding experiment's scores.

    Examples
    --------
    >>> published("table_1").idxmax() == (0.05, 30)
    True
    """
    cells = json.loads((bundled("data") / "published.json").read_bytes())[name]
    return pd.Series({tuple(key) if key[1:] else key[0]: value for *key, value in cells})


def spread_table(
    runs: Mapping[str, pd.DataFrame],
    title: str,
    published_values: pd.Series | None = None,
    digits: int = 3,
) -> pd.DataFrame:
    """Tabulate the mean and the standard deviation of scores over the seeds.

    Parameters
    ----------
    runs : mapping of str to DataFrame of shape (n_seeds, n_settings)
        The scores of each run, by name.
    title : str
        The title.
    published_values : Series, optional
        The published value of each setting, for a first column.
    digits : int, default=3
        The number of decimals.

    Returns
    -------
    DataFrame of str
        A row for each setting, and a column for each run.

    Examples
    --------
    >>> spread_table({"ours": pd.DataFrame({"CP": [0.8, 0.9, 1.0]})}, "Accuracy").loc["CP", "ours"]
    '0.900 ± 0.100'
    """
    columns = {name: scores.apply(_format_mean_std, digits=digits) for name, scores in runs.items()}
    table = pd.concat(columns, axis=1).rename_axis(next(iter(runs.values())).columns.names)
    if published_values is not None:
        table.insert(0, "published", published_values.map(lambda value: f"{value:.{digits}f}"))
    return table.fillna("").rename_axis(columns=title)


def format_interval(result: pd.Series, scale: int = 1) -> str:
    """Format the interval of a difference of two rates, so that it shows the verdict's reason.

    It is clipped to the possible range, -1 to 1. It is accurate to 0.001, with more digits if
    rounding would move an end onto or across the bound of the claim.

    Parameters
    ----------
    result : Series
        The result of ``judge``.
    scale : {1, 100}, default=1
        The factor to apply: 100 gives percentage points.

    Returns
    -------
    str
        The two ends.

    Examples
    --------
    >>> format_interval(pd.Series({"low": 0.0002, "high": 1.3, "bound": 0}))
    '+0.0002 to +1.0000'
    """
    ends = np.clip([result["low"], result["high"]], -1, 1)
    sides = np.sign(ends - result["bound"])
    digits = next(
        (n for n in range(3, 12) if all(np.sign(ends.round(n) - result["bound"]) == sides)), 12
    )
    return " to ".join(
        f"{end:+z.{digits - round(np.log10(scale))}f}" for end in scale * ends.round(digits)
    )


def verdict_table(claims: Mapping[object, pd.Series], title: str) -> pd.DataFrame:
    """Tabulate the verdicts on several claims.

    Parameters
    ----------
    claims : mapping to Series
        The result of ``judge`` for each claim about a difference of rates.
    title : str
        The title.

    Returns
    -------
    DataFrame of str
        A row for each claim. The columns "must exceed" (the bound) and "hardest case" are omitted
        if they are empty.

    Examples
    --------
    >>> from semfeat.tasks.experiments import judge
    >>> verdict_table({"CP leads": judge(pd.Series([0.1, 0.11, 0.12]))}, "Claims").iloc[0, 0]
    'holds'
    """
    results = pd.DataFrame(claims).T
    table = results[["verdict"]].assign(difference=results["difference"].map("{:+z.3f}".format))
    table["interval"] = results.apply(format_interval, axis=1)
    table["must exceed"] = results["bound"].map("{:g}".format) if results["bound"].any() else ""
    table["hardest case"] = [", ".join(map(str, np.array(x, object).flat)) for x in results.against]
    return table.loc[:, (table != "").any()].rename_axis(columns=title)


def plot_tables(
    tables: Mapping[str, _Scores], title: str, xlabel: str, ylabel: str, lowest: float = 0
) -> Figure:
    """Plot tables of rates side by side, as heat maps on one scale.

    Parameters
    ----------
    tables : mapping of str to Series or DataFrame
        Each is a Series indexed by (row, column), or scores with such columns. A table of at most
        eight rows and columns shows each cell's mean and standard deviation.
    title : str
        The title.
    xlabel : str
        The label of the x axis.
    ylabel : str
        The label of the y axis.
    lowest : float, default=0
        The rate that is drawn in white. The darkest shade is 1.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> len(plot_tables({"published": published("table_2")}, "Table 2", "topic", "class").axes)
    1
    """
    figure, axes = subplots(1, len(tables), size=(min(9, 4 * len(tables)), 3.5), squeeze=False)
    for ax, (heading, table) in zip(axes.flat, tables.items(), strict=True):
        scores = table if isinstance(table, pd.DataFrame) else table.to_frame().T
        means = scores.mean().unstack().sort_index(key=_casefold).sort_index(key=_casefold, axis=1)
        texts = scores.apply(_format_mean_std, digits=2, separator="\n±").unstack()
        texts = texts.reindex_like(means).to_numpy() if max(means.shape) <= 8 else None
        draw_heatmap(ax, (means - lowest) / (1 - lowest), texts, 8)
        ax.set_title(plain(heading), fontsize=10)
        ax.set(xlabel=xlabel, ylabel=ylabel if ax is axes[0, 0] else "")
    figure.suptitle(plain(title, 80), fontsize=11)
    return figure


def plot_few_labels(
    scores: pd.DataFrame, title: str = "", ylabel: str = "recognition rate"
) -> Figure:
    """Plot learning curves, with a panel for each procedure and a band of one standard deviation.

    Parameters
    ----------
    scores : DataFrame of shape (n_seeds, n_settings)
        The result of the ``few_labels`` experiment.
    title : str, default=""
        The title.
    ylabel : str, default="recognition rate"
        The label of the y axis.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> levels = [["(i)", "(ii)"], ["CP"], [1, 5]]
    >>> columns = pd.MultiIndex.from_product(levels, names=["procedure", "method", "labels"])
    >>> len(plot_few_labels(pd.DataFrame(np.eye(4), columns=columns)).axes)
    2
    """
    figure, axes = subplots(1, 2, sharey=True)
    sources = {"(i)": "the labelled images", "(ii)": "all the training images"}
    for ax, (procedure, source) in zip(axes, sources.items(), strict=True):
        selection = scores.xs(procedure, level="procedure", axis=1)
        mean, std = selection.mean().unstack("method"), selection.std().unstack("method")
        band = (mean - std).clip(lower=0), (mean + std).clip(upper=1)
        plot_curves(mean, "labels a class", ylabel, log=True, ax=ax, band=band)
        ax.set_title(f"{procedure} topics from {source}", fontsize=10)
    figure.suptitle(plain(title, 80), fontsize=11)
    return figure


def _format_mean_std(values: pd.Series, digits: int, separator: str = " ± ") -> str:
    """Format the mean and, if there are several values, the standard deviation."""
    mean = f"{values.mean():.{digits}f}"
    return f"{mean}{separator}{values.std():.{digits}f}" if len(values) > 1 else mean


def _casefold(names: pd.Index) -> pd.Index:
    """Return a case-insensitive sort key."""
    return names.map(lambda name: name.casefold() if isinstance(name, str) else name)
