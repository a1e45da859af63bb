"""Figures of graphical models, of p(c|z), and of images by cluster or class."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from semfeat import CPClassifier, ImageSet
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.types import Labels
from semfeat.display.gallery import plot_images
from semfeat.display.palette import GREY, topic_colour
from semfeat.display.style import get_figure_and_axes, plain, subplots
from semfeat.features.picture import estimate_intensity_range

_MAX_ROWS, _IMAGES_PER_ROW = 12, 7  # of plot_groups


def plot_plates(
    chain: str, plates: Mapping[str, str], seen: str = "w", fixed: str = "", ax: Axes | None = None
) -> Figure:
    """Plot a chain-shaped graphical model in plate notation.

    Parameters
    ----------
    chain : str
        Variables and arrows, separated by spaces, such as "θ → z → w ← φ".
    plates : mapping of str to str
        The space-separated variables of each plate, by label.
    seen : str, default="w"
        The observed variables, which are shaded.
    fixed : str, default=""
        The parameters, which have no circle.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> len(plot_plates("z → w", {"tokens": "z w"}).axes[0].patches)
    3
    """
    names, arrows = chain.split()[::2], chain.split()[1::2]
    figure, ax = get_figure_and_axes(ax, (1.2 * len(names), 1.7))
    for x, name in enumerate(names):
        fill = "0.8" if name in seen.split() else "white"
        ax.add_patch(Circle((x, 0), 0.2, fc=fill, ec="none" if name in fixed.split() else "black"))
        ax.text(x, 0, name, ha="center", va="center", fontsize=13, style="italic")
    for x, arrow in enumerate(arrows):
        style = {"arrowstyle": {"→": "-|>", "←": "<|-"}[arrow], "color": "black"}
        ax.annotate("", (x + 0.8, 0), (x + 0.2, 0), arrowprops=style)
    spans = {label: set(map(names.index, members.split())) for label, members in plates.items()}
    for label, span in spans.items():
        depth = sum(inner < span for inner in spans.values())  # the number of nested plates
        left, right = min(span) - 0.3 - 0.1 * depth, max(span) + 0.3 + 0.1 * depth
        bottom, top = -0.45 - 0.22 * depth, 0.3 + 0.1 * depth
        ax.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, color=GREY))
        ax.text(right - 0.03, bottom + 0.02, label, ha="right", va="bottom", fontsize=8)
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(-0.72, 0.45), aspect="equal")
    ax.set_axis_off()
    return figure


def plot_topic_classes(cp: CPClassifier) -> Figure:
    """Plot p(c|z) as a heat map, with a column for each topic.

    Parameters
    ----------
    cp : CPClassifier
        A fitted classifier.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> cp = CPClassifier().fit(np.eye(3), ["cat", "cat", "cup"])
    >>> plot_topic_classes(cp).axes[0].images[0].get_size()
    (2, 3)
    """
    n_topics, n_classes = cp.p_c_given_z_.shape
    figure, ax = subplots(size=(min(9, 3 + 0.4 * n_topics), min(12, 1 + 0.35 * n_classes)))
    image = ax.imshow(cp.p_c_given_z_.T, "Greys", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="p(c|z)", aspect=10)
    ax.set_yticks(range(n_classes), [plain(name, 24) for name in cp.classes_])
    ax.set(xticks=range(n_topics), xlabel="topic z", ylabel="class c")
    for z in range(n_topics):
        ax.axvspan(z - 0.5, z + 0.5, 1.02, 1.07, facecolor=topic_colour(z), clip_on=False)
    ax.spines[:].set_visible(True)
    return figure


def plot_groups(
    images: ImageSet, groups: Labels, probabilities: np.ndarray | None = None
) -> Figure:
    """Plot a row of evenly sampled images for each of the twelve largest clusters or classes.

    Parameters
    ----------
    images : ImageSet
        The images.
    groups : array-like of shape (n_images,)
        The cluster or class of each image.
    probabilities : array-like of shape (n_images,), optional
        The captions, by which each row is sorted in descending order.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> from semfeat import load_images
    >>> len(plot_groups(load_images("sample")[:3], ["a", "b", "a"]).axes)
    2
    """
    table = pd.DataFrame({"name": np.asarray(groups, object), "probability": probabilities})
    table = table.reset_index(drop=True).sort_values("probability", ascending=False, kind="stable")
    clusters = sorted(table.groupby("name"), key=lambda item: -len(item[1]))
    figure, axes = subplots(min(len(clusters), _MAX_ROWS), squeeze=False)
    levels = estimate_intensity_range(images)
    for (name, members), ax in zip(clusters, axes.flat, strict=False):
        rows = subsample_evenly(members.index.to_numpy(), _IMAGES_PER_ROW)
        captions = [f"{p:.2f}" for p in table["probability"][rows].dropna()]
        plot_images(images[rows].paths, captions, ax=ax, intensity_range=levels)
        ax.set_anchor("W")
        text = f"{plain(name, 16)}\n({len(members):,})"
        ax.text(-0.01, 0.55, text, ha="right", va="center", transform=ax.transAxes)
    heights = [ax.images[0].get_size()[0] for ax in axes.flat]  # so that all rows have one scale
    axes[0, 0].get_gridspec().set_height_ratios(heights)
    figure.set_size_inches(9, 0.3 + sum(heights) / 120)
    if len(clusters) > _MAX_ROWS:
        figure.suptitle(f"The largest {_MAX_ROWS} of {len(clusters)}", fontsize=10)
    return figure
