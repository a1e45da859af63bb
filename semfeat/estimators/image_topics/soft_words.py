"""Soft word counts: each descriptor is one token, shared among the words that it resembles."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import cv2
import numpy as np
from scipy import ndimage
from sklearn.base import BaseEstimator

from semfeat._utils.compilation import compile_kernel
from semfeat._utils.types import Seed
from semfeat.features.extraction import extract
from semfeat.features.kmeans import fit_centres
from semfeat.features.picture import Picture
from semfeat.features.tiles import CELL_SIDE

_MIN_WORDS, _MAX_WORDS = 48, 512  # between these, there is a word for each descriptor dimension
_MIN_LOGIT = -30  # avoids denormal numbers


@dataclass(eq=False, repr=False)
class SoftVocabulary(BaseEstimator):
    """The words of one source of descriptors, with soft assignment.

    A descriptor x gives the word with centre c a share in proportion to
    exp(-|x - c|² / (2 · temperature · variance)).

    Parameters
    ----------
    source : object
        A source of descriptors, as ``VisualWords`` takes it.
    weight : float
        The source's share of each cell's tokens.
    temperature : float
        The width of the assignment, as a fraction of the descriptors' total variance.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean descriptor.
    variance_ : float
        The total variance of the descriptors.
    centres_ : ndarray of shape (n_words, n_features)
        The k-means centres, after subtracting ``mean_`` and scaling to unit total variance.
    """

    source: Any
    weight: float
    temperature: float

    def fit(self, descriptors: np.ndarray, random_state: Seed, n_jobs: int | None) -> Self:
        """Learn the words.

        Parameters
        ----------
        descriptors : ndarray of shape (n_descriptors, n_features)
            A sample of the source's descriptors.
        random_state : int, RandomState or None
            The seed of k-means.
        n_jobs : int or None
            The number of threads.

        Returns
        -------
        SoftVocabulary
            The fitted vocabulary.
        """
        if not len(descriptors):
            raise ValueError(f"{self.source!r} found no regions. Remove it from encoder.")
        self.mean_ = descriptors.mean(axis=0)
        self.variance_ = max(float(descriptors.var(axis=0).sum()), 1e-4)
        scaled = (descriptors - self.mean_) / self.variance_**0.5
        distinct_count = len({row.tobytes() for row in scaled})
        word_count = min(max(scaled.shape[1], _MIN_WORDS), _MAX_WORDS, distinct_count)
        self.centres_ = fit_centres(scaled, word_count, random_state, n_jobs)
        return self

    def describe_cells(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        """Average the counts and the descriptors of the regions in each cell of a tile.

        Parameters
        ----------
        picture : Picture
            The tile.

        Returns
        -------
        counts : ndarray of shape (n_cells, n_words)
            Each row sums to ``weight``, or to 0 if the tile has no regions.
        descriptors : ndarray of shape (n_cells, n_features)
            Centred, and scaled to a total variance of ``weight``.
        """
        regions, descriptors, shape = extract(picture, self.source)
        descriptors = descriptors.reshape(-1, len(self.mean_))
        grid_shape = shape[0] // CELL_SIDE, shape[1] // CELL_SIDE
        if not len(descriptors):
            cell_count = grid_shape[0] * grid_shape[1]
            counts, means = (np.zeros((cell_count, n), np.float32) for n in self.centres_.shape)
            return counts, means
        scaled = (descriptors - self.mean_) / self.variance_**0.5
        # OpenCV's exp is several times as fast as NumPy's or numba's.
        counts = cv2.exp(_compute_logits(scaled, self.centres_, self.temperature))
        counts *= self.weight / counts.sum(axis=1, keepdims=True)
        scaled *= self.weight**0.5
        cells, rows = _assign_cells(regions.centres.tobytes(), grid_shape)
        if rows is None:
            return counts, scaled
        return average_by_label(counts, cells)[rows], average_by_label(scaled, cells)[rows]


@compile_kernel
def average_by_label(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Average the rows that have each label.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        The rows.
    labels : ndarray of shape (n_rows,)
        Non-negative integers.

    Returns
    -------
    ndarray of shape (n_distinct_labels, n_features)
        The means, in ascending order of label.
    """
    sizes = np.bincount(labels)
    means = np.zeros((len(sizes), rows.shape[1]), np.float32)
    for index, label in enumerate(labels):
        weight = np.float32(1 / sizes[label])
        for column in range(rows.shape[1]):
            means[label, column] += weight * rows[index, column]
    return means[np.flatnonzero(sizes)]


@compile_kernel
def _compute_logits(points: np.ndarray, centres: np.ndarray, temperature: float) -> np.ndarray:
    """Return -|x - c|² / (2 · temperature), relative to each point's nearest centre."""
    logits, half_squared_norms = points @ centres.T, np.square(centres).sum(axis=1) / np.float32(2)
    for index in range(len(logits)):
        row, maximum = logits[index], np.float32(-np.inf)
        for word in range(len(row)):
            row[word] -= half_squared_norms[word]
            maximum = max(maximum, row[word])
        for word in range(len(row)):
            row[word] = max((row[word] - maximum) / np.float32(temperature), np.float32(_MIN_LOGIT))
    return logits


@lru_cache(maxsize=64)  # most sources have the same regions in every tile of one shape
def _assign_cells(
    centre_bytes: bytes, grid_shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each region's cell, and each cell's row among the means, or None if they correspond.

    An empty cell takes the row of the nearest other.
    """
    centres = np.frombuffer(centre_bytes, np.float32).reshape(-1, 2)
    rows_and_columns = ((centres[:, ::-1].T + 0.5) // CELL_SIDE).astype(int)
    cells = np.ravel_multi_index(rows_and_columns, grid_shape, "clip")
    all_cells = np.arange(grid_shape[0] * grid_shape[1])
    if np.array_equal(cells, all_cells):
        return cells, None
    is_empty = np.isin(all_cells, cells, invert=True).reshape(grid_shape)
    nearest = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    return cells, np.unique(cells).searchsorted(np.ravel_multi_index(nearest, grid_shape).ravel())
