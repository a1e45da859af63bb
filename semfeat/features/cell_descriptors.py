"""The colour and the texture of every cell of an image: the offline sources of ``ImageTopics``."""

import math
from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from semfeat._utils.compilation import compile_kernel
from semfeat.features.picture import Picture
from semfeat.features.regions import Regions
from semfeat.features.tiles import CELL_SIDE, flatten_grid

_SCALE_COUNT = 4
_NOISE_LEVEL = 0.5  # grey levels, added to a filter's response before its logarithm is taken


@dataclass(eq=False, repr=False)
class _CellSource(BaseEstimator):
    """A source with one descriptor for each cell."""

    blur: float = 0
    storage = np.float32

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """Return the cells, row by row, and their descriptors."""
        size = [max(1, round(side / CELL_SIDE)) for side in picture.grey.shape[::-1]]
        key = type(self).__name__
        grid = picture.get_or_compute(key, lambda: self._describe_cells(picture, size))
        if check_scalar(self.blur, "blur", Real, min_val=0, max_val=100):
            grid = cv2.GaussianBlur(grid, (0, 0), self.blur)
        return flatten_grid(grid, picture.grey.shape)


class CellColours(_CellSource):
    """The mean CIELAB colour of each cell of 14 × 14 pixels. A grey image has lightness alone.

    Parameters
    ----------
    blur : float, default=0
        The standard deviation, in cells, of a Gaussian that averages over a cell's surroundings.

    Examples
    --------
    >>> import semfeat as sf
    >>> sf.ImageTopics(encoder=[sf.CellColours()])
    ImageTopics(encoder=[CellColours()])
    """

    def cache_key(self) -> None:
        """Decline the cache, since computing the descriptors is as fast as reading them."""

    def _describe_cells(self, picture: Picture, size: list[int]) -> np.ndarray:
        """Return an array of shape (n_rows, n_columns, 3)."""
        rgb = cv2.resize(picture.rgb, size, interpolation=cv2.INTER_AREA) / np.float32(255)
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)


class CellTextures(_CellSource):
    """The response of each cell of 14 × 14 pixels to edge and spot filters, at four scales.

    Each scale gives the logarithm of its mean response, and of each filter's share of that mean.

    Parameters
    ----------
    blur : float, default=0
        The standard deviation, in cells, of a Gaussian that averages over a cell's surroundings.

    Examples
    --------
    >>> import semfeat as sf
    >>> sf.ImageTopics(encoder=[sf.CellTextures(blur=2)])
    ImageTopics(encoder=[CellTextures(blur=2)])
    """

    def cache_key(self) -> None:
        """Decline the cache, since computing the descriptors is as fast as reading them."""

    def _describe_cells(self, picture: Picture, size: list[int]) -> np.ndarray:
        """Return an array of shape (n_rows, n_columns, 28)."""
        level: np.ndarray = picture.grey.astype(np.float32)
        parts = []
        for _ in range(_SCALE_COUNT):
            padded = cv2.copyMakeBorder(level, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
            rows = _pool_filter_rows(padded, size[1]).reshape(-1, level.shape[1])
            pooled = cv2.resize(rows, (size[0], len(rows)), interpolation=cv2.INTER_AREA)
            pooled = pooled.reshape(size[1], -1, size[0]).swapaxes(1, 2)
            responses = cv2.GaussianBlur(pooled, (3, 3), 0.5) + _NOISE_LEVEL
            mean = responses.mean(axis=2, keepdims=True)
            parts += [np.log(mean) / 2, np.log(responses / mean)]
            level = cv2.pyrDown(level)
        return np.dstack(parts)


@compile_kernel
def _pool_filter_rows(padded: np.ndarray, row_count: int) -> np.ndarray:
    """Return (row_count, 6, width) area means of four Sobel edges and two Laplacian spots."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    sums, responses = np.zeros((row_count, 6, width), np.float32), np.empty((6, width), np.float32)
    two, eighth, diagonal = np.float32(2), np.float32(1 / 8), np.float32(0.5**0.5)
    for y in range(height):
        a, b, c = padded[y], padded[y + 1], padded[y + 2]
        for x in range(width):
            gx = (a[x + 2] - a[x] + two * (b[x + 2] - b[x]) + c[x + 2] - c[x]) * eighth
            gy = (c[x] - a[x] + two * (c[x + 1] - a[x + 1]) + c[x + 2] - a[x + 2]) * eighth
            laplacian = (a[x + 1] + c[x + 1] + b[x] + b[x + 2]) / two - two * b[x + 1]
            responses[0, x], responses[1, x] = abs(gx), abs(gy)
            responses[2, x], responses[3, x] = abs(gx + gy) * diagonal, abs(gx - gy) * diagonal
            responses[4, x] = max(laplacian, np.float32(0))
            responses[5, x] = max(-laplacian, np.float32(0))
        top, bottom = y * row_count / height, (y + 1) * row_count / height
        for row in range(int(top), min(math.ceil(bottom), row_count)):
            overlap = np.float32(min(bottom, row + 1) - max(top, row))
            for channel in range(6):
                for x in range(width):
                    sums[row, channel, x] += overlap * responses[channel, x]
    return sums
