"""The index of ``ImageSearch`` for an encoder's vectors, or for precomputed ones."""

import numpy as np
from sklearn.utils import check_random_state

from semfeat._utils.arrays import normalise_l2
from semfeat.estimators.base import EncoderEstimator, ImageInput, Samples
from semfeat.estimators.graph import NEIGHBOUR_COUNT, build_knn_graph, compute_spectrum
from semfeat.estimators.ridge import KernelRidge

# An encoder's vectors are sketched to this length. At 1,024, the error in their cosines costs up
# to 0.09 of precision@5.
PROJECTION_DIMENSION = 4096
# Their index is rounded to multiples of this, so that it compresses to 2.4 kB an image.
QUANTISATION_STEP = 1 / 64
PROJECTION_LEVELS = 15  # the projection is rounded to integers of at most this magnitude
AXIS_COUNT = 96  # of the spectral embedding
DIFFUSION_ALPHA = 0.98  # the discount on each further edge of a path


class VectorIndexer(EncoderEstimator):
    """Embed an image as its vector, followed by its coordinates in the collection's spectrum.

    In the spectrum of the nearest-neighbour graph, images are close if many paths join them. A
    regression predicts the coordinates: the mean of a query's neighbours loses up to 0.04 of
    precision.
    """

    def _fit_vectors(self, samples: Samples) -> np.ndarray:
        """Fit the embedding to at most ``MAX_KERNEL_SIZE`` samples, and return the index."""
        vectors = self._fit_encoder(samples, self._draw_rows(len(samples)))
        kernel = self._compute_kernel(vectors, self._fit_view_weights(vectors))
        vectors = self._normalise_vectors(vectors)
        is_encoded = self.encoder_ is not None  # precomputed vectors keep their exact cosines
        self.sketch_size_ = PROJECTION_DIMENSION if is_encoded else vectors.shape[1]
        self.quantisation_step_ = QUANTISATION_STEP if is_encoded else None
        signs = np.array([-1, 1], np.int8)
        self.signs_ = check_random_state(self.random_state).choice(signs, vectors.shape[1])
        sketches = _sketch_vectors(vectors * self.signs_, self.sketch_size_)

        # A small collection has small classes, which ten neighbours would join to each other.
        graph = build_knn_graph(kernel, min(int(np.sqrt(len(kernel)) / 3) + 1, NEIGHBOUR_COUNT))
        eigenvalues, axes = compute_spectrum(graph, AXIS_COUNT)
        path_weights = (1 / (1 - DIFFUSION_ALPHA * eigenvalues) - 1).clip(0)
        coordinates = (axes - axes.mean(axis=0)) * np.sqrt(path_weights)
        regression = KernelRidge(sketches @ sketches.T, sample_weight=0.4)
        slopes = regression.solve(coordinates).T.astype(np.float32) @ sketches
        slopes *= PROJECTION_LEVELS / (np.abs(slopes).max() or 1)
        self.projection_ = np.rint(slopes).astype(np.int8)
        # The coordinates count as far as they are predictable. With more small classes than axes
        # they are not, and the ranking stays that of the cosines.
        error = np.sum((regression.predict_held_out(coordinates) - coordinates) ** 2)
        self.spectral_weight_ = 1.2 * max(1 - float(error / (np.sum(coordinates**2) + 1e-12)), 0)
        chunks = [vectors] if len(vectors) == len(samples) else self._iterate_vectors(samples)
        return np.vstack([self._embed_vectors(chunk).astype(np.float16) for chunk in chunks])

    def _describe_images(self, images: ImageInput) -> np.ndarray:
        """Compute a row like those of the index for each image."""
        return np.vstack([*map(self._embed_vectors, self._iterate_vectors(images))])

    def _embed_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Join the sketches of normalised vectors to their predicted spectral coordinates."""
        sketches = _sketch_vectors(vectors * self.signs_, self.projection_.shape[1])
        coordinates = self.spectral_weight_ * normalise_l2(sketches @ self.projection_.T)
        rows = np.hstack([normalise_l2(_sketch_vectors(sketches, self.sketch_size_)), coordinates])
        if self.quantisation_step_:
            rows = np.rint(rows / self.quantisation_step_) + 0  # no -0.0, which compresses worse
        return normalise_l2(rows)


def _sketch_vectors(vectors: np.ndarray, size: int) -> np.ndarray:
    """Sum the columns that are ``size`` apart. After random signs, this is a count sketch."""
    sketches = vectors[:, :size].copy()
    for start in range(size, vectors.shape[1], size):
        columns = vectors[:, start : start + size]
        sketches[:, : columns.shape[1]] += columns
    return sketches
