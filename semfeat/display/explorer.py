"""A widget that links a topic to its words, their patches and its images (lesson 04)."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from ipywidgets import IntSlider, SelectionSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from semfeat import PLSA, VisualWords
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import to_image_list
from semfeat._utils.types import ImageLike
from semfeat.display.gallery import MAX_DRAWN_REGIONS, plot_images, plot_patches, plot_regions
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import create_fixed_axes
from semfeat.estimators.localisation import compute_region_topics
from semfeat.features.picture import Picture
from semfeat.topics.em import normalise

_WORD_COUNT, _PATCH_COUNT, _IMAGE_COUNT = 6, 7, 6  # shown for each topic


class TopicSummary:
    """The counts, topic shares and example patches that :func:`plot_topic` draws.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.
    """

    def __init__(self, images: Iterable[ImageLike], words: VisualWords, plsa: PLSA) -> None:
        self.images, self.words, self.plsa = to_image_list(images), words, plsa
        self.counts = words.count(self.images).tocsc()
        self.p_z_given_d = plsa.shares(self.counts)
        # The first n_words_ columns are the whole image's; a spatial pyramid's cells follow.
        self.top_words = np.argsort(-plsa.components_[:, : words.n_words_], axis=1)[:, :_WORD_COUNT]
        indices = np.unique(self.top_words).tolist()
        patches = words.patches(self.images, indices, _PATCH_COUNT, colour=True)
        self.patches = dict(zip(indices, patches, strict=True))

    def _count_tokens(self, topic: int, word: int) -> np.ndarray:
        """Return n(d, w) p(z|w,d) of each image: the tokens of a word that a topic explains."""
        posterior = normalise((self.p_z_given_d * self.plsa.components_[:, word]) ** self.plsa.beta)
        return self.counts[:, word].toarray().ravel() * posterior[:, topic]


def explore_topics(images: Iterable[ImageLike], words: VisualWords, plsa: PLSA) -> Live:
    """Create a widget that shows a topic's words, their patches and the images that have them.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images, which need no labels, and need not be those that the models were fitted to.
    words : VisualWords
        A fitted vocabulary.
    plsa : PLSA
        A model fitted to counts of ``words``.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images, words = load_images("sample")[:2], VisualWords(n_words=2)
    >>> plsa = PLSA(2, n_init=1).fit(words.fit_transform(images))
    >>> list(explore_topics(images, words, plsa).controls)
    ['topic', 'word', 'image']
    """
    summary = TopicSummary(images, words, plsa)
    n_topics, n_words = summary.top_words.shape
    ranks = {"all": 0} | {f"row {rank}": rank for rank in range(1, n_words + 1)}
    topic = IntSlider(n_topics // 2, max=n_topics - 1, description="topic")
    word = SelectionSlider(options=ranks.items(), description="word")
    image = IntSlider(1, min=1, max=min(_IMAGE_COUNT, len(summary.images)), description="image")
    return Live(partial(plot_topic, summary), topic=topic, word=word, image=image)


def plot_topic(summary: TopicSummary, topic: int, word: int = 0, image: int = 1) -> Figure:
    """Plot a topic's most probable words, its top images, and its regions in one of those.

    Parameters
    ----------
    summary : TopicSummary
        The images and the models.
    topic : int
        The topic's index.
    word : int, default=0
        The rank of a word, counted from 1. Zero selects the whole topic.
    image : int, default=1
        The rank of the image whose regions are drawn, counted from 1.

    Returns
    -------
    Figure
        The figure.
    """
    boxes = (0.16, 0.35, 0.33, 0.58), (0.52, 0.35, 0.47, 0.58), (0.01, 0.01, 0.98, 0.27)
    figure, (left, right, bottom) = create_fixed_axes((9, 5.2), *boxes)
    top_words, levels = summary.top_words[topic], summary.words.intensity_range_
    names = [f"word {w}: {summary.plsa.components_[topic, w]:.3f}" for w in top_words]
    title = f"Topic {topic}: its likeliest words, with p(w|z)"
    plot_patches([summary.patches[w] for w in top_words], names, title, left)

    w, scores = top_words[word - 1], summary.p_z_given_d[:, topic]
    title = f"The images with most of topic {topic}, and their p(z|d)"
    if word:
        _draw_frame(left, topic, 0, 1 - word / len(top_words), 1, 1 / len(top_words))
        scores = summary._count_tokens(topic, w)
        title = f"The images where topic {topic} explains most tokens of word {w}"
    ranking = np.argsort(-scores, kind="stable")[:_IMAGE_COUNT]
    captions = [f"{scores[d]:.1f} tokens" if word else f"{scores[d]:.2f}" for d in ranking]
    top_images = [summary.images[d] for d in ranking]
    plot_images(top_images, captions, title=title, ax=bottom, intensity_range=levels)
    _draw_frame(bottom, topic, (image - 1) / len(ranking), 0, 1 / len(ranking), 1)

    result = compute_region_topics(top_images[image - 1], summary.words, summary.plsa)
    topics = result.p_z_given_wd.argmax(axis=1)
    mask, name = (result.words == w, f"word {w}") if word else (topics == topic, f"topic {topic}")
    drawn = subsample_evenly(np.flatnonzero(mask), MAX_DRAWN_REGIONS)
    title = f"Image {image}: {name} has {mask.sum()} of {len(mask)} regions"
    title += f" ({len(drawn)} drawn)" if len(drawn) < mask.sum() else ""
    picture = Picture(top_images[image - 1], intensity_range=levels)
    plot_regions(picture, result.regions[drawn], topics[drawn], title, False, right)
    return figure


def _draw_frame(ax: Axes, topic: int, x: float, y: float, width: float, height: float) -> None:
    """Draw a rectangle in a topic's colour, in axes coordinates."""
    frame = Rectangle((x, y), width, height, fill=False, color=topic_colour(topic), linewidth=3)
    ax.add_artist(frame).set(transform=ax.transAxes, clip_on=False)
