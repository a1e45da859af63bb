"""Mapping images with a fitted ``ImageTopics``, with a cache entry for each image."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike

import cv2
import numpy as np
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.cache import hash_content, load_or_compute
from semfeat._utils.parallel import map_images
from semfeat._utils.types import ImageLike
from semfeat.estimators.image_topics.segments import infer_cell_topics, segment_tile
from semfeat.estimators.image_topics.soft_words import SoftVocabulary
from semfeat.estimators.image_topics.upsampling import smooth_topics, upsample_topics
from semfeat.features.learned import LearnedPatches
from semfeat.features.picture import Picture
from semfeat.features.tiles import CELL_SIDE, read_cells, split_into_tiles
from semfeat.images.intensity import IntensityRange
from semfeat.images.reading import read_reduced
from semfeat.topics.em import normalise

_MAX_PARALLEL_SIDE = 2000  # larger images are loaded one at a time, and their tiles run in parallel
_MAX_CACHED_SIDE = 640  # of the working pixels


class TopicMapsMixin:
    """The methods of ``ImageTopics`` that apply its topics to images."""

    components_: np.ndarray
    vocabularies_: list[SoftVocabulary]
    segment_side_: int
    intensity_range_: IntensityRange | None
    max_side: int | None
    n_jobs: int | None

    def predict_map(self, image: ImageLike) -> np.ndarray:
        """Give each pixel of an image its topic.

        Parameters
        ----------
        image : path, ndarray or PIL.Image.Image
            The image.

        Returns
        -------
        ndarray of shape (height, width), dtype uint8
            Topic numbers, at the size of the upright image. Names do not affect them.
        """
        check_is_fitted(self, "components_")
        _, deflated, shape = self._load_or_compute(self._map_pixels, image)
        ranks = np.frombuffer(zlib.decompress(deflated), np.uint8).reshape(shape)
        return cv2.LUT(ranks, np.resize(self._sort_topics(), 256).astype(np.uint8))

    def predict_cells(self, image: ImageLike) -> tuple[np.ndarray, tuple[int, int]]:
        """Compute p(z|w,d) on the grid of cells from which ``predict_map`` is interpolated.

        Parameters
        ----------
        image : path, ndarray or PIL.Image.Image
            The image.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_columns, n_topics)
            The probability of each topic in each cell. The grid covers the whole image.
        shape : tuple of int
            The height and width of the upright image.
        """
        check_is_fitted(self, "components_")
        probabilities, shape = self._load_or_compute(self._infer_cells, image)
        return probabilities.take(self._sort_topics().argsort(), axis=2), tuple(shape.tolist())

    def map_images[T, R](self, function: Callable[[T], R], images: list[T]) -> Iterator[R]:
        """Apply ``function`` to each image: in parallel, unless the images may be very large.

        Parameters
        ----------
        function : callable
            Takes one member of ``images``.
        images : list
            The collection.

        Returns
        -------
        iterator
            The results, in order.
        """
        if len(images) == 1:  # so that the progress bar counts its tiles
            return map(function, images)
        return map_images(function, images, 1 if self._has_large_images() else self.n_jobs)

    @property
    def fingerprint_(self) -> str:
        """An identifier of this fit, unchanged by saving or naming."""  # numpydoc ignore=RT01
        return f"fit-{hash_content(np.array([self._hash_fit(), *self._sort_topics()]))[:12]}"

    def _infer_cells(self, image: ImageLike) -> list[np.ndarray]:
        """Do the work of ``predict_cells``, in the order of ``_sort_topics``."""
        rgb, shape = self._read_cells(image)
        components = self.components_[self._sort_topics()]
        windows, tiles = zip(*split_into_tiles(rgb), strict=True)

        def infer_tile(tile: np.ndarray) -> np.ndarray:
            segmented = segment_tile(tile, self.vocabularies_, self.segment_side_)
            return infer_cell_topics(segmented, components)

        sums = np.zeros((*(side // CELL_SIDE for side in rgb.shape[:2]), len(components)), "f")
        for window, probabilities in zip(windows, self._map_tiles(infer_tile, tiles), strict=True):
            # A tile's weight falls to almost nothing at its border, so overlaps leave no seam.
            rows, columns = (np.hanning(length + 2)[1:-1] for length in probabilities.shape[:2])
            sums[window] += probabilities * np.outer(rows, columns)[..., None]
        sums /= sums.sum(axis=2, keepdims=True)
        return [smooth_topics(sums, rgb), shape]

    def _read_cells(self, image: ImageLike, min_seconds: float = math.inf) -> Sequence[np.ndarray]:
        """Call ``read_cells``, or reuse the pixels that a call with ``min_seconds`` cached."""

        def read() -> list[np.ndarray]:
            return [*map(np.asarray, read_cells(image, self.max_side, self.intensity_range_))]

        if (self.max_side or math.inf) > _MAX_CACHED_SIDE or not isinstance(image, str | PathLike):
            return read()
        key = Picture(image, None, self.intensity_range_).key, "cells", self.max_side
        return load_or_compute(key, read, min_seconds)

    def _map_pixels(self, image: ImageLike) -> list[np.ndarray]:
        """Return the areas, the deflated map and its shape, in the order of ``_sort_topics``."""
        probabilities, shape = self._load_or_compute(self._infer_cells, image)
        rgb, _ = read_reduced(image, None, True, self.intensity_range_)
        ranks = upsample_topics(probabilities, rgb).ravel()
        blocks = np.array_split(ranks, ranks.size // 10**6 + 1)  # calcHist counts in float32
        counts = [cv2.calcHist([b[None]], [0], None, [256], [0, 256]).ravel() for b in blocks]
        areas = np.sum(counts, axis=0, dtype=np.int64)[: len(self.components_)]
        return [areas, np.frombuffer(zlib.compress(ranks, 1), np.uint8), shape]

    def _compute_shares(self, images: list[ImageLike]) -> np.ndarray:
        """Do ``transform``'s work, whatever ``set_output`` has chosen."""
        order = self._sort_topics()
        load = partial(self._load_or_compute, self._map_pixels)
        areas = list(self.map_images(lambda image: load(image)[0], images))
        return normalise(np.reshape(areas, (len(images), len(order))).take(order.argsort(), axis=1))

    def _sort_topics(self) -> np.ndarray:
        """Order the topics by their words, so that cache entries outlast their renumbering."""
        return np.argsort(
            self.components_.argmax(axis=1) + self.components_.max(axis=1), stable=True
        )

    def _hash_fit(self) -> str:
        """Hash the topics and their words, whatever the topics' numbers."""
        arrays = [array for v in self.vocabularies_ for array in (v.mean_, v.centres_)]
        return hash_content(np.concatenate([self.components_[self._sort_topics()], *arrays], None))

    def _load_or_compute(
        self, method: Callable[[ImageLike], list[np.ndarray]], image: ImageLike
    ) -> Sequence[np.ndarray]:
        """Cache a method's result, unless a source is the user's, whose code can change."""
        sources = [vocabulary.source for vocabulary in self.vocabularies_]
        if not all(type(source).__module__.startswith("semfeat.") for source in sources):
            return method(image)
        picture = Picture(image, None, self.intensity_range_)
        network_keys = [s.get_output_key(picture) for s in sources if isinstance(s, LearnedPatches)]
        key = picture.key, method.__name__, self._hash_fit(), self.max_side, network_keys
        return load_or_compute(key, lambda: method(image))

    def _map_tiles[T](
        self, function: Callable[[np.ndarray], T], tiles: Sequence[np.ndarray]
    ) -> Iterator[T]:
        """Apply ``function`` to each tile: in parallel, if the images are processed serially."""
        return map_images(function, tiles, self.n_jobs if self._has_large_images() else 1)

    def _has_large_images(self) -> bool:
        """Test whether ``max_side`` allows images that must not be in memory together."""
        return (self.max_side or math.inf) > _MAX_PARALLEL_SIDE
