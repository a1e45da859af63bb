"""Detection of a page's rotation and polarity from its glyphs."""

from typing import NamedTuple

import cv2
import numpy as np

from semfeat import Regions, describe
from semfeat.features.kmeans import nearest
from semfeat.files import bundled
from semfeat.tasks.cleaning import binarise, despeckle, estimate_background, rescale
from semfeat.tasks.masks import find_components


class Pose(NamedTuple):
    """The correction that makes a page upright and dark on light.

    Attributes
    ----------
    quarter_turns : int
        The number of anticlockwise rotations by 90°.
    negative : bool
        Whether the grey levels are inverted.
    """

    quarter_turns: int = 0
    negative: bool = False

    def correct(self, grey: np.ndarray) -> np.ndarray:
        """Apply the correction.

        Parameters
        ----------
        grey : ndarray of uint8, shape (height, width)
            The page, or a crop of it.

        Returns
        -------
        ndarray of uint8
            The upright image, dark on light.
        """
        positive = 255 - grey if self.negative else grey
        return np.ascontiguousarray(np.rot90(positive, self.quarter_turns))

    def restore_points(self, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Map points from the corrected page to the original page.

        Parameters
        ----------
        points : ndarray of shape (n_points, 2)
            The x, y coordinates in the corrected page.
        shape : tuple of int
            The shape of the corrected page.

        Returns
        -------
        ndarray of shape (n_points, 2)
            The x, y coordinates in the original page.
        """
        for n in range(self.quarter_turns):
            points = np.column_stack([shape[n % 2] - 1 - points[:, 1], points[:, 0]])
        return points


def find_pose(page: np.ndarray) -> Pose:
    """Find the pose in which a page's components best match the bundled upright glyphs.

    Parameters
    ----------
    page : ndarray of uint8, shape (height, width)
        The page.

    Returns
    -------
    Pose
        The correction. It is the identity unless another pose is significantly better.

    Examples
    --------
    >>> from semfeat import read_image
    >>> from semfeat.tasks.documents import sample_pages
    >>> find_pose(np.rot90(read_image(sample_pages()[0][0])))
    Pose(quarter_turns=3, negative=False)
    """
    step = 1 + max(page.shape) // 600
    reduced = page[::step, ::step]
    detail = reduced - cv2.medianBlur(reduced, 21).astype(float)  # high-pass: removes a dark border
    is_inverted = np.square(detail.clip(min=0)).sum() > 2 * np.square(detail.clip(max=0)).sum()
    words = np.load(bundled("data") / "pages" / "glyphs.npy").astype(np.float32)
    for negative in (True, False) if is_inverted else (False,):
        rotated = describe_glyphs(despeckle(255 - page if negative else page))
        errors = np.log([np.square(d - words[nearest(d, words)]).sum(1) + 1e-3 for d in rotated])
        best = int(errors.sum(axis=1).argmin())
        # Only text has a preferred rotation.
        if _is_significant(errors.mean(axis=0) - errors[best]):
            return Pose(best if _is_significant(errors[0] - errors[best]) else 0, negative)
    return Pose()


def describe_glyphs(page: np.ndarray) -> list[np.ndarray]:
    """Compute SIFT on the boxes of up to 400 glyph-sized components, in four rotations.

    Parameters
    ----------
    page : ndarray of uint8, shape (height, width)
        The page, dark on light.

    Returns
    -------
    list of ndarray of shape (n_glyphs, 128)
        The descriptors after 0, 1, 2 and 3 quarter turns.
    """
    page = rescale(page, min(1.0, 1800 / max(page.shape)))
    white = cv2.divide(page, estimate_background(page, max(page.shape) / 40, True), scale=255)
    _, boxes, sizes, _ = find_components(binarise(white))
    short, long = np.sort(sizes).T
    boxes = boxes[(short >= 5) & (long >= 8) & (long < 4 * short) & (long < 120)]
    low, high = np.hsplit(boxes[:: 1 + len(boxes) // 400], 2)
    regions = Regions((low + high - 1) / 2, (high - low)[:, None] * np.eye(2) / 5)
    # A quarter turn permutes a descriptor's 4 × 4 cells and 8 orientation bins.
    cells = describe(white, regions).reshape(-1, 4, 4, 8)
    return [np.roll(np.rot90(cells, k, (1, 2)), -2 * k, 3).reshape(-1, 128) for k in range(4)]


def _is_significant(gains: np.ndarray) -> bool:
    """Test that the mean of ten or more ``gains`` exceeds 0.1 and three standard errors."""
    return len(gains) >= 10 and gains.mean() > max(0.1, 3 * gains.std() / len(gains) ** 0.5)
