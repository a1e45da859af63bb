"""Elements of a report page, for report notebooks. Users' text is always escaped."""

import base64
import platform
from collections.abc import Iterable
from importlib import metadata
from itertools import repeat
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pandas as pd
from IPython.display import HTML

from semfeat import __version__
from semfeat._utils.parallel import map_images
from semfeat.features.picture import Picture
from semfeat.reports.rendering import TEMPLATES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_ROWS = 500  # of a table or a list
_THUMBNAIL_SIDE = 112  # pixels; about 4 kB as a JPEG
_MACROS = vars(TEMPLATES.get_template("elements.html").make_module({"max_rows": _MAX_ROWS}))


def heading(text: str, level: int = 2) -> HTML:
    """Render a heading.

    Parameters
    ----------
    text : str
        Plain text.
    level : int, default=2
        Heading level. Level 2 is listed in the page's table of contents.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> heading("Cats & dogs").data
    '<h2>Cats &amp; dogs</h2>'
    """
    return HTML(_render_macro("heading", text, level))


def paragraph(text: str, code: str = "") -> HTML:
    """Render a paragraph.

    Parameters
    ----------
    text : str
        Plain text.
    code : str, default=""
        A command to append in a monospaced font.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> paragraph("Run", "semfeat lab").data
    '<p>Run <code>semfeat lab</code></p>'
    """
    return HTML(_render_macro("paragraph", text, code))


def link(file: str, text: str = "") -> str:
    """Render a link to one of the report's files.

    Parameters
    ----------
    file : str
        Path relative to the output directory.
    text : str, default=""
        Text of the link. By default, ``file``.

    Returns
    -------
    str
        HTML source.

    Examples
    --------
    >>> link("my table.csv", "table")
    '<a href="my%20table.csv">table</a>'
    """
    return _render_macro("link", file, text)


def part_of(shown: int, total: int) -> HTML:
    """Render a notice that a list is truncated.

    Parameters
    ----------
    shown : int
        Number of items on the page.
    total : int
        Number of items in images.csv.

    Returns
    -------
    HTML
        The notice, which is empty if every item is shown.

    Examples
    --------
    >>> "3 of 1,000" in part_of(3, 1000).data
    True
    """
    return HTML(_render_macro("part_of", shown, total))


def details(summary: str, *pieces: HTML) -> HTML:
    """Render a collapsed block.

    Parameters
    ----------
    summary : str
        Text that expands the block when clicked.
    *pieces : HTML
        Content of the block.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> details("More", paragraph("Text")).data
    '<details><summary>More</summary><p>Text</p></details>'
    """
    return HTML(_render_macro("details", summary, pieces))


def figure(
    picture: "np.ndarray | Figure", name: str, caption: str = "", file: str = "", href: str = ""
) -> str:
    """Render an embedded image above its caption and its name.

    Parameters
    ----------
    picture : ndarray of shape (height, width, 3) or Figure
        RGB pixels, or a matplotlib figure.
    name : str
        Name, and alternative text.
    caption : str, default=""
        Text in bold.
    file : str, default=""
        A file of the report, to which the name links.
    href : str, default=""
        An address to which the image links.

    Returns
    -------
    str
        HTML source, for ``row_of``.

    Examples
    --------
    >>> figure(np.zeros((8, 8, 3), np.uint8), "black")[:34]
    '<figure><img src="data:image/jpeg;'
    """
    if isinstance(picture, np.ndarray):
        options = [cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        subtype, data = "jpeg", cv2.imencode(".jpg", picture[..., ::-1], options)[1].tobytes()
    else:
        from semfeat.display.style import encode_figure  # the topics report needs no matplotlib

        subtype, data = encode_figure(picture)
    return _render_macro(
        "figure", subtype, base64.b64encode(data).decode(), name, caption, file, href
    )


def row_of(figures: Iterable[str], size: str = "small") -> HTML:
    """Render figures in a row that wraps.

    Parameters
    ----------
    figures : iterable of str
        Results of ``figure`` or ``thumbnails``.
    size : {"small", "medium", "large"}, default="small"
        Width of each figure.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> row_of([], "large").data
    '<div class="row large"></div>'
    """
    return HTML(_render_macro("row_of", figures, size))


def thumbnails(rows: pd.DataFrame, intensity_range: tuple[float, float] | None = None) -> list[str]:
    """Render a small figure for each image of a table.

    Parameters
    ----------
    rows : DataFrame
        Indexed by path, with the columns ``name`` and ``caption``, and optionally ``href``.
    intensity_range : tuple of float, optional
        Black and white levels of images deeper than 8 bits. By default, each image's own.

    Returns
    -------
    list of str
        HTML source, for ``row_of``.

    Examples
    --------
    >>> from semfeat import load_images
    >>> paths = load_images("sample").paths[:2]
    >>> len(thumbnails(pd.DataFrame({"name": ["a", "b"], "caption": ""}, paths)))
    2
    """
    pixels = map_images(lambda p: Picture(p, _THUMBNAIL_SIDE, intensity_range).rgb, rows.index)
    hrefs = rows.get("href", repeat(""))
    return list(map(figure, pixels, rows["name"], rows["caption"], repeat(""), hrefs))


def bars(shares: pd.Series, chance: float) -> HTML:
    """Render a bar chart of accuracies.

    Parameters
    ----------
    shares : Series
        Values from 0 to 1, indexed by name.
    chance : float
        Accuracy of always predicting the largest class, for the last bar.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> "<b>90.0%</b>" in bars(pd.Series({"SVM": 0.9}), 0.25).data
    True
    """
    return HTML(_render_macro("bars", shares.items(), chance))


def note(text: str, items: Iterable[object] = ()) -> HTML:
    """Render a highlighted notice.

    Parameters
    ----------
    text : str
        Plain text.
    items : iterable, default=()
        Items to list below it. The first 500 are shown.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> "<li>a.jpg</li>" in note("These files are broken.", ["a.jpg"]).data
    True
    """
    return HTML(_render_macro("note", text, list(items)))


def tiles(values: dict[str, str]) -> HTML:
    """Render headline figures side by side.

    Parameters
    ----------
    values : dict of str to str
        Each figure's text, by its description.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> "<b>240</b> images" in tiles({"images": "240"}).data
    True
    """
    return HTML(_render_macro("tiles", values))


def table(frame: pd.DataFrame | pd.Series) -> HTML:
    """Render a table, with floats to three decimal places.

    Parameters
    ----------
    frame : DataFrame or Series
        The first 500 rows are shown, with their index unless it is a RangeIndex.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> "<td>0.333</td>" in table(pd.Series([1 / 3], name="share")).data
    True
    """
    rows = pd.DataFrame(frame).head(_MAX_ROWS)
    if not isinstance(rows.index, pd.RangeIndex):
        rows = rows.reset_index(names=rows.index.name or "")
    source = rows.to_html(index=False, border=0, na_rep="–", float_format="{:.3f}".format)
    return HTML(_render_macro("table", source, len(frame)))


def versions() -> HTML:
    """Render the versions of semfeat and of the libraries that its results depend on.

    Returns
    -------
    HTML
        The element.

    Examples
    --------
    >>> "scikit-learn" in versions().data
    True
    """
    core = {"semfeat": __version__, "Python": platform.python_version(), "OpenCV": cv2.__version__}
    libraries = "numpy", "scipy", "scikit-learn", "numba", "pillow"
    return HTML(_render_macro("versions", core | {n: metadata.version(n) for n in libraries}))


def render_template(name: str, /, **context: object) -> HTML:
    """Render an HTML template of ``templates/``.

    Parameters
    ----------
    name : str
        Path of the template, without ".html".
    **context : dict
        Its variables. It also gets the macros of elements.html as ``ui``, and this module's
        ``table``, ``thumbnails`` and ``versions``.

    Returns
    -------
    HTML
        The rendered template.
    """
    functions = {"ui": _MACROS, "table": table, "thumbnails": thumbnails, "versions": versions}
    return HTML(TEMPLATES.get_template(f"{name}.html").render(functions | context))


def _render_macro(name: str, *arguments: object) -> str:
    """Call a macro of elements.html. The result is a plain str, since Markup escapes operands."""
    return str(_MACROS[name](*arguments))
