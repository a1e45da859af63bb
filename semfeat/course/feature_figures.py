"""Figures of the steps from the pixels of photographs or pages to counts of words."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from semfeat import Regions, read_image
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.types import Counts, ImageLike, Label, Labels
from semfeat.display.gallery import MAX_DRAWN_REGIONS, draw_pixels, plot_image, plot_regions
from semfeat.display.palette import GREY, topic_colour
from semfeat.display.style import plain, subplots
from semfeat.features.sift import WINDOW

_MAX_MATRIX_SHAPE = 400, 800  # the resolution of plot_counts
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])


def plot_gradients(
    image: np.ndarray, gx: np.ndarray, gy: np.ndarray, positions: dict[str, tuple[int, int]]
) -> Figure:
    """Plot an image, and a scatter plot of the gradients within five pixels of each given point.

    Parameters
    ----------
    image : ndarray of shape (height, width)
        The grey image.
    gx : ndarray of shape (height, width)
        Its horizontal derivative.
    gy : ndarray of shape (height, width)
        Its vertical derivative.
    positions : dict of str to tuple of int
        The (x, y) coordinates of each point, by name.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> image = np.eye(12, dtype=np.uint8)
    >>> plot_gradients(image, *np.gradient(image), {"line": (6, 6)}).axes[1].get_title()
    'line'
    """
    figure, (image_ax, *axes) = subplots(1, len(positions) + 1, size=(9, 2.5))
    plot_image(image, ax=image_ax)
    limit = 1.15 * np.hypot(gx, gy).max()
    for i, (ax, (name, (x, y))) in enumerate(zip(axes, positions.items(), strict=True)):
        colour, window = topic_colour(i), np.s_[y - 5 : y + 6, x - 5 : x + 6]
        image_ax.plot(*(5 * _SQUARE + [x, y]).T, color=colour)
        ax.scatter(gx[window], gy[window], s=10, color=colour)
        ax.set(xlim=(-limit, limit), ylim=(limit, -limit), aspect="equal")
        ax.set(title=name, xlabel="$I_x$", ylabel="$I_y$")
    return figure


def plot_detections(detections: dict[str, tuple[np.ndarray, Regions]]) -> Figure:
    """Plot images side by side, with the centres of all their regions and a sample of the ellipses.

    Parameters
    ----------
    detections : dict of str to tuple of (ndarray, Regions)
        An image and its regions, by title.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> detections = {"MSER": (np.zeros((9, 9), np.uint8), Regions([4, 4], np.eye(2)))}
    >>> plot_detections(detections).axes[0].get_title()
    'MSER: 1 of 1 outlined'
    """
    figure, axes = subplots(
        1, len(detections), size=(9, 0.4 + 6.6 / max(2, len(detections))), squeeze=False
    )
    for ax, (title, (grey, regions)) in zip(axes[0], detections.items(), strict=True):
        drawn = subsample_evenly(regions, MAX_DRAWN_REGIONS)
        plot_regions(grey, drawn, title=f"{title}: {len(drawn)} of {len(regions)} outlined", ax=ax)
        ax.scatter(*regions.centres.T, s=4, color=topic_colour(4), linewidths=0)
    return figure


def plot_sift(grey: np.ndarray, region: Regions, patch: np.ndarray, sums: np.ndarray) -> Figure:
    """Plot a region, its normalised patch, and the orientation histogram of each cell.

    Parameters
    ----------
    grey : ndarray of shape (height, width)
        The image.
    region : Regions
        One region.
    patch : ndarray of shape (size, size)
        Its normalised patch.
    sums : ndarray of shape (4, 4, 8)
        The gradient magnitude by cell row, cell column and orientation.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> grey = np.zeros((9, 9), np.uint8)
    >>> len(plot_sift(grey, Regions([4, 4], np.eye(2)), grey, np.ones((4, 4, 8))).axes)
    3
    """
    figure, (left, middle, right) = subplots(1, 3, size=(9, 3), width_ratios=[4, 3, 3])
    plot_regions(grey, region, title="A region, and the outline of its patch", ax=left, linewidth=2)
    left.plot(*(region.centres + WINDOW * _SQUARE @ region.frames[0].T).T, color=topic_colour(4))
    draw_pixels(middle, patch, "Its normalised patch")
    draw_pixels(right, patch, "Gradients by cell and direction", extent=(0, 4, 4, 0), alpha=0.35)
    row, column, direction = np.indices(sums.shape).reshape(3, -1)
    starts = np.column_stack([column, row]) + 0.5
    rays = np.column_stack([np.cos(direction * np.pi / 4), np.sin(direction * np.pi / 4)])
    ends = starts + 0.5 * rays * sums.reshape(-1, 1) / sums.max()
    right.add_collection(LineCollection([*np.stack([starts, ends], 1)], color=topic_colour(0)))
    right.hlines(range(5), 0, 4, "black", linewidth=0.5)
    right.vlines(range(5), 0, 4, "black", linewidth=0.5)
    return figure


def plot_counts(counts: Counts, labels: Labels) -> Figure:
    """Plot a count matrix, with rows sorted by class and words by the class that uses each most.

    Parameters
    ----------
    counts : sparse matrix of shape (n_images, n_words)
        The counts n(d, w). At most 400 rows and 800 columns are drawn.
    labels : array-like of shape (n_images,)
        The class of each image, or None.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> from scipy import sparse
    >>> figure = plot_counts(sparse.csr_array([[0, 5], [4, 0]]), ["cat", "cup"])
    >>> figure.axes[0].images[0].get_array().tolist()
    [[5, 0], [0, 4]]
    """
    classes, names = pd.factorize(pd.Series(labels).fillna("unlabelled"))
    rows = subsample_evenly(np.argsort(classes, kind="stable"), _MAX_MATRIX_SHAPE[0])
    table = pd.DataFrame(counts[rows].toarray())
    means = table.groupby(classes[rows]).mean()
    shares = means.div(means.sum(axis=1).clip(lower=1), axis=0)
    columns = subsample_evenly(np.lexsort([-shares.max(), shares.idxmax()]), _MAX_MATRIX_SHAPE[1])

    figure, ax = subplots(size=(9, 3.8))
    vmax = max(1, np.percentile(table, 99))
    image = ax.imshow(table[columns], "Blues", vmax=vmax, aspect="auto", interpolation="nearest")
    figure.colorbar(image, label="count, n(w, d)", extend="max")
    unique, starts, sizes = np.unique(classes[rows], return_index=True, return_counts=True)
    ticks = subsample_evenly(np.arange(len(unique)), 20)
    ax.set_yticks((starts + sizes / 2 - 0.5)[ticks], [plain(names[c], 20) for c in unique[ticks]])
    ax.hlines(starts[1:] - 0.5, -0.5, len(columns) - 0.5, GREY, linewidth=0.6)
    ax.set(xlabel="words, sorted by the class that uses each most", ylabel="images")
    return figure


def plot_crops(crops: Iterable[ImageLike], labels: Iterable[Label], width: int = 700) -> Figure:
    """Plot the top left part of each crop, stacked vertically at one scale.

    Parameters
    ----------
    crops : iterable of path, ndarray or PIL.Image.Image
        Crops of pages.
    labels : iterable
        The label of each crop.
    width : int, default=700
        The number of pixel columns to show.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> plot_crops([np.zeros((9, 90), np.uint8)], ["text"], 50).axes[0].images[0].get_size()
    (17, 50)
    """
    strips = [read_image(crop)[: width // 5, :width] for crop in crops]
    rows = [np.pad(s, ((4, 4), (0, width - s.shape[1])), constant_values=255) for s in strips]
    heights = np.array([len(row) for row in rows])
    figure, ax = subplots(size=(9, 0.6 + 6.4 * heights.sum() / width))
    ax.imshow(np.vstack(rows), "gray", vmin=0, vmax=255)
    ax.set_yticks(heights.cumsum() - heights / 2, [plain(label, 22) for label in labels])
    ax.set(anchor="E", xlabel="pixels")
    return figure
