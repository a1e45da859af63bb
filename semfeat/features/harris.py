"""The Harris-affine detector (Mikolajczyk and Schmid, 2004; lesson 01)."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from semfeat._utils.compilation import compile_kernel
from semfeat.features.adaptation import adapt
from semfeat.features.picture import Picture
from semfeat.features.pyramid import (
    KERNEL_RADIUS,
    SCALE_STEP,
    Pyramid,
    blur_image,
    build_pyramid,
    get_level,
    interpolate_peak,
)
from semfeat.features.regions import Regions
from semfeat.features.sift import describe
from semfeat.features.validation import validate_parameters

_ALPHA = 0.04  # the weight of the trace in the Harris measure
_REGION_RADIUS = 2.0  # in units of the region's scale
_MARGIN = 2  # pixels at the border of each level that are not searched
# A level is processed in horizontal tiles that fit the CPU cache, which overlap by _HALO rows.
_TILE_PIXELS, _HALO = 120_000, KERNEL_RADIUS + 1


@dataclass(eq=False, repr=False)
class HarrisAffine(BaseEstimator):
    """Detector of corners, each with a characteristic scale and an affine-adapted ellipse.

    Parameters
    ----------
    threshold : float, default=2.0
        The minimum fourth root of the Harris measure. Its unit is that of a gradient: grey levels
        per derivative scale.
    max_regions : int or None, default=None
        The maximum number of regions. The strongest are retained.
    max_rounds : int, default=10
        The maximum number of shape adaptation iterations. With 0 the regions stay circular, which
        is the Harris-Laplace detector.

    Examples
    --------
    >>> y, x = np.mgrid[:64, :64]
    >>> blob = np.uint8(250 * np.exp(-((x - 30) ** 2 + (y - 26) ** 2) / 32))
    >>> HarrisAffine(max_regions=1).detect(blob).centres.round().tolist()
    [[30.0, 26.0]]
    """

    threshold: float = 2.0
    max_regions: int | None = None
    max_rounds: int = 10
    storage = np.uint8

    def cache_key(self) -> object:
        """Get the parameters that determine the result of ``find``.

        Returns
        -------
        dict
            The detector's parameters.
        """
        return vars(self)

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """Detect regions and compute their SIFT descriptors.

        Parameters
        ----------
        picture : Picture
            The image.
        root : bool
            Whether to compute RootSIFT.

        Returns
        -------
        regions : Regions
            The regions, in the coordinates of ``picture.grey``.
        descriptors : ndarray of shape (n_regions, 128)
            One row per region.
        """
        regions = self.detect(picture.pyramid)
        return regions, describe(picture.pyramid, regions, root)

    def detect(self, grey: np.ndarray | Pyramid) -> Regions:
        """Detect the regions of an image.

        Parameters
        ----------
        grey : ndarray of shape (height, width), or Pyramid
            The image.

        Returns
        -------
        Regions
            The regions, strongest first.
        """
        validate_parameters(self, max_rounds=0)
        pyramid = build_pyramid(grey)
        corners = _find_corners(pyramid, float(self.threshold) ** 4)
        corners = corners[np.argsort(-corners[:, 3], kind="stable")]
        x, y, a, c, d = adapt(pyramid, corners, self.max_rounds, self.max_regions or len(corners)).T
        return Regions(np.column_stack([x, y]), _REGION_RADIUS * np.column_stack([a, 0 * a, c, d]))


@compile_kernel
def cornerness(pyramid: Pyramid, level: int) -> np.ndarray:
    """Compute the Harris measure det(M) - 0.04 trace(M)² of the second-moment matrix M.

    Parameters
    ----------
    pyramid : Pyramid
        The image's scale space.
    level : int
        The level of the derivative scale. The integration scale is that of the next level.

    Returns
    -------
    ndarray of shape (height, width), dtype float32
        The measure at each pixel of the level.

    Examples
    --------
    >>> image = np.zeros((32, 32), np.uint8)
    >>> image[16:, 16:] = 255
    >>> response = cornerness(build_pyramid(image), 0)
    >>> bool(response[16, 16] > 0 > response[26, 16])  # a corner, and an edge
    True
    """
    sigma = SCALE_STEP if level % 2 else 1.0  # in the level's own pixels
    image, window_sigma = get_level(pyramid, level), SCALE_STEP * sigma
    height, width = image.shape
    response = np.empty((height, width), np.float32)
    row_count = max(_TILE_PIXELS // width, 8 * _HALO)
    for top in range(0, height, row_count):
        start = max(top - _HALO, 0)
        products = _compute_gradient_products(image[start : top + row_count + _HALO], sigma)
        xx, xy = blur_image(products[0], window_sigma), blur_image(products[1], window_sigma)
        yy = blur_image(products[2], window_sigma)
        for i in range(top, min(top + row_count, height)):
            for j in range(width):
                a, b, c = xx[i - start, j], xy[i - start, j], yy[i - start, j]
                response[i, j] = a * c - b * b - np.float32(_ALPHA) * (a + c) * (a + c)
    return response


@compile_kernel
def _compute_gradient_products(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the scale-normalised gx², gx gy and gy², with zeros on the border."""
    height, width = image.shape
    products = np.zeros((3, height, width), np.float32)
    scale = np.float32(sigma / 2)
    for i in range(height - 2):
        for j in range(width - 2):
            gx = scale * (image[i + 1, j + 2] - image[i + 1, j])
            gy = scale * (image[i + 2, j + 1] - image[i, j + 1])
            products[0, i + 1, j + 1] = gx * gx
            products[1, i + 1, j + 1] = gx * gy
            products[2, i + 1, j + 1] = gy * gy
    return products


@compile_kernel
def _find_corners(pyramid: Pyramid, min_response: float) -> np.ndarray:
    """Return the x, y, sigma and Harris measure of the corners of all levels."""
    corners, count = np.empty((len(pyramid.pixels) // 4 + 1, 4)), 0  # maxima are never adjacent
    for level in range(len(pyramid.layout) - 3):
        if min(pyramid.layout[level, 1], pyramid.layout[level, 2]) > 2 * _MARGIN:
            count += _find_level_corners(pyramid, level, min_response, corners[count:])
    return corners[:count]


@compile_kernel
def _find_level_corners(pyramid: Pyramid, level: int, min_response: float, out: np.ndarray) -> int:
    """Write the level's local maxima whose Laplacian peaks in scale, and return their number."""
    response = cornerness(pyramid, level)
    height, width = response.shape
    thresholds, count = np.empty(width, np.float32), 0
    for i in range(_MARGIN, height - _MARGIN):
        above, row, below = response[i - 1], response[i], response[i + 1]
        for j in range(width - 2):
            left = max(above[j], row[j], below[j])
            right = max(above[j + 2], row[j + 2], below[j + 2])
            thresholds[j + 1] = max(
                left, right, above[j + 1], below[j + 1], np.float32(min_response)
            )
        for j in range(_MARGIN, width - _MARGIN):
            if row[j] <= thresholds[j]:
                continue
            x = (j + interpolate_peak(row[j - 1], row[j], row[j + 1])) * (1 << (level // 2))
            y = (i + interpolate_peak(above[j], row[j], below[j])) * (1 << (level // 2))
            for n in (level + 1, level, level + 2):  # the integration scale, or an adjacent one
                finer = laplacian(pyramid, max(n - 1, 0), x, y)
                middle, coarser = laplacian(pyramid, n, x, y), laplacian(pyramid, n + 1, x, y)
                if middle > finer and middle > coarser:
                    out[count, 0], out[count, 1], out[count, 3] = x, y, row[j]
                    out[count, 2] = SCALE_STEP ** (n + interpolate_peak(finer, middle, coarser))
                    count += 1
                    break
    return count


@compile_kernel
def laplacian(pyramid: Pyramid, level: int, x: float, y: float) -> float:
    """Interpolate the scale-normalised Laplacian, sigma² abs(Lxx + Lyy), at a point.

    Parameters
    ----------
    pyramid : Pyramid
        The image's scale space.
    level : int
        The level's index.
    x, y : float
        The point, in image pixels.

    Returns
    -------
    float
        The value. It is infinite on a level under 4 pixels across, so no peak is accepted nearby.

    Examples
    --------
    >>> y, x = np.mgrid[-32:33, -32:33]
    >>> blob = build_pyramid(np.uint8(250 * np.exp(-(x**2 + y**2) / (2 * 4**2))))
    >>> max(range(7), key=lambda level: laplacian(blob, level, 32.0, 32.0))  # sigma = 4
    4
    """
    layout, pixels, scale = pyramid.layout, pyramid.pixels, 1 / (1 << (level // 2))
    start, height, width = layout[level, 0], layout[level, 1], layout[level, 2]
    if min(height, width) < 4:
        return np.inf
    u, v = min(max(x * scale, 1), width - 2.01), min(max(y * scale, 1), height - 2.01)
    total = 0.0
    for i in range(int(v), int(v) + 2):
        for j in range(int(u), int(u) + 2):
            k = start + i * width + j
            neighbour_sum = pixels[k - 1] + pixels[k + 1] + pixels[k - width] + pixels[k + width]
            total += (1 - abs(u - j)) * (1 - abs(v - i)) * (neighbour_sum - 4 * pixels[k])
    return (1 + level % 2) * abs(total)
