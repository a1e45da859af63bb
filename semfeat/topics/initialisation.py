"""Spectral initialisation of pLSA. EM converges to a local maximum, so its start matters."""

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from semfeat._utils.types import Counts
from semfeat.topics.em import Model, normalise
from semfeat.topics.fitting import PROBABILITY_FLOOR

_MAX_DOCUMENTS = 20_000  # a subsample of this size suffices to locate the simplex vertices


def initialise_spectrally(counts: Counts, n_topics: int, seed: int) -> Model:
    """Initialise the topics from mutually dissimilar clusters of documents, or of words.

    The model is symmetric in documents and words. The shorter axis is clustered, because its
    entries have more tokens each, and so less noise.

    Parameters
    ----------
    counts : ndarray or csr_array of shape (n_documents, n_words)
        The counts n(w,d), scaled to sum to one.
    n_topics : int
        The number of topics, Z.
    seed : int
        The seed of the SVD and of the sampling.

    Returns
    -------
    p_z_given_d : ndarray of shape (n_documents, n_topics)
        Topic distributions; rows sum to one.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        Word distributions; rows sum to one.
    """
    n_documents, n_words = counts.shape
    if n_documents < n_words:
        return np.full((n_documents, n_topics), 1 / n_topics), _find_topics(counts, n_topics, seed)
    by_word = counts.T if isinstance(counts, np.ndarray) else counts.T.tocsr()
    p_z_given_d = normalise(_find_topics(by_word, n_topics, seed).T)
    n_zw = p_z_given_d.T.astype(np.float32) @ counts
    return p_z_given_d, normalise(n_zw + PROBABILITY_FLOOR / n_words)


def _find_topics(counts: Counts, n_topics: int, seed: int) -> np.ndarray:
    """Estimate p(w|z) from the documents nearest to the vertices of the topic simplex.

    Vertices are selected greedily, each from the residuals that the previous ones leave. A
    random initialisation often assigns two topics to one vertex, and one topic to two others.
    """
    rng = np.random.default_rng(seed)
    n_w, nonempty_rows = counts.sum(axis=0), np.flatnonzero(counts.sum(axis=1))
    if len(nonempty_rows) > _MAX_DOCUMENTS:
        counts = counts[rng.choice(nonempty_rows, _MAX_DOCUMENTS, replace=False)]
    residuals = _embed_documents(counts, n_topics, seed)
    n_documents, n_words = counts.shape
    n_neighbours = max(1, n_documents // (4 * n_topics))
    membership = np.zeros((n_topics, n_documents), np.float32)
    for z in range(n_topics):
        weights = np.square(residuals).sum(axis=1, dtype=float) ** 4 + 1e-30
        vertex = residuals[rng.choice(n_documents, p=weights / weights.sum())]
        nearest = np.argpartition(residuals @ vertex, -n_neighbours)[-n_neighbours:]
        membership[z, nearest] = 1
        centre = residuals[nearest].mean(axis=0)
        residuals -= np.outer(residuals @ centre, centre / (centre @ centre + 1e-12))
    # EM cannot increase a zero probability, so add the word marginal; its noise breaks ties.
    background = n_w * rng.uniform(0.05, 0.15, (n_topics, n_words))
    return normalise(normalise(membership @ counts) + background + PROBABILITY_FLOOR / n_words)


def _embed_documents(counts: Counts, n_topics: int, seed: int) -> np.ndarray:
    """Project each document on the leading singular vectors, and scale it to unit length."""
    # Equalise the counts' variance. Adding the mean limits the weight of rare words.
    n_d, n_w = counts.sum(axis=1), counts.sum(axis=0)
    scaled = counts * (n_d + n_d.mean())[:, None] ** -0.5 * (n_w + n_w.mean()) ** -0.5
    rank = min(n_topics, *counts.shape)
    vectors, singular_values, _ = randomized_svd(scaled, rank, n_iter=2, random_state=seed)
    return normalize(vectors * singular_values)
