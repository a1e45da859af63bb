"""The repeatability of a detector between two views (Mikolajczyk et al., 2005; lesson 01)."""

import numpy as np
from scipy.spatial import KDTree

from semfeat.features.regions import Regions

MAX_ERROR = 0.4  # the overlap error, 1 - intersection / union, below which two regions match
_NORMALISED_RADIUS = 30  # each pair is rescaled to this, so that large regions are not favoured


def warp_regions(regions: Regions, homography: np.ndarray) -> Regions:
    """Map regions through the local affine approximation of a homography.

    Parameters
    ----------
    regions : Regions
        The regions.
    homography : ndarray of shape (3, 3)
        The transformation.

    Returns
    -------
    Regions
        The mapped regions, with lower triangular frames.
    """
    points = np.column_stack([regions.centres, np.ones(len(regions))]) @ homography.T
    centres, depth = points[:, :2] / points[:, 2:], points[:, 2, None, None]
    jacobians = (homography[:2, :2] - centres[:, :, None] * homography[2, :2]) / depth
    frames = jacobians @ regions.frames
    return Regions(centres, np.linalg.cholesky(frames @ frames.transpose(0, 2, 1)))


def repeatability(
    first: Regions,
    second: Regions,
    homography: np.ndarray,
    first_shape: tuple[int, ...],
    second_shape: tuple[int, ...],
) -> float:
    """Compute the fraction of regions that match one to one between two views.

    Parameters
    ----------
    first, second : Regions
        The regions of each view. Only those that lie within both images are counted.
    homography : ndarray of shape (3, 3)
        The map from the first image to the second.
    first_shape, second_shape : tuple of int
        The height and width of each image.

    Returns
    -------
    float
        The number of matches divided by the size of the smaller set.

    Examples
    --------
    >>> first = Regions([[20, 20], [80, 80]], [4 * np.eye(2)] * 2)
    >>> second = Regions([[21, 20], [20, 80]], [4 * np.eye(2)] * 2)
    >>> repeatability(first, second, np.eye(3), (100, 100), (100, 100))
    0.5
    """
    backward = warp_regions(second, np.linalg.inv(homography))
    forward = warp_regions(first, homography)
    first = first[_is_inside(first, first_shape) & _is_inside(forward, second_shape)]
    second = backward[_is_inside(backward, first_shape) & _is_inside(second, second_shape)]
    if not len(first) or not len(second):
        return 0.0

    pairs = KDTree(first.centres).sparse_distance_matrix(
        KDTree(second.centres), _NORMALISED_RADIUS, output_type="ndarray"
    )
    area_ratio = (first.radii[pairs["i"]] / second.radii[pairs["j"]]) ** 2
    pairs = pairs[np.minimum(area_ratio, 1 / area_ratio) > 1 - MAX_ERROR]
    errors = compute_overlap_errors(first[pairs["i"]], second[pairs["j"]])
    matched_first, matched_second = set(), set()
    for i, j, _ in pairs[np.argsort(errors)[: np.sum(errors < MAX_ERROR)]].tolist():
        if i not in matched_first and j not in matched_second:
            matched_first.add(i)
            matched_second.add(j)
    return len(matched_first) / min(len(first), len(second))


def compute_overlap_errors(first: Regions, second: Regions) -> np.ndarray:
    """Estimate 1 - intersection / union for pairs of ellipses, from 400 sample points.

    Parameters
    ----------
    first, second : Regions
        Equally many regions, in the same coordinates.

    Returns
    -------
    ndarray of shape (n_regions,)
        The overlap error of each pair.
    """
    k = np.arange(400) + 0.5  # a Fibonacci spiral samples the unit disc uniformly
    angle = np.pi * (1 + np.sqrt(5)) * k
    disc = (np.sqrt(k / len(k)) * np.stack([np.cos(angle), np.sin(angle)])).astype(np.float32)
    offsets = (first.centres - second.centres) * first.radii[:, None] / _NORMALISED_RADIUS
    points = np.linalg.inv(second.frames) @ (first.frames @ disc + offsets[:, :, None])
    intersection = np.mean(np.sum(points**2, axis=1) <= 1, axis=1) * first.radii**2
    return 1 - intersection / (first.radii**2 + second.radii**2 - intersection)


def _is_inside(regions: Regions, shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask of the regions whose bounding box lies within an image."""
    extents, size = np.linalg.norm(regions.frames, axis=2), shape[1::-1]
    return np.all((regions.centres > extents) & (regions.centres + extents < size), axis=1)
