"""The effect of the semantic feature's margin filter on regions and accuracy (lesson 05)."""

from collections.abc import Iterable
from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from ipywidgets import FloatSlider, IntSlider, SelectionSlider
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from semfeat import ImageSet, SemanticFeature, VisualWords
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import to_image_list
from semfeat._utils.types import ImageLike, Labels
from semfeat.display.charts import plot_curves
from semfeat.display.gallery import MAX_DRAWN_REGIONS, plot_regions
from semfeat.display.live import Live
from semfeat.display.style import create_fixed_axes
from semfeat.features.picture import Picture
from semfeat.topics.scoring import knn_accuracy
from semfeat.topics.splits import is_labelled

_MAX_SCORED_IMAGES = 1000  # leave-one-out kNN takes quadratic time
_TOPIC_COUNTS = (4, 10, 20, 30, 40, 50)
_THRESHOLDS = (0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def explore_semantic(
    images: Iterable[ImageLike],
    words: VisualWords,
    feature: SemanticFeature,
    labels: Labels | None = None,
) -> Live:
    """Create a widget with sliders for the number of topics Z and the margin threshold h.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    words : VisualWords
        A fitted vocabulary.
    feature : SemanticFeature
        The model to show at its own Z. Clones are fitted to ``images`` for the other values.
    labels : array-like of shape (n_images,), optional
        By default, those of an ``ImageSet``. With labels, the leave-one-out accuracy of kNN on at
        most 1,000 labelled images is shown too.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images = load_images("sample").paths[:2]
    >>> words, feature = VisualWords(n_words=2).fit(images), SemanticFeature(4, n_init=1)
    >>> list(explore_semantic(images, words, feature).controls)
    ['n_topics', 'threshold', 'image']
    """
    members = to_image_list(images)
    labels = getattr(images, "labels", [None] * len(members)) if labels is None else labels
    check_consistent_length(members, labels)
    counts, labels = words.count(members), np.array(labels, object)
    rows = subsample_evenly(np.flatnonzero(is_labelled(labels)), _MAX_SCORED_IMAGES)
    score = partial(knn_accuracy, labels=labels[rows])
    if isinstance(images, ImageSet):
        score = partial(score, groups=images.groups[rows], splits=images.splits[rows])

    fits = {}  # all in advance, so that the slider responds at once
    for z in sorted({*_TOPIC_COUNTS, feature.n_components}):
        model, table = copy(feature), {}
        if z != feature.n_components or not hasattr(feature, "plsa_"):
            model = clone(feature).set_params(n_components=z).fit(counts)
        for h in _THRESHOLDS:
            table[h] = {"tokens kept": 1 - model.set_params(threshold=h).tokens_filtered_}
            if len(rows) >= 2:
                table[h]["kNN accuracy"] = score(np.asarray(model.transform(counts[rows])))
        fits[z] = model, pd.DataFrame(table).T

    def plot_selection(n_topics: int, threshold: float, image: int) -> Figure:
        model, table = fits[n_topics]
        return plot_filter(members[image], words, model.set_params(threshold=threshold), table)

    by_length = np.ravel(counts.sum(axis=1)).argsort()
    sizes = SelectionSlider(options=list(fits), value=feature.n_components, description="topics Z")
    threshold = FloatSlider(feature.threshold, max=1, step=0.01, description="threshold h")
    image = IntSlider(by_length[len(members) // 2], max=len(members) - 1, description="image")
    return Live(plot_selection, n_topics=sizes, threshold=threshold, image=image)


def plot_filter(
    image: ImageLike, words: VisualWords, feature: SemanticFeature, table: pd.DataFrame
) -> Figure:
    """Plot the retained and the filtered regions of one image, above the scores at every h.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    words : VisualWords
        A fitted vocabulary.
    feature : SemanticFeature
        A fitted model, whose ``threshold`` is shown.
    table : DataFrame of shape (n_thresholds, n_scores)
        Scores from 0 to 1, indexed by h.

    Returns
    -------
    Figure
        The figure.
    """
    n_topics, threshold = feature.n_components, feature.threshold
    boxes = (0.01, 0.45, 0.48, 0.5), (0.51, 0.45, 0.48, 0.5), (0.09, 0.085, 0.88, 0.3)
    figure, (left, right, bottom) = create_fixed_axes((8, 5.6), *boxes)

    picture = Picture(image, intensity_range=words.intensity_range_)
    regions, word_indices = words.locate(image)
    is_retained, topics = feature.kept_[word_indices], feature.best_topic_[word_indices]
    sample = subsample_evenly(np.arange(len(regions)), MAX_DRAWN_REGIONS)  # the same at every h
    for ax, mask, verb in (left, is_retained, "vote"), (right, ~is_retained, "drop out"):
        drawn, title = sample[mask[sample]], f"{mask.sum()} regions {verb}"
        title += f" ({len(drawn)} drawn)" if len(drawn) < mask.sum() else ""
        plot_regions(picture, regions[drawn], topics[drawn], title, False, ax, linewidth=2)

    plot_curves(table, "threshold h", "share, over all images", mark=threshold, ax=bottom)
    removed = f"{feature.words_filtered_:.0%} of the words, {feature.tokens_filtered_:.0%}"
    bottom.set_title(f"Z = {n_topics}: h = {threshold:g} removes {removed} of the tokens", size=10)
    bottom.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
    return figure
