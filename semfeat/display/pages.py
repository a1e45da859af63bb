"""Plots of segmented pages, and a widget that inspects each part (lesson 07)."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache
from pathlib import Path

import numpy as np
from ipywidgets import Dropdown, IntSlider, ToggleButtons
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from semfeat import PageSegmenter, load_images, read_image, read_pages
from semfeat._utils.types import ImageLike, Label
from semfeat.display.gallery import draw_pixels
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import Size, create_fixed_axes, get_figure_and_axes, plain
from semfeat.images.pixels import collapse_grey_channels
from semfeat.images.reading import read_reduced
from semfeat.tasks.cleaning import normalise_crop
from semfeat.tasks.documents import sample_pages
from semfeat.tasks.pose import Pose, find_pose
from semfeat.tasks.segmenter import Part

type _Pages = str | Path | np.ndarray | Iterable[str | Path | np.ndarray]

_HUE_ORDER = (1, 7, 2, 3, 4, 5, 6, 8, 0, 9)  # the first few remain distinct at low opacity


def class_colour(c: int) -> str:
    """Get the colour that a class has on every page.

    Parameters
    ----------
    c : int
        The index of the class in the model's ``classes_``.

    Returns
    -------
    str
        The colour, in hexadecimal.

    Examples
    --------
    >>> class_colour(0)
    '#e69f00'
    """
    return topic_colour(_HUE_ORDER[c] if c < len(_HUE_ORDER) else c)


def plot_page(
    page: ImageLike,
    parts: Sequence[Part],
    classes: Iterable[Label],
    title: str = "",
    legend: bool = True,
    size: Size = (6, 7),
    ax: Axes | None = None,
) -> Figure:
    """Plot a page with the boxes of its parts, coloured by class.

    Parameters
    ----------
    page : path, ndarray or PIL.Image.Image
        The page.
    parts : sequence of Part
        The result of ``PageSegmenter.segment``.
    classes : iterable
        The model's ``classes_``, whose order determines the colours.
    title : str, default=""
        The title.
    legend : bool, default=True
        Whether to add a legend of the classes.
    size : tuple of float, default=(6, 7)
        The width and height of a new figure, in inches.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> figure = plot_page(np.zeros((40, 30), np.uint8), [], ["text", "formula"])
    >>> [text.get_text() for text in figure.legends[0].get_texts()]
    ['text', 'formula']
    """
    figure, ax = get_figure_and_axes(ax, size)
    pixels, (height, width) = read_reduced(page, round(1.3 * max(ax.bbox.size)), colour=True)
    draw_pixels(ax, pixels, plain(title, 60), extent=(0, width, height, 0))
    colours = {label: class_colour(c) for c, label in enumerate(classes)}
    corners = np.reshape([part.box for part in parts], (-1, 4))[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    edges = [colours[part.label] for part in parts]
    ax.add_collection(PolyCollection([*corners], fc=to_rgba_array(edges, 0.3), ec=edges), False)
    if legend:
        handles = [Patch(color=colour, label=plain(label)) for label, colour in colours.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_part(
    page: ImageLike, parts: Sequence[Part], classes: Sequence[Label], part: int, pose: Pose
) -> Figure:
    """Plot a page with one part highlighted, that part's normalised crop, and its p(c|d).

    Parameters
    ----------
    page : path, ndarray or PIL.Image.Image
        The page.
    parts : sequence of Part
        The result of ``PageSegmenter.segment``.
    classes : sequence
        The model's ``classes_``.
    part : int
        The index of the part.
    pose : Pose
        The rotation and polarity of the page.

    Returns
    -------
    Figure
        The figure.
    """
    boxes = (0, 0.01, 0.5, 0.98), (0.52, 0.62, 0.46, 0.28), (0.71, 0.12, 0.27, 0.42)
    figure, (left, top, bottom) = create_fixed_axes((9, 5.6), *boxes)
    plot_page(page, parts, classes, legend=False, ax=left)
    if not parts:
        top.set(title="This page is blank.", frame_on=False, xticks=[], yticks=[])
        bottom.remove()
        return figure
    grey, (x0, y0, x1, y1) = read_image(page), parts[part].box
    margin = max(grey.shape) / 200  # so that the frame does not cover a thin line
    width, height = x1 - x0 + 2 * margin, y1 - y0 + 2 * margin
    left.add_patch(Rectangle((x0 - margin, y0 - margin), width, height, fill=False, linewidth=2))
    crop = normalise_crop(pose.correct(grey[y0:y1, x0:x1]))[:, :800]
    draw_pixels(top, crop, f"The start of part {part}, normalised", vmin=0, vmax=255)
    rows, names = range(len(classes)), [plain(label, 22) for label in classes]
    bottom.barh(rows, parts[part].probabilities, color=[*map(class_colour, rows)], tick_label=names)
    bottom.set(xlim=(0, 1), xticks=[0, 0.5, 1], xlabel="p(class | part)")
    bottom.invert_yaxis()
    return figure


def explore_page(segmenter: PageSegmenter, pages: _Pages | None = None) -> Live:
    """Create a widget that segments a selected page, and shows the classification of each part.

    Parameters
    ----------
    segmenter : PageSegmenter
        A fitted model, which is not modified.
    pages : path, ndarray or iterable of them, optional
        A file, a directory, an array, or a list of files and arrays. Every page of a PDF or a TIFF
        is held in memory. By default, the sample pages.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat.tasks.documents import sample_lines
    >>> lines = sample_lines()[::40]
    >>> segmenter = PageSegmenter().fit(lines, lines.labels)
    >>> list(explore_page(segmenter, np.full((40, 30), 255, np.uint8)).controls)
    ['page', 'cut', 'part']
    """
    if pages is None or isinstance(pages, str | Path):
        pages = sample_pages()[0] if pages is None else load_images(pages, pdf=True)
    arrays: list[np.ndarray] = []
    options = []
    for source in [pages] if isinstance(pages, np.ndarray) else pages:
        name = "array" if isinstance(source, np.ndarray) else Path(source).name
        for number, pixels in enumerate(read_pages(source, colour=True), start=1):
            options.append((name if number == 1 else f"{name}, page {number}", len(arrays)))
            arrays.append(collapse_grey_channels(pixels))
    get_pose = cache(lambda page: find_pose(read_image(arrays[page])))
    get_parts = cache(lambda page, cut: copy(segmenter).set_params(parts=cut).segment(arrays[page]))

    def plot_selection(page: int, cut: str, part: int) -> Figure:
        parts, classes = get_parts(page, cut), segmenter.classes_.tolist()
        slider.max = max(0, len(parts) - 1)
        return plot_part(arrays[page], parts, classes, min(part, slider.max), get_pose(page))

    page = Dropdown(options=options, description="page")
    cut = ToggleButtons(options=["lines", "groups"], value=segmenter.parts, description="cut into")
    slider = IntSlider(0, min=0, description="part", continuous_update=False)
    return Live(plot_selection, page=page, cut=cut, part=slider)
