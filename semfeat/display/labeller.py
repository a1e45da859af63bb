"""A widget for labelling images by clicking on them (lesson 09). Its front end is labeller.js."""

import base64
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any

import anywidget
import cv2
import numpy as np
import pandas as pd
import traitlets

from semfeat._utils.errors import ImageError
from semfeat._utils.types import ImageSource, Label, PathLike
from semfeat.display.gallery import THUMBNAIL_SIDE, make_thumbnail, plot_images
from semfeat.display.label_file import LabelFile, LabelsByIndex
from semfeat.display.live import display_with_snapshot
from semfeat.display.palette import topic_colour
from semfeat.display.style import encode_figure
from semfeat.features.picture import estimate_intensity_range
from semfeat.images.collection import ImageSet
from semfeat.images.loading import load_images

type _Page = tuple[str, tuple[int, ...]]

_PAGE_SIZE = 10
_MAX_CLASS_BUTTONS = 30  # further classes are typed


class Labeller(anywidget.AnyWidget):
    """The widget of :func:`label_images`.

    The front end draws ``value`` and sends one custom message for each action. The message has
    the class, image and page that were on screen, so a busy kernel may handle it at any later
    time. A synchronised trait would not do: ipywidgets merges the updates that it has queued.

    Parameters
    ----------
    images : ImageSet
        The images.
    file : LabelFile
        Their labels.
    pages : list of tuple
        The title and the image indices of each page.
    suggestions : list of str
        A suggested label or an empty string for each image.
    """

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    page_titles = traitlets.List(traitlets.Unicode()).tag(sync=True)
    value = traitlets.Dict().tag(sync=True)  # ``State`` in labeller.js

    def __init__(
        self, images: ImageSet, file: LabelFile, pages: list[_Page], suggestions: list[str]
    ) -> None:
        self.images, self.file, self.pages, self.suggestions = images, file, pages, suggestions
        self._intensity_range = estimate_intensity_range(self.images)
        self._get_thumbnail = cache(self._make_thumbnail)
        self._colours: dict[str, str] = {}  # a class keeps its colour and position
        self._undo_stack: list[LabelsByIndex] = []
        super().__init__(page_titles=[title for title, _ in self.pages])
        self.value = self._read_state(0) | {"revision": 0}
        self.on_msg(lambda _widget, message, _buffers: self.handle_message(**message))

    @property
    def labels(self) -> np.ndarray:
        """Read the current labels, for ``fit``.

        Returns
        -------
        ndarray of shape (n_images,), dtype object
            A label or None for each image.
        """
        return np.array(self.file.read(), dtype=object)

    def handle_message(
        self, action: str, page: int, label: str = "", image: int = 0, shown: str | None = None
    ) -> None:
        """Apply a message from the front end, and send it the new state or an error.

        Parameters
        ----------
        action : {"open", "toggle", "fill", "accept", "undo"}
            Open ``page``; label ``image``; give ``label``, or their suggestions, to the page's
            unlabelled images; or revert the last of those two.
        page : int
            The index of the page.
        label : str, default=""
            The text of the class field.
        image : int, default=0
            The index of the clicked image.
        shown : str, optional
            The label on that image's tile.
        """
        try:
            if action in ("toggle", "fill") and not label.strip():
                raise ValueError("type the name of a class first.")
            if action == "toggle":
                self._toggle_label(image, self.file.normalise_label(label), shown)
            elif action in ("fill", "accept"):
                indices = self.pages[page][1]
                proposed_labels = {
                    i: label if action == "fill" else self.suggestions[i] for i in indices
                }
                labels = {index: name for index, name in proposed_labels.items() if name}
                if saved := self.file.update(labels, expected=dict.fromkeys(labels)):
                    self._undo_stack.append(saved)
            elif action == "undo" and self._undo_stack:
                self.file.update(dict.fromkeys(self._undo_stack[-1]), self._undo_stack[-1])
                self._undo_stack.pop()
            state = self._read_state(page if action == "open" else self.value["page"])
        except (OSError, ValueError) as error:  # JupyterLab would only log it
            state = {"error": f"Not saved: {error}"}
        self.value = self.value | state | {"revision": self.value["revision"] + 1}

    def _toggle_label(self, index: int, label: str, shown: str | None) -> None:
        """Set a label or, if both the tile and the file have it, revert to the original label."""
        if shown and self.file.normalise_label(shown) == label:
            original = self.file.original_labels[index]
            self.file.update({index: None if original == label else original}, {index: label})
        else:
            self.file.update({index: label})

    def _read_state(self, page: int) -> dict[str, Any]:
        """Build the front end's state from the file, so that only saved labels are shown."""
        labels, path, error = self.file.read(), self.file.path, ""
        for name in filter(None, dict.fromkeys(labels + self.suggestions)):
            self._colours.setdefault(name, topic_colour(len(self._colours)))
        counts = Counter(filter(None, labels))
        status = f"Clicks are saved in {path.parent.name}/{path.name}. "
        status += f"Labelled {counts.total()} of {len(labels)}"
        status += "".join(f" · {name}: {n}" for name, n in counts.most_common(_MAX_CLASS_BUTTONS))
        if missing := self.file.missing():
            error = f"Labelled files are missing: {len(missing)}, such as {missing[0]}. "
            error += "Their rows are kept. Was a directory renamed?"
        tiles = [
            {"image": i, "name": self.images.names[i], "url": self._get_thumbnail(i)[1]}
            | {"label": labels[i], "colour": self._colours.get(labels[i] or "")}
            | {"original": self.file.original_labels[i], "suggestion": self.suggestions[i]}
            for i in self.pages[page][1]
        ]
        classes = list(self._colours.items())[:_MAX_CLASS_BUTTONS]
        state = {"page": page, "tiles": tiles, "classes": classes, "status": status}
        return state | {"error": error, "canUndo": bool(self._undo_stack)}

    def _make_thumbnail(self, index: int) -> tuple[np.ndarray, str]:
        """Return an image's RGB thumbnail and its data URL, or a placeholder if it is broken."""
        try:
            rgb = make_thumbnail(self.images[index], THUMBNAIL_SIDE, self._intensity_range)
        except ImageError:
            rgb = np.full((THUMBNAIL_SIDE // 2, THUMBNAIL_SIDE, 3), 220, np.uint8)
            cv2.putText(rgb, "unreadable", (18, 38), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0,))
        jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
        return rgb, f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"

    def _render_snapshot(self) -> tuple[str, bytes]:
        """Draw the current page as a static image."""
        tiles, title = self.value["tiles"], self.page_titles[self.value["page"]]
        thumbnails = [self._get_thumbnail(tile["image"])[0] for tile in tiles]
        captions = [tile["label"] or f"{tile['suggestion']}?" for tile in tiles]
        return encode_figure(plot_images(thumbnails, captions, _PAGE_SIZE // 2, title=title))

    def _ipython_display_(self) -> None:
        display_with_snapshot(self, self._render_snapshot, "label images", self)


def label_images(
    images: ImageSource,
    path: PathLike = "labels.csv",
    groups: Iterable[Label] | None = None,
    suggestions: Iterable[Label] | None = None,
) -> Labeller:
    """Create a widget that labels images by clicks, and saves each click at once.

    A second click restores the label that the image has in ``images``, such as its directory's.

    Parameters
    ----------
    images : path-like or iterable of path-like
        An image set, or anything else that ``load_images`` takes. Its labels are shown, and can
        be corrected.
    path : path-like, default="labels.csv"
        A CSV label file. It is updated if it exists, and otherwise created at the first click.
    groups : iterable of shape (n_images,), optional
        A key for each image, such as ``ImageClustering.labels_``. Each page then shows the images
        of one key, and the pages cycle through the keys.
    suggestions : iterable of shape (n_images,), optional
        A label or None for each image. A suggestion is saved only if it is accepted.

    Returns
    -------
    Labeller
        The widget. Its ``labels`` has every image's current label, for ``fit``.

    Examples
    --------
    >>> images = load_images("sample")[:2]
    >>> label_images(images, "no-such-labels.csv").labels.tolist()
    ['astronaut', 'astronaut']
    """
    images = load_images(images)
    if not len(images):
        raise ValueError("images is empty: there are no images to label.")
    keys = np.zeros(len(images)) if groups is None else np.array([*groups], dtype=object)
    suggestions = [None] * len(images) if suggestions is None else suggestions
    texts = ["" if pd.isna(label) else str(label) for label in suggestions]
    for name, count in ("groups", len(keys)), ("suggestions", len(texts)):
        if count != len(images):
            raise ValueError(f"Got {count} {name} for {len(images)} images.")
    return Labeller(images, LabelFile(images, path), _paginate(keys, groups is not None), texts)


def _paginate(keys: np.ndarray, show_keys: bool) -> list[_Page]:
    """Return each page's title and image indices: every key's first page, then its second."""
    pages_by_key = []
    for _, indices in pd.Series(range(len(keys))).groupby(keys, dropna=False):
        batches = list(batched(indices, _PAGE_SIZE, strict=False))
        prefix = f"cluster {keys[batches[0][0]]}, " if show_keys else ""
        titles = [f"{prefix}page {n + 1} of {len(batches)}" for n in range(len(batches))]
        pages_by_key.append(zip(titles, batches, strict=True))
    return [page for pages in zip_longest(*pages_by_key) for page in pages if page]
