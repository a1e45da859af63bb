"""Visual words: the bag-of-words representation of images (lesson 02)."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import map_images, to_image_list
from semfeat._utils.types import ImageLike, Seed
from semfeat.features.examples import extract_region_patches, select_examples
from semfeat.features.extraction import (
    Features,
    ImageTransformer,
    extract,
    to_source,
    warn_about_empty_images,
)
from semfeat.features.harris import HarrisAffine
from semfeat.features.kmeans import fit_centres, nearest
from semfeat.features.mser import MSER
from semfeat.features.picture import Picture, estimate_intensity_range
from semfeat.features.regions import Regions

MAX_FIT_IMAGES = 1000  # the size of the random sample from which the vocabulary is learnt
_MAX_EXAMPLE_IMAGES = 250  # the size of the evenly spaced sample that is searched for patches


@dataclass(eq=False, repr=False)
class VisualWords(ImageTransformer):
    """Transformer from images to word counts, with one k-means vocabulary per detector.

    Parameters
    ----------
    detectors : detector, list of detectors, "precomputed" or None, default=None
        None means ``[HarrisAffine(), MSER()]``. With "precomputed", each image is an array of
        shape (n_descriptors, n_features), or None if it has no regions.
    n_words : int, sequence of int or None, default=None
        The vocabulary size of every detector, or of each. None means 150 for ``MSER``, 50 for
        ``ColourPatches`` and 300 for any other.
    root : bool, default=True
        Whether to use RootSIFT. False gives the papers' plain SIFT.
    max_side : int or None, default=400
        Larger images are downscaled to this size. None keeps the full size.
    levels : int, default=1
        The levels of a spatial pyramid, from 1 to 4. With 2, the counts of the whole image are
        followed by those of its 2 × 2 cells in row-major order; with 3, also of its 4 × 4 cells.
    samples_per_word : int, default=100
        The number of descriptors that k-means receives per word.
    random_state : int, RandomState or None, default=0
        Selects the sample and the initial centres.
    n_jobs : int or None, default=-1
        The number of workers. It does not affect the result.

    Attributes
    ----------
    detectors_ : list
        The detectors.
    centres_ : list of ndarray of shape (n_words, n_features)
        The centres of each detector's words.
    n_words_ : int
        V, the size of the joint vocabulary. Words are numbered detector by detector.
    intensity_range_ : tuple of float or None
        The black and white levels of images deeper than 8 bits. None if ``fit`` sampled no such
        image, in which case each is scaled by its own range.

    Examples
    --------
    >>> from semfeat import load_images
    >>> VisualWords(n_words=[20, 10]).fit_transform(load_images("sample")[:4]).shape
    (4, 30)
    """

    detectors: Any = None  # duck-typed, and either one object or a sequence
    n_words: int | Sequence[int] | None = None
    _: KW_ONLY
    root: bool = True
    max_side: int | None = 400
    levels: int = 1
    samples_per_word: int = 100
    random_state: Seed = 0
    n_jobs: int | None = -1

    def fit(self, images: Iterable[ImageLike], y: object = None) -> Self:
        """Learn the words from a bounded sample of the images' descriptors.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.
        y : None
            Ignored.

        Returns
        -------
        VisualWords
            The fitted estimator.
        """
        detectors = [HarrisAffine(), MSER()] if self.detectors is None else self.detectors
        detectors = detectors if isinstance(detectors, list | tuple) else [detectors]
        self.detectors_ = [d.pinned() if hasattr(d, "pinned") else d for d in detectors]
        sizes, images = self._validate_sizes(), to_image_list(images)
        if not images:
            raise ValueError("There are no images to learn words from.")
        decodable = [] if self.detectors == "precomputed" else images
        self.intensity_range_ = estimate_intensity_range(decodable, self.n_jobs)
        random = check_random_state(self.random_state)
        indices = np.sort(random.permutation(len(images))[:MAX_FIT_IMAGES])
        seeds = random.randint(2**31 - 1, size=len(indices) + len(sizes))

        def sample_descriptors(job: tuple[ImageLike, int]) -> list[np.ndarray]:
            rng, samples = np.random.default_rng(job[1]), []
            for (_, descriptors, _), size in zip(self._extract_all(job[0]), sizes, strict=True):
                quota = size * self.samples_per_word // len(indices) + 1
                samples.append(descriptors[rng.permutation(len(descriptors))[:quota]])
            return samples

        jobs = [(images[n], seed) for n, seed in zip(indices, seeds, strict=False)]
        samples = zip(*map_images(sample_descriptors, jobs, self.n_jobs), strict=True)
        self.centres_ = [
            fit_centres(_stack_descriptors(sample), size, seed, self.n_jobs)
            for sample, size, seed in zip(samples, sizes, seeds[len(indices) :], strict=True)
        ]
        self.n_words_ = sum(sizes)
        return self

    def transform(self, images: Iterable[ImageLike]) -> sparse.csr_matrix:
        """Count the words of each image, in the container that ``set_output`` selects.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.

        Returns
        -------
        csr_matrix or DataFrame of shape (n_images, n_features_out)
            The result of ``count``.
        """
        is_sparse = _get_output_config("transform", self)["dense"] == "default"
        return self.count(images) if is_sparse else self.count(images).toarray()

    def count(self, images: Iterable[ImageLike]) -> sparse.csr_matrix:
        """Count the words of each image.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.

        Returns
        -------
        csr_matrix of shape (n_images, n_features_out)
            The counts n(d, w). An image with no regions has an empty row, and causes a warning.
        """
        check_is_fitted(self, "centres_")
        images = to_image_list(images)
        rows = list(map_images(self._count_words, images, self.n_jobs))
        warn_about_empty_images(images, [row.size == 0 for row in rows])
        columns, counts = np.hstack([np.empty((2, 0), np.int32), *rows])
        indptr = np.cumsum([0] + [row.shape[1] for row in rows])
        return sparse.csr_matrix((counts, columns, indptr), (len(rows), self._n_features_out))

    @property
    def _n_features_out(self) -> int:
        """Return the number of words times the number of cells in the spatial pyramid."""
        return self.n_words_ * sum(4**level for level in range(self.levels))

    def locate(self, image: ImageLike) -> tuple[Regions, np.ndarray]:
        """Find the regions of an image, and the word of each.

        Parameters
        ----------
        image : path, ndarray or PIL.Image.Image
            The image.

        Returns
        -------
        regions : Regions
            The regions, in the coordinates of the original.
        word_indices : ndarray of shape (n_regions,)
            The word of each region.
        """
        self._require_pixels("locate")
        features, word_indices = self._quantise_image(image)
        return _join_regions(features), np.concatenate(word_indices)

    def patches(
        self,
        images: Iterable[ImageLike],
        words: Iterable[int],
        n: int = 8,
        size: int = 32,
        colour: bool = False,
    ) -> list[np.ndarray]:
        """Extract the patches nearest to each word's centre, from as many images as possible.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images, of which at most 250 are searched.
        words : iterable of int
            Word indices.
        n : int, default=8
            The maximum number of patches per word.
        size : int, default=32
            The side of each patch, in pixels.
        colour : bool, default=False
            Whether to return RGB.

        Returns
        -------
        list of ndarray of shape (n_patches, size, size) or (n_patches, size, size, 3)
            The uint8 patches of each word.
        """
        self._require_pixels("patches")
        check_scalar(n, "n", Integral, min_val=1)
        images, words = subsample_evenly(to_image_list(images), _MAX_EXAMPLE_IMAGES), list(words)
        matches = map_images(lambda image: self._match_words(image, words), images, self.n_jobs)
        regions, tokens = zip(*matches, strict=True)
        examples = select_examples(tokens, n)
        patches = np.empty((len(examples), size, size, *[3] * bool(colour)), np.uint8)
        for index, rows in examples.groupby("image"):
            selected = regions[index][rows["region"].to_numpy()]
            arguments = selected, size, colour, self.intensity_range_
            patches[rows.index] = extract_region_patches(images[index], *arguments)
        return [patches[examples["word"].to_numpy() == word] for word in words]

    def _validate_sizes(self) -> list[int]:
        """Validate the parameters, and return the vocabulary size of each detector."""
        detectors, sizes = self.detectors_, self.n_words
        for detector in [] if self.detectors == "precomputed" else detectors or [None]:
            to_source(detector)
        if sizes is None:
            sizes = [getattr(detector, "default_n_words", 300) for detector in detectors]
        sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes] * len(detectors)
        if len(sizes) != len(detectors):
            raise ValueError(f"Got {len(sizes)} n_words for {len(detectors)} detectors.")
        check_scalar(self.samples_per_word, "samples_per_word", Integral, min_val=1)
        if self.max_side is not None:
            check_scalar(self.max_side, "max_side", Integral, min_val=16)
        if check_scalar(self.levels, "levels", Integral, min_val=1, max_val=4) > 1:
            self._require_pixels("levels")
        return [int(check_scalar(size, "n_words", Integral, min_val=1)) for size in sizes]

    def _require_pixels(self, name: str) -> None:
        """Reject a method or parameter that is undefined for precomputed descriptors."""
        if self.detectors == "precomputed":
            raise ValueError(f"{name} needs images: precomputed descriptors have no positions.")

    def _extract_all(self, image: ImageLike) -> list[Features]:
        """Return each detector's features."""
        if self.detectors != "precomputed":
            picture = Picture(image, self.max_side, self.intensity_range_)
            return [extract(picture, detector, self.root) for detector in self.detectors_]
        # OpenCV returns None for an image with no regions.
        descriptors = np.asarray_chkfinite([] if image is None else image, np.float32)
        descriptors = descriptors if descriptors.size else np.empty((0, 0), np.float32)
        if descriptors.ndim != 2:
            raise ValueError(f"Descriptors must have shape (n, width); got {descriptors.shape}.")
        return [Features(Regions(np.empty(0), np.empty(0)), descriptors, (1, 1))]

    def _quantise_image(self, image: ImageLike) -> tuple[list[Features], list[np.ndarray]]:
        """Return each detector's features, and their indices in the joint vocabulary."""
        check_is_fitted(self, "centres_")
        features, word_indices, offset = self._extract_all(image), [], 0
        for (_, descriptors, _), centres in zip(features, self.centres_, strict=True):
            if len(descriptors) and descriptors.shape[1] != centres.shape[1]:
                raise ValueError(
                    f"The descriptors have {descriptors.shape[1]} features, but the words were "
                    f"fitted with {centres.shape[1]}."
                )
            word_indices.append(offset + nearest(descriptors, centres))
            offset += len(centres)
        return features, word_indices

    def _count_words(self, image: ImageLike) -> np.ndarray:
        """Return the column indices and the values of an image's row of counts."""
        features, word_indices = self._quantise_image(image)
        columns, offset = [np.concatenate(word_indices)], 1
        for level in range(1, self.levels):
            side = 2**level
            positions = (_join_regions(features).centres + 0.5) / features[0].shape[::-1]
            x, y = np.clip(positions * side, 0, side - 1).astype(int).T
            columns.append(columns[0] + self.n_words_ * (offset + y * side + x))
            offset += side * side
        counts = np.bincount(np.concatenate(columns))
        return np.array([counts.nonzero()[0], counts[counts > 0]], np.int32)

    def _match_words(self, image: ImageLike, words: list[int]) -> tuple[Regions, pd.DataFrame]:
        """Return the regions of the given words, and each one's word and quantisation error."""
        features, word_indices = self._quantise_image(image)
        distances = [
            np.linalg.norm(rows - centres[nearest(rows, centres)], axis=1)
            for (_, rows, _), centres in zip(features, self.centres_, strict=True)
        ]
        mask = np.isin(labels := np.concatenate(word_indices), words)
        tokens = pd.DataFrame({"word": labels[mask], "distance": np.concatenate(distances)[mask]})
        return _join_regions(features)[mask], tokens


def _join_regions(features: list[Features]) -> Regions:
    """Concatenate the regions of all detectors."""
    return Regions.join([regions for regions, _, _ in features])


def _stack_descriptors(sample: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate one detector's descriptors from several images, checking their widths."""
    sample = [rows for rows in sample if len(rows)] or sample[:1]
    if len(widths := {rows.shape[1] for rows in sample}) > 1:
        raise ValueError(f"One detector's descriptors must have one width; got {sorted(widths)}.")
    return np.concatenate(sample)
