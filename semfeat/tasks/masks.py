"""Connected components and bounding boxes of binary masks. A box is x0, y0, x1, y1."""

import cv2
import numpy as np


def make_kernel(width: float, height: float) -> np.ndarray:
    """Build a rectangular structuring element with odd sides, so that it is centred.

    Parameters
    ----------
    width, height : float
        The size in pixels. An even size is increased by one.

    Returns
    -------
    ndarray of uint8
        An array of ones.
    """
    return np.ones((int(height) // 2 * 2 + 1, int(width) // 2 * 2 + 1), np.uint8)


def find_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Label the 8-connected components of a mask.

    Parameters
    ----------
    mask : ndarray of uint8, shape (height, width)
        Non-zero in the foreground.

    Returns
    -------
    labels : ndarray of shape (height, width)
        Each pixel's component index, or -1 in the background.
    boxes : ndarray of shape (n_components, 4)
        The bounding boxes.
    sizes : ndarray of shape (n_components, 2)
        The boxes' widths and heights.
    areas : ndarray of shape (n_components,)
        The pixel counts.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    origins, sizes, areas = stats[1:, :2], stats[1:, 2:4], stats[1:, 4]
    return labels - 1, np.hstack([origins, origins + sizes]), sizes, areas


def select_components(labels: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """Build the mask of a subset of the components.

    Parameters
    ----------
    labels : ndarray of shape (height, width)
        As from :func:`find_components`.
    selected : ndarray of bool, shape (n_components,)
        True for the components to include.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        1 in the selected components, and 0 elsewhere.
    """
    return np.append(selected, False)[labels].astype(np.uint8)


def compute_overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compute the overlap of boxes along x and along y.

    Parameters
    ----------
    boxes, others : ndarray of shape (..., 4)
        Boxes, which are broadcast against each other.

    Returns
    -------
    ndarray of shape (..., 2)
        The overlaps in pixels. A gap is negative.
    """
    return np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])
