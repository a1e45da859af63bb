"""The CP classifier with few labels, and one prediction decomposed by topic (lesson 06)."""

from functools import partial

import numpy as np
import pandas as pd
from ipywidgets import IntSlider, RadioButtons, SelectionSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.base import clone

from semfeat import PLSA, CPClassifier, ImageSet, VisualWords
from semfeat.display.charts import plot_curves
from semfeat.display.gallery import plot_image
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import create_fixed_axes, get_figure_and_axes, plain
from semfeat.features.picture import Picture
from semfeat.topics.splits import get_known_labels, is_labelled, keep_labels

_LABEL_COUNTS = (1, 2, 3, 5, 10, 20, 50)
_PROCEDURES = [("(i) labelled images", "(i)"), ("(ii) all training images", "(ii)")]
_MAX_LISTED = 8  # misclassified images in a title, and classes in a bar chart


class LabelStudy:
    """CP classifiers by procedures (i) and (ii), for one draw of each number of labels per class.

    Parameters
    ----------
    train : ImageSet
        The training images, which may be partly labelled.
    test : ImageSet
        The test images.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    """

    def __init__(self, train: ImageSet, test: ImageSet, words: VisualWords, plsa: PLSA) -> None:
        self.test, self.intensity_range = test, words.intensity_range_
        largest_class = np.unique_counts(get_known_labels(train.labels)[1]).counts.max()
        self.sizes = sorted({min(size, int(largest_class)) for size in _LABEL_COUNTS})
        counts, test_counts = words.count(train), words.count(test)
        shares, test_shares = plsa.shares(counts), plsa.shares(test_counts)
        self.trials = {}  # a classifier, and p(z|d) of the test images under its topics
        for size in self.sizes:
            labels, refitted = keep_labels(train.labels, size), clone(plsa)
            mask = is_labelled(labels)
            cp = CPClassifier().fit(refitted.fit_transform(counts[mask]), labels[mask])
            self.trials["(i)", size] = cp, refitted.shares(test_counts)
            self.trials["(ii)", size] = CPClassifier().fit(shares, labels), test_shares

        self.accuracy = None
        if is_labelled(test.labels).any():
            scores = {key: cp.score(rows, test.labels) for key, (cp, rows) in self.trials.items()}
            self.accuracy = pd.Series(scores).unstack(0)


def explore_labels(train: ImageSet, test: ImageSet, words: VisualWords, plsa: PLSA) -> Live:
    """Create a widget that trains CP on a few labels per class, and explains its predictions.

    Parameters
    ----------
    train : ImageSet
        The training images, which may be partly labelled.
    test : ImageSet
        The test images. If they have labels, accuracy is shown too.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to the counts of ``train``. Procedure (ii) uses it, and procedure (i) fits a
        clone to the labelled images alone.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images, words = load_images("sample")[::80], VisualWords(n_words=2)
    >>> plsa = PLSA(2, n_init=1).fit(words.fit_transform(images))
    >>> list(explore_labels(images, images, words, plsa).controls)
    ['per_class', 'image', 'procedure']
    """
    study = LabelStudy(train, test, words, plsa)
    size = SelectionSlider(options=study.sizes, description="labels a class")
    image = IntSlider(0, max=len(test) - 1, description="test image")
    procedure = RadioButtons(options=_PROCEDURES, value="(ii)", description="topics from")
    return Live(partial(plot_trial, study), per_class=size, image=image, procedure=procedure)


def plot_trial(study: LabelStudy, per_class: int, image: int, procedure: str = "(ii)") -> Figure:
    """Plot one test image, its prediction decomposed by topic, and the test accuracy.

    Parameters
    ----------
    study : LabelStudy
        The classifiers.
    per_class : int
        The number of labels per class, one of ``study.sizes``.
    image : int
        The index of the test image.
    procedure : {"(i)", "(ii)"}, default="(ii)"
        Whether the topics come from the labelled images or from all the training images.

    Returns
    -------
    Figure
        The figure.
    """
    boxes = (0.02, 0.55, 0.31, 0.38), (0.49, 0.58, 0.49, 0.35), (0.09, 0.09, 0.89, 0.31)
    figure, (left, right, bottom) = create_fixed_axes((8.5, 5.2), *boxes)
    labels, (cp, p_z_given_d) = study.test.labels, study.trials[procedure, per_class]
    title = "unlabelled" if labels[image] is None else f"true class: {labels[image]}"
    plot_image(Picture(study.test[image], intensity_range=study.intensity_range), title, left)
    plot_shares(cp, p_z_given_d[image], right)
    if study.accuracy is None:
        bottom.set_axis_off()
        return figure
    plot_curves(study.accuracy, "labels a class", "test accuracy", True, per_class, bottom)
    title = f"{procedure} with {per_class} a class: {study.accuracy.loc[per_class, procedure]:.2f}"
    if len(errors := np.flatnonzero(is_labelled(labels) & (cp.predict(p_z_given_d) != labels))):
        listed = ", ".join(map(str, errors[:_MAX_LISTED]))
        title += f". Wrong on test images: {listed}" + ", …" * (len(errors) > _MAX_LISTED)
    bottom.set_title(f"Procedure {title}", size=10)
    bottom.set(ylim=(0, 1.05), yticks=[0, 0.5, 1])
    return figure


def plot_shares(cp: CPClassifier, p_z_given_d: np.ndarray, ax: Axes | None = None) -> Figure:
    """Plot Eq. 8, p(c|d) = sum over z of p(c|z) p(z|d), as a stacked bar for each class.

    Only the eight most probable classes are shown.

    Parameters
    ----------
    cp : CPClassifier
        A fitted classifier.
    p_z_given_d : ndarray of shape (n_topics,)
        The topic shares of one image.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> cp = CPClassifier().fit(np.eye(2), ["cat", "cup"])
    >>> plot_shares(cp, np.array([0.25, 0.75])).axes[0].get_title()
    'predicted: cup (0.75)'
    """
    terms = cp.p_c_given_z_.T * p_z_given_d
    totals = terms.sum(axis=1)
    classes = np.sort(np.argsort(-totals, kind="stable")[:_MAX_LISTED])
    figure, ax = get_figure_and_axes(ax, (6.5, 1 + 0.4 * len(classes)))
    for row, z in np.argwhere(terms[classes] > 1e-3).tolist():
        start, width = terms[classes[row], :z].sum(), terms[classes[row], z]
        ax.add_artist(Rectangle((start, row - 0.4), width, 0.8, facecolor=topic_colour(z)))
        if width > 0.04:
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(start + width / 2, row, str(z), ha="center", va="center", size=8, bbox=box)
    ax.set_yticks(range(len(classes)), [plain(name, 16) for name in cp.classes_[classes]])
    ax.set(xlim=(0, 1), ylim=(len(classes) - 0.5, -0.5), xlabel="p(c|d), split by topic")
    predicted = plain(cp.classes_[totals.argmax()], 24)
    ax.set_title(f"predicted: {predicted} ({totals.max():.2f})", size=10)
    return figure
