"""Localisation of a topic or a class, from p(z|w,d) of an image's regions (lesson 09)."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from sklearn.utils import check_scalar

from semfeat import PLSA, CPClassifier, Regions, VisualWords
from semfeat._utils.arrays import sum_on_grid
from semfeat._utils.types import ImageLike, Label
from semfeat.features.picture import Picture
from semfeat.images.reading import scale_to_side

GRID_SIZE = 96  # the cells of the heat map along the image's longer side
BLUR_SIGMA = 0.09  # as a share of that side
CONTRAST_POWER = 4  # p(z|d) raises p(z|w,d) all over the image, and this restores the contrast
DENSITY_PRIOR = 4.0  # in mean region densities. It keeps isolated regions from scoring high.


class Location(NamedTuple):
    """A heat map and a box. Draw the map with ``imshow(location.heat, extent=location.extent)``."""

    heat: np.ndarray  # a coarse grid over the whole image, with a maximum of 1
    box: tuple[int, ...] | None  # x0, y0, x1, y1 in the original; None if the target is absent
    share: float  # of the image's regions that the target explains
    extent: tuple[int, int, int, int]  # 0, width, height, 0 of the original


class RegionTopics(NamedTuple):
    """An image's regions, their words, and the topic distributions of the image and each region."""

    regions: Regions
    words: np.ndarray
    p_z_given_d: np.ndarray
    p_z_given_wd: np.ndarray  # of shape (n_regions, n_topics)


def compute_region_topics(image: ImageLike, words: VisualWords, plsa: PLSA) -> RegionTopics:
    """Fold an image in, and compute p(z|w,d) for each of its regions.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    words : VisualWords
        The fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.

    Returns
    -------
    RegionTopics
        An image without regions gets p(z) as its p(z|d).
    """
    regions, indices = words.locate(image)
    p_z_given_d = plsa.shares(words.count([image]))[0] if len(indices) else plsa.p_z_
    return RegionTopics(regions, indices, p_z_given_d, plsa.p_z_given_wd(p_z_given_d, indices))


def locate_topic(image: ImageLike, words: VisualWords, plsa: PLSA, topic: int) -> Location:
    """Locate a topic in an image, by p(z|w,d) of its regions.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    words : VisualWords
        The fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    topic : int
        The topic's index.

    Returns
    -------
    Location
        The ``heat`` map, the ``box``, the topic's ``share`` and the map's ``extent``.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("sample")[::40]
    >>> words = sf.VisualWords([sf.DenseGrid(step=16)], 10)
    >>> plsa = sf.PLSA(2, random_state=0).fit(words.fit_transform(images))
    >>> sf.locate_topic(images[0], words, plsa, 0).heat.shape
    (72, 96)
    """
    check_scalar(topic, "topic", Integral, min_val=0, max_val=len(plsa.components_) - 1)
    return _locate_mixture(image, words, plsa, np.eye(len(plsa.components_))[topic])


def locate_class(
    image: ImageLike, words: VisualWords, plsa: PLSA, cp: CPClassifier, label: Label
) -> Location:
    """Locate a class by p(c|w,d), the sum over z of p(c|z) p(z|w,d). Training needs no boxes.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    words : VisualWords
        The fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    cp : CPClassifier
        A classifier fitted to the topics of ``plsa``.
    label : str or int
        One of ``cp.classes_``.

    Returns
    -------
    Location
        The ``heat`` map, the ``box``, the class's ``share`` and the map's ``extent``.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("sample")[::40]
    >>> words, plsa = sf.VisualWords([sf.DenseGrid(step=16)], 10), sf.PLSA(2, random_state=0)
    >>> cp = sf.CPClassifier().fit(plsa.fit_transform(words.fit_transform(images)), images.labels)
    >>> sf.locate_class(images[2], words, plsa, cp, "cat").extent
    (0, 240, 180, 0)
    """
    if not isinstance(cp, CPClassifier):
        raise TypeError(
            f"cp must be a CPClassifier, not {type(cp).__name__}. For an ImageClassifier, call "
            "explain_prediction(classifier, image, label)."
        )
    index = get_class_index(cp.classes_.tolist(), label)
    return _locate_mixture(image, words, plsa, cp.p_c_given_z_[:, index])


def get_class_index(classes: list[Label], label: Label) -> int:
    """Find a label among a classifier's classes, or raise a ValueError that lists them.

    Parameters
    ----------
    classes : list
        The classes.
    label : str or int
        The label.

    Returns
    -------
    int
        Its index.
    """
    if label not in classes:
        raise ValueError(f"label={label!r} is not a class. Choose one of {classes}.")
    return classes.index(label)


def _locate_mixture(
    image: ImageLike, words: VisualWords, plsa: PLSA, topic_weights: np.ndarray
) -> Location:
    """Blur the regions' weighted topic probabilities into a heat map, and box its peak."""
    height, width = Picture(image).shape
    grid, extent = scale_to_side((height, width), GRID_SIZE), (0, width, height, 0)
    regions, _, _, p_z_given_wd = compute_region_topics(image, words, plsa)
    votes = p_z_given_wd @ topic_weights
    share = float(votes.sum() / max(len(votes), 1))
    if votes.sum() < 1:  # the target explains less than one region
        return Location(np.zeros(grid), None, share, extent)

    def blur_values(values: np.ndarray) -> np.ndarray:
        sums = sum_on_grid((regions.centres + 0.5) / (width, height), values, grid)
        return ndimage.gaussian_filter(sums, BLUR_SIGMA * GRID_SIZE, mode="constant")

    density = blur_values(np.ones(len(votes)))
    heat = blur_values((votes / votes.max()) ** CONTRAST_POWER)
    heat /= density + DENSITY_PRIOR * density.mean()
    # Of the connected components above the middle of the range, box the one with the largest sum.
    components = ndimage.label(heat >= (heat.min() + heat.max()) / 2)[0]
    y, x = ndimage.find_objects(components)[np.bincount(components.flat, heat.flat)[1:].argmax()]
    corners = np.array([[x.start, y.start], [x.stop, y.stop]]) * (width / grid[1], height / grid[0])
    return Location(heat / heat.max(), tuple(map(round, corners.flat)), share, extent)
