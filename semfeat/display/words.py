"""The patches of each word, for vocabularies of several sizes (lesson 02)."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from ipywidgets import IntSlider, SelectionSlider
from matplotlib.figure import Figure
from sklearn.base import clone

from semfeat import Regions, VisualWords
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import map_images, to_image_list
from semfeat._utils.types import ImageLike
from semfeat.display.gallery import MAX_DRAWN_REGIONS, plot_patches, plot_regions
from semfeat.display.live import Live
from semfeat.display.style import create_fixed_axes
from semfeat.features.examples import extract_region_patches
from semfeat.features.picture import Picture

_MAX_IMAGES, _MAX_REGIONS_PER_IMAGE = 60, 500
_ROW_COUNT, _COLUMN_COUNT = 5, 8  # of the mosaic of patches


class PatchSample:
    """At most 500 regions from each of at most 60 images, with their patches and image indices.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    words : VisualWords
        A fitted vocabulary.
    """

    def __init__(self, images: Iterable[ImageLike], words: VisualWords) -> None:
        self.images, self.words = subsample_evenly(to_image_list(images), _MAX_IMAGES), words
        if not self.images:
            raise ValueError("images is empty: there are no images to take patches from.")

        def sample_patches(image: ImageLike) -> tuple[Regions, np.ndarray]:
            regions = subsample_evenly(words.locate(image)[0], _MAX_REGIONS_PER_IMAGE)
            return regions, extract_display_patches(image, regions, words)

        regions, patches = zip(*map_images(sample_patches, self.images, words.n_jobs), strict=True)
        self.regions, self.patches = Regions.join(list(regions)), np.concatenate(patches)
        self.image_indices = np.repeat(np.arange(len(regions)), [*map(len, regions)])

    def assign_words(self, words: VisualWords) -> np.ndarray:
        """Quantise the sampled regions.

        Parameters
        ----------
        words : VisualWords
            A fitted vocabulary with the same detectors as the sample's.

        Returns
        -------
        ndarray of shape (n_regions,)
            The word of each region.
        """
        located = map_images(words.locate, self.images, words.n_jobs)
        return np.concatenate([subsample_evenly(w, _MAX_REGIONS_PER_IMAGE) for _, w in located])


def explore_vocabulary(
    images: Iterable[ImageLike], words: VisualWords, sizes: Sequence[int] = (15, 45, 150, 1350)
) -> Live:
    """Create a widget that shows the patches of each word, and varies the vocabulary's size.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    words : VisualWords
        A fitted vocabulary.
    sizes : sequence of int, default=(15, 45, 150, 1350)
        The sizes of further vocabularies, which are fitted first if the images have enough regions.
        At these sizes the widget shows the word that has most of the selected word's patches.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> from semfeat import load_images
    >>> images = load_images("sample")[:1]
    >>> words = VisualWords(n_words=[2, 2]).fit(images)
    >>> explore_vocabulary(images, words, sizes=[8]).controls["size"].options
    (4, 8)
    """
    sample, n_words = PatchSample(images, words), words.n_words_
    word_indices = sample.assign_words(words)
    by_size = {n_words: word_indices}
    shares = np.array([len(centres) for centres in words.centres_]) / n_words
    for size in sizes:
        per_detector = np.maximum(1, np.round(size * shares)).astype(int).tolist()
        if sum(per_detector) not in by_size:
            with suppress(ValueError):  # more words than descriptors
                resized = clone(words).set_params(n_words=per_detector).fit(sample.images)
                by_size[resized.n_words_] = sample.assign_words(resized)

    def plot_selection(size: int, word: int) -> Figure:
        if size == n_words or word not in word_indices:
            return plot_word(sample, word_indices == word, f"Word {word} of {n_words}")
        match = np.bincount(by_size[size][word_indices == word]).argmax()
        return plot_word(sample, by_size[size] == match, f"Its counterpart among {size} words")

    initial_word = _select_initial_word(sample, word_indices)
    word = IntSlider(initial_word, max=n_words - 1, description="word")
    slider = SelectionSlider(options=sorted(by_size), value=n_words, description="vocabulary size")
    return Live(plot_selection, word=word, size=slider)


def plot_word(sample: PatchSample, mask: np.ndarray, title: str = "") -> Figure:
    """Plot random patches of a word, and the image in which it is most frequent.

    Parameters
    ----------
    sample : PatchSample
        The regions and their patches.
    mask : ndarray of shape (n_regions,), dtype bool
        The regions that have the word.
    title : str, default=""
        The title.

    Returns
    -------
    Figure
        The figure.
    """
    boxes = (0.005, 0.01, 0.54, 0.9), (0.56, 0.01, 0.435, 0.9)
    figure, (left, right) = create_fixed_axes((9, 3.4), *boxes)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(mask))
    counts = np.bincount(sample.image_indices[mask], minlength=len(sample.images))
    rows = [sample.patches[drawn[i * _COLUMN_COUNT :][:_COLUMN_COUNT]] for i in range(_ROW_COUNT)]
    title += f": {counts.sum()} patches in {np.count_nonzero(counts)} of {len(counts)} images"
    plot_patches(rows, title=title, ax=left)
    regions = sample.regions[mask & (sample.image_indices == counts.argmax())][:MAX_DRAWN_REGIONS]
    picture = Picture(sample.images[counts.argmax()], intensity_range=sample.words.intensity_range_)
    title = f"The image that uses it most ({len(regions)} of {counts.max()} drawn)"
    plot_regions(picture, regions, title=title, ax=right, linewidth=2)
    return figure


def extract_display_patches(image: ImageLike, regions: Regions, words: VisualWords) -> np.ndarray:
    """Extract colour patches at full contrast.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    regions : Regions
        Regions in the coordinates of the original.
    words : VisualWords
        The fitted vocabulary whose intensity range the image is read with.

    Returns
    -------
    ndarray of shape (n_regions, 32, 32, 3), dtype uint8
        The patches.
    """
    return full_contrast(extract_region_patches(image, regions, 32, True, words.intensity_range_))


def full_contrast(patches: np.ndarray) -> np.ndarray:
    """Stretch the grey levels of each patch to 0 to 255, since SIFT is invariant to contrast.

    Parameters
    ----------
    patches : ndarray of shape (n, size, size) or (n, size, size, 3)
        Grey or RGB patches. Chroma is preserved.

    Returns
    -------
    ndarray of the same shape, dtype uint8
        The stretched patches.

    Examples
    --------
    >>> full_contrast(np.array([[[10, 20], [40, 60]]])).tolist()
    [[[0, 51], [153, 255]]]
    """
    pixels = patches.astype(np.float32)
    grey = pixels @ np.full((3, 1), 1 / 3, np.float32) if patches.ndim == 4 else pixels
    low, high = grey.min(axis=(1, 2), keepdims=True), grey.max(axis=(1, 2), keepdims=True)
    pixels += (grey - low) * (255 / (high - low).clip(1)) - grey
    return pixels.round().clip(0, 255).astype(np.uint8)


def _select_initial_word(sample: PatchSample, word_indices: np.ndarray) -> int:
    """Return a frequent word whose mean patch has a high variance."""
    by_word = pd.DataFrame(sample.patches[:, ::4, ::4, 1].reshape(-1, 64)).groupby(word_indices)
    scores = by_word.mean().var(axis=1) * by_word.size().clip(upper=_ROW_COUNT * _COLUMN_COUNT)
    return int(scores.idxmax()) if len(scores) else 0
