"""Plots of images, regions and patches."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from semfeat import ImageSet, Regions
from semfeat._utils.types import ImageLike
from semfeat.display.palette import topic_colour
from semfeat.display.style import get_figure_and_axes, plain
from semfeat.features.picture import Picture, estimate_intensity_range
from semfeat.images.intensity import IntensityRange
from semfeat.images.reading import scale_to_side

MAX_DRAWN_REGIONS = 40  # on one image; more would hide it
THUMBNAIL_SIDE = 128


def wrap_text(text: object, width: int) -> str:
    """Escape text for matplotlib, and wrap its lines. Truncation could make two names look equal.

    Parameters
    ----------
    text : object
        A name, a caption or a title.
    width : int
        The maximum length of a line. It breaks after a space or a slash if possible.

    Returns
    -------
    str
        The lines.

    Examples
    --------
    >>> wrap_text("photographs/leopard.jpg", 16).split()
    ['photographs/', 'leopard.jpg']
    """
    lines = re.findall(rf"(?m)^$|.{{1,{width}}}$|.{{1,{width - 1}}}[ /]|.{{{width}}}", str(text))
    return "\n".join(plain(line, 2 * width) for line in lines)  # normalisation can add characters


def shorten_paths(paths: Sequence[Path]) -> list[str]:
    """Name each path by the fewest trailing components that distinguish it from the others.

    Parameters
    ----------
    paths : sequence of Path
        The paths.

    Returns
    -------
    list of str
        The names, which are equal only for equal paths.

    Examples
    --------
    >>> shorten_paths([Path("pets/cat/1.jpg"), Path("pets/dog/1.jpg"), Path("pets/dog/2.jpg")])
    ['cat/1.jpg', 'dog/1.jpg', '2.jpg']
    """
    suffixes = {p: [p.parts[-n:] for n in range(1, len(p.parts) + 1)] for p in paths}
    counts = Counter(suffix for candidates in suffixes.values() for suffix in candidates)
    return ["/".join(min(suffixes[path], key=counts.__getitem__)) for path in paths]


def draw_pixels(ax: Axes, pixels: np.ndarray, title: str, **options: Any) -> None:
    """Draw an array as an image with a title and no axis lines.

    Parameters
    ----------
    ax : Axes
        The axes.
    pixels : ndarray of shape (height, width) or (height, width, 3)
        Grey levels or RGB values.
    title : str
        The title.
    **options : dict
        Passed to ``imshow``.
    """
    ax.imshow(pixels, "gray", **options)
    ax.set_axis_off()
    ax.set_title(title, fontsize=10)


def plot_image(image: ImageLike | Picture, title: str = "", ax: Axes | None = None) -> Figure:
    """Plot one image, in the pixel coordinates of the original.

    Parameters
    ----------
    image : path, ndarray, PIL.Image.Image or Picture
        The image. A ``Picture`` can carry the intensity range of its collection.
    title : str, default=""
        The title.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.
    """
    picture = image if isinstance(image, Picture) else Picture(image)
    height, width = picture.shape
    figure, ax = get_figure_and_axes(ax, (4.5, float(np.clip(4.5 * height / width, 1.5, 4.5))))
    draw_pixels(
        ax, picture.rgb, wrap_text(title, 60), extent=(-0.5, width - 0.5, height - 0.5, -0.5)
    )
    ax.set_autoscale_on(False)
    return figure


def plot_regions(
    image: ImageLike | Picture,
    regions: Regions,
    topics: Sequence[int] | np.ndarray | None = None,
    title: str = "",
    legend: bool = True,
    ax: Axes | None = None,
    linewidth: float = 1,
) -> Figure:
    """Plot regions as ellipses on their image.

    Parameters
    ----------
    image : path, ndarray, PIL.Image.Image or Picture
        The image.
    regions : Regions
        Regions in the coordinates of the original.
    topics : array-like of shape (n_regions,), optional
        The topic or word that selects each region's colour, or -1 for none.
    title : str, default=""
        The title.
    legend : bool, default=True
        Whether a legend lists the five most frequent ``topics``.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.
    linewidth : float, default=1
        The width of the outlines.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> figure = plot_regions(np.zeros((9, 9), np.uint8), Regions([4, 4], np.eye(2)))
    >>> len(figure.axes[0].collections[0].get_paths())
    1
    """
    figure = plot_image(image, title, ax)
    ax = ax or figure.axes[0]
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    outlines = regions.centres[:, None] + (regions.frames @ [np.cos(angles), np.sin(angles)]).mT
    indices = np.full(len(regions), 1) if topics is None else topics
    unique, inverse, counts = np.unique(indices, return_inverse=True, return_counts=True)
    colours = np.array([topic_colour(z) for z in unique], dtype=str)[inverse]
    ax.add_collection(PolyCollection(outlines, fc="none", ec=colours, lw=linewidth), autolim=False)
    if legend and topics is not None and len(regions):
        frequent = np.sort(unique[np.argsort(-counts, kind="stable")[:5]])
        names = [f"topic {z}" if z >= 0 else "none" for z in frequent]
        handles = [Patch(color=topic_colour(z)) for z in frequent]
        ax.legend(handles, names, loc="upper right", fontsize=8, handlelength=0.7, labelspacing=0.2)
    return figure


def plot_images(
    images: Iterable[ImageLike],
    captions: Iterable[object] | None = None,
    columns: int = 8,
    topics: Sequence[int] | None = None,
    title: str = "",
    ax: Axes | None = None,
    intensity_range: IntensityRange | None = None,
) -> Figure:
    """Plot a grid of thumbnails.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    captions : iterable, optional
        The text under each image, which may have several lines.
    columns : int, default=8
        The maximum number of columns.
    topics : sequence of int, optional
        The topic that colours a bar under each image.
    title : str, default=""
        The title.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.
    intensity_range : tuple of float, optional
        The black and white levels of samples deeper than 8 bits. By default, one range is estimated
        for an ``ImageSet``, and other images each have their own.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> figure = plot_images([np.zeros((9, 9), np.uint8)] * 2, ["left", "right"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['left', 'right']
    """
    if intensity_range is None and isinstance(images, ImageSet):
        intensity_range = estimate_intensity_range(images, n_jobs=1)
    tiles = [make_thumbnail(image, THUMBNAIL_SIDE, intensity_range) for image in images]
    texts = [] if captions is None else [wrap_text(caption, 17) for caption in captions]
    line_count = max((text.count("\n") + 1 for text in texts), default=0)
    columns, baseline = max(1, min(columns, len(tiles))), max(map(len, tiles), default=1)
    x_step, y_step = THUMBNAIL_SIDE + 8, baseline + 16 + 18 * line_count
    # The bottom left corner of each tile. One mosaic draws many times faster than a grid of axes.
    corners = [(i % columns * x_step, i // columns * y_step + baseline) for i in range(len(tiles))]
    height, width = max(1, -(-len(tiles) // columns)) * y_step, columns * x_step
    mosaic = np.full((height, width, 3), 255, np.uint8)
    for (x, y), tile in zip(corners, tiles, strict=True):
        left = x + (THUMBNAIL_SIDE - tile.shape[1]) // 2
        mosaic[y - len(tile) : y, left : left + tile.shape[1]] = tile
    inches = np.divide([width, height], max(width / 9, 96)) + [0.1, 0.35 if title else 0.1]
    figure, ax = get_figure_and_axes(ax, tuple(inches))
    draw_pixels(ax, mosaic, wrap_text(title, 80))
    for (x, y), text in zip(corners, texts, strict=False):
        ax.text(x + THUMBNAIL_SIDE / 2, y + 9, text, ha="center", va="top", fontsize=7.5)
    for (x, y), z in zip(corners, [] if topics is None else topics, strict=False):
        ax.add_artist(Rectangle((x, y + 1), THUMBNAIL_SIDE - 1, 4, color=topic_colour(z)))
    return figure


def plot_patches(
    rows: Sequence[np.ndarray],
    labels: Iterable[object] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Plot a mosaic with one stack of patches in each row.

    Parameters
    ----------
    rows : sequence of ndarray of shape (n, size, size) or (n, size, size, 3)
        Grey or RGB patches, from 0 to 255.
    labels : iterable, optional
        The label of each row.
    title : str, default=""
        The title.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> plot_patches([np.zeros((3, 8, 8))], ["word 0"]).axes[0].images[0].get_size()
    (10, 30)
    """
    size = max((row.shape[1] for row in rows if len(row)), default=1)
    step = size + 2
    height, width = max(1, len(rows)) * step, max([1, *map(len, rows)]) * step
    mosaic = np.full((height, width, 3), 255, np.uint8)
    for i, row in enumerate(rows):
        for j, patch in enumerate(row):
            mosaic[i * step :, j * step :][:size, :size] = np.atleast_3d(patch).clip(0, 255)
    inches = np.divide([width, height], max(width / 7.5, 2 * step)) + [1.2, 0.35 if title else 0.1]
    figure, ax = get_figure_and_axes(ax, tuple(inches))
    ax.imshow(mosaic)
    ax.set_title(wrap_text(title, 80), fontsize=10)
    names = [] if labels is None else [wrap_text(label, 20) for label in labels]
    ax.set_yticks(np.arange(len(names)) * step + size / 2, names, fontsize=9)
    ax.set(xticks=[], frame_on=False)
    ax.tick_params(length=0)
    return figure


def make_thumbnail(image: ImageLike, side: int, levels: IntensityRange | None = None) -> np.ndarray:
    """Resize an image, keeping its aspect ratio.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    side : int
        The length of the longer side of the result, in pixels.
    levels : tuple of float, optional
        The black and white levels of samples deeper than 8 bits. By default, the image's own.

    Returns
    -------
    ndarray of shape (height, width, 3), dtype uint8
        The RGB pixels.
    """
    rgb = Picture(image, intensity_range=levels).rgb
    return cv2.resize(rgb, scale_to_side(rgb.shape[1::-1], side), interpolation=cv2.INTER_AREA)
