"""The browser as HTML that needs no other file: a whole page, or a fragment of a report."""

import html
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from semfeat._utils.atomic import write_atomically
from semfeat._utils.types import PathLike
from semfeat.display.browser.content import BrowserContent, Collection
from semfeat.display.browser.pictures import get_picture_limit
from semfeat.estimators.image_topics.estimator import ImageTopics

_BYTES_PER_IMAGE, _BYTE_LIMITS = 29_000, (14.5e6, 42e6)  # of the data and pictures together
_FRAGMENT = """<div id="{id}"><noscript>The topic browser needs JavaScript.</noscript></div>
<style>{css}</style>
<script type="application/json" id="{id}-data">{data}</script>
<script type="module">{script}
renderFile("{id}");
</script>"""
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>:root {{ color-scheme: light dark; --semfeat-height: 100dvh; --semfeat-border: 0px }}
body {{ margin: 0 }}</style></head><body>{fragment}</body></html>"""


def write_browser(
    model: ImageTopics, images: Collection, path: PathLike, *, title: str = "Topic browser"
) -> Path:
    """Write the topic browser as one HTML file, which works offline.

    It holds reduced copies of the images, their file names and their metadata. It is under 15 MB
    for 500 images. To stay under 50 MB it leaves out some pictures of a large collection, but its
    statistics cover every image.

    Parameters
    ----------
    model : ImageTopics
        The fitted model.
    images : path-like or iterable of path, ndarray or PIL.Image.Image
        The collection, or a source for ``load_images``. An ``ImageSet`` contributes its metadata
        and groups. An unreadable image is listed as such.
    path : path-like
        The file to create or replace.
    title : str, default="Topic browser"
        The heading.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> import tempfile
    >>> import semfeat as sf
    >>> images = sf.load_images("fsa-mini")[:2]
    >>> model = sf.ImageTopics(2, [sf.CellColours()], max_side=56).fit(images)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sf.write_browser(model, images, f"{directory}/topics.html").name
    'topics.html'
    """
    if not (file := Path(path).expanduser()).parent.is_dir():
        raise FileNotFoundError(f"path={str(path)!r} is in a directory that does not exist.")
    fragment = render_browser(BrowserContent(model, images), title=title)
    with write_atomically(file) as temporary_path:
        page = _PAGE.format(title=html.escape(title), fragment=fragment)
        temporary_path.write_text(page, encoding="utf-8")
    return file


def render_browser(
    content: BrowserContent,
    *,
    required: Iterable[int] = (),
    element_id: str = "topics",
    title: str = "Topic browser",
) -> str:
    """Render the browser as a fragment of HTML, with its script, style and data inlined.

    Parameters
    ----------
    content : BrowserContent
        The named model and the collection.
    required : iterable of int, default=()
        The positions of images whose pictures are never left out, even beyond the size limit.
    element_id : str, default="topics"
        The id of the browser's element, which must be unique in the page.
    title : str, default="Topic browser"
        The heading.

    Returns
    -------
    str
        The fragment. :func:`get_link` gives the page's links into it.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", element_id):
        raise ValueError(f"element_id={element_id!r} must be a letter, then letters, digits or -.")
    data = [content.data | {"title": title}, content.describe_names(content.model.topic_names_)]
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    byte_limit = np.clip(_BYTES_PER_IMAGE * len(content.images), *_BYTE_LIMITS) - len(text)
    pictures = _encode_pictures(content, list(required), int(byte_limit))
    entries = ",".join(f'"{index}":{picture}' for index, picture in pictures.items())
    css, script = (
        Path(__file__).with_name(f"browser.{s}").read_text("utf-8") for s in ("css", "js")
    )
    return _FRAGMENT.format(id=element_id, css=css, script=script, data=f"[{text},{{{entries}}}]")


def get_link(view: str, index: int, element_id: str = "topics") -> str:
    """Get the ``href`` that scrolls to a browser in the same page, and opens an image or a topic.

    Parameters
    ----------
    view : {"image", "topic"}
        What to open.
    index : int
        The image's position in the collection, or the topic's number.
    element_id : str, default="topics"
        As given to :func:`render_browser`.

    Returns
    -------
    str
        A URL fragment.

    Examples
    --------
    >>> get_link("image", 12)
    '#topics:image=12'
    """
    return f"#{element_id}:{view}={index}"


def _encode_pictures(content: BrowserContent, required: list[int], limit: int) -> dict[int, str]:
    """Encode pictures by rank, in batches that are sure to fit in ``limit`` bytes."""
    pending, picture_limit = content.rank_images(required), get_picture_limit(content.detail)
    pictures: dict[int, str] = {}
    while batch := pending[: max(limit // picture_limit, len(required) - len(pictures), 0)]:
        texts = list(content.model.map_images(content.encode_picture, batch))
        pictures.update(zip(batch, texts, strict=True))
        pending, limit = pending[len(batch) :], limit - sum(map(len, texts))
    return pictures
