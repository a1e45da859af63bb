"""Momentum-accelerated EM for pLSA, in float32.

The update is that of ``em.py``. ``theta`` is p(z|d), (N, Z), and ``phi`` is p(w|z), (Z, V).
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse

from semfeat._utils.compilation import compile_kernel
from semfeat._utils.types import Counts
from semfeat.topics.em import Model

# The minimum probability, relative to a uniform one. It keeps products of two probabilities above
# the denormal range, where arithmetic is slow, and lets EM increase a probability again.
PROBABILITY_FLOOR = 1e-7
_DENSE_THRESHOLD = 0.2  # above this density, matrix products are faster than the sparse kernel
_BLOCK_CELLS = 65_536  # a block of this many ratios fits in the CPU cache
_CONVERGENCE_WINDOW = 5  # iterations

type Arrays = tuple[np.ndarray, ...]
type _Statistics = tuple[float, np.ndarray, np.ndarray]  # a scalar, (N, Z) and (Z, V)


class EMResult(NamedTuple):
    """The result of one run of EM.

    Attributes
    ----------
    theta : ndarray of shape (n_documents, n_topics)
        The final p(z|d).
    phi : ndarray of shape (n_topics, n_words)
        The final p(w|z).
    history : ndarray
        The objective per token, at each accepted iteration and at the final model.
    n_iter : int
        The number of iterations, including rejected ones.
    converged : bool
        Whether the run met ``tol``.
    """

    theta: np.ndarray
    phi: np.ndarray
    history: np.ndarray
    n_iter: int
    converged: bool


def prepare_counts(counts: sparse.csr_array) -> Counts:
    """Convert counts to the input format of :func:`run_em`.

    Parameters
    ----------
    counts : csr_array of shape (n_documents, n_words)
        The counts n(w,d), with at least one non-zero cell.

    Returns
    -------
    ndarray or csr_array of shape (n_documents, n_words)
        The counts in float32, scaled to sum to one, and dense if that is faster.
    """
    frequencies = (counts.data / counts.data.sum()).astype(np.float32)
    scaled = sparse.csr_array((frequencies, counts.indices, counts.indptr), shape=counts.shape)
    return scaled.toarray() if counts.nnz > _DENSE_THRESHOLD * np.prod(counts.shape) else scaled


def run_em(
    counts: Counts,
    theta: np.ndarray,
    phi: np.ndarray,
    beta: float,
    tol: float,
    max_iter: int,
    priors: tuple[float, float] = (0, 0),
) -> EMResult:
    """Maximise the likelihood by EM with momentum.

    Successive updates are nearly parallel, so each E-step is evaluated at a point extrapolated
    from the last two models. If the objective decreases there, that point is rejected and EM
    resumes from the last model.

    Parameters
    ----------
    counts : ndarray or csr_array of shape (n_documents, n_words)
        The counts n(w,d) in float32, scaled to sum to one, as from :func:`prepare_counts`.
    theta : ndarray of shape (n_documents, n_topics)
        The initial p(z|d).
    phi : ndarray of shape (n_topics, n_words)
        The initial p(w|z).
    beta : float
        The inverse temperature; 1 is standard EM.
    tol : float
        The gain per iteration, in nats per token, below which EM stops. It is multiplied by (Z
        / 10)^¾ for over ten topics.
    max_iter : int
        The maximum number of iterations.
    priors : tuple of float, default=(0, 0)
        The pseudo-counts added to each n(d,z) and to each n(z,w), on the scale of ``counts``.

    Returns
    -------
    EMResult
        The final model and the convergence history.
    """
    model = lookahead = (theta.astype(np.float32), phi.astype(np.float32))
    history: list[float] = []
    n_accepted, n_iter, converged = 0, 0, False
    while n_iter < max_iter and not converged:
        n_iter += 1
        likelihood, n_dz, n_zw = _e_step(counts, lookahead, beta, priors)
        if lookahead is not model and likelihood < history[-1]:
            lookahead, n_accepted = model, n_accepted // 2
            continue
        history.append(likelihood)
        momentum = n_accepted / (n_accepted + 2)
        n_accepted += 1
        lookahead = _m_step(n_dz, model[0], momentum), _m_step(n_zw, model[1], momentum)
        model = (n_dz, n_zw)
        converged = _has_converged(history, tol * max(1, len(phi) / 10) ** 0.75)
    history.append(_e_step(counts, model, beta, priors)[0])
    return EMResult(*model, np.array(history), n_iter, converged)


def _has_converged(history: list[float], tol: float) -> bool:
    """Test that the gain is below ``tol`` and not increasing, as it does near a saddle point."""
    if len(history) <= 3 * _CONVERGENCE_WINDOW:  # the first window gains much from any start
        return False
    previous_gain, gain = np.diff(history[-1 - 2 * _CONVERGENCE_WINDOW :: _CONVERGENCE_WINDOW])
    return bool(gain < tol * _CONVERGENCE_WINDOW and gain <= previous_gain)


def _e_step(counts: Counts, model: Model, beta: float, priors: tuple[float, float]) -> _Statistics:
    """Return the objective, and the sums of n(w,d) p(z|w,d) over words and over documents."""
    log_prior = sum(n * float(np.log(p).sum()) for n, p in zip(priors, model, strict=True) if n)
    theta, phi = model if beta == 1 else (p ** np.float32(beta) for p in model)
    accumulate = _accumulate_dense if isinstance(counts, np.ndarray) else _accumulate_sparse
    likelihood, by_document, by_word = accumulate(counts, theta, phi)
    n_dz = theta * by_document + priors[0]
    return likelihood / beta + log_prior, n_dz, np.multiply(phi, by_word, order="C") + priors[1]


def _accumulate_dense(counts: np.ndarray, theta: np.ndarray, phi: np.ndarray) -> _Statistics:
    """Return the log-likelihood and its gradients in ``theta`` and ``phi``, block by block."""
    likelihood, by_document, by_word = 0.0, np.empty_like(theta), np.zeros_like(phi)
    block_rows = max(32, _BLOCK_CELLS // counts.shape[1])
    for start in range(0, len(counts), block_rows):
        rows = slice(start, start + block_rows)
        p_w_given_d = theta[rows] @ phi
        ratios = counts[rows] / p_w_given_d
        by_document[rows] = ratios @ phi.T
        by_word += theta[rows].T @ ratios
        # Without AVX-512, NumPy's logarithm is slower than the rest of the iteration.
        likelihood += float(np.vdot(counts[rows], cv2.log(p_w_given_d, p_w_given_d)))
    return likelihood, by_document, by_word


def _accumulate_sparse(counts: sparse.csr_array, theta: np.ndarray, phi: np.ndarray) -> _Statistics:
    """Return the log-likelihood and its gradients, from the non-zero cells only."""
    by_document, by_word = np.zeros_like(theta), np.zeros(phi.shape[::-1], np.float32)
    p_w_given_d = np.empty_like(counts.data)
    _accumulate_cells(unpack_csr(counts), theta, phi.T.copy(), (p_w_given_d, by_document, by_word))
    terms = counts.data * cv2.log(p_w_given_d, p_w_given_d).ravel()
    return float(terms.sum(dtype=float)), by_document, by_word.T


def unpack_csr(counts: sparse.csr_array) -> Arrays:
    """Unpack a CSR matrix with fixed index dtypes, so that numba compiles one signature.

    Parameters
    ----------
    counts : csr_array
        The matrix.

    Returns
    -------
    tuple of ndarray
        Its ``indptr`` in int64, ``indices`` in int32, and ``data``.
    """
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False), counts.data


@compile_kernel
def _accumulate_cells(csr: Arrays, theta: np.ndarray, phi_by_word: np.ndarray, out: Arrays) -> None:
    """Fuse the three matrix products of an E-step into one loop over the non-zero cells."""
    (indptr, indices, counts), (p_w_given_d, by_document, by_word) = csr, out
    for d in range(len(theta)):
        for cell in range(indptr[d], indptr[d + 1]):
            w = indices[cell]
            probability = np.float32(0)
            for z in range(theta.shape[1]):
                probability += theta[d, z] * phi_by_word[w, z]
            p_w_given_d[cell] = probability
            ratio = counts[cell] / probability
            for z in range(theta.shape[1]):
                by_document[d, z] += ratio * phi_by_word[w, z]
                by_word[w, z] += ratio * theta[d, z]


@compile_kernel
def _m_step(new: np.ndarray, old: np.ndarray, momentum: float) -> np.ndarray:
    """Normalise the rows of ``new`` in place, and return the model extrapolated from ``old``.

    The result approximates new * (new / old)^momentum, so it is always positive.
    """
    lookahead = np.empty_like(new)
    one, floor = np.float32(1), np.float32(PROBABILITY_FLOOR / new.shape[1])
    for i in range(len(new)):
        row_sum, lookahead_sum = np.float32(1e-30), np.float32(0)
        for j in range(new.shape[1]):
            row_sum += new[i, j]
        for j in range(new.shape[1]):
            p = new[i, j] / row_sum + floor
            change = np.float32(momentum) * (p - old[i, j]) / (p + old[i, j])
            new[i, j] = p
            lookahead[i, j] = p * (one + change) / (one - change)
            lookahead_sum += lookahead[i, j]
        for j in range(new.shape[1]):
            lookahead[i, j] /= lookahead_sum
    return lookahead
