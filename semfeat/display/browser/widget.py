"""The browser as a Jupyter widget, which fetches its pictures on demand."""

from functools import cached_property
from pathlib import Path
from typing import TypedDict

import anywidget
import numpy as np
import traitlets

from semfeat._utils.errors import ImageError
from semfeat.display.browser.content import BrowserContent, Collection
from semfeat.display.gallery import plot_images
from semfeat.display.live import display_with_snapshot
from semfeat.display.style import encode_figure
from semfeat.estimators.image_topics.estimator import ImageTopics
from semfeat.images.reading import read_reduced

_SNAPSHOT_TOPICS, _SNAPSHOT_SIDE = 24, 448


class _Message(TypedDict, total=False):
    """A request from browser.js: either ``names`` by topic, or an ``image`` and its ``detail``."""

    names: dict[str, str]
    image: int
    detail: int


class TopicBrowser(anywidget.AnyWidget):
    """The widget of :func:`explore_collection`.

    The front end sends each new name in a custom message, which a busy kernel queues. A
    synchronised trait would overwrite the names that have been set in Python meanwhile.

    Parameters
    ----------
    model : ImageTopics
        The model that receives the names.
    content : BrowserContent
        Its description of the collection.
    """

    _esm = Path(__file__).with_name("browser.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("browser.css").read_text(encoding="utf-8")
    data = traitlets.Dict().tag(sync=True)  # ``Content`` in browser.js
    value = traitlets.Dict().tag(sync=True)  # ``Naming`` in browser.js

    def __init__(self, model: ImageTopics, content: BrowserContent) -> None:
        self.model, self.content = model, content
        super().__init__(data=content.data, value=content.describe_names(model.topic_names_))
        self.on_msg(lambda _widget, message, _buffers: self._handle_message(message))

    def _handle_message(self, message: _Message) -> None:
        """Send a picture, or apply names to the model and update the prevalence."""
        if "image" in message:
            try:
                picture = self.content.encode_picture(message["image"], message["detail"])
            except ImageError:  # the file has changed since the widget was created
                picture = "null"
            self.send({**message, "picture": picture})
        elif self.model.fingerprint_ != self.data["fingerprint"]:
            self.send({"error": "Not saved: the model has been refitted. Run this cell again."})
        else:
            self.model.set_topic_names({int(z): name for z, name in message["names"].items()})
            self.value = self.content.describe_names(self.model.topic_names_)

    @cached_property
    def _snapshot_crops(self) -> dict[int, np.ndarray]:
        """Cut out the best crop of each of the first topics."""
        pixels = {}
        for topic, crops in enumerate(self.content.crops[:_SNAPSHOT_TOPICS]):
            for crop in crops.head(1).itertuples():
                image = self.content.images[crop.Index]
                rgb, _ = read_reduced(image, _SNAPSHOT_SIDE, True, self.model.intensity_range_)
                y, x = int(crop.top * rgb.shape[0]), int(crop.left * rgb.shape[1])
                side = max(1, round(crop.height * rgb.shape[0]))
                pixels[topic] = rgb[y : y + side, x : x + side]
        return pixels

    def _render_snapshot(self) -> tuple[str, bytes]:
        """Draw a crop of each of the first topics, with its name."""
        crops = self._snapshot_crops
        captions = [f"{topic}: {self.value['names'][topic]}" for topic in crops]
        return encode_figure(plot_images(crops.values(), captions, topics=list(crops)))

    def _ipython_display_(self) -> None:
        display_with_snapshot(self, self._render_snapshot, "browse the topics", self)


def explore_collection(model: ImageTopics, images: Collection) -> TopicBrowser:
    """Create the topic browser, in which to inspect and name the topics of a collection.

    Parameters
    ----------
    model : ImageTopics
        The fitted model. Names that are typed in the browser are set on it.
    images : path-like or iterable of path, ndarray or PIL.Image.Image
        The collection, or a source for ``load_images``. An ``ImageSet`` contributes its metadata
        and groups. An unreadable image is listed as such.

    Returns
    -------
    TopicBrowser
        The widget.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("fsa-mini")[:2]
    >>> model = sf.ImageTopics(2, [sf.CellColours()], max_side=56).fit(images)
    >>> sf.explore_collection(model, images).model is model
    True
    """
    return TopicBrowser(model, BrowserContent(model, images))
