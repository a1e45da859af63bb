"""``ImageTopics``: the estimator that fits topics to a collection and maps them."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import to_image_list
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import ImageLike, Seed
from semfeat.estimators.image_topics.fitting import Corpus, fit_topics, measure_stability
from semfeat.estimators.image_topics.maps import TopicMapsMixin
from semfeat.estimators.image_topics.segments import segment_tile
from semfeat.estimators.image_topics.soft_words import SoftVocabulary
from semfeat.estimators.image_topics.tables import TopicTablesMixin
from semfeat.features.cell_descriptors import CellColours, CellTextures
from semfeat.features.extraction import ImageTransformer, extract, to_source
from semfeat.features.learned import LearnedPatches
from semfeat.features.picture import (
    MIN_CACHED_SECONDS,
    Picture,
    estimate_intensity_range,
    report_all_broken_files,
)
from semfeat.features.tiles import CELL_SIDE, split_into_tiles

_MAX_TOPICS = 256  # a map has one byte for each pixel
_MAX_FIT_TILES, _MAX_VOCABULARY_TILES = 600, 150
_VOCABULARY_SAMPLE_SIZE = 15_000  # descriptors
_TEMPERATURE = 0.13
_NETWORK_WEIGHT = 6  # where any other source has 1
# The greatest mean side of a segment, in cells. Classic words need longer documents.
_NETWORK_SEGMENT_SIDE, _SEGMENT_SIDE = 7, 16
_MIN_SEGMENTS_PER_TOPIC = 8  # a small collection gets smaller segments
_MIN_PRESENT_SHARE = 0.01  # of an image, for it to count in a topic's ``image_count``


@dataclass(eq=False, repr=False)
class ImageTopics(TopicMapsMixin, TopicTablesMixin, ImageTransformer):
    """Find the things and materials of a collection, without labels, and map them in every image.

    It is pLSA, p(w|d) = sum over z of p(w|z) p(z|d), in which a document d is a segment of an
    image. A pixel's topic comes from p(z|w,d) of the words around it.

    Parameters
    ----------
    n_topics : int, default=20
        Z, the number of topics, at most 256. Fit more than you need, and merge them by name.
    encoder : {"classic", "learned"} or list of sources, default="classic"
        ``"classic"`` is colour and texture, offline. ``"learned"`` is a pretrained network and a
        little colour, and needs the extra ``semfeat[learned]``. A list is as for ``VisualWords``.
    max_side : int or None, default=448
        Larger images are reduced to this many pixels across before they are described. None keeps
        the full resolution. Maps always have the image's own size.
    random_state : int, RandomState or None, default=0
        The seed of the samples, the vocabularies and the start of EM.
    n_jobs : int or None, default=-1
        The number of workers, as in joblib. It does not change the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_topics, n_words)
        p(w|z). Topics are numbered by their mean share of the training images, largest first.
    vocabularies_ : list of SoftVocabulary
        The words of each source, in the order of the columns of ``components_``.
    topic_names_ : list of str
        The name of each topic: ``"topic_0"`` and so on, until ``set_topic_names`` is called.
    shares_, image_counts_, stabilities_ : ndarray of shape (n_topics,)
        The columns of ``get_topic_info``.
    segment_side_ : int
        The greatest mean side of a segment, in cells of 14 pixels.
    intensity_range_ : tuple of float or None
        The black and white levels of images deeper than 8 bits.

    Examples
    --------
    >>> import numpy as np
    >>> import semfeat as sf
    >>> flag = np.zeros((84, 112, 3), np.uint8)
    >>> flag[:, :84], flag[:, 84:] = (0, 120, 0), (200, 0, 0)
    >>> model = sf.ImageTopics(2, encoder=[sf.CellColours()]).fit([flag, flag[:, ::-1]])
    >>> model.transform([flag]).round(2)
    array([[0.75, 0.25]])
    >>> model.predict_map(flag)[0, ::16]
    array([0, 0, 0, 0, 0, 0, 1], dtype=uint8)
    """

    n_topics: int = 20
    encoder: str | Sequence[Any] = "classic"
    max_side: int | None = 448
    random_state: Seed = 0
    _: KW_ONLY
    n_jobs: int | None = -1

    def fit(self, images: Iterable[ImageLike], y: object = None) -> Self:
        """Learn the topics from a bounded sample of the images, and measure them in all.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The collection.
        y : object, default=None
            Ignored.

        Returns
        -------
        ImageTopics
            The fitted estimator, with its topics unnamed.
        """
        self.fit_transform(images)
        return self

    def fit_transform(self, images: Iterable[ImageLike], y: object = None) -> np.ndarray:
        """Fit, and return the shares that fitting measures. ``transform`` would repeat that work.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The collection.
        y : object, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_images, n_topics)
            As from ``transform``.
        """
        check_scalar(self.n_topics, "n_topics", Integral, min_val=1, max_val=_MAX_TOPICS)
        if self.max_side is not None:
            check_scalar(self.max_side, "max_side", Integral, min_val=4 * CELL_SIDE)
        if not (images := to_image_list(images)):
            raise ValueError("images is empty. Give at least one image.")
        model = clone(self)  # a fit that fails or is interrupted leaves this estimator unchanged
        with report_all_broken_files(images, self.n_jobs), limit_threads():
            model._fit_components(images)
        shares = model._compute_shares(images)
        order = np.argsort(-shares.mean(axis=0), kind="stable")
        shares = shares[:, order]
        self.__dict__.update(
            {name: value for name, value in vars(model).items() if name[-1] == "_"}
        )
        self.components_, self.stabilities_ = model.components_[order], model.stabilities_[order]
        self.shares_, self.image_counts_ = shares.mean(0), (shares >= _MIN_PRESENT_SHARE).sum(0)
        self.topic_names_ = [f"topic_{topic}" for topic in range(self.n_topics)]
        return shares

    def transform(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Measure the area of each topic in each image.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_topics)
            Each topic's share of the pixels of ``predict_map``. A row sums to 1.
        """
        check_is_fitted(self)
        return self._compute_shares(to_image_list(images))

    def _fit_components(self, images: list[ImageLike]) -> None:
        """Learn the vocabularies and the topics, in no particular order."""
        sources, rng = self._get_sources(), check_random_state(self.random_state)
        self.intensity_range_ = estimate_intensity_range(images, self.n_jobs)
        images = [images[index] for index in rng.permutation(len(images))[:_MAX_FIT_TILES]]
        self._fit_vocabularies(sources, images, rng)

        def describe_segments(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            segmented = segment_tile(tile, self.vocabularies_, self.segment_side_)
            return segmented.counts, segmented.descriptors

        tiles = self._sample_tiles(describe_segments, images, _MAX_FIT_TILES)
        tile_indices = np.repeat(np.arange(len(tiles)), [len(counts) for counts, _ in tiles])
        if len(tile_indices) < self.n_topics:
            raise ValueError(
                f"n_topics={self.n_topics} must be <= the number of segments in the images, "
                f"{len(tile_indices)}. Lower n_topics, or give more images."
            )
        counts, descriptors = map(np.vstack, zip(*tiles, strict=True))
        corpus = Corpus(counts, descriptors, tile_indices)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # flat images
            self.components_ = fit_topics(corpus, self.n_topics, rng)
            self.stabilities_ = measure_stability(corpus, self.components_, rng, self.n_jobs)

    def _fit_vocabularies(
        self, sources: list[Any], images: list[ImageLike], rng: np.random.RandomState
    ) -> None:
        """Set ``vocabularies_`` and ``segment_side_``, from a sample of the tiles."""
        weights = [_NETWORK_WEIGHT if isinstance(s, LearnedPatches) else 1 for s in sources]
        quota = _VOCABULARY_SAMPLE_SIZE // min(len(images), _MAX_VOCABULARY_TILES)
        seed = rng.randint(2**31 - 1)

        def sample_descriptors(tile: np.ndarray) -> tuple[int, list[np.ndarray]]:
            picture = Picture(tile, None)
            generator = np.random.default_rng([seed, int(picture.key[:8], 16)])
            rows = [generator.permutation(extract(picture, s).descriptors) for s in sources]
            return picture.grey.size // CELL_SIDE**2, [part[:quota].copy() for part in rows]

        results = self._sample_tiles(sample_descriptors, images, _MAX_VOCABULARY_TILES)
        cell_counts, samples = zip(*results, strict=True)
        cell_count = np.mean(cell_counts) * max(len(results), len(images))
        self.segment_side_ = min(
            _NETWORK_SEGMENT_SIDE if max(weights) > 1 else _SEGMENT_SIDE,
            math.ceil(math.sqrt(cell_count / (_MIN_SEGMENTS_PER_TOPIC * self.n_topics))),
        )
        self.vocabularies_ = []
        for source, weight, parts in zip(sources, weights, zip(*samples, strict=True), strict=True):
            sample = subsample_evenly(np.vstack(parts), _VOCABULARY_SAMPLE_SIZE)
            vocabulary = SoftVocabulary(source, weight / sum(weights), _TEMPERATURE)
            self.vocabularies_.append(vocabulary.fit(sample, rng, self.n_jobs))

    def _get_sources(self) -> list[Any]:
        """Validate ``encoder``, and list its sources, with any network's weights recorded."""
        match self.encoder:
            case "classic":
                return [CellColours(), CellTextures(), CellColours(blur=3), CellTextures(blur=3)]
            case "learned":
                return [LearnedPatches(side=None).pinned(), CellColours()]
            case [_, *_] as sources if all(map(to_source, sources)):
                return [s.pinned() if hasattr(s, "pinned") else s for s in sources]
        raise ValueError(
            f'encoder must be "classic", "learned" or a list of sources, not {self.encoder!r}.'
        )

    def _sample_tiles[T](
        self, function: Callable[[np.ndarray], T], images: list[ImageLike], tile_count: int
    ) -> list[T]:
        """Apply ``function`` to about ``tile_count`` tiles, equally many from each image."""
        images = images[:tile_count]

        def process_image(image: ImageLike) -> list[T]:
            rgb, _ = self._read_cells(image, MIN_CACHED_SECONDS)  # a fit reads it three times
            tiles = [pixels for _, pixels in split_into_tiles(rgb)]
            return list(
                self._map_tiles(function, subsample_evenly(tiles, tile_count // len(images)))
            )

        return [result for results in self.map_images(process_image, images) for result in results]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
