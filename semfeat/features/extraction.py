"""Sources of descriptors, and cached extraction of an image's features."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from semfeat._utils.cache import load_or_compute
from semfeat._utils.parallel import format_truncated_list, to_image_list
from semfeat._utils.types import Counts, ImageLike
from semfeat.features.picture import Picture
from semfeat.features.regions import Detector, Regions
from semfeat.features.sift import describe


class NoWordsWarning(UserWarning):
    """Warning that some images have no regions to describe."""


class Features(NamedTuple):
    """An image's regions and descriptors.

    Attributes
    ----------
    regions : Regions
        The regions, in the coordinates of the original image.
    descriptors : ndarray of shape (n_regions, n_features), dtype float32
        One row per region.
    shape : tuple of int
        The height and width of the original image.
    """

    regions: Regions
    descriptors: np.ndarray
    shape: tuple[int, int]


class Source(Protocol):
    """A detector and descriptor that operates on a ``Picture``.

    Attributes
    ----------
    storage : type
        The dtype of cached descriptors. ``np.uint8`` quantises values in [0, 1].
    """

    storage: type

    def cache_key(self) -> object:
        """Get everything that determines the result of ``find``, other than its arguments.

        Returns
        -------
        object
            A value with a stable ``repr``, or None to disable caching.
        """

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """Detect and describe regions.

        Parameters
        ----------
        picture : Picture
            The image.
        root : bool
            Whether SIFT descriptors are RootSIFT.

        Returns
        -------
        regions : Regions
            The regions, in the coordinates of ``picture.grey``.
        descriptors : ndarray of shape (n_regions, n_features)
            One row per region.
        """


@dataclass
class _DetectorAdapter:
    """A ``Source`` for a user's detector. It is not cached, since its code can change."""

    detector: Detector
    storage: type = np.float32

    def cache_key(self) -> None:
        return None

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        if hasattr(self.detector, "extract"):
            return self.detector.extract(picture.grey, root)
        regions = self.detector.detect(picture.grey)
        return regions, describe(picture.pyramid, regions, root)


def to_source(detector: Source | Detector) -> Source:
    """Adapt a detector to the ``Source`` protocol, unless its own class defines ``cache_key``.

    A subclass does not inherit caching, because it can compute something else.

    Parameters
    ----------
    detector : Source or Detector
        A source, or an object with ``detect(grey)`` or ``extract(grey, root)``.

    Returns
    -------
    Source
        The detector or its adapter.
    """
    if "cache_key" in vars(type(detector)):
        return cast(Source, detector)
    if hasattr(detector, "detect") or hasattr(detector, "extract"):
        return _DetectorAdapter(cast(Detector, detector))
    raise TypeError(
        f'detectors must be such as HarrisAffine(), or "precomputed"; got {detector!r}.'
    )


def extract(picture: Picture, detector: Source | Detector, root: bool = True) -> Features:
    """Detect and describe regions at a picture's working size, with caching.

    Parameters
    ----------
    picture : Picture
        The image.
    detector : Source or Detector
        The detector.
    root : bool, default=True
        Whether SIFT descriptors are RootSIFT.

    Returns
    -------
    Features
        The regions, their descriptors and the original's shape.

    Examples
    --------
    >>> from semfeat import DenseGrid
    >>> noise = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    >>> extract(Picture(noise), DenseGrid(step=8, n_scales=1)).descriptors.shape
    (16, 128)
    """
    source = to_source(detector)
    is_quantised = source.storage is np.uint8

    def compute() -> list[np.ndarray]:
        regions, rows = source.find(picture, root)
        if len(regions) != len(rows):
            raise ValueError(f"{detector!r} gave {len(regions)} regions, {len(rows)} descriptors.")
        if picture.grey.shape != picture.shape:
            regions = regions.resized(picture.grey.shape, picture.shape)
        rows = np.asarray(rows * 255 + 0.5 if is_quantised else rows, source.storage)
        return [regions.centres, regions.frames, rows, np.array(picture.shape)]

    source_key = source.cache_key()
    settings = picture.max_side, root, type(source).__name__, source_key
    centres, frames, rows, shape = (
        compute() if source_key is None else load_or_compute((picture.key, *settings), compute)
    )
    descriptors = np.divide(rows, 255, dtype="f") if is_quantised else np.asarray(rows, "f")
    return Features(Regions(centres, frames), descriptors, tuple(shape.tolist()))


def warn_about_empty_images(images: Sequence[ImageLike], is_empty: Iterable[bool]) -> None:
    """Issue one ``NoWordsWarning`` that names the images with no regions, if there are any.

    Parameters
    ----------
    images : sequence of path, ndarray or PIL.Image.Image
        The images.
    is_empty : iterable of bool
        Whether each image has no regions.
    """
    names = [
        str(images[n]) if isinstance(images[n], str | os.PathLike) else f"image {n}"
        for n in np.flatnonzero(list(is_empty)).tolist()
    ]
    if names:
        listing = format_truncated_list(names)
        message = f"No regions were found in {listing}: such an image counts as blank."
        warnings.warn(message, NoWordsWarning, stacklevel=3)


class ImageTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base class of the transformers that map each image to a row."""

    def fit_transform(self, images: Iterable[ImageLike], y: object = None) -> Counts:
        """Fit to images and transform them, iterating over ``images`` only once.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images.
        y : None
            Ignored.

        Returns
        -------
        ndarray or sparse matrix of shape (n_images, n_features_out)
            The result of ``transform``.
        """
        images = to_image_list(images)
        return self.fit(images).transform(images)
