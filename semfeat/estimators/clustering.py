"""Spectral clustering of images, refined by held-out ridge regression (lesson 09)."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_scalar

from semfeat._utils.arrays import normalise_l2
from semfeat._utils.cache import hash_content
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import Seed
from semfeat.estimators import base
from semfeat.estimators.graph import build_knn_graph, compute_spectrum
from semfeat.estimators.ridge import KernelRidge
from semfeat.estimators.self_training import balance_targets, compute_soft_labels

INVERSE_TEMPERATURES = np.geomspace(2, 12, 24)  # the annealing schedule of the relabelling
# Each graph is embedded in several sizes, from n_clusters to 2 * n_clusters axes.
NEIGHBOUR_COUNTS, EMBEDDING_COUNT = (5, 10), 7
CONSENSUS_SIZE = 5
MAX_SUGGESTED_CLUSTERS = 30
RESOLUTION = 0.5  # of the modularity. The usual 1 splits a category by pose or background.


@dataclass(eq=False, repr=False)
class ImageClustering(ClusterMixin, base.LinearEstimator):
    """Cluster images without labels, and assign new images to the clusters.

    It refines several spectral clusterings (Ng, Jordan and Weiss, 2001), by moving each image
    to the cluster that the others predict for it, and takes the consensus of the best.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default it suggests one, of at most 30.
    encoder : {"classic", "learned", "precomputed"} or ImageEncoder, default="classic"
        The source of the vectors. With ``"precomputed"``, pass a matrix in place of the images.
    random_state : int, RandomState or None, default=0
        The seed of the encoder, of k-means, and of the sample of a large collection.
    n_jobs : int or None, default=-1
        The number of workers that encode images. -1 uses every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_images,)
        Each image's cluster. Clusters are numbered from 0, the largest first.
    n_clusters_ : int
        The number of clusters. Identical images are never separated to reach ``n_clusters``.
    encoder_ : ImageEncoder or None
        The fitted encoder, or None for precomputed vectors.

    Examples
    --------
    >>> import semfeat as sf
    >>> vectors = [[0, 1], [0.1, 0.9], [0, 0.8], [1, 0], [0.9, 0.1]]
    >>> sf.ImageClustering(2, encoder="precomputed").fit_predict(vectors).tolist()
    [0, 0, 0, 1, 1]
    """

    n_clusters: int | None = None

    def fit(self, images: base.ImageInput, y: None = None) -> Self:
        """Find the clusters in at most 2,000 of the images, and assign all the images to them.

        Parameters
        ----------
        images : iterable of ImageLike, or array-like of shape (n_images, n_features)
            The images, or their vectors if ``encoder="precomputed"``.
        y : None
            Ignored.

        Returns
        -------
        ImageClustering
            The fitted estimator.
        """
        samples = self._validate_images(images, reset=True)
        rows = self._draw_rows(len(samples))
        if self.n_clusters is not None:
            limit = base.MAX_KERNEL_SIZE
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1, max_val=limit)
            if self.n_clusters > len(rows):
                raise ValueError(f"n_clusters={self.n_clusters} must be <= n_samples={len(rows)}.")
        vectors = self._fit_encoder(samples, rows)
        # Duplicates would be each other's nearest neighbours, and predict each other's cluster.
        self._fit_clusters(vectors[np.unique([*map(hash_content, vectors)], return_index=True)[1]])

        if len(rows) < len(samples):
            labels = self.predict(samples)
        else:
            labels = self._score_vectors(self._normalise_vectors(vectors)).argmax(axis=1)
        sizes = np.bincount(labels)
        order = np.argsort(-sizes, kind="stable")
        self.labels_, order = np.argsort(order)[labels], order[: np.count_nonzero(sizes)]
        self.coef_, self.intercept_ = self.coef_[order], self.intercept_[order]
        self.n_clusters_ = len(order)
        return self

    def predict(self, images: base.ImageInput) -> np.ndarray:
        """Assign each image to its most probable cluster.

        Parameters
        ----------
        images : iterable of ImageLike, or array-like of shape (n_images, n_features)
            The images, or their vectors if ``encoder="precomputed"``.

        Returns
        -------
        ndarray of shape (n_images,)
            The cluster indices.
        """
        return self.predict_proba(images).argmax(axis=1)

    def _fit_clusters(self, vectors: np.ndarray) -> None:
        """Cluster distinct raw vectors, and fit the linear model that reproduces the clusters."""
        grams, shares = self._fit_view_weights(vectors), self._get_view_values("share", 1)
        # Without labels to weight the views, tripling the main one (shape, or the network) and
        # doubling colour keeps backgrounds from deciding: 0.60 on "clutter", against 0.43.
        factors = 1 + 2 * (shares == shares.max()) + (self._get_view_values("boost", 1) > 1)
        self.view_weights_ *= factors
        kernel, seed = self._compute_kernel(vectors, grams), self.random_state
        count = min(self.n_clusters or _suggest_cluster_count(kernel, seed), len(kernel))
        regression = KernelRidge(kernel)
        one_hot = _find_consensus(kernel, regression, count, seed)

        # A member's scores are its held-out ones, raised where needed to keep it in its cluster.
        # A large sample weight makes the model reproduce them.
        targets = regression.predict_held_out(one_hot - 1 / count)
        runner_up = np.where(one_hot, -1, targets).max(axis=1, keepdims=True)
        targets = np.where(one_hot, np.maximum(targets, runner_up + 0.05), targets)
        dual_coef = KernelRidge(kernel, sample_weight=100).solve(targets)
        self._set_coefficients(self._normalise_vectors(vectors), dual_coef)
        # Scores cannot be calibrated against the clusters that they produced.
        self.inverse_temperature_ = float(3.5 * np.log(count + 1))


def _find_consensus(
    kernel: np.ndarray, regression: KernelRidge, count: int, seed: Seed
) -> np.ndarray:
    """Refine several spectral clusterings, and return the one-hot consensus of the best."""
    candidates = []
    for neighbour_count in NEIGHBOUR_COUNTS:
        axes = compute_spectrum(build_knn_graph(kernel, neighbour_count), 2 * count)[1]
        for axis_count in np.unique(np.linspace(count, 2 * count, EMBEDDING_COUNT, dtype=int)):
            one_hot = _run_kmeans(axes[:, :axis_count], count, seed)
            candidates.append(_refine_clusters(one_hot, regression))
    candidates.sort(key=lambda one_hot: -_score_clusters(one_hot, regression))
    votes = np.hstack(candidates[:CONSENSUS_SIZE])
    return _refine_clusters(_run_kmeans(votes, count, seed, n_init=10), regression)


def _score_clusters(one_hot: np.ndarray, regression: KernelRidge) -> float:
    """Compute the covariance of the standardised labels with their held-out predictions."""
    p_c = one_hot.mean(axis=0)
    targets = (one_hot - p_c) / np.sqrt(p_c + 1e-12)
    return float(np.vdot(targets, regression.predict_held_out(targets)))


def _run_kmeans(embedding: np.ndarray, count: int, seed: Seed, n_init: int = 3) -> np.ndarray:
    """Cluster the directions of the rows, and return one-hot labels."""
    kmeans = KMeans(count, n_init=n_init, random_state=seed)
    with limit_threads():
        return np.eye(count)[kmeans.fit_predict(normalise_l2(embedding))]


def _refine_clusters(one_hot: np.ndarray, regression: KernelRidge) -> np.ndarray:
    """Move samples to their held-out predictions, stopping before a cluster becomes empty."""
    soft_labels = one_hot
    for inverse_temperature in INVERSE_TEMPERATURES:
        scores = regression.predict_held_out(balance_targets(soft_labels))
        soft_labels = compute_soft_labels(scores, inverse_temperature)
        if len(np.unique(labels := scores.argmax(axis=1))) < one_hot.shape[1]:
            break
        one_hot = np.eye(one_hot.shape[1])[labels]
    return one_hot


def _suggest_cluster_count(kernel: np.ndarray, seed: Seed) -> int:
    """Maximise modularity. The eigengap is erratic, and the silhouette often says 2."""
    graph = build_knn_graph(kernel, len(kernel))
    embedding = compute_spectrum(graph, min(MAX_SUGGESTED_CLUSTERS, max(len(graph) // 2, 1)))[1]

    def compute_modularity(cluster_count: int) -> float:
        one_hot = _run_kmeans(embedding[:, :cluster_count], cluster_count, seed)
        edge_shares = one_hot.T @ graph @ one_hot / graph.sum()
        return edge_shares.trace() - RESOLUTION * (edge_shares.sum(axis=0) ** 2).sum()

    return max(range(2, embedding.shape[1] + 1), key=compute_modularity, default=1)
