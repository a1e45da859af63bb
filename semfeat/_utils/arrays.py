"""Small operations on arrays and sequences."""

from typing import Any

import numpy as np


def normalise_l2(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. A row of zeros is unchanged.

    Parameters
    ----------
    vectors : ndarray of shape (..., n_features)
        The rows.

    Returns
    -------
    ndarray of shape (..., n_features)
        The scaled rows.
    """
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def subsample_evenly(items: Any, max_count: int) -> Any:
    """Select items at equal intervals, from the first to the last.

    Parameters
    ----------
    items : list, ndarray, ImageSet or Regions
        A list, or anything that an array of indices can index.
    max_count : int
        The most items to select.

    Returns
    -------
    list, ndarray, ImageSet or Regions
        The selection, of the same type as ``items``.
    """
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices] if isinstance(items, list) else items[indices]


def sum_on_grid(centres: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sum the values of points in each cell of a grid over an image.

    Parameters
    ----------
    centres : ndarray of shape (n_points, 2)
        The x and y of each point, as fractions of the image's width and height.
    values : ndarray of shape (n_points,)
        The values.
    shape : tuple of int
        The grid's numbers of rows and columns.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        The sums.
    """
    x, y = centres.clip(0, 1).T
    return np.histogram2d(y, x, shape, [(0, 1), (0, 1)], weights=values)[0]
