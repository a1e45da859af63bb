"""Reference implementation of EM for pLSA, derived in lesson 03.

Counts may be dense or sparse, integer or fractional. Equation numbers are those of Yamaguchi
and Maruyama. :class:`semfeat.PLSA` maximises the same likelihood with the accelerated EM of
``fitting.py``.
"""

import numpy as np
from scipy import sparse

from semfeat._utils.types import Counts

type Model = tuple[np.ndarray, np.ndarray]  # p(z|d) and p(w|z)


def normalise(weights: np.ndarray, default: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to sum to one.

    Parameters
    ----------
    weights : ndarray of shape (..., n_columns)
        Non-negative values.
    default : ndarray, optional
        The result for an all-zero row, broadcast along it. Uniform if None.

    Returns
    -------
    ndarray of shape (..., n_columns)
        The normalised rows.

    Examples
    --------
    >>> normalise(np.array([[1, 3], [0, 0]])).tolist()
    [[0.25, 0.75], [0.5, 0.5]]
    """
    row_sums = weights.sum(axis=-1, keepdims=True)
    fallback = 1 / weights.shape[-1] if default is None else default
    return np.where(row_sums > 0, weights / np.where(row_sums > 0, row_sums, 1), fallback)


def random_start(counts: Counts, n_topics: int, seed: int | None = None) -> Model:
    """Draw random initial values of p(z|d) and p(w|z).

    Parameters
    ----------
    counts : array or sparse matrix of shape (n_documents, n_words)
        The counts n(w,d). Only its shape is used.
    n_topics : int
        The number of topics, Z.
    seed : int, optional
        Passed to :func:`numpy.random.default_rng`.

    Returns
    -------
    p_z_given_d : ndarray of shape (n_documents, n_topics)
        Topic distributions; rows sum to one.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        Word distributions; rows sum to one.

    Examples
    --------
    >>> [p.shape for p in random_start(np.ones((5, 4)), n_topics=2, seed=0)]
    [(5, 2), (2, 4)]
    """
    n_documents, n_words = np.shape(counts)
    rng = np.random.default_rng(seed)
    p_z_given_d = normalise(rng.random((n_documents, n_topics)))
    p_w_given_z = normalise(rng.random((n_topics, n_words)))
    return p_z_given_d, p_w_given_z


def em_step(
    counts: Counts, p_z_given_d: np.ndarray, p_w_given_z: np.ndarray, beta: float = 1.0
) -> Model:
    """Run one E-step and one M-step (eq. 3 to 5).

    The posterior p(z|w,d) = p(w|z) p(z|d) / p(w|d) is never stored: its sums over words and
    over documents are matrix products.

    Parameters
    ----------
    counts : array or sparse matrix of shape (n_documents, n_words)
        The counts n(w,d).
    p_z_given_d : ndarray of shape (n_documents, n_topics)
        Topic distributions; rows sum to one.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        Word distributions; rows sum to one.
    beta : float, default=1.0
        The inverse temperature of Hofmann's tempered EM, in which p(z|w,d) is proportional to
        (p(w|z) p(z|d))^beta.

    Returns
    -------
    tuple of ndarray
        The updated p(z|d) and p(w|z).

    Examples
    --------
    >>> counts = np.array([[3, 0], [0, 1]])
    >>> em_step(counts, *random_start(counts, 1, seed=0))[1].round(2).tolist()
    [[0.75, 0.25]]
    """
    theta, phi = p_z_given_d**beta, p_w_given_z**beta
    cells, p_w_given_d = _predict_cells(counts, theta, phi)
    ratio = np.divide(cells.data, p_w_given_d, out=np.zeros(cells.nnz), where=p_w_given_d > 0)
    ratios = sparse.csr_array((ratio, (cells.row, cells.col)), shape=cells.shape)
    n_dz = theta * (ratios @ phi.T)  # sum over w of n(w,d) p(z|w,d)
    n_zw = phi * (theta.T @ ratios)  # sum over d of n(w,d) p(z|w,d)
    return normalise(n_dz), normalise(n_zw)


def log_likelihood(counts: Counts, p_z_given_d: np.ndarray, p_w_given_z: np.ndarray) -> float:
    """Compute the sum of n(w,d) log p(w|d): eq. 2, less its constant term in p(d).

    Parameters
    ----------
    counts : array or sparse matrix of shape (n_documents, n_words)
        The counts n(w,d).
    p_z_given_d : ndarray of shape (n_documents, n_topics)
        Topic distributions; rows sum to one.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        Word distributions; rows sum to one.

    Returns
    -------
    float
        The log-likelihood, in nats.

    Examples
    --------
    >>> round(log_likelihood(np.array([[1, 1]]), np.ones((1, 1)), np.full((1, 2), 0.5)), 3)
    -1.386
    """
    cells, p_w_given_d = _predict_cells(counts, p_z_given_d, p_w_given_z)
    with np.errstate(divide="ignore"):  # p(w|d) = 0 at a non-zero count gives -inf
        return float(cells.data @ np.log(p_w_given_d))


def _predict_cells(
    counts: Counts, p_z_given_d: np.ndarray, p_w_given_z: np.ndarray
) -> tuple[sparse.coo_array, np.ndarray]:
    """Return the non-zero cells of ``counts``, and p(w|d) at each of them (eq. 1)."""
    cells = sparse.coo_array(counts, dtype=float, copy=True)
    cells.eliminate_zeros()
    if cells.nnz > 0.1 * np.prod(cells.shape):  # above this density one matrix product is faster
        return cells, (p_z_given_d @ p_w_given_z)[cells.row, cells.col]
    p_w_given_d = np.zeros(cells.nnz)
    for p_z, p_w in zip(p_z_given_d.T, p_w_given_z, strict=True):
        p_w_given_d += p_z[cells.row] * p_w[cells.col]
    return cells, p_w_given_d
