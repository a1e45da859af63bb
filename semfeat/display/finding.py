"""Widgets for search by example, explanations and the localisation of a class (lesson 09)."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from ipywidgets import Dropdown
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.base import BaseEstimator

from semfeat import (
    PLSA,
    CPClassifier,
    ImageSearch,
    ImageSet,
    ImageTopics,
    VisualWords,
    locate_class,
)
from semfeat._utils.types import ImageLike, Label
from semfeat.display.evidence import plot_evidence
from semfeat.display.gallery import plot_image, plot_images, shorten_paths
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import subplots
from semfeat.estimators.explanation import explain_prediction, get_intensity_range, list_classes
from semfeat.estimators.localisation import Location
from semfeat.features.picture import Picture

# The value of a class selector's first option. ipywidgets takes None to mean no selection.
_PREDICTED = object()


def plot_search(search: ImageSearch, images: ImageSet, query: int | str, k: int = 9) -> Figure:
    """Plot a query image, and then its nearest neighbours.

    Parameters
    ----------
    search : ImageSearch
        A search fitted to ``images``, or to their counts.
    images : ImageSet
        The images.
    query : int or str
        The index or the name of the query image.
    k : int, default=9
        The number of neighbours.

    Returns
    -------
    Figure
        The figure.
    """
    query = _get_image_index(images, query)
    indices, similarities = search.search(query, k)
    notes = ["the example", *(f"similarity {value:.2f}" for value in similarities)]
    rows, names = [query, *indices], _list_names(images)
    captions = [f"{names[row]}\n{note}" for row, note in zip(rows, notes, strict=True)]
    return plot_images(images[rows], captions, columns=5, title=f"Most like {names[query]}")


def explore_search(search: ImageSearch, images: ImageSet, start: int | str = 0) -> Live:
    """Create a widget that shows the nearest neighbours of an image that is selected by name.

    Parameters
    ----------
    search : ImageSearch
        A search fitted to ``images``, or to their counts.
    images : ImageSet
        The images.
    start : int or str, default=0
        The index or the name of the initial query.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> search = ImageSearch("tf-idf").fit(np.eye(3) + 1)
    >>> explore_search(search, load_images("sample")[:3], start=1).controls["query"].value
    1
    """
    return Live(partial(plot_search, search, images), query=_create_image_selector(images, start))


def plot_location(image: ImageLike | Picture, location: Location, title: str = "") -> Figure:
    """Plot an image with its bounding box, beside the heat map that the box is derived from.

    Parameters
    ----------
    image : path, ndarray, PIL.Image.Image or Picture
        The image.
    location : Location
        The result of ``locate_class`` or ``locate_topic``.
    title : str, default=""
        The title.

    Returns
    -------
    Figure
        The figure.
    """
    figure, (left, right) = subplots(1, 2, size=(8, 3))
    plot_image(image, title, left)
    plot_image(image, f"explains {location.share:.0%} of the regions", right)
    draw_location(location, left, right)
    figure.colorbar(ScalarMappable(cmap="viridis"), ax=right, label="heat", shrink=0.8)
    return figure


def draw_location(location: Location, box_ax: Axes, heat_ax: Axes) -> None:
    """Draw a bounding box and a heat map on axes that show the image.

    Parameters
    ----------
    location : Location
        The result of ``locate_class`` or ``locate_topic``.
    box_ax : Axes
        The axes for the box.
    heat_ax : Axes
        The axes for the heat map.
    """
    heat_ax.imshow(location.heat, "viridis", vmin=0, vmax=1, alpha=0.6, extent=location.extent)
    if location.box:
        x0, y0, x1, y1 = np.subtract(location.box, 0.5)
        box_ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fc="none", ec=topic_colour(1), lw=3))


def explore_location(
    images: ImageSet, words: VisualWords, plsa: PLSA, cp: CPClassifier, start: int = 0
) -> Live:
    """Create a widget that localises a selected class in a selected image.

    Parameters
    ----------
    images : ImageSet
        The images.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    cp : CPClassifier
        A classifier fitted to p(z|d) under ``plsa``.
    start : int, default=0
        The index of the initial image.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images, words = load_images("sample")[::80], VisualWords(n_words=2)
    >>> plsa = PLSA(2, n_init=1).fit(words.fit_transform(images))
    >>> cp = CPClassifier().fit(plsa.p_z_given_d_, images.labels)
    >>> list(explore_location(images, words, plsa, cp).controls)
    ['row', 'label']
    """

    def plot_selection(row: int, label: Label) -> Figure:
        if label is _PREDICTED:
            label = cp.predict(plsa.shares(words.count([images[row]]))).tolist()[0]
        location = locate_class(images[row], words, plsa, cp, label)
        picture = Picture(images[row], intensity_range=words.intensity_range_)
        return plot_location(picture, location, f"{label} in {_list_names(images)[row]}")

    label = _create_class_selector(cp.classes_.tolist())
    return Live(plot_selection, row=_create_image_selector(images, start), label=label)


def explore_evidence(
    classifier: BaseEstimator,
    images: ImageSet,
    start: int | str = 0,
    topics: ImageTopics | None = None,
) -> Live:
    """Create a widget that shows a classifier's evidence for a selected class in a selected image.

    Parameters
    ----------
    classifier : ImageClassifier, ImageClustering or Pipeline
        The fitted model, as for ``explain_prediction``.
    images : ImageSet, or sequence of path or ndarray
        The images.
    start : int or str, default=0
        The index or the name of the initial image.
    topics : ImageTopics, optional
        A fitted model, by whose named topics the evidence is summed.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("sample")[::40]
    >>> classifier = sf.ImageClassifier().fit(images, images.labels)
    >>> list(sf.explore_evidence(classifier, images).controls)
    ['row', 'label']
    """

    def plot_selection(row: int, label: Label) -> Figure:
        label = None if label is _PREDICTED else label
        explanation = explain_prediction(classifier, images[row], label, topics)
        picture = Picture(images[row], intensity_range=get_intensity_range(classifier))
        return plot_evidence(picture, explanation, _list_names(images)[row])

    label = _create_class_selector(list_classes(classifier))
    return Live(plot_selection, row=_create_image_selector(images, start), label=label)


def _create_class_selector(classes: list[Label]) -> Dropdown:
    """Create a drop-down list of classes, after an option for the predicted one."""
    options = [("(predicted)", _PREDICTED), *((str(label), label) for label in classes)]
    return Dropdown(options=options, description="class")


def _create_image_selector(images: ImageSet, start: int | str) -> Dropdown:
    """Create a drop-down list of image names, whose value is an index."""
    options = [(name, index) for index, name in enumerate(_list_names(images))]
    return Dropdown(options=options, value=_get_image_index(images, start), description="image")


def _list_names(images: ImageSet | Sequence[ImageLike]) -> list[str]:
    """Return an image set's names if they are distinct, and otherwise shortened paths that are."""
    if isinstance(images, ImageSet) and len(set(images.names)) == len(images):
        return images.names
    names = [x if isinstance(x, str | os.PathLike) else f"image {n}" for n, x in enumerate(images)]
    return shorten_paths([*map(Path, names)])


def _get_image_index(images: ImageSet, image: int | str) -> int:
    """Resolve an index, an entry of ``images.names`` or a file name to a non-negative index."""
    if not isinstance(image, str):
        return range(len(images))[image]
    names = getattr(images, "names", None) or _list_names(images)
    indices = [index for index, name in enumerate(names) if name == image]
    indices = indices or [index for index, name in enumerate(names) if Path(name).name == image]
    if len(indices) != 1:
        raise ValueError(f"{len(indices)} images are named {image!r}. Use one of images.names.")
    return indices[0]
