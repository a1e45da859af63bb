"""Affine shape adaptation: warp a patch until its gradients are isotropic (lesson 01)."""

import numpy as np

from semfeat._utils.compilation import compile_kernel
from semfeat.features.pyramid import (
    Patch,
    Pyramid,
    allocate_patch,
    interpolate_peak,
    level_for,
    sample_patch,
)

# Lengths are in units of the region's scale, sigma. M is the second-moment matrix.
_SIZE, _SPACING = 16, 0.6  # the patch's points per side, and the distance between them
_SAMPLING_SIGMA = 0.4  # the blur of the level that is sampled
_WINDOW_SIGMA = 1.5  # of M's Gaussian window; a value above 1 makes the iteration more stable
_SCALE_STEP = 1.25  # the ratio between the three scales at which the Laplacian is evaluated
# Convergence: the ratio of M's eigenvalues, and the Laplacian peak's offset in scale steps.
_MIN_ISOTROPY, _MAX_SCALE_OFFSET = 0.8, 0.75
_MAX_AXIS_RATIO = 6.0


def _compute_filters() -> tuple[np.ndarray, np.ndarray]:
    """Return M's Gaussian window and three Laplacian filters, over the patch's points."""
    patch = allocate_patch(_SIZE, _SPACING)
    r2 = patch.x**2 + patch.y**2
    window = np.exp(-r2 / (2 * _WINDOW_SIGMA**2)) * (np.abs(patch.x) < patch.x.max())
    filters = []
    for sigma in (1 / _SCALE_STEP, 1, _SCALE_STEP):
        gaussian = np.exp(-r2 / (2 * (sigma**2 - _SAMPLING_SIGMA**2)))
        kernel = gaussian * (r2 - np.average(r2, weights=gaussian))  # sums to zero
        filters.append(sigma**2 * kernel * 4 / (kernel @ r2))  # the Laplacian of r² is 4
    return window.astype(np.float32), np.array(filters, np.float32)


_WINDOW, _LAPLACIANS = _compute_filters()


def adapt(pyramid: Pyramid, corners: np.ndarray, max_rounds: int, wanted: int) -> np.ndarray:
    """Estimate the affine frame of each corner (Mikolajczyk and Schmid, 2004).

    The frame is sigma U = [[a, 0], [c, d]], with det U = 1. Each iteration measures the
    second-moment matrix M in the normalised patch and sets U ← U M^(-1/2), taking the lower
    triangular root to preserve the vertical direction. It also moves sigma towards the peak of
    the Laplacian in that patch.

    Parameters
    ----------
    pyramid : Pyramid
        The image's scale space.
    corners : ndarray of shape (n_corners, 3) or wider
        Each corner's x, y and sigma.
    max_rounds : int
        The maximum number of iterations. With 0, every frame stays circular.
    wanted : int
        The maximum number of regions.

    Returns
    -------
    ndarray of shape (n_regions, 5)
        The x, y, a, c and d of the first corners that converge, without duplicates.

    Examples
    --------
    >>> from semfeat.features.pyramid import build_pyramid
    >>> y, x = np.mgrid[-32:33, -32:33]
    >>> blob = build_pyramid(np.uint8(250 * np.exp(-(x / 8) ** 2 / 2 - (y / 4) ** 2 / 2)))
    >>> [[_, _, a, _, d]] = adapt(blob, np.array([[32.0, 32.0, 5.0]]), 10, 1)
    >>> round(a / d)
    2
    """
    patch = allocate_patch(_SIZE, _SPACING)
    return _adapt_corners(pyramid, corners, int(max_rounds), int(wanted), patch)


@compile_kernel
def _adapt_corners(
    pyramid: Pyramid, corners: np.ndarray, max_rounds: int, max_regions: int, patch: Patch
) -> np.ndarray:
    """Run the iterations of ``adapt``."""
    regions, count = np.empty((len(corners), 5)), 0
    is_occupied = np.zeros(len(pyramid.pixels), np.bool_)
    for n in range(len(corners)):
        if count >= max_regions:
            break
        x, y, sigma = corners[n, 0], corners[n, 1], corners[n, 2]
        if is_occupied[_get_pixel_index(pyramid, x, y, sigma)]:
            continue
        a, c, d = 1.0, 0.0, 1.0
        has_converged = max_rounds == 0
        for _ in range(max_rounds):
            frame = (sigma * a, 0.0, sigma * c, sigma * d)
            sample_patch(pyramid, level_for(pyramid, _SAMPLING_SIGMA * sigma), (x, y), frame, patch)
            xx, xy, yy, scale_offset = _measure_patch(patch.values)
            det = xx * yy - xy * xy
            if det <= 0:  # a straight edge
                break
            root = np.sqrt(np.sqrt(det) * yy)
            a, c, d = a * yy / root, (c * yy - d * xy) / root, d * root / yy
            sigma *= _SCALE_STEP**scale_offset
            # For singular values r and 1 / r, the squares of U's entries sum to r² + 1 / r².
            if a * a + c * c + d * d > _MAX_AXIS_RATIO + 1 / _MAX_AXIS_RATIO or sigma < 1:
                break
            is_isotropic = det / (xx + yy) ** 2 >= _MIN_ISOTROPY / (1 + _MIN_ISOTROPY) ** 2
            if has_converged := is_isotropic and abs(scale_offset) < _MAX_SCALE_OFFSET:
                break
        index = _get_pixel_index(pyramid, x, y, sigma)
        if has_converged and not is_occupied[index]:
            for k, value in enumerate((x, y, sigma * a, sigma * c, sigma * d)):
                regions[count, k] = value
            is_occupied[index], count = True, count + 1
    return regions[:count]


@compile_kernel
def _measure_patch(values: np.ndarray) -> tuple[float, float, float, float]:
    """Return M's three distinct entries, and the Laplacian peak's offset in scale steps."""
    xx = xy = yy = finer = middle = coarser = np.float32(0)
    for k in range(_SIZE * (_SIZE - 2)):  # all rows but the first and the last
        gx = values[k + _SIZE + 1] - values[k + _SIZE - 1]
        gy = values[k + 2 * _SIZE] - values[k]
        xx += _WINDOW[k + _SIZE] * gx * gx
        xy += _WINDOW[k + _SIZE] * gx * gy
        yy += _WINDOW[k + _SIZE] * gy * gy
    for k in range(_SIZE * _SIZE):
        finer += _LAPLACIANS[0, k] * values[k]
        middle += _LAPLACIANS[1, k] * values[k]
        coarser += _LAPLACIANS[2, k] * values[k]
    scale_offset = interpolate_peak(abs(finer), abs(middle), abs(coarser))
    return np.float64(xx), np.float64(xy), np.float64(yy), scale_offset


@compile_kernel
def _get_pixel_index(pyramid: Pyramid, x: float, y: float, sigma: float) -> int:
    """Return the index in ``pyramid.pixels`` of a point in scale space, for deduplication."""
    level = level_for(pyramid, sigma)
    scale, width = 1 / (1 << (level // 2)), pyramid.layout[level, 2]
    return pyramid.layout[level, 0] + int(y * scale) * width + int(x * scale)
