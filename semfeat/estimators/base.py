"""Base classes of the estimators that work on an encoder's vectors, or on precomputed ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from semfeat._utils.parallel import iterate_chunks, to_image_list
from semfeat._utils.types import ImageLike, Seed
from semfeat.encoders.encoder import ImageEncoder
from semfeat.estimators.graph import build_knn_graph, compute_cosines
from semfeat.features.picture import report_all_broken_files

# Images, or a matrix with a row for each: as given, and as validated (a list or an array).
type ImageInput = Iterable[ImageLike] | np.ndarray
type Samples = Sequence[ImageLike]

MAX_KERNEL_SIZE = 2000  # the most samples in a kernel matrix
CHUNK_SIZE = 256  # the most vectors in memory at once, outside a kernel
BASELINE_COSINE = 0.15  # between the colours of neighbours, where colour is uninformative


@dataclass(eq=False, repr=False, kw_only=True)
class EncoderEstimator(BaseEstimator):
    """Map images to centred unit vectors. The fitted estimator stores none of the images."""

    encoder: str | ImageEncoder | FrozenEstimator = "classic"
    random_state: Seed = 0
    n_jobs: int | None = -1

    @property
    def n_features_in_(self) -> int:
        """Get the length of the raw vectors.

        Returns
        -------
        int
            The number of columns of the encoder's output, or of the precomputed matrix.
        """
        return self.mean_.size

    def _validate_images(self, images: ImageInput, reset: bool = False) -> Samples:
        """Convert images to a list, or precomputed vectors to a float32 matrix."""
        if self.encoder != "precomputed":
            return to_image_list(images)
        rows = list(images) if isinstance(images, Iterator) else images
        X = check_array(rows, dtype=np.float32, ensure_min_samples=int(reset), input_name="X")
        return X if reset else validate_data(self, X, reset=False, skip_check_array=True)

    def _draw_rows(self, sample_count: int) -> np.ndarray:
        """Draw at most ``MAX_KERNEL_SIZE`` row indices, in ascending order."""
        rows = check_random_state(self.random_state).permutation(sample_count)
        return np.sort(rows[:MAX_KERNEL_SIZE])

    def _make_encoder(self) -> ImageEncoder | None:
        """Return an unfitted encoder, or None if ``encoder`` is frozen or "precomputed"."""
        if isinstance(self.encoder, FrozenEstimator) or self.encoder == "precomputed":
            return None
        is_encoder = isinstance(self.encoder, ImageEncoder)
        return clone(self.encoder) if is_encoder else ImageEncoder(self.encoder)

    def _fit_encoder(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        """Fit ``encoder_`` and ``mean_`` to ``samples[rows]``, and return their vectors."""
        self.encoder_: Any = getattr(self.encoder, "estimator", None)  # that of a FrozenEstimator
        if encoder := self._make_encoder():
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self.encoder_ = encoder.set_params(random_state=seed, n_jobs=self.n_jobs)
            with report_all_broken_files(samples, self.n_jobs):
                encoder.fit([samples[row] for row in rows])
        vectors = self._encode_rows(samples, rows)
        self.mean_ = vectors.mean(axis=0)
        return vectors

    def _encode_rows(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        """Compute the raw vectors of ``samples[rows]``."""
        if self.encoder_ is None:
            return np.asarray(samples)[rows]
        with report_all_broken_files(samples, self.n_jobs):
            return self.encoder_.vectors([samples[row] for row in rows])

    def _iterate_vectors(self, images: ImageInput) -> Iterator[np.ndarray]:
        """Yield the normalised vectors of images, ``CHUNK_SIZE`` at a time."""
        samples = self._validate_images(images)
        for rows in iterate_chunks(np.arange(len(samples)), CHUNK_SIZE):
            yield self._normalise_vectors(self._encode_rows(samples, rows))

    def _get_view_values(self, name: str, default: float) -> np.ndarray:
        """Get an attribute of each view. Precomputed vectors are a single view."""
        views = [None] if self.encoder_ is None else self.encoder_.views_
        return np.array([getattr(view, name, default) for view in views])

    def _fit_view_weights(self, vectors: np.ndarray) -> np.ndarray:
        """Set ``view_weights_`` without labels, and return each view's centred Gram matrix."""
        splits = np.cumsum(self._get_view_values("width", len(self.mean_)))[:-1]
        parts = zip(np.hsplit(vectors, splits), np.split(self.mean_, splits), strict=True)
        grams = np.array([(centred := part - mean) @ centred.T for part, mean in parts])
        # A colour weight that suits fruit costs Caltech a quarter of its one-label accuracy. So it
        # rises, up to the view's boost, as far as the other views' neighbours agree in colour.
        boosts = self._get_view_values("boost", 1)
        self.view_weights_ = np.ones(len(grams), np.float32)
        for view in np.flatnonzero(boosts > 1) if boosts.min() == 1 and len(vectors) > 3 else ():
            graph = build_knn_graph(compute_cosines(grams, boosts == 1), 5)
            is_coloured = grams[view].diagonal() > 0.1 * grams[view].diagonal().mean()
            graph *= np.outer(is_coloured, is_coloured)
            cosine = np.vdot(graph, compute_cosines(grams[[view]], np.ones(1))) / (graph.sum() or 1)
            self.view_weights_[view] = min(max(cosine / BASELINE_COSINE, 1) ** 2, boosts[view])
        return grams

    def _compute_kernel(self, vectors: np.ndarray, grams: np.ndarray) -> np.ndarray:
        """Compute the normalised vectors' dot products from ``grams``, without a large product."""
        flat = self._find_flat_images(vectors)[:, None]
        return np.where(flat | flat.T, flat & flat.T, compute_cosines(grams, self.view_weights_))

    def _find_flat_images(self, vectors: np.ndarray) -> np.ndarray:
        """Mask the raw vectors in which an encoder found nothing."""
        return ~vectors.any(axis=1) & (self.encoder_ is not None)

    def _normalise_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Centre, weight and normalise raw vectors. Flat images get an extra axis to themselves."""
        widths = self._get_view_values("width", len(self.mean_))
        output = np.empty((len(vectors), len(self.mean_) + 1), np.float32)  # large, so in place
        centred = np.subtract(vectors, self.mean_, out=output[:, :-1])
        centred *= np.sqrt(self.view_weights_).repeat(widths)
        output[:, -1] = is_flat = self._find_flat_images(vectors)
        centred *= (~is_flat / np.sqrt(np.vecdot(centred, centred)).clip(1e-6))[:, None]
        return output


class LinearEstimator(EncoderEstimator):
    """Score each class or cluster by a linear function of the normalised vectors."""

    inverse_temperature_: float

    def predict_proba(self, images: ImageInput) -> np.ndarray:
        """Estimate the probability of each class or cluster.

        Parameters
        ----------
        images : iterable of ImageLike, or array-like of shape (n_images, n_features)
            The images, or their vectors if ``encoder="precomputed"``.

        Returns
        -------
        ndarray of shape (n_images, n_classes)
            Each row sums to one.
        """
        check_is_fitted(self, "coef_")
        scores = np.vstack([*map(self._score_vectors, self._iterate_vectors(images))])
        return special.softmax(self.inverse_temperature_ * scores, axis=1)

    def _score_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the linear model to normalised vectors."""
        return vectors @ self.coef_.T + self.intercept_

    def _set_coefficients(self, vectors: np.ndarray, dual_coef: np.ndarray) -> None:
        """Set ``coef_`` and ``intercept_`` from the dual coefficients of normalised vectors."""
        self.coef_ = dual_coef.T.astype(np.float32) @ vectors
        self.intercept_ = dual_coef.sum(axis=0)


def predict_top_class(model: BaseEstimator, images: ImageInput) -> tuple[np.ndarray, np.ndarray]:
    """Find each image's most probable class, cluster or topic.

    Parameters
    ----------
    model : estimator
        A fitted estimator whose ``predict_proba``, or else ``transform``, gives probabilities.
    images : iterable of ImageLike
        The images.

    Returns
    -------
    predictions : ndarray of shape (n_images,)
        The classes, or the column indices if ``model`` has no ``classes_``.
    probabilities : ndarray of shape (n_images,)
        The probability of each prediction.
    """
    probabilities = (getattr(model, "predict_proba", None) or model.transform)(images)
    classes = getattr(model, "classes_", np.arange(probabilities.shape[1]))
    return classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
