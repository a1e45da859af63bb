"""Fold-in: p(z|d) of new documents under fixed topics (Yamaguchi and Maruyama, eq. 6 and 7)."""

import numpy as np
from scipy import sparse

from semfeat._utils.compilation import compile_kernel
from semfeat._utils.types import Counts
from semfeat.topics.fitting import PROBABILITY_FLOOR, Arrays, unpack_csr

_TOLERANCE = 1e-3  # the bound on a document's remaining gain, in nats per token
_MAX_ITER = 1000
_SIMD_WIDTH = 32  # loops over words are zero-padded to a multiple of this, which vectorises best


def fold_in(
    counts: Counts, p_w_given_z: np.ndarray, beta: float = 1, prior: float = 0
) -> np.ndarray:
    """Estimate p(z|d) under fixed topics (eq. 6 and 7).

    Each document starts from a uniform distribution and converges independently of the others.
    Words with zero probability in every topic are ignored.

    Parameters
    ----------
    counts : array or sparse matrix of shape (n_documents, n_words)
        The counts n(w,d).
    p_w_given_z : ndarray of shape (n_topics, n_words)
        Word distributions; rows sum to one.
    beta : float, default=1
        The inverse temperature; 1 is standard EM.
    prior : float, default=0
        The pseudo-count added to each n(d,z).

    Returns
    -------
    ndarray of shape (n_documents, n_topics)
        The estimates of p(z|d). A row is zero if the document has no known word.
    """
    phi_by_word = np.ascontiguousarray(p_w_given_z.T**beta, dtype=np.float32)
    counts = sparse.csr_array(counts, dtype=float, copy=True)
    counts.data *= phi_by_word.any(axis=1)[counts.indices]
    counts.eliminate_zeros()
    theta = np.zeros((counts.shape[0], len(p_w_given_z)), np.float32)
    _fold_in_documents(unpack_csr(counts), phi_by_word, float(beta), float(prior), theta)
    return theta.astype(float)


@compile_kernel
def _fold_in_documents(
    csr: Arrays, phi_by_word: np.ndarray, beta: float, prior: float, theta: np.ndarray
) -> None:
    """Gather each document's columns of p(w|z), so that its iterations run in the CPU cache."""
    indptr, indices, counts = csr
    for d in range(len(theta)):
        start, n_cells = indptr[d], indptr[d + 1] - indptr[d]
        n_tokens = counts[start : start + n_cells].sum()
        width = (n_cells + _SIMD_WIDTH - 1) // _SIMD_WIDTH * _SIMD_WIDTH
        frequencies, phi = np.zeros(width, np.float32), np.ones((theta.shape[1], width), np.float32)
        for column in range(n_cells):
            frequencies[column] = counts[start + column] / n_tokens
            for z in range(len(phi)):
                phi[z, column] = phi_by_word[indices[start + column], z]
        if n_cells > 0:
            _fold_in_document(frequencies, phi, beta, prior / n_tokens, theta[d])


@compile_kernel
def _fold_in_document(
    frequencies: np.ndarray, phi: np.ndarray, beta: float, prior: float, theta: np.ndarray
) -> None:
    """Run EM with momentum on one document's word ``frequencies``, and write to ``theta``."""
    n_topics, n_cells = phi.shape
    ratios = np.empty(n_cells, np.float32)
    lookahead, weights = np.empty(n_topics, np.float32), np.empty(n_topics, np.float32)
    theta[:] = lookahead[:] = 1 / n_topics
    n_accepted = 0
    for _ in range(_MAX_ITER):
        ratios[:] = 0
        for z in range(n_topics):
            weights[z] = weight = lookahead[z] if beta == 1 else np.float32(lookahead[z] ** beta)
            for w in range(n_cells):
                ratios[w] += weight * phi[z, w]
        for w in range(n_cells):
            ratios[w] = frequencies[w] / ratios[w]
        for z in range(n_topics):
            weighted_sum = np.float32(0)
            for w in range(n_cells):
                weighted_sum += ratios[w] * phi[z, w]
            weights[z] = (weights[z] * weighted_sum + prior) / (1 + n_topics * prior)
        momentum = np.float32(n_accepted / (n_accepted + 3))
        n_unconverged, ascent, lookahead_sum = 0, np.float32(0), np.float32(0)
        for z in range(n_topics):
            new = weights[z] + np.float32(PROBABILITY_FLOOR / n_topics)
            gradient = (weights[z] - lookahead[z]) / lookahead[z]
            n_unconverged += gradient > _TOLERANCE
            ascent += gradient * (new - theta[z])
            change = momentum * (new - theta[z])
            lookahead[z] = new * (new + theta[z] + change) / (new + theta[z] - change)
            theta[z] = new
            lookahead_sum += lookahead[z]
        # The likelihood is concave in p(z|d), so its largest gradient bounds the remaining gain.
        if n_unconverged == 0:
            return
        n_accepted = n_accepted + 1 if ascent > 0 else 0
        for z in range(n_topics):
            lookahead[z] = lookahead[z] / lookahead_sum if ascent > 0 else theta[z]
