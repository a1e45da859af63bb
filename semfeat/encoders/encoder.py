"""Encode an image as one vector: the concatenation of several views (lesson 09)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any, Protocol, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.cache import get_cache_limit, load_or_compute
from semfeat._utils.parallel import map_images, to_image_list
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import ImageLike, PathLike, Seed
from semfeat.encoders.colour_view import ColourView
from semfeat.encoders.fisher_views import FisherView, GridView
from semfeat.encoders.network_view import NetworkView
from semfeat.features.colour import ColourPatches
from semfeat.features.dense import DenseGrid
from semfeat.features.extraction import ImageTransformer, warn_about_empty_images
from semfeat.features.learned import LearnedPatches
from semfeat.features.picture import Picture, estimate_intensity_range, report_all_broken_files
from semfeat.features.validation import validate_parameters
from semfeat.features.weights import DEFAULT_MODEL

MAX_SAMPLE_IMAGES, _MAX_SAMPLE_PATCHES = 128, 40_000  # the size of the views' training sample
_QUANTISATION_SCALE = 16_000  # the cache stores values in [-2, 2] as int16


class View(Protocol):
    """One component of an image's vector. It also has scikit-learn's ``get_params``.

    Attributes
    ----------
    share : float
        The view's weight in the similarity of two images.
    """

    share: float

    @property
    def width(self) -> int:
        """Get the length of the view's vectors.

        Returns
        -------
        int
            The length.
        """

    def draw(self, picture: Picture, rng: np.random.Generator, quota: int) -> np.ndarray:
        """Sample training rows from an image.

        Parameters
        ----------
        picture : Picture
            A training image.
        rng : numpy.random.Generator
            The random generator.
        quota : int
            The maximum number of rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            Rows for ``learn``.
        """

    def learn(self, sample: np.ndarray, seed: int) -> None:
        """Fit the view.

        Parameters
        ----------
        sample : ndarray of shape (n_rows, n_features)
            The stacked results of ``draw``.
        seed : int
            The random seed.
        """

    def encode(self, picture: Picture) -> np.ndarray:
        """Compute the vector of an image.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        ndarray of shape (width,)
            A vector of about unit norm, or zeros if the image has no features.
        """


@dataclass(eq=False, repr=False)
class ImageEncoder(ImageTransformer):
    """Transformer from images to vectors, which concatenates the vectors of several views.

    Each view's block is scaled by the square root of its ``share``. The block is zero if the
    image has no features of that kind.

    Parameters
    ----------
    views : {"classic", "learned"} or list of views, default="classic"
        "classic" is dense SIFT and colour, and works offline. "learned" adds a pretrained network.
    model : str, path or None, default=None
        The network of "learned", as for ``LearnedPatches``. None means DINOv2 small.
    max_side : int or None, default=400
        Larger images are downscaled to this size. None keeps the full size.
    random_state : int, RandomState or None, default=0
        Selects the training sample and the initial mixtures.
    n_jobs : int or None, default=-1
        The number of workers. It does not affect the result.

    Attributes
    ----------
    views_ : list of views
        The fitted views, which hold every parameter that the vectors depend on.
    intensity_range_ : tuple of float or None
        The black and white levels of images deeper than 8 bits. None if ``fit`` sampled no such
        image, in which case each is scaled by its own range.

    Examples
    --------
    >>> from semfeat import load_images
    >>> ImageEncoder().fit_transform(load_images("sample")[:2]).shape
    (2, 26880)
    """

    views: str | Sequence[View] = "classic"
    _: KW_ONLY
    model: PathLike | None = None
    max_side: int | None = 400
    random_state: Seed = 0
    n_jobs: int | None = -1

    def fit(self, images: Iterable[ImageLike], y: object = None) -> Self:
        """Fit the views to a bounded sample of patches.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.
        y : None
            Ignored.

        Returns
        -------
        ImageEncoder
            The fitted estimator.
        """
        images, random = to_image_list(images), check_random_state(self.random_state)
        if not images:
            raise ValueError("There are no images to learn from.")
        views, intensity_range = self.check(), estimate_intensity_range(images, self.n_jobs)
        indices = random.permutation(len(images))[:MAX_SAMPLE_IMAGES]
        seeds = random.randint(2**31 - 1, size=len(indices))
        jobs = [(images[n], seed) for n, seed in zip(indices, seeds, strict=True)]

        def sample_rows(job: tuple[ImageLike, int]) -> list[np.ndarray]:
            picture = Picture(job[0], self.max_side, intensity_range)
            rng = np.random.default_rng(job[1])
            return [view.draw(picture, rng, _MAX_SAMPLE_PATCHES // len(indices)) for view in views]

        with report_all_broken_files(images, self.n_jobs):
            samples = zip(*map_images(sample_rows, jobs, self.n_jobs), strict=True)
        with limit_threads():
            joblib.Parallel(self.n_jobs, backend="threading")(
                joblib.delayed(view.learn)(np.vstack(sample), seeds[0])
                for view, sample in zip(views, samples, strict=True)
            )
        self.views_, self.intensity_range_ = views, intensity_range
        return self

    def check(self) -> list[View]:
        """Validate the parameters, and any network's extra and weights, without reading images.

        Returns
        -------
        list of views
            Unfitted copies of the views.
        """
        validate_parameters(self, max_side=16, n_jobs=-np.inf)
        if self.model is not None and self.views != "learned":
            raise ValueError(f'model={self.model!r} is only used by the encoder "learned".')
        if isinstance(self.views, str) or not self.views:
            return _make_named_views(str(self.views), self.model)
        for view in filter(_is_built_in, self.views):
            validate_parameters(view, side=16, max_aspect=1)
        return clone(list(self.views))

    def transform(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Encode images, in the container that ``set_output`` selects.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.

        Returns
        -------
        ndarray or DataFrame of shape (n_images, n_features_out)
            The result of ``vectors``.
        """
        return self.vectors(images)

    def vectors(self, images: Iterable[ImageLike]) -> np.ndarray:
        """Encode images as an array, regardless of ``set_output``.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_features_out), dtype float32
            One row per image. A flat image has a zero row, and causes a warning.
        """
        check_is_fitted(self)
        images, encode = to_image_list(images), self._make_encode_function()
        load = partial(Picture, max_side=self.max_side, intensity_range=self.intensity_range_)
        vectors = np.empty((len(images), self._n_features_out), np.float32)
        with limit_threads():  # once, instead of once per batch
            for row, vector in enumerate(
                map_images(lambda x: encode(load(x)), images, self.n_jobs)
            ):
                vectors[row] = vector
        warn_about_empty_images(images, [not vector.any() for vector in vectors])
        return vectors

    def _make_encode_function(self) -> Callable[[Picture], np.ndarray]:
        """Build the function from a picture to its vector, which caches the Fisher vectors."""
        cached = [
            view for view in self.views_ if isinstance(view, FisherView) and _is_built_in(view)
        ]
        states = [vars(view) | {"share": 1, "boost": 1} for view in cached]  # applied after caching
        key = "vectors", self.max_side, joblib.hash(states)

        def compute_quantised(picture: Picture) -> list[np.ndarray]:
            return [
                np.rint(view.encode(picture) * _QUANTISATION_SCALE).astype("i2") for view in cached
            ]

        def encode(picture: Picture) -> np.ndarray:
            quantised = iter(
                load_or_compute((picture.key, key), lambda: compute_quantised(picture))
            )
            blocks = [
                next(quantised) * np.float32(view.share**0.5 / _QUANTISATION_SCALE)
                if view in cached
                else view.encode(picture) * view.share**0.5
                for view in self.views_
            ]
            return np.concatenate(blocks, dtype=np.float32)

        return encode

    @property
    def _n_features_out(self) -> int:
        """Return the total width of the views."""
        return sum(view.width for view in self.views_)


def precompute_vectors(encoders: list[ImageEncoder], images: Iterable[ImageLike]) -> None:
    """Fill the cache for several fitted encoders, extracting each image's patches only once.

    Parameters
    ----------
    encoders : list of ImageEncoder
        Fitted encoders with equal parameters.
    images : iterable of path, ndarray or PIL.Image.Image
        The images.
    """
    functions = [(e._make_encode_function(), e.max_side, e.intensity_range_) for e in encoders]

    def encode_image(image: ImageLike) -> None:
        get_picture = cache(partial(Picture, image))
        for encode, max_side, intensity_range in functions:
            encode(get_picture(max_side, intensity_range))

    if get_cache_limit():
        list(map_images(encode_image, images, encoders[0].n_jobs))


def _make_named_views(name: str, model: PathLike | None = None) -> list[View]:
    """Build fine texture (for scenes), coarse central shape (for objects) and colour views."""
    if name not in ("classic", "learned"):
        raise ValueError(f'There is no encoder {name!r}. Name "classic" or "learned".')
    sift_share, boost = (1.0, 8.0) if name == "classic" else (0.2, 1.5)
    fine, coarse = DenseGrid(step=4, n_scales=2), DenseGrid(step=2, n_scales=5)
    texture: dict[str, Any] = {"layout": 1, "focus": 0, "faint": 0.15, "spread_weight": 1.75}
    shape: dict[str, Any] = {"layout": 5, "focus": 5.5, "faint": 0.5}
    colour: dict[str, Any] = {"n_words": 128, "power": 0.4, "equal_words": 0}
    views: list[View] = [
        GridView(fine, side=256, thinning=2, share=0.45 * sift_share, **texture),
        GridView(coarse, side=128, thinning=4, share=0.55 * sift_share, **shape),
        ColourView(ColourPatches(step=4), focus=6.0, boost=boost, share=0.1, **colour),
    ]
    if name == "learned":
        views.append(NetworkView(LearnedPatches(model or DEFAULT_MODEL).pinned()))
    return views


def _is_built_in(view: View) -> bool:
    """Return False for a user's view or detector, whose code can change under one name."""
    parts = view, *getattr(view, "detectors", ()), getattr(view, "grid", view)
    return all(type(part).__module__.startswith("semfeat.") for part in parts)
