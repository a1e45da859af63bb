"""Upright SIFT on affine-normalised patches (Lowe, 2004; lesson 01)."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from semfeat._utils.compilation import compile_kernel
from semfeat.features.pyramid import (
    Patch,
    Pyramid,
    allocate_patch,
    build_pyramid,
    level_for,
    sample_patch,
)
from semfeat.features.regions import Regions

WINDOW = 3.0  # the half-width of a patch, in region radii
N_CELLS, N_BINS = 4, 8  # 4 × 4 cells, each a histogram of 8 orientations
_PATCH_SIZE = 24  # gradient samples along each side of a patch
_CELL_SUPPORT = 2 * _PATCH_SIZE // N_CELLS  # samples along each side that contribute to a cell
_MAX_ENTRY = 0.2  # clipping at this value limits the influence of one strong edge


def _compute_cell_weights() -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's first sample index, and its triangular times Gaussian weights."""
    starts = np.arange(N_CELLS) * _CELL_SUPPORT // 2 - _CELL_SUPPORT // 4
    starts = starts.clip(0, _PATCH_SIZE - _CELL_SUPPORT)
    positions = (
        starts[:, None] + np.arange(_CELL_SUPPORT) + 0.5
    ) * N_CELLS / _PATCH_SIZE - N_CELLS / 2
    centres = np.arange(N_CELLS) - (N_CELLS - 1) / 2
    triangles = np.maximum(0, 1 - np.abs(positions - centres[:, None]))
    weights = triangles * np.exp(-0.5 * (positions / (N_CELLS / 2)) ** 2)
    return starts.astype(np.uint64), weights.astype(np.float32)


_CELL_STARTS, _CELL_WEIGHTS = _compute_cell_weights()


def describe(grey: np.ndarray | Pyramid, regions: Regions, root: bool = True) -> np.ndarray:
    """Compute the upright SIFT descriptor of each region.

    Parameters
    ----------
    grey : ndarray of shape (height, width), or Pyramid
        The image.
    regions : Regions
        The regions. Each is described out to three times its radius.
    root : bool, default=True
        Whether to return RootSIFT, sqrt(h / sum(h)) (Arandjelović and Zisserman, 2012).

    Returns
    -------
    ndarray of shape (n_regions, 128), dtype float32
        Unit vectors, ordered by cell row, cell column and orientation. A flat patch gives zeros.

    Examples
    --------
    >>> step_edge = np.repeat([[0] * 20 + [255] * 20], 40, axis=0)
    >>> descriptors = describe(step_edge, Regions([[20, 20]], [4 * np.eye(2)]))
    >>> descriptors.shape, int(descriptors.reshape(16, 8).sum(axis=0).argmax())
    ((1, 128), 0)
    """
    pyramid = build_pyramid(grey)
    patch = allocate_patch(_PATCH_SIZE + 2, 2 * WINDOW / _PATCH_SIZE)  # a border for the gradients
    histograms = np.empty((len(regions), N_CELLS * N_CELLS * N_BINS), np.float32)
    order = np.argsort(regions.centres[:, 1])  # top to bottom, for cache locality
    _fill_histograms(pyramid, regions.centres, regions.frames, order, patch, histograms)
    return to_descriptors(histograms, bool(root))


def normalised_patches(grey: np.ndarray, regions: Regions, size: int = 32) -> np.ndarray:
    """Extract the patches that ``describe`` uses, with each ellipse warped to a circle.

    Parameters
    ----------
    grey : ndarray of shape (height, width)
        The image.
    regions : Regions
        The regions.
    size : int, default=32
        The side of each patch, in pixels.

    Returns
    -------
    ndarray of shape (n_regions, size, size), dtype uint8
        The patches.

    Examples
    --------
    >>> regions = Regions([[20, 20]], [[[4, 0], [1, 2]]])
    >>> normalised_patches(np.zeros((40, 40), np.uint8), regions, size=8).shape
    (1, 8, 8)
    """
    spacing = 2 * WINDOW / check_scalar(size, "size", Integral, min_val=1)
    pyramid, patch = build_pyramid(grey), allocate_patch(size, spacing)
    patches = np.empty((len(regions), size, size), np.uint8)
    for n in range(len(regions)):
        _sample_region(pyramid, regions.centres, regions.frames, n, spacing, patch)
        patches[n] = patch.values.reshape(size, size).round()
    return patches


@compile_kernel
def _sample_region(
    pyramid: Pyramid, centres: np.ndarray, frames: np.ndarray, n: int, spacing: float, patch: Patch
) -> None:
    """Sample region ``n`` every ``spacing`` radii, from a level blurred enough not to alias."""
    a, b = np.float64(frames[n, 0, 0]), np.float64(frames[n, 0, 1])
    c, d = np.float64(frames[n, 1, 0]), np.float64(frames[n, 1, 1])
    level = level_for(pyramid, 0.8 * spacing * np.sqrt(abs(a * d - b * c)))
    centre = np.float64(centres[n, 0]), np.float64(centres[n, 1])
    sample_patch(pyramid, level, centre, (a, b, c, d), patch)


@compile_kernel
def compute_orientation(gx: np.float32, gy: np.float32) -> np.float32:
    """Approximate ``arctan2(gy, gx)`` to within 0.25° by a polynomial, which vectorises.

    Parameters
    ----------
    gx, gy : float32
        The gradient.

    Returns
    -------
    float32
        The angle in units of 45°, in [0, 8].
    """
    real = np.float32
    slope = min(abs(gx), abs(gy)) / (max(abs(gx), abs(gy)) + real(1e-12))
    angle = slope + slope * (real(1) - slope) * (real(0.3116) + real(0.0844) * slope)
    angle = real(2) - angle if abs(gy) > abs(gx) else angle
    angle = real(4) - angle if gx < 0 else angle
    return real(8) - angle if gy < 0 else angle


@compile_kernel
def _fill_histograms(
    pyramid: Pyramid,
    centres: np.ndarray,
    frames: np.ndarray,
    order: np.ndarray,
    patch: Patch,
    out: np.ndarray,
) -> None:
    """Sum each patch's gradient magnitudes by cell and orientation, into a row of ``out``."""
    real, uint, size, values = np.float32, np.uint64, _PATCH_SIZE, patch.values
    stride = size + 2
    magnitude, angle = np.empty(size * stride, real), np.empty(size * stride, real)
    votes = np.empty((size, size * N_BINS), real)  # per sample row, by column and orientation
    row_sums = np.empty(size * N_BINS, real)  # the same for one row of cells
    for n in order:
        _sample_region(pyramid, centres, frames, n, 2 * WINDOW / size, patch)
        for k in range(size * stride - 2):  # k = i * stride + j for the interior point (i, j)
            gx = values[k + stride + 2] - values[k + stride]
            gy = values[k + 2 * stride + 1] - values[k + 1]
            magnitude[k], angle[k] = np.sqrt(gx * gx + gy * gy), compute_orientation(gx, gy)
        # Interpolate linearly between the two nearest orientation bins,
        votes[:] = 0
        for i in range(size):
            for j in range(size):
                k = i * stride + j
                lower_bin = np.int32(angle[k])
                upper_vote = magnitude[k] * (angle[k] - real(lower_bin))
                votes[i, uint(j * N_BINS + (lower_bin & (N_BINS - 1)))] = magnitude[k] - upper_vote
                votes[i, uint(j * N_BINS + ((lower_bin + 1) & (N_BINS - 1)))] = upper_vote
        # and between the nearest cells: vertically, and then horizontally.
        for row in range(N_CELLS):
            for k in range(size * N_BINS):
                total = real(0)
                for i in range(_CELL_SUPPORT):
                    total += _CELL_WEIGHTS[row, i] * votes[_CELL_STARTS[row] + uint(i), k]
                row_sums[k] = total
            for column in range(N_CELLS):
                for b in range(N_BINS):
                    total, start = real(0), _CELL_STARTS[column] * uint(N_BINS) + uint(b)
                    for j in range(_CELL_SUPPORT):
                        total += _CELL_WEIGHTS[column, j] * row_sums[start + uint(j * N_BINS)]
                    out[n, (row * N_CELLS + column) * N_BINS + b] = total


@compile_kernel
def to_descriptors(histograms: np.ndarray, root: bool) -> np.ndarray:
    """Clip and L2-normalise gradient histograms in place.

    Parameters
    ----------
    histograms : ndarray of shape (n_regions, 128), dtype float32
        Sums of gradient magnitudes, in grey levels.
    root : bool
        Whether to take square roots before normalising.

    Returns
    -------
    ndarray of shape (n_regions, 128), dtype float32
        The same array. A row that held only rounding error is set to zero.
    """
    real = np.float32
    for n in range(len(histograms)):
        row = histograms[n]
        energy = real(0)
        for k in range(len(row)):
            energy += row[k] * row[k]
        limit = real(_MAX_ENTRY) * np.sqrt(energy)
        total = real(0)
        for k in range(len(row)):
            row[k] = np.sqrt(min(row[k], limit)) if root else min(row[k], limit)
            total += row[k] * row[k]
        scale = real(1) / np.sqrt(total) if energy > 1e-3 else real(0)
        for k in range(len(row)):
            row[k] *= scale
    return histograms
