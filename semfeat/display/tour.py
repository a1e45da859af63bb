"""The stages of the pipeline for one image: regions, words, topics and class (lesson 00)."""

from collections.abc import Iterable

import numpy as np
from ipywidgets import IntSlider
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.base import BaseEstimator

from semfeat import PLSA, VisualWords
from semfeat._utils.parallel import to_image_list
from semfeat._utils.types import ImageLike
from semfeat.display.charts import plot_bars
from semfeat.display.gallery import MAX_DRAWN_REGIONS, plot_patches, plot_regions
from semfeat.display.live import Live
from semfeat.display.palette import GREY, topic_colour
from semfeat.display.style import create_fixed_axes, plain
from semfeat.display.words import extract_display_patches
from semfeat.estimators.localisation import compute_region_topics
from semfeat.features.picture import Picture

_MAX_LISTED = 4  # words, topics or classes in a panel


def explore_image(
    images: Iterable[ImageLike],
    words: VisualWords,
    plsa: PLSA,
    classifier: BaseEstimator | None = None,
) -> Live:
    """Create a widget that shows each fitted model's output for a selected image.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    classifier : estimator, optional
        A classifier whose ``predict_proba`` takes p(z|d), such as ``CPClassifier``. Without one,
        the last panel shows topics instead of classes.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images, words = load_images("sample")[:2], VisualWords(n_words=2)
    >>> plsa = PLSA(2, n_init=1).fit(words.fit_transform(images))
    >>> explore_image(images, words, plsa).controls["image"].max
    1
    """
    if not (members := to_image_list(images)):
        raise ValueError("images is empty: there are no images to explore.")
    names = getattr(images, "names", [f"image {n}" for n in range(len(members))])

    def plot_selection(image: int) -> Figure:
        return plot_pipeline(members[image], words, plsa, classifier, names[image])

    return Live(plot_selection, image=IntSlider(0, max=len(members) - 1, description="image"))


def plot_pipeline(
    image: ImageLike,
    words: VisualWords,
    plsa: PLSA,
    classifier: BaseEstimator | None = None,
    title: str = "",
) -> Figure:
    """Plot an image's regions, its most frequent words, each region's topic, and its class.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    classifier : estimator, optional
        As for :func:`explore_image`.
    title : str, default=""
        The title.

    Returns
    -------
    Figure
        The figure.
    """
    regions, word_indices, p_z_given_d, p_z_given_wd = compute_region_topics(image, words, plsa)
    top_boxes = (0.01, 0.48, 0.42, 0.41), (0.61, 0.48, 0.38, 0.41)
    boxes = *top_boxes, (0.01, 0.01, 0.42, 0.41), (0.72, 0.1, 0.26, 0.32)
    figure, (first, second, third, fourth) = create_fixed_axes((8.6, 5.8), *boxes)
    figure.suptitle(plain(title, 70), fontsize=11)

    picture = Picture(image, intensity_range=words.intensity_range_)
    drawn = np.random.default_rng(0).permutation(len(regions))[: MAX_DRAWN_REGIONS // 2]
    heading = f"1. Its regions ({len(drawn)} of {len(regions)} drawn)"
    plot_regions(picture, regions[drawn], title=heading, ax=first)
    # White on black, since colours are reserved for topics.
    first.collections[0].set_edgecolor("white")

    counts = np.bincount(word_indices)
    frequent = [w for w in np.argsort(-counts, kind="stable")[:_MAX_LISTED] if counts[w]]
    rows = [extract_display_patches(image, regions[word_indices == w][:6], words) for w in frequent]
    labels = [f"{counts[w]} × word {w}" for w in frequent]
    plot_patches(rows, labels, "2. Its commonest words", second)

    topics = p_z_given_wd[drawn].argmax(axis=1)
    plot_regions(picture, regions[drawn], topics, "3. Their topics", False, third, linewidth=1.8)
    largest = [z for z in np.argsort(-p_z_given_d)[:_MAX_LISTED] if p_z_given_d[z] >= 0.005]
    keys = [Patch(fc=topic_colour(z), label=f"topic {z}: {p_z_given_d[z]:.0%}") for z in largest]
    third.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, handlelength=1)

    if classifier is None:
        values = {f"topic {z}": p_z_given_d[z] for z in largest}
        plot_bars(values, "p(z|d)", colours=[*map(topic_colour, largest)], ax=fourth)
    else:
        p_c_given_d = classifier.predict_proba(p_z_given_d[None])[0]
        classes = np.sort(np.argsort(-p_c_given_d)[:_MAX_LISTED])
        values = {classifier.classes_[c]: p_c_given_d[c] for c in classes}
        plot_bars(values, "p(c|d)", colours=[GREY], ax=fourth)
        fourth.set_yticks(range(len(values)), [plain(name, 14) for name in values])
    fourth.set_title("4. Its topics" if classifier is None else "4. Its class", fontsize=10)
    fourth.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    return figure
