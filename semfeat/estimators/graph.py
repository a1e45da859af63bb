"""Cosine kernels and nearest-neighbour graphs."""

import numpy as np
from scipy import linalg

NEIGHBOUR_COUNT = 10


def compute_cosines(view_grams: np.ndarray, view_weights: np.ndarray) -> np.ndarray:
    """Combine the views' Gram matrices into one cosine kernel.

    Parameters
    ----------
    view_grams : ndarray of shape (n_views, n_samples, n_samples)
        The dot products of the centred vectors, within each view.
    view_weights : ndarray of shape (n_views,)
        The factor by which each view's dot products are multiplied.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The cosines of the weighted vectors.
    """
    gram = np.tensordot(view_weights, view_grams, 1)
    norms = np.sqrt(gram.diagonal()) + 1e-6
    return gram / norms / norms[:, None]


def build_knn_graph(kernel: np.ndarray, neighbour_count: int = NEIGHBOUR_COUNT) -> np.ndarray:
    """Connect each sample to its nearest neighbours.

    Parameters
    ----------
    kernel : ndarray of shape (n_samples, n_samples)
        The similarities.
    neighbour_count : int, default=10
        The neighbours of each sample. It is capped at the square root of ``n_samples``.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The adjacency matrix: 1 for mutual neighbours, and 1/2 for one-sided ones.
    """
    neighbour_count = min(neighbour_count, int(np.sqrt(len(kernel))))
    distances, edges = -kernel, np.zeros(kernel.shape)
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argpartition(distances, neighbour_count - 1)[:, :neighbour_count]
    np.put_along_axis(edges, neighbours, 1, axis=1)
    return (edges + edges.T) / 2


def normalise_adjacency(graph: np.ndarray) -> np.ndarray:
    """Compute D^(-1/2) A D^(-1/2), where D holds the degrees.

    Parameters
    ----------
    graph : ndarray of shape (n_samples, n_samples)
        The adjacency matrix A.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The normalised adjacency matrix.
    """
    root_degrees = np.sqrt(graph.sum(axis=1))
    return graph / root_degrees / root_degrees[:, None]


def compute_spectrum(graph: np.ndarray, axis_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Compute the leading eigenpairs of the normalised adjacency matrix.

    Parameters
    ----------
    graph : ndarray of shape (n_samples, n_samples)
        The adjacency matrix.
    axis_count : int
        The number of eigenpairs. It is capped at ``n_samples``.

    Returns
    -------
    eigenvalues : ndarray of shape (axis_count,)
        In descending order.
    eigenvectors : ndarray of shape (n_samples, axis_count)
        Well-connected samples have similar rows.
    """
    index_range = max(len(graph) - axis_count, 0), len(graph) - 1
    eigenvalues, eigenvectors = linalg.eigh(normalise_adjacency(graph), subset_by_index=index_range)
    return eigenvalues[::-1], eigenvectors[:, ::-1]
