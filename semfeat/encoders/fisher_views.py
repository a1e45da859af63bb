"""Views that encode an image as the Fisher vector of its SIFT descriptors."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.base import BaseEstimator

from semfeat._utils.arrays import normalise_l2, sum_on_grid
from semfeat._utils.cache import hash_content, load_or_compute
from semfeat.features.dense import DenseGrid, compute_contrasts, gather_histograms
from semfeat.features.extraction import Source, extract
from semfeat.features.fisher import fit_mixture, gradients, project_gradients
from semfeat.features.picture import Picture
from semfeat.features.regions import Detector
from semfeat.features.sift import to_descriptors

ATTRIBUTION_SHAPE = (96, 96)  # the grid on which patches' contributions to a score are summed


class Patches(NamedTuple):
    """The patches of one image."""

    descriptors: np.ndarray  # (n_patches, n_features)
    positions: np.ndarray  # (n_patches, 3): the x, y and scale that the mixture models
    weights: np.ndarray  # (n_patches,)
    centres: np.ndarray  # (n_patches, 2): x and y, as fractions of the image's width and height


@dataclass(eq=False, repr=False, kw_only=True)
class FisherView(BaseEstimator):
    """Base class of views that encode an image as the Fisher vector of weighted patches.

    Parameters
    ----------
    share : float, default=1.0
        The view's weight in the similarity of two images.
    n_words : int, default=96
        The number of Gaussians in the mixture.
    n_axes : int, default=61
        The number of principal components of a descriptor, to which x, y and scale are appended.
    spread_weight : float, default=1.0
        The weight of the gradients for the standard deviations, relative to those for the means.
    power : float, default=0.6
        The exponent of power normalisation. Below 1, it attenuates repeated patterns.
    equal_words : float, default=0.75
        The exponent of intra-normalisation. At 1 each Gaussian's block has unit norm, so a uniform
        area cannot dominate; at 0 the blocks are not rescaled.

    Attributes
    ----------
    axes_ : ndarray of shape (n_features, n_axes)
        The principal axes of the descriptors.
    priors_ : ndarray of shape (n_words,)
        The mixture weights.
    means_, variances_ : ndarray of shape (n_words, n_axes + 3)
        The parameters of the Gaussians.
    """

    share: float = 1.0
    n_words: int = 96
    n_axes: int = 61
    spread_weight: float = 1.0
    power: float = 0.6
    equal_words: float = 0.75

    @property
    def width(self) -> int:
        """Get the length of the view's vectors.

        Returns
        -------
        int
            The length.
        """
        return 2 * self.means_.size

    def draw(self, picture: Picture, rng: np.random.Generator, quota: int) -> np.ndarray:
        """Sample patches of non-negligible weight from an image.

        Parameters
        ----------
        picture : Picture
            A training image.
        rng : numpy.random.Generator
            The random generator.
        quota : int
            The maximum number of rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            Rows for ``learn``.
        """
        descriptors, positions, weights, _ = self._get_patches(picture)
        indices = rng.permutation(np.flatnonzero(weights > 0.02))[:quota]
        return np.hstack([descriptors[indices], positions[indices]])

    def learn(self, sample: np.ndarray, seed: int) -> None:
        """Fit the principal axes and the mixture, with caching.

        Parameters
        ----------
        sample : ndarray of shape (n_rows, n_features)
            The stacked results of ``draw``.
        seed : int
            The random seed.
        """
        if len(sample) == 0:  # every training image is flat, so the mixture is arbitrary
            sample = np.zeros((1, sample.shape[1]), np.float32)
        arguments = self.n_axes, self.n_words, int(seed)
        key = "mixture", hash_content(sample), arguments
        mixture = load_or_compute(key, lambda: fit_mixture(sample, *arguments))
        self.axes_, self.priors_, self.means_, self.variances_ = mixture

    def encode(self, picture: Picture) -> np.ndarray:
        """Compute the Fisher vector of an image.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        ndarray of shape (width,)
            A unit vector, or zeros for a flat image.
        """
        return self._compute_vector(self._get_patches(picture))

    def attribute_score(self, picture: Picture, coef: np.ndarray) -> np.ndarray:
        """Divide a linear function of an image's vector among its patches.

        Before normalisation the vector is a sum over patches. Normalisation multiplies each
        element by a gain, which is held constant here.

        Parameters
        ----------
        picture : Picture
            The image.
        coef : ndarray of shape (width,)
            The coefficients of the function.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            A grid over the image, whose sum is the dot product of ``coef`` with the Fisher vector.
        """
        patches = self._get_patches(picture)
        points, mixture = self._project(patches), (self.priors_, self.means_, self.variances_)
        sums = np.hstack(gradients(points, patches.weights, *mixture))
        products = (coef * self._compute_vector(patches)).reshape(sums.shape)
        sum_coef = np.divide(products, sums, out=np.zeros(sums.shape), where=sums != 0)
        contributions = patches.weights * project_gradients(points, sum_coef, *mixture)
        return sum_on_grid(patches.centres, contributions, ATTRIBUTION_SHAPE)

    def _get_patches(self, picture: Picture) -> Patches:
        """Return the patches of an image."""
        raise NotImplementedError

    def _project(self, patches: Patches) -> np.ndarray:
        """Return the descriptors' principal components, followed by the positions."""
        padding = np.zeros((len(self.axes_), 3), np.float32)  # columns for the positions
        points = patches.descriptors @ np.hstack([self.axes_, padding])
        points[:, -3:] = patches.positions
        return points

    def _compute_vector(self, patches: Patches) -> np.ndarray:
        """Compute the normalised Fisher vector of patches."""
        mixture = self.priors_, self.means_, self.variances_
        first, second = gradients(self._project(patches), patches.weights, *mixture)
        blocks = np.hstack([first, self.spread_weight * second])
        blocks = np.copysign(cv2.pow(np.abs(blocks), self.power), blocks)
        norms = np.linalg.norm(blocks, axis=1, keepdims=True).clip(1e-6)
        return normalise_l2((blocks / norms**self.equal_words).ravel())


@dataclass(eq=False, repr=False)
class GridView(FisherView):
    """The Fisher vector of dense RootSIFT descriptors and their positions.

    The keyword parameters of ``FisherView`` also apply.

    Parameters
    ----------
    grid : DenseGrid
        The grid of patches.
    side : int
        The image is resized to the area of a square of this width.
    layout : float
        The weight of a patch's position, relative to its descriptor.
    focus : float
        A patch at distance r from the centre, as a fraction of the side, weighs exp(-focus r²).
    faint : float
        The fraction of the image's mean contrast at which a patch has half weight.
    max_aspect : float, default=8
        A more elongated image is resized to this aspect ratio.
    thinning : float, default=0
        At most one patch in this many is retained, by importance sampling. 0 retains all.
    """

    grid: DenseGrid
    side: int
    layout: float
    focus: float
    faint: float
    max_aspect: float = 8
    thinning: float = 0

    def _get_patches(self, picture: Picture) -> Patches:
        """Return the patches, which views with equal parameters share."""
        parameters = self.side, self.layout, self.focus, self.faint, self.max_aspect, self.thinning
        key = *vars(self.grid).values(), *parameters
        return picture.get_or_compute(key, lambda: self._compute_patches(picture))

    def _compute_patches(self, picture: Picture) -> Patches:
        """Weight the patches by contrast and position, and describe a sample of them."""
        height, width = picture.grey.shape
        stretch = np.sqrt(np.clip(width / height, 1 / self.max_aspect, self.max_aspect))
        size = round(self.side * stretch), round(self.side / stretch)
        method = cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR
        cells = self.grid.compute_cells(cv2.resize(picture.grey, size, interpolation=method))
        positions = _compute_positions(self.grid, size, *vars(self.grid).values())

        contrast = compute_contrasts(cells)
        contrast[contrast < 0.05] = 0  # rounding error in a flat patch
        weights = contrast / (contrast + self.faint * contrast.mean() + 1e-6)
        weights *= np.exp(-self.focus * (positions[:, 0] ** 2 + positions[:, 1] ** 2))
        indices, weights = _sample_by_weight(weights, self.thinning * weights.mean())
        positions = positions.take(indices, axis=0)
        descriptors = to_descriptors(gather_histograms(cells, indices), True)
        scale = np.array([self.layout, self.layout, 1], "f")
        return Patches(descriptors, positions * scale, weights, positions[:, :2] + 0.5)


@dataclass(eq=False, repr=False)
class RegionView(FisherView):
    """The Fisher vector of detected regions, ignoring their positions.

    No named encoder uses this view. It remains because model files of format 1 contain it.

    Parameters
    ----------
    detectors : list of Source or Detector
        Detectors whose descriptors have equal widths.
    """

    detectors: list[Source | Detector]

    def _get_patches(self, picture: Picture) -> Patches:
        """Return the descriptors of all detectors, with equal weights."""
        features = [extract(picture, detector) for detector in self.detectors]
        rows = np.vstack([part.descriptors for part in features])
        centres = np.vstack([(part.regions.centres + 0.5) / part.shape[::-1] for part in features])
        return Patches(rows, np.zeros((len(rows), 3), "f"), np.ones(len(rows), "f"), centres)


@lru_cache(maxsize=400)
def _compute_positions(grid: DenseGrid, size: tuple[int, int], *cache_key: int) -> np.ndarray:
    """Return each patch's centred x and y, and log scale. ``cache_key`` tracks a mutated grid."""
    regions = grid.detect(np.zeros(size[::-1], np.uint8))
    xy = (regions.centres + 0.5) / np.array(size, np.float32) - 0.5
    return np.column_stack([xy, np.log2(regions.frames[:, 0, 0]) / grid.n_scales])


def _sample_by_weight(weights: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Retain each row with probability weight / threshold; return indices and unbiased weights."""
    # A golden-ratio sequence is deterministic, and has lower discrepancy than random numbers.
    sequence = np.arange(len(weights)) * (5**0.5 - 1) / 2
    indices = np.flatnonzero(weights > threshold * (sequence - np.floor(sequence)))
    return indices, np.maximum(weights[indices], threshold)
