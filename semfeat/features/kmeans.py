"""Vector quantisation: k-means centres, and nearest-centre assignment (lesson 02)."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib.parallel import ThreadingBackend
from scipy import sparse
from sklearn.utils import check_random_state

from semfeat._utils.cache import hash_content, load_or_compute
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import Seed

_N_ITERATIONS = 10  # further iterations lower the quantisation error by under 1%
_BATCH_SIZE = 2048  # descriptors that are compared with the centres at once


def fit_centres(
    sample: np.ndarray, k: int, random_state: Seed = None, n_jobs: int | None = -1
) -> np.ndarray:
    """Run Lloyd's k-means algorithm, with a cached result that does not depend on ``n_jobs``.

    scikit-learn's threads sum in a varying order, which changes its result. Here only the
    assignment step is parallel.

    Parameters
    ----------
    sample : ndarray of shape (n_samples, n_features)
        The descriptors.
    k : int
        The number of centres.
    random_state : int, RandomState or None, default=None
        Selects the initial centres.
    n_jobs : int or None, default=-1
        The number of threads.

    Returns
    -------
    ndarray of shape (k, n_features), dtype float32
        The centres.

    Examples
    --------
    >>> centres = fit_centres(np.array([[0], [2], [10], [12]]), 2, random_state=0)
    >>> sorted(centres.ravel().tolist())
    [1.0, 11.0]
    """
    sample = np.ascontiguousarray(sample, np.float32)
    seed = int(check_random_state(random_state).randint(2**31 - 1))

    def run_kmeans() -> list[np.ndarray]:
        unique_indices = list({row.tobytes(): n for n, row in enumerate(sample)}.values())
        if len(unique_indices) < k:
            raise ValueError(
                f"The images gave only {len(unique_indices)} distinct descriptors, too few for {k} "
                "words. Lower n_words, or use more or larger images."
            )
        centres = sample[np.random.default_rng(seed).choice(unique_indices, k, replace=False)]
        batches = np.split(sample, range(_BATCH_SIZE, len(sample), _BATCH_SIZE))
        n_threads = ThreadingBackend().effective_n_jobs(n_jobs)
        with limit_threads(), ThreadPoolExecutor(n_threads) as pool:
            for _ in range(_N_ITERATIONS):
                labels = np.concatenate([*pool.map(lambda batch: nearest(batch, centres), batches)])
                membership = sparse.eye_array(k, dtype="f", format="csr")[labels].T
                counts = np.bincount(labels, minlength=k)[:, None]
                np.divide(membership @ sample, counts, out=centres, where=counts > 0)
        return [centres]

    return load_or_compute(("centres", hash_content(sample), int(k), seed), run_kmeans)[0]


def nearest(descriptors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Assign each descriptor to its nearest centre in Euclidean distance.

    Parameters
    ----------
    descriptors : ndarray of shape (n_descriptors, n_features)
        The descriptors.
    centres : ndarray of shape (n_centres, n_features)
        The centres.

    Returns
    -------
    ndarray of shape (n_descriptors,)
        Indices into ``centres``.

    Examples
    --------
    >>> nearest(np.array([[1.0], [9.0], [4.0]]), np.array([[0.0], [10.0]])).tolist()
    [0, 1, 0]
    """
    # |x - c|² = |x|² - 2 (x·c - |c|²/2), so the nearest centre maximises x·c - |c|²/2.
    half_squared_norms = np.einsum("ij,ij->i", centres, centres) / 2
    labels = np.empty(len(descriptors), np.intp)
    for start in range(0, len(descriptors), _BATCH_SIZE):
        scores = descriptors[start : start + _BATCH_SIZE] @ centres.T
        scores -= half_squared_norms
        labels[start : start + _BATCH_SIZE] = scores.argmax(axis=1)
    return labels
