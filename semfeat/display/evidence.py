"""The picture of an explanation, which lessons, widgets and pages share."""

import cv2
import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.figure import Figure

from semfeat._utils.types import ImageLike
from semfeat.display.gallery import plot_image, wrap_text
from semfeat.display.style import subplots
from semfeat.estimators.explanation import Explanation
from semfeat.features.picture import Picture

_FOR_COLOUR, _AGAINST_COLOUR = "#e63c00", "#0064dc"  # distinct with any colour blindness
_MAX_OPACITY = 0.8
_MAX_TOPICS = 8  # bars, of the largest magnitude


def plot_evidence(image: ImageLike | Picture, explanation: Explanation, title: str = "") -> Figure:
    """Plot an image beside its evidence, red for the class and blue against it.

    Parameters
    ----------
    image : path, ndarray, PIL.Image.Image or Picture
        The image that was explained.
    explanation : Explanation
        The result of ``explain_prediction``. Its ``by_topic``, if any, adds a bar chart.
    title : str, default=""
        The title of the image.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> import semfeat as sf
    >>> images = sf.load_images("sample")[::40]
    >>> classifier = sf.ImageClassifier().fit(images, images.labels)
    >>> len(sf.plot_evidence(images[2], sf.explain_prediction(classifier, images[2])).axes)
    2
    """
    picture = image if isinstance(image, Picture) else Picture(image)
    label, evidence, by_topic, probabilities = explanation
    figure, axes = subplots(1, 2 if by_topic is None else 3, size=(9, 3.2))
    plot_image(picture, title, axes[0])
    heading = f"{label} ({probabilities.loc[label]:.0%})\nred for, blue against"
    plot_image(overlay_evidence(picture.rgb, evidence), heading, axes[1])
    if by_topic is not None:
        sums = select_topic_evidence(by_topic)[::-1]
        names = [wrap_text(name, 20) for name in sums.index]
        bar_colours = np.where(sums > 0, _FOR_COLOUR, _AGAINST_COLOUR)
        axes[2].barh(range(len(sums)), sums, color=bar_colours, tick_label=names)
        axes[2].set_xlabel("evidence")
    return figure


def overlay_evidence(rgb: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Colour a pale grey copy of an image, whose own colours could be mistaken for evidence.

    Parameters
    ----------
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The image, at any size.
    evidence : ndarray of shape (original_height, original_width)
        Signed values. Opacity is proportional to magnitude, relative to the largest.

    Returns
    -------
    ndarray of shape (height, width, 3), dtype uint8
        The image, red where ``evidence`` is positive and blue where it is negative.
    """
    values = cv2.resize(evidence, rgb.shape[1::-1])[..., None]
    opacity = _MAX_OPACITY * np.abs(values) / (np.abs(values).max() or 1)
    tint = 255 * np.where(values > 0, colors.to_rgb(_FOR_COLOUR), colors.to_rgb(_AGAINST_COLOUR))
    grey = 75 + 0.7 * cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    return (grey + opacity * (tint - grey)).astype(np.uint8)


def select_topic_evidence(by_topic: pd.Series) -> pd.Series:
    """Select the topics with the most evidence of either sign.

    Parameters
    ----------
    by_topic : Series
        The ``by_topic`` of an explanation.

    Returns
    -------
    Series
        At most eight of its non-zero values, in their order.
    """
    ranks = by_topic.abs().rank(method="first", ascending=False)
    return by_topic[(ranks <= _MAX_TOPICS) & (by_topic != 0)]
