"""An image as a grid of square cells, divided into overlapping tiles of bounded size."""

import math
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from semfeat._utils.types import ImageLike
from semfeat.features.regions import Regions
from semfeat.images.intensity import IntensityRange
from semfeat.images.reading import read_reduced

CELL_SIDE = 14  # pixels: one patch of the default network
_TILE_SIDE = 32  # cells
_MIN_OVERLAP = 8  # cells that adjacent tiles share

type Window = tuple[slice, slice]  # rows and columns of cells


def read_cells(
    image: ImageLike, max_side: int | None, intensity_range: IntensityRange | None
) -> tuple[np.ndarray, tuple[int, int]]:
    """Read an image at its own aspect ratio, resized to a whole number of cells.

    An image that is smaller than a tile is enlarged, so that its map is as detailed as any other.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    max_side : int or None
        The maximum working height and width. None keeps the full resolution.
    intensity_range : tuple of float or None
        The black and white levels of samples deeper than 8 bits.

    Returns
    -------
    rgb : ndarray of shape (n_rows * CELL_SIDE, n_columns * CELL_SIDE, 3), dtype uint8
        The working pixels.
    shape : tuple of int
        The height and width of the upright original.
    """
    rgb, shape = read_reduced(image, max_side, True, intensity_range)
    zoom = max(1, min(_TILE_SIDE * CELL_SIDE, max_side or math.inf) / max(rgb.shape[:2]))
    size = [CELL_SIDE * max(1, round(side * zoom / CELL_SIDE)) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC), shape


def split_into_tiles(rgb: np.ndarray) -> list[tuple[Window, np.ndarray]]:
    """Cover an image with overlapping tiles of at most 32 × 32 cells.

    Parameters
    ----------
    rgb : ndarray of shape (height, width, 3)
        The working pixels, from :func:`read_cells`.

    Returns
    -------
    list of (Window, ndarray)
        The cells that each tile covers, and a view of its pixels.
    """

    def split_axis(pixel_count: int) -> list[slice]:
        last_start = max(0, pixel_count // CELL_SIDE - _TILE_SIDE)
        tile_count = 1 + math.ceil(last_start / (_TILE_SIDE - _MIN_OVERLAP))
        starts = np.linspace(0, last_start, tile_count).round().astype(int).tolist()
        return [slice(start, start + _TILE_SIDE) for start in starts]

    def to_pixels(cells: slice) -> slice:
        return slice(cells.start * CELL_SIDE, cells.stop * CELL_SIDE)

    windows = product(split_axis(rgb.shape[0]), split_axis(rgb.shape[1]))
    return [
        ((rows, columns), rgb[to_pixels(rows), to_pixels(columns)]) for rows, columns in windows
    ]


def flatten_grid(grid: np.ndarray, image_shape: tuple[int, ...]) -> tuple[Regions, np.ndarray]:
    """List the cells of a grid of descriptors that covers an image.

    Parameters
    ----------
    grid : ndarray of shape (n_rows, n_columns, n_features)
        The descriptors.
    image_shape : tuple of int
        The height and width of the image.

    Returns
    -------
    regions : Regions
        The cells, row by row, in the image's coordinates.
    descriptors : ndarray of shape (n_regions, n_features)
        Their descriptors.
    """
    regions = _make_cell_regions(grid.shape[:2], image_shape)[:]  # a copy
    return regions, grid.reshape(len(regions), -1)


@lru_cache(maxsize=64)
def _make_cell_regions(grid_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> Regions:
    """Return the cells of a grid, row by row, in the coordinates of an image."""
    centres = np.indices(grid_shape).reshape(2, -1)[::-1].T
    regions = Regions(centres, np.tile(np.eye(2) / 3, (len(centres), 1, 1)))
    return regions.resized(grid_shape, image_shape)
