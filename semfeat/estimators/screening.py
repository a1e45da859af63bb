"""Screening of a collection for unreadable files, flat images and copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from semfeat import MSER, HarrisAffine, ImageError, ImageSet, VisualWords
from semfeat._utils.cache import hash_content
from semfeat._utils.parallel import try_map_images
from semfeat.features.extraction import extract
from semfeat.features.picture import Picture, estimate_intensity_range, find_copies
from semfeat.topics.splits import is_labelled, join_groups

_DETECTORS = (HarrisAffine(), MSER())
_MIN_REGIONS_PER_WORD = 10


@dataclass
class Screening:
    """The result of ``screen_images``.

    Parameters
    ----------
    readable : ImageSet
        Every file that can be decoded, in the given order.
    images : ImageSet
        The n_images readable files to fit to.
    flat : ImageSet
        The readable files that have no regions.
    broken : dict of Path to str
        Error message of each unreadable file.
    n_regions : ndarray of shape (n_images, 2)
        Number of Harris-affine and of MSER regions.
    copies : ndarray of shape (n_images,)
        Equal for copies of one image.
    words : VisualWords
        Unfitted: it holds the settings.
    intensity_range : tuple of float or None
        Black and white levels of the collection, if it is deeper than 8 bits.
    """

    readable: ImageSet
    images: ImageSet
    flat: ImageSet
    broken: dict[Path, str]
    n_regions: np.ndarray
    copies: np.ndarray
    words: VisualWords
    intensity_range: tuple[float, float] | None

    @cached_property
    def groups(self) -> np.ndarray:
        """Join the copies and the given groups, since both must be held out together.

        Returns
        -------
        ndarray of shape (n_images,)
            Index of each image's group.
        """
        return join_groups(len(self.images), self.copies, self.images.groups)

    @cached_property
    def key(self) -> str:
        """Hash the files, their metadata and the vocabulary's settings.

        Returns
        -------
        str
            A cache key.
        """
        files = [(str(path), hash_content(path)) for path in self.readable]
        metadata = [*map(list, (self.images.labels, self.images.splits, self.groups, self.copies))]
        settings = self.words.get_params() | {"n_jobs": None}
        return hash_content(np.array(repr((files, metadata, settings)).encode()))

    @cached_property
    def copy_of(self) -> pd.Series:
        """Map each readable image to the first of its copies.

        Returns
        -------
        Series
            Paths, indexed by path. NaN for the first of a set, and for an image without copies.
        """
        paths = pd.Series(self.images.paths, self.images.paths)
        first = paths.groupby(self.copies).transform("first")
        return first.mask(first == first.index).reindex(self.readable.paths)

    def fit_words(self, rows: np.ndarray | slice = slice(None)) -> VisualWords:
        """Fit a vocabulary, with at most one word for every ten regions.

        Parameters
        ----------
        rows : ndarray or slice, default=slice(None)
            Rows of ``images`` to fit to. If they are all flat, every row is used.

        Returns
        -------
        VisualWords
            The fitted vocabulary.

        Examples
        --------
        >>> from semfeat import load_images
        >>> screen_images(load_images("sample")[:2], n_words=(4, 2)).fit_words().n_words_
        6
        """
        rows = rows if np.any(self.n_regions[rows] @ self.words.n_words) else slice(None)
        originals = np.unique(self.copies[rows], return_index=True)[1]
        max_sizes = -(-self.n_regions[rows][originals].sum(axis=0) // _MIN_REGIONS_PER_WORD)
        sizes = np.minimum(np.array(self.words.n_words), max_sizes).tolist()
        detectors = [detector for detector, size in zip(_DETECTORS, sizes, strict=True) if size]
        words = clone(self.words).set_params(detectors=detectors, n_words=[*filter(None, sizes)])
        return words.fit(self.images[rows])


def screen_images(
    images: ImageSet,
    n_words: Sequence[int] = (300, 150),
    keep_flat: bool = False,
    **settings: object,
) -> Screening:
    """Extract and cache every image's regions, and find the broken, flat and copied images.

    Parameters
    ----------
    images : ImageSet
        The collection.
    n_words : pair of int, default=(300, 150)
        Vocabulary sizes for Harris-affine and for MSER.
    keep_flat : bool, default=False
        Whether labelled flat images stay in ``Screening.images``: a class may be blank frames.
    **settings : dict
        Other parameters of ``VisualWords``.

    Returns
    -------
    Screening
        The usable images, and the reasons for omitting the others.
    """
    if np.shape(n_words) != (2,) or min(n_words) < 0 or max(n_words) == 0:
        raise ValueError(f"n_words takes two sizes, for Harris-affine and MSER, not {n_words}.")
    words = VisualWords(n_words=list(n_words)).set_params(**settings)
    intensity_range = estimate_intensity_range(images, words.n_jobs)

    def count_regions(path: Path) -> list[int]:
        picture = Picture(path, words.max_side, intensity_range)
        picture.make_copy_thumbnail()  # cached now, so that find_copies decodes nothing
        return [len(extract(picture, detector, words.root).regions) for detector in _DETECTORS]

    results = list(try_map_images(count_regions, images, words.n_jobs))
    broken = {error.paths[0]: str(error) for error in results if isinstance(error, ImageError)}
    readable = images[[path not in broken for path in images]]
    n_regions = np.array([row for row in results if isinstance(row, list)], int).reshape(-1, 2)
    is_flat = n_regions @ np.array(n_words) == 0
    if is_flat.all():
        reason = next(iter(broken.values()), f"{images[0]} is flat: it has no corners or blobs")
        raise ValueError(f"None of the {len(images)} images can be used. {reason}.")

    copies = np.full(len(readable), None)  # blank frames are equal without being copies
    copies[~is_flat] = find_copies(readable[~is_flat], words.n_jobs)
    is_used = ~is_flat | (is_labelled(readable.labels) & keep_flat)
    subsets = readable, readable[is_used], readable[is_flat]
    copies = join_groups(is_used.sum(), copies[is_used])
    return Screening(*subsets, broken, n_regions[is_used], copies, words, intensity_range)
