"""Figure creation and encoding, and the escaping of user text."""

import io
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import AbstractPathEffect, withStroke
from matplotlib.text import Text
from PIL import Image

from semfeat.display.palette import HUES

type Size = tuple[float, float]  # width and height, in inches

_MIN_OUTLINE_WIDTH = 1.6  # in points


@cache
def _register_japanese_font() -> str:
    """Register the font by its file, since importing matplotlib_fontja would change rcParams."""
    directory = metadata.distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts")
    font_manager.fontManager.addfont(str(directory / "ipaexg.ttf"))
    fonts = font_manager.fontManager.ttflist
    fonts.append(replace(fonts[-1], weight=700))  # otherwise every bold title logs a warning
    return fonts[-1].name


class _ContrastBorder(AbstractPathEffect):
    """Borders a light line in black and a dark one in white, so that no background hides it."""

    def draw_path(self, renderer: RendererBase, gc: GraphicsContextBase, *path: Any) -> None:
        gc.set_linewidth(max(gc.get_linewidth(), _MIN_OUTLINE_WIDTH))
        border = "black" if np.dot(gc.get_rgb()[:3], [0.3, 0.59, 0.11]) > 0.5 else "white"
        effect = withStroke(linewidth=gc.get_linewidth() + 1.5, foreground=border)
        effect.draw_path(renderer, gc, *path)


class _NotebookFigure(Figure):
    """A figure with a Japanese fallback font and bordered outlines, displayed without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        for collection in (each for ax in self.axes if ax.images for each in ax.collections):
            if isinstance(collection, PolyCollection) and not len(collection.get_facecolor()):
                collection.set_path_effects([_ContrastBorder()])
        for text in _find_texts(self):
            if text.get_fontfamily() == ["sans-serif"]:
                text.set_fontfamily(["sans-serif", _register_japanese_font()])
        super().draw(renderer)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str | bytes]:
        image_format, data = encode_figure(self)
        return {f"image/{image_format}": data, "text/plain": "<Figure>"}


def subplots(
    rows: int = 1, columns: int = 1, size: Size | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Create a figure and its axes, as ``pyplot.subplots`` does but with no global state.

    Parameters
    ----------
    rows : int, default=1
        The number of rows of axes.
    columns : int, default=1
        The number of columns of axes.
    size : tuple of float, optional
        The width and height, in inches.
    **options : dict
        Passed to ``Figure.subplots``.

    Returns
    -------
    tuple of (Figure, Axes or ndarray of Axes)
        The figure and its axes.

    Examples
    --------
    >>> subplots(1, 2)[1].shape
    (2,)
    """
    size = size or (min(9, 2 + 3.5 * columns), 3.2 * rows)
    figure = _NotebookFigure(size, dpi=96, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, **options)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=HUES)
    return figure, axes


def create_fixed_axes(size: Size, *boxes: tuple[float, ...]) -> tuple[Figure, list[Axes]]:
    """Create axes with no layout engine, so that a widget's panels stay fixed and redraw faster.

    Parameters
    ----------
    size : tuple of float
        The width and height, in inches.
    *boxes : tuple of float
        The left, bottom, width and height of each, as fractions of the figure.

    Returns
    -------
    tuple of (Figure, sequence of Axes)
        The figure and its axes.
    """
    figure, axes = subplots(1, len(boxes), size)
    figure.set_layout_engine(None)
    for ax, box in zip(axes, boxes, strict=True):
        ax.set_position(box)
    return figure, axes


def get_figure_and_axes(ax: Axes | None, size: Size) -> tuple[Figure, Axes]:
    """Return the given axes with their root figure, or create both.

    Parameters
    ----------
    ax : Axes or None
        Existing axes, or None for new ones.
    size : tuple of float
        The width and height of a new figure, in inches.

    Returns
    -------
    tuple of (Figure, Axes)
        The figure and the axes.
    """
    return subplots(size=size) if ax is None else (ax.figure.figure, ax)


def encode_figure(figure: Figure) -> tuple[str, bytes]:
    """Render a figure as a JPEG if it shows photographs, and otherwise as a PNG.

    Parameters
    ----------
    figure : Figure
        The figure.

    Returns
    -------
    tuple of (str, bytes)
        The format, "jpeg" or "png", and the encoded image.
    """
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()  # savefig would draw a figure with a layout engine twice
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixel_count = sum(np.prod(image.get_size()) for ax in figure.axes for image in ax.images)
    image_format = "jpeg" if pixel_count > 10_000 else "png"
    pixels.save(file, image_format, quality=82, subsampling=0)
    return image_format, file.getvalue()


def plain(text: object, width: int = 40) -> str:
    """Escape a file name or a class name, so that matplotlib draws it literally.

    Parameters
    ----------
    text : object
        The name.
    width : int, default=40
        The maximum length. The middle of a longer name is replaced by an ellipsis.

    Returns
    -------
    str
        The escaped text.

    Examples
    --------
    >>> plain("photographs/leopard.jpg", 12)
    'photo…rd.jpg'
    """
    name = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", str(text)))
    if len(name) > width:
        name = name[: (width - 1) // 2] + "…" + name[-(width // 2) :]
    if name.startswith("_"):  # legends omit such labels
        name = "\N{ZERO WIDTH SPACE}" + name
    return name.replace("$", r"\$")


def _find_texts(artist: Artist) -> Iterator[Text]:
    """Do as ``findobj(Text)``, without its slow creation of ticks for hidden axes."""
    if isinstance(artist, Text):
        yield artist
    for child in artist.get_children():
        if not isinstance(child, Axis) or child.axes.axison:
            yield from _find_texts(child)
