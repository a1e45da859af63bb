"""Signed evidence for a classifier's prediction, at each pixel of an image (lesson 09)."""

from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage, special
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from semfeat import PLSA, CPClassifier, ImageTopics, VisualWords
from semfeat._utils.arrays import sum_on_grid
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import ImageLike, Label
from semfeat.encoders.encoder import View
from semfeat.encoders.fisher_views import ATTRIBUTION_SHAPE
from semfeat.estimators.base import LinearEstimator
from semfeat.estimators.localisation import compute_region_topics, get_class_index
from semfeat.features.picture import Picture
from semfeat.images.intensity import IntensityRange

_BLUR_SIGMA = 0.05  # of each side. With less, a small object's evidence peaks on its outline.
_OCCLUSION_GRID_SIDE = 4  # cells, for a view that cannot attribute its own score


class Explanation(NamedTuple):
    """The result of ``explain_prediction``.

    Attributes
    ----------
    label : str or int
        The class that is explained.
    evidence : ndarray of shape (height, width), dtype float32
        Each pixel's contribution: positive for ``label``, and negative against it.
    by_topic : Series or None
        The sum of ``evidence`` over each named topic, largest first. None without ``topics``.
    probabilities : Series
        The classifier's probability of each class, largest first.
    """

    label: Label
    evidence: np.ndarray
    by_topic: pd.Series | None
    probabilities: pd.Series


def explain_prediction(
    classifier: BaseEstimator,
    image: ImageLike,
    label: Label = None,
    topics: ImageTopics | None = None,
) -> Explanation:
    """Map the evidence that a classifier finds in an image, for and against a class.

    For a linear classifier, the class's log-odds are linearised at the image and divided among its
    patches, relative to a baseline. For CP, each of N regions contributes (p(c|w,d) - p(c)) / N.

    Parameters
    ----------
    classifier : ImageClassifier, ImageClustering or Pipeline
        The fitted model. A pipeline has the steps ``VisualWords``, ``PLSA`` and ``CPClassifier``.
    image : path, ndarray or PIL.Image.Image
        The image.
    label : str or int, optional
        The class or cluster to explain. By default, the predicted one.
    topics : ImageTopics, optional
        A fitted model, by whose named topics the evidence is summed.

    Returns
    -------
    Explanation
        The ``label``, the ``evidence`` at the size of the upright image, its sums ``by_topic``,
        and the classes' ``probabilities``.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("sample")[::40]
    >>> classifier = sf.ImageClassifier().fit(images, images.labels)
    >>> explanation = sf.explain_prediction(classifier, images[2])
    >>> explanation.label, explanation.evidence.shape
    ('cat', (180, 240))
    """
    classes, picture = list_classes(classifier), Picture(image)
    if not isinstance(topics, ImageTopics | None):
        raise TypeError(f"topics must be an ImageTopics or None, not a {type(topics).__name__}.")
    probabilities = np.asarray(classifier.predict_proba([image]))[0]
    index = int(probabilities.argmax()) if label is None else get_class_index(classes, label)
    attribute = _attribute_votes if isinstance(classifier, Pipeline) else _attribute_log_odds
    with limit_threads():
        grid = attribute(classifier, image, index)
    grid = ndimage.gaussian_filter(grid, np.multiply(_BLUR_SIGMA, grid.shape), mode="constant")
    evidence, by_topic = _resize_grid(grid, picture.shape), None
    if topics is not None:
        topic_map, names = topics.predict_map(image), np.array(topics.topic_names_)
        sums = pd.Series(np.bincount(topic_map.ravel(), evidence.ravel(), len(names)))
        by_topic = sums.groupby(names).sum().sort_values(ascending=False).rename("evidence")
    ranking = pd.Series(probabilities, classes).sort_values(ascending=False, kind="stable")
    return Explanation(classes[index], evidence, by_topic, ranking.rename("probability"))


def list_classes(classifier: BaseEstimator) -> list[Label]:
    """Check that a model is fitted and can be explained, and list its classes.

    Parameters
    ----------
    classifier : estimator
        The model.

    Returns
    -------
    list
        The classes, or the cluster indices, in the order of ``predict_proba``.
    """
    steps = [step for _, step in classifier.steps] if isinstance(classifier, Pipeline) else None
    match steps or classifier:
        case [VisualWords(detectors="precomputed"), *_] | LinearEstimator(encoder="precomputed"):
            raise ValueError('A "precomputed" model cannot be explained: it has no image encoder.')
        case [VisualWords(), PLSA(), CPClassifier() as model] | (LinearEstimator() as model):
            check_is_fitted(model)
            classes = model.classes_ if hasattr(model, "classes_") else np.arange(len(model.coef_))
            return list(classes.tolist())
    names = " + ".join(type(step).__name__ for step in steps or [classifier])
    raise ValueError(
        f"{names} cannot be explained. Give an ImageClassifier, an ImageClustering, or a pipeline "
        "of VisualWords, PLSA and CPClassifier."
    )


def get_intensity_range(classifier: BaseEstimator) -> IntensityRange | None:
    """Get the black and white levels with which a model reads images deeper than 8 bits.

    Parameters
    ----------
    classifier : estimator
        A model that ``list_classes`` accepts.

    Returns
    -------
    tuple of float or None
        The levels, or None if each image is scaled by its own.
    """
    is_pipeline = isinstance(classifier, Pipeline)
    return (classifier[0] if is_pipeline else classifier.encoder_).intensity_range_


def _attribute_log_odds(model: LinearEstimator, image: ImageLike, index: int) -> np.ndarray:
    """Divide the linearised log-odds of class ``index`` among the cells of a grid."""
    encoder = model.encoder_
    vectors = encoder.vectors([image])
    scores = model.inverse_temperature_ * model._score_vectors(model._normalise_vectors(vectors))[0]
    # The log-odds are the class's score minus the log-sum-exp of the others. This is the gradient.
    is_label = np.arange(len(scores)) == index
    gradient = is_label - special.softmax(np.where(is_label, scores.min() - 100, scores))
    widths = [view.width for view in encoder.views_]
    scale = np.sqrt(model.view_weights_).repeat(widths)
    scale /= max(np.linalg.norm(scale * (vectors[0] - model.mean_)), 1e-6)  # held constant
    coef = model.inverse_temperature_ * scale * (gradient @ model.coef_[:, :-1])
    picture = Picture(image, encoder.max_side, encoder.intensity_range_)
    blurred = cv2.GaussianBlur(picture.rgb, (0, 0), _BLUR_SIGMA * max(picture.rgb.shape))
    # The baseline is the mean of two: no patches at all, and the patches of a blurred copy. With
    # the first alone, broad colour outweighs detail; with the second alone, colour cancels.
    terms = (1, picture), (-1 / 2, Picture(blurred, encoder.max_side))
    grid = np.zeros(ATTRIBUTION_SHAPE)
    for view, part in zip(encoder.views_, np.split(coef, np.cumsum(widths)[:-1]), strict=True):
        attribute_score = getattr(type(view), "attribute_score", _attribute_by_occlusion)
        for factor, source in terms:
            contributions = attribute_score(view, source, part * view.share**0.5)
            grid += factor * _resize_grid(contributions, grid.shape)
    return grid


def _attribute_by_occlusion(view: View, picture: Picture, coef: np.ndarray) -> np.ndarray:
    """Return the drop in a view's score when each cell of a grid is set to the mean colour."""
    side, score = _OCCLUSION_GRID_SIDE, coef @ view.encode(picture)
    rows, columns = (np.arange(length) * side // length for length in picture.grey.shape)
    cells, fill = np.add.outer(rows * side, columns)[..., None], picture.rgb.mean(axis=(0, 1))
    occluded = (np.where(cells == n, fill.astype(np.uint8), picture.rgb) for n in range(side**2))
    drops = [score - coef @ view.encode(Picture(rgb, picture.max_side)) for rgb in occluded]
    return np.reshape(drops, (side, side))


def _attribute_votes(pipeline: Pipeline, image: ImageLike, index: int) -> np.ndarray:
    """Divide p(c|d) - p(c) of class ``index`` among the cells of a grid, by the regions' votes."""
    words, plsa, cp = pipeline
    regions, _, _, p_z_given_wd = compute_region_topics(image, words, plsa)
    votes = p_z_given_wd @ cp.p_c_given_z_[:, index] - cp.p_c_[index]
    centres = (regions.centres + 0.5) / Picture(image).shape[::-1]
    return sum_on_grid(centres, votes / max(len(votes), 1), ATTRIBUTION_SHAPE)


def _resize_grid(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a grid to ``shape`` in float32, preserving its sum."""
    values = (grid * grid.size / np.prod(shape)).astype(np.float32)
    # Bilinear interpolation would skip cells along an axis that shrinks, so average those first.
    reduced_size = tuple(map(min, grid.shape, shape))[::-1]
    return cv2.resize(cv2.resize(values, reduced_size, interpolation=cv2.INTER_AREA), shape[::-1])
