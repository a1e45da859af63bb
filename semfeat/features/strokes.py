"""A detector for writing, which describes strokes and not whole glyphs (lesson 07)."""

import cv2
import numpy as np
from sklearn.base import BaseEstimator

from semfeat.features.regions import Regions
from semfeat.features.sift import describe

_STEP = 3  # pixels between patches, at half size
_MIN_CONTRAST = 50  # grey levels across an edge


class StrokePatches(BaseEstimator):
    """SIFT descriptors of small patches, on a grid along the edges of the ink.

    Stroke straightness and serifs generalise to unseen writers and typefaces, where glyph shapes
    do not. Glyphs should be about 40 pixels tall; a patch spans 12.
    """

    def extract(self, grey: np.ndarray, root: bool = True) -> tuple[Regions, np.ndarray]:
        """Detect and describe patches at half size, which suppresses scanner noise.

        Parameters
        ----------
        grey : ndarray of shape (height, width), dtype uint8
            The image.
        root : bool, default=True
            Whether to compute RootSIFT.

        Returns
        -------
        regions : Regions
            The patches, in the coordinates of ``grey``.
        descriptors : ndarray of shape (n_regions, 128), dtype float32
            One row per patch.
        """
        size = [(side + 1) // 2 for side in grey.shape[::-1]]
        halved = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        gradient = cv2.morphologyEx(halved, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        centres = np.argwhere(gradient[::_STEP, ::_STEP] > _MIN_CONTRAST)[:, ::-1] * _STEP
        regions = Regions(centres, np.tile(np.eye(2), (len(centres), 1, 1)))
        return regions.resized(halved.shape, grey.shape), describe(halved, regions, root)
