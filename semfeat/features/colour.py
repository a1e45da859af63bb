"""Colour descriptors, which complement SIFT."""

from dataclasses import dataclass
from numbers import Integral

import cv2
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from semfeat.features.picture import Picture
from semfeat.features.regions import Regions
from semfeat.features.validation import validate_parameters

_LIGHTNESS_WEIGHT = 0.5  # relative to a* and b*, since illumination changes L* more
_WINDOW_SIGMA = 1.25  # pixels, of the Gaussian window for the mean and the variance
_MIN_CHROMA = 3  # an image is grey if no channel differs this much from its luma


@dataclass(eq=False, repr=False)
class ColourPatches(BaseEstimator):
    """Small patches on a grid, each described by the mean and dispersion of its CIELAB colour.

    A grey image has no patches: its colours are unknown, not neutral.

    Parameters
    ----------
    step : int, default=16
        The distance between adjacent patches, in pixels of the resized image.
    side : int, default=192
        The image is resized to a square of this width.

    Examples
    --------
    >>> red = np.full((30, 40, 3), (255, 0, 0), np.uint8)
    >>> ColourPatches().compute_descriptors(Picture(red)).shape
    (144, 6)
    """

    step: int = 16
    side: int = 192
    storage, default_n_words = np.float32, 50

    def cache_key(self) -> None:
        """Disable caching, since computing the descriptors is as fast as reading them."""

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """List the patches in row-major order, with their descriptors.

        Parameters
        ----------
        picture : Picture
            The image.
        root : bool
            Ignored.

        Returns
        -------
        regions : Regions
            The regions, in the coordinates of ``picture.grey``.
        descriptors : ndarray of shape (n_regions, 6)
            One row per region.
        """
        descriptors = self.compute_descriptors(picture)
        ticks = np.arange(self.step // 2, self.side, self.step)
        centres = np.stack(np.meshgrid(ticks, ticks), axis=2).reshape(-1, 2)[: len(descriptors)]
        regions = Regions(centres, np.tile(np.eye(2) * self.step / 4, (len(centres), 1, 1)))
        return regions.resized((self.side, self.side), picture.rgb.shape), descriptors

    def compute_descriptors(self, picture: Picture) -> np.ndarray:
        """Compute each patch's mean L*, a* and b*, and the fourth roots of their variances.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        ndarray of shape (n_patches, 6), dtype float32
            The descriptors, in row-major order.
        """
        validate_parameters(self)
        check_scalar(self.step, "step", Integral, max_val=self.side)
        rgb = cv2.resize(picture.rgb, (self.side, self.side), interpolation=cv2.INTER_AREA)
        grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        if cv2.norm(rgb, grey, cv2.NORM_INF) < _MIN_CHROMA:
            return np.empty((0, 6), np.float32)

        lab = cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2Lab)
        ticks = slice(self.step // 2, None, self.step)
        mean, mean_square = (
            cv2.GaussianBlur(values, (0, 0), _WINDOW_SIGMA)[ticks, ticks].reshape(-1, 3) / 100**n
            for n, values in ((1, lab), (2, lab * lab))
        )
        scale = np.array([_LIGHTNESS_WEIGHT, 1, 1], np.float32)
        # The fourth root separates low variances as well as it separates high ones.
        dispersion = (np.maximum(mean_square - mean**2, 0) * scale**2) ** 0.25 / 4
        return np.hstack([mean * scale, dispersion])
