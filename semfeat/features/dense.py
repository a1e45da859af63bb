"""Dense SIFT: regions on a multi-scale grid, described from shared orientation maps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from sklearn.base import BaseEstimator

from semfeat._utils.compilation import compile_kernel
from semfeat.features.regions import Regions
from semfeat.features.sift import N_BINS, N_CELLS, WINDOW, compute_orientation, to_descriptors
from semfeat.features.validation import validate_parameters
from semfeat.images.reading import read_image

# SIFT's Gaussian window, evaluated at the centre of each row (or column) of cells.
_WEIGHTS = np.exp(-2 * ((np.arange(N_CELLS) - (N_CELLS - 1) / 2) / N_CELLS) ** 2).astype("f")


class Cells(NamedTuple):
    """The cell histograms that overlapping patches share, and each patch's indices into them."""

    histograms: np.ndarray  # (n_cells, N_BINS), by scale and then in row-major order
    starts: np.ndarray  # the index of each patch's top left cell
    row_strides: np.ndarray  # per patch, the index difference between vertically adjacent cells
    column_stride: int  # the same for horizontally adjacent cells


@dataclass(eq=False, repr=False)
class DenseGrid(BaseEstimator):
    """Circular regions on a regular grid, which also cover surfaces with no corners or blobs.

    Each scale downsamples the image by a further √2 and applies the same grid.

    Parameters
    ----------
    step : int, default=6
        The distance between adjacent regions, in pixels at the finest scale.
    cell : int, default=4
        The width of one of SIFT's 4 × 4 cells, in the same unit.
    n_scales : int, default=4
        The number of scales. Those at which the image is smaller than a patch are skipped.

    Examples
    --------
    >>> noise = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    >>> regions, descriptors = DenseGrid(step=8, n_scales=1).extract(noise)
    >>> descriptors.shape
    (16, 128)
    """

    step: int = 6
    cell: int = 4
    n_scales: int = 4

    def detect(self, grey: np.ndarray) -> Regions:
        """List the regions of the whole grid.

        Parameters
        ----------
        grey : ndarray of shape (height, width)
            The image.

        Returns
        -------
        Regions
            The regions, finest scale first, each scale in row-major order.
        """
        shape = read_image(grey).shape
        centres, frames = [np.empty((0, 2), np.float32)], [np.empty((0, 2, 2), np.float32)]
        for size, rows, columns in self._iterate_scales(shape):
            scale = np.divide(shape, size)[::-1]
            offset = self.cell * (N_CELLS - 1) / 2 + 0.5
            points = np.empty((len(rows), len(columns), 2), np.float32)
            points[..., 0] = (columns + offset) * scale[0] - 0.5
            points[..., 1] = (rows[:, None] + offset) * scale[1] - 0.5
            frame = np.diag(scale * self.cell * N_CELLS / 2 / WINDOW).astype(np.float32)
            centres.append(points.reshape(-1, 2))
            frames.append(frame[None].repeat(len(centres[-1]), axis=0))
        return Regions(np.concatenate(centres), np.concatenate(frames))

    def extract(self, grey: np.ndarray, root: bool = True) -> tuple[Regions, np.ndarray]:
        """Compute the SIFT descriptors of the regions that are not flat.

        Parameters
        ----------
        grey : ndarray of shape (height, width)
            The image.
        root : bool, default=True
            Whether to compute RootSIFT.

        Returns
        -------
        regions : Regions
            The regions.
        descriptors : ndarray of shape (n_regions, 128), dtype float32
            Unit vectors, with the layout of ``describe``.
        """
        regions, cells = self.detect(grey), self.compute_cells(grey)
        histograms = gather_histograms(cells, np.arange(len(regions)))
        descriptors = to_descriptors(histograms, bool(root))
        mask = np.einsum("ij,ij->i", descriptors, descriptors) > 0
        return (regions, descriptors) if mask.all() else (regions[mask], descriptors[mask])

    def compute_cells(self, grey: np.ndarray) -> Cells:
        """Compute each cell histogram once, so that a descriptor takes 16 look-ups.

        Patches are ``step`` apart and their cells ``cell`` apart, so all cells lie on one lattice.

        Parameters
        ----------
        grey : ndarray of shape (height, width)
            The image.

        Returns
        -------
        Cells
            The cells of the regions of ``detect``.
        """
        pixels = read_image(grey).astype(np.float32)
        scales, pitch = list(self._iterate_scales(pixels.shape)), math.gcd(self.step, self.cell)
        kernel = (self.cell - np.abs(np.arange(1 - self.cell, self.cell))) / self.cell**2
        histograms: list[np.ndarray] = [np.empty((0, N_BINS), np.float32)]
        starts, strides = [np.arange(0)], [np.arange(0)]
        for size, rows, columns in scales:
            level = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)
            ys, xs = np.arange(rows[0], size[0], pitch), np.arange(columns[0], size[1], pitch)
            votes = _pool_rows(
                cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_REPLICATE), ys, kernel
            )
            offsets = np.add.outer((rows - ys[0]) * len(xs), columns - xs[0]).ravel() // pitch
            starts.append(sum(map(len, histograms)) + offsets)
            strides.append(np.full(len(offsets), self.cell // pitch * len(xs)))
            pooled = cv2.sepFilter2D(votes, -1, kernel, np.ones(1))
            histograms.append(pooled.take(xs, 1).reshape(-1, N_BINS))
        column_stride = int(self.cell // pitch)
        return Cells(np.vstack(histograms), np.hstack(starts), np.hstack(strides), column_stride)

    def _iterate_scales(
        self, shape: tuple[int, ...]
    ) -> Iterator[tuple[tuple, np.ndarray, np.ndarray]]:
        """Yield each scale's image shape, and the y and x centres of its top left cells."""
        validate_parameters(self)
        span = self.cell * (N_CELLS - 1)
        for scale in range(self.n_scales):
            size = tuple(round(length / 2 ** (scale / 2)) for length in shape)
            if min(size) > span:
                # The remainder is split between the two ends, which centres the grid.
                rows, columns = (
                    np.arange((length - span - 1) % self.step // 2, length - span, self.step)
                    for length in size
                )
                yield size, rows, columns


@compile_kernel
def _pool_rows(padded: np.ndarray, ys: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Bin the gradients by orientation, and filter them vertically with ``kernel`` at ``ys``."""
    real, uint, height, width = np.float32, np.uint64, len(padded) - 2, padded.shape[1] - 2
    magnitude, angle, radius = np.empty(width, real), np.empty(width, real), len(kernel) // 2
    votes, pooled = np.empty(width * N_BINS, real), np.zeros((len(ys), width * N_BINS), real)
    for y in range(ys[0] - radius, ys[-1] + radius + 1):
        reflected_y = min(abs(y), 2 * height - 2 - y)
        above, row, below = padded[reflected_y], padded[reflected_y + 1], padded[reflected_y + 2]
        for x in range(width):
            gx, gy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            magnitude[x], angle[x] = np.sqrt(gx * gx + gy * gy), compute_orientation(gx, gy)
        votes[:] = 0
        for x in range(width):  # interpolate linearly between the two nearest bins
            lower_bin = np.int32(angle[x])
            upper_vote = magnitude[x] * (angle[x] - real(lower_bin))
            votes[uint(x * N_BINS + (lower_bin & (N_BINS - 1)))] = magnitude[x] - upper_vote
            votes[uint(x * N_BINS + ((lower_bin + 1) & (N_BINS - 1)))] = upper_vote
        for i in range(len(ys)):
            if abs(y - ys[i]) <= radius:
                weight = real(kernel[y - ys[i] + radius])
                for k in range(len(votes)):
                    pooled[i, k] += weight * votes[k]
    return pooled.reshape(len(ys), width, N_BINS)


@compile_kernel
def gather_histograms(cells: Cells, patches: np.ndarray) -> np.ndarray:
    """Assemble the unnormalised SIFT descriptors of selected patches.

    Parameters
    ----------
    cells : Cells
        The result of ``DenseGrid.compute_cells``.
    patches : ndarray of shape (n_selected,)
        Patch indices.

    Returns
    -------
    ndarray of shape (n_selected, 128), dtype float32
        The histograms.
    """
    out = np.empty((len(patches), N_CELLS * N_CELLS * N_BINS), np.float32)
    for row, n in enumerate(patches):
        for i in range(N_CELLS):
            for j in range(N_CELLS):
                k = np.uint64(cells.starts[n] + i * cells.row_strides[n] + j * cells.column_stride)
                weight = _WEIGHTS[i] * _WEIGHTS[j]
                for b in range(N_BINS):
                    out[row, (i * N_CELLS + j) * N_BINS + b] = weight * cells.histograms[k, b]
    return out


@compile_kernel
def compute_contrasts(cells: Cells) -> np.ndarray:
    """Compute the L2 norm of each patch's unnormalised descriptor, without assembling it.

    Parameters
    ----------
    cells : Cells
        The result of ``DenseGrid.compute_cells``.

    Returns
    -------
    ndarray of shape (n_patches,), dtype float32
        The norms.
    """
    energies = np.zeros(len(cells.histograms), np.float32)
    for n in range(len(energies)):
        for b in range(N_BINS):
            energies[n] += cells.histograms[n, b] ** 2
    squared_norms = np.empty(len(cells.starts), np.float32)
    for n in range(len(squared_norms)):
        total = np.float32(0)
        for i in range(N_CELLS):
            for j in range(N_CELLS):
                k = np.uint64(cells.starts[n] + i * cells.row_strides[n] + j * cells.column_stride)
                total += (_WEIGHTS[i] * _WEIGHTS[j]) ** 2 * energies[k]
        squared_norms[n] = total
    return np.sqrt(squared_norms)
