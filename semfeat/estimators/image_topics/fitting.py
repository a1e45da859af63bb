"""Fitting pLSA to segments, from a spectral clustering, and the stability of its topics."""

from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import scale
from sklearn.utils.extmath import randomized_svd

from semfeat._utils.arrays import normalise_l2
from semfeat._utils.threads import limit_threads
from semfeat.topics.em import normalise
from semfeat.topics.fitting import run_em
from semfeat.topics.folding import fold_in

_MIN_NEAR_FRACTION = 0.1  # a segment's near neighbours, as a fraction of an average topic's size
_FAR_COUNT, _FAR_WEIGHT = 8, 0.1  # its further ones, and their total weight relative to those
_MIN_NEIGHBOURS, _MAX_NEIGHBOURS = 5, 100
# Subtracted from the cosines within a tile, so that topics follow what recurs between images.
_SAME_TILE_PENALTY = 0.5
_EM_STEPS = 5
_REFIT_COUNT, _REFIT_FRACTION = 3, 0.7
_CHUNK_SIZE = 500  # segments whose similarities to all others are in memory at once


class Corpus(NamedTuple):
    """Segments as documents. Each array has a row for each."""

    counts: np.ndarray  # n(d, w)
    descriptors: np.ndarray  # the mean over its cells
    tile_indices: np.ndarray


def fit_topics(corpus: Corpus, n_topics: int, rng: np.random.RandomState) -> np.ndarray:
    """Fit pLSA by EM, starting from a spectral clustering of the segments.

    The likelihood alone would spend several topics on a large class, such as grass, and make
    small ones share. A nearest-neighbour graph separates classes whatever their sizes.

    Parameters
    ----------
    corpus : Corpus
        The documents. There are at least ``n_topics``.
    n_topics : int
        Z, the number of topics.
    rng : numpy.random.RandomState
        The source of randomness.

    Returns
    -------
    ndarray of shape (n_topics, n_words)
        The topics, p(w|z).
    """
    from sklearn.cluster import KMeans  # a slow import, which mapping does not need

    # The leading singular vectors of this positive semi-definite matrix are its eigenvectors.
    graph = _build_neighbour_graph(corpus, n_topics) + sparse.eye_array(len(corpus.counts))
    options = {"n_oversamples": n_topics + 10, "n_iter": 40, "power_iteration_normalizer": "none"}
    embedding = randomized_svd(graph, n_topics, random_state=rng, **options)[0]
    clusters = KMeans(n_topics, n_init=10, random_state=rng).fit_predict(normalise_l2(embedding))
    p_z_given_d = normalise(np.eye(n_topics, dtype=np.float32)[clusters] + 0.01 / n_topics)
    p_w_given_z = normalise(p_z_given_d.T @ corpus.counts + 1e-9)
    return run_em(corpus.counts / len(clusters), p_z_given_d, p_w_given_z, 1, 0, _EM_STEPS).phi


def measure_stability(
    corpus: Corpus, p_w_given_z: np.ndarray, rng: np.random.RandomState, n_jobs: int | None
) -> np.ndarray:
    """Refit to random subsets of the tiles, and see how well each topic is found again.

    Parameters
    ----------
    corpus : Corpus
        The documents.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        The topics of the whole corpus.
    rng : numpy.random.RandomState
        The source of randomness.
    n_jobs : int or None
        The number of threads.

    Returns
    -------
    ndarray of shape (n_topics,)
        The correlation, over all segments, of p(z|d) with that of the refit's topic that is
        paired with it; the mean over the refits, and at least 0.
    """
    counts, n_topics = sparse.csr_array(corpus.counts), len(p_w_given_z)
    subset_size = max(n_topics, round(_REFIT_FRACTION * len(corpus.counts)))

    @limit_threads()
    def refit_shares(seed: int) -> np.ndarray:
        rng = np.random.RandomState(seed)
        tile_ranks = rng.permutation(corpus.tile_indices.max() + 1)[corpus.tile_indices]
        subset = np.lexsort([rng.random(len(tile_ranks)), tile_ranks])[:subset_size]
        refit = fit_topics(Corpus(*(array[subset] for array in corpus)), n_topics, rng)
        return fold_in(counts, refit)

    calls = [joblib.delayed(refit_shares)(s) for s in rng.randint(2**31 - 1, size=_REFIT_COUNT)]
    calls.append(joblib.delayed(fold_in)(counts, p_w_given_z))
    *refits, shares = map(scale, joblib.Parallel(n_jobs, backend="threading")(calls))
    matrices = [shares.T @ refit / len(shares) for refit in refits]
    correlations = [matrix[linear_sum_assignment(matrix, maximize=True)] for matrix in matrices]
    return np.mean(correlations, axis=0).clip(0, 1)


def _build_neighbour_graph(corpus: Corpus, n_topics: int) -> sparse.csr_array:
    """Join each segment to its nearest by cosine. Return the degree-normalised adjacency."""
    points = normalise_l2(corpus.descriptors - corpus.descriptors.mean(axis=0))
    size, tiles, neighbours = len(points), corpus.tile_indices, []
    topic_size = max(size // n_topics, min(size, _MIN_NEIGHBOURS))
    # Few topics should be broad, and not be spent on what a few similar images have in common.
    near_fraction = min(max(_MIN_NEAR_FRACTION, 2 / n_topics), 0.5)
    near_count = int(np.clip(near_fraction * topic_size, _MIN_NEIGHBOURS, _MAX_NEIGHBOURS))
    # A few weak edges reach further. Without them, a large class can fall into unconnected parts.
    ranks = np.r_[:near_count, np.linspace(near_count, topic_size - 1, _FAR_COUNT).astype(int)]
    weights = np.where(ranks < near_count, 1, _FAR_WEIGHT * near_count / _FAR_COUNT)
    ranks = ranks.clip(max=topic_size - 1)
    for start in range(0, size, _CHUNK_SIZE):
        distances = -points[start : start + _CHUNK_SIZE] @ points.T
        distances[tiles[start : start + _CHUNK_SIZE, None] == tiles] += _SAME_TILE_PENALTY
        nearest = np.argpartition(distances, topic_size - 1)[:, :topic_size]
        order = np.take_along_axis(distances, nearest, 1).argsort()[:, ranks]
        neighbours.append(np.take_along_axis(nearest, order, 1).ravel())
    edges = np.arange(size).repeat(len(ranks)), np.concatenate(neighbours)
    graph = sparse.csr_array((np.tile(weights, size), edges), shape=(size, size))
    graph += graph.T
    scaling = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    return scaling @ graph @ scaling
