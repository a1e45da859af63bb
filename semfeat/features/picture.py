"""A lazily decoded image at the working size of the features, and operations on collections."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.cache import hash_content, load_or_compute
from semfeat._utils.errors import ImageError
from semfeat._utils.parallel import map_images, merge_image_errors, to_image_list, try_map_images
from semfeat._utils.types import ImageLike
from semfeat.features.pyramid import Pyramid, build_pyramid
from semfeat.images.copies import cluster_thumbnails, make_copy_thumbnail
from semfeat.images.intensity import IntensityRange, merge_intensity_ranges
from semfeat.images.pixels import collapse_grey_channels, to_grey
from semfeat.images.reading import (
    read_intensity_range,
    read_reduced,
    scale_to_side,
    wrap_read_errors,
)

_DECODED_SIDE = 640  # files are decoded at this size, from which smaller versions are resized
MIN_CACHED_SECONDS = 0.003  # a file that decodes faster does not get a cache entry
_MAX_INTENSITY_IMAGES = 64


class Picture:
    """An image at a working size. A file is decoded only when its pixels are first accessed.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    max_side : int or None, default=640
        The maximum working height and width. None keeps the full size.
    intensity_range : tuple of float, optional
        The black and white levels of samples deeper than 8 bits. By default, the image's own.

    Examples
    --------
    >>> picture = Picture(np.zeros((300, 400), np.uint8), max_side=100)
    >>> picture.shape, picture.grey.shape
    ((300, 400), (75, 100))
    """

    def __init__(
        self,
        image: ImageLike,
        max_side: int | None = _DECODED_SIDE,
        intensity_range: IntensityRange | None = None,
    ) -> None:
        self.image, self.max_side, self.intensity_range = image, max_side, intensity_range
        self._decoded_side = max_side and max(max_side, _DECODED_SIDE)
        self._results: dict[Hashable, object] = {}
        if isinstance(image, str | os.PathLike):
            with wrap_read_errors(image):
                self.key = hash_content(image) + str(intensity_range or "")
        else:
            self.image = self._read(None)[0]

    @cached_property
    def key(self) -> str:
        """Identify the image's content and ``intensity_range``. An array is hashed on first use.

        Returns
        -------
        str
            A key for the cache.
        """
        return hash_content(np.asarray(self.image))

    @cached_property
    def grey(self) -> np.ndarray:
        """Get the grey pixels at the working size.

        Returns
        -------
        ndarray of shape (height, width), dtype uint8
            The pixels.
        """
        return self._downscale(to_grey(self._decoded[0]))

    @cached_property
    def rgb(self) -> np.ndarray:
        """Get the colour pixels at the working size.

        Returns
        -------
        ndarray of shape (height, width, 3), dtype uint8
            The pixels.
        """
        pixels = self._downscale(self._decoded[0])
        return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)

    @property
    def shape(self) -> tuple[int, int]:
        """Get the size of the upright original.

        Returns
        -------
        tuple of int
            Its height and width.
        """
        height, width = self._decoded[1]
        return int(height), int(width)

    @cached_property
    def pyramid(self) -> Pyramid:
        """Get the scale space that detectors and descriptors share.

        Returns
        -------
        Pyramid
            The Gaussian pyramid of ``grey``.
        """
        return build_pyramid(self.grey)

    def make_copy_thumbnail(self) -> np.ndarray:
        """Make and cache the thumbnail that ``find_copies`` compares, reusing decoded pixels.

        Returns
        -------
        ndarray of shape (64, 64), dtype uint8
            The thumbnail.
        """
        key = self.key, self._decoded_side, "thumbnail"
        return load_or_compute(key, lambda: [make_copy_thumbnail(self._decoded[0])])[0]

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Memoise a result on this picture, so that views with equal parameters share it.

        Parameters
        ----------
        key : hashable
            The parameters that determine the result.
        compute : callable
            Called, with no arguments, the first time that ``key`` is seen.

        Returns
        -------
        object
            The result of ``compute``.
        """
        if key not in self._results:
            self._results[key] = compute()
        return cast(T, self._results[key])

    @cached_property
    def _decoded(self) -> Sequence[np.ndarray]:
        """Return the pixels, with one channel if all three are equal, and the original's shape."""

        def decode() -> list[np.ndarray]:
            pixels, shape = self._read(self._decoded_side)
            return [collapse_grey_channels(pixels), np.array(shape)]

        if not self._decoded_side or isinstance(self.image, np.ndarray):
            return decode()
        return load_or_compute((self.key, self._decoded_side), decode, MIN_CACHED_SECONDS)

    def _read(self, max_side: int | None) -> tuple[np.ndarray, tuple[int, int]]:
        """Read the image, in colour unless it is a two-dimensional array."""
        colour = getattr(self.image, "ndim", None) != 2
        return read_reduced(self.image, max_side, colour, self.intensity_range)

    def _downscale(self, pixels: np.ndarray) -> np.ndarray:
        """Resize pixels to the working size, unless they already fit."""
        if not self.max_side or max(pixels.shape[:2]) <= self.max_side:
            return pixels
        size = scale_to_side(pixels.shape[1::-1], self.max_side)
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def estimate_intensity_range(
    images: Iterable[ImageLike], n_jobs: int | None = -1
) -> IntensityRange | None:
    """Estimate one intensity range for the images of a collection that are deeper than 8 bits.

    At most 64 images are read, at even steps. Broken files and constant images are skipped.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The collection.
    n_jobs : int or None, default=-1
        The number of workers.

    Returns
    -------
    tuple of float or None
        The black and white levels, or None if no sampled image is deep.
    """
    sample = subsample_evenly(to_image_list(images), _MAX_INTENSITY_IMAGES)
    ranges = [
        r for r in try_map_images(read_intensity_range, sample, n_jobs) if isinstance(r, tuple)
    ]
    return merge_intensity_ranges(ranges) if ranges else None


def find_copies(images: Iterable[ImageLike], n_jobs: int | None = -1) -> np.ndarray:
    """Compute ``copy_groups`` in parallel and with caching. A broken file raises ``ImageError``.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The collection.
    n_jobs : int or None, default=-1
        The number of workers.

    Returns
    -------
    ndarray of shape (n_images,)
        An integer that is equal for copies of one image.
    """
    thumbnails = list(map_images(lambda x: Picture(x).make_copy_thumbnail(), images, n_jobs))
    key = "copies", [*map(hash_content, thumbnails)]
    return load_or_compute(key, lambda: [cluster_thumbnails(thumbnails)])[0]


def find_broken_files(
    images: Iterable[ImageLike], n_jobs: int | None = -1
) -> dict[Path, ImageError]:
    """Find the files that cannot be decoded.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The collection.
    n_jobs : int or None, default=-1
        The number of workers.

    Returns
    -------
    dict of Path to ImageError
        The error of each broken file.
    """
    results = try_map_images(lambda image: Picture(image).shape, images, n_jobs)
    errors = [result for result in results if isinstance(result, ImageError)]
    return {path: error for error in errors for path in error.paths}


@contextmanager
def report_all_broken_files(images: Sequence[ImageLike], n_jobs: int | None) -> Iterator[None]:
    """Replace an ``ImageError`` from the block with one that names every broken file.

    Parameters
    ----------
    images : sequence of path, ndarray or PIL.Image.Image
        The collection, of which the block may read only a sample.
    n_jobs : int or None
        The number of workers.

    Yields
    ------
    None
        Control to the block.
    """
    try:
        yield
    except ImageError as error:
        errors = list(find_broken_files(images, n_jobs).values())
        raise merge_image_errors(errors or [error]) from None
