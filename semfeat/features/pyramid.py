"""The Gaussian scale space of an image, and patches sampled from it (lesson 01)."""

from typing import NamedTuple

import numpy as np

from semfeat._utils.compilation import compile_kernel
from semfeat._utils.types import ImageLike
from semfeat.images.reading import read_image

SCALE_STEP = 2**0.5  # level n is blurred by sigma = SCALE_STEP ** n image pixels
KERNEL_RADIUS = 6  # of the widest blur; a constant lets the compiler unroll the loop
_INPUT_SIGMA = 0.5  # the blur that a sharp photograph is assumed to have already


class Pyramid(NamedTuple):
    """A Gaussian pyramid in one flat array, the form that compiled kernels accept.

    Every second level is halved in size, so a pixel of level n spans ``2 ** (n // 2)`` of the
    image's.

    Attributes
    ----------
    pixels : ndarray of shape (n_pixels,), dtype float32
        The concatenated levels.
    layout : ndarray of shape (n_levels, 3)
        Each level's offset in ``pixels``, height and width.
    """

    pixels: np.ndarray
    layout: np.ndarray

    def level(self, n: int) -> np.ndarray:
        """Get one level as an image.

        Parameters
        ----------
        n : int
            The level's index.

        Returns
        -------
        ndarray of shape (height, width), dtype float32
            A view of ``pixels``.
        """
        return get_level(self, range(len(self.layout))[n])


class Patch(NamedTuple):
    """A square grid of sample points in row-major order, with buffers for ``sample_patch``."""

    x: np.ndarray  # relative to the centre of the patch
    y: np.ndarray
    values: np.ndarray
    indices: np.ndarray  # of the pixel above and to the left of each point
    fractions: np.ndarray  # each point's x and y offset from that pixel
    neighbours: np.ndarray  # the values of the four pixels around each point


def build_pyramid(image: ImageLike | Pyramid) -> Pyramid:
    """Build the Gaussian pyramid of an image, down to a few pixels across.

    Parameters
    ----------
    image : path, ndarray, PIL.Image.Image or Pyramid
        The image. A pyramid is returned unchanged, so detection and description can share one.

    Returns
    -------
    Pyramid
        Levels with sigma = 1, √2, 2 and so on.

    Examples
    --------
    >>> pyramid = build_pyramid(np.zeros((32, 48), np.uint8))
    >>> [pyramid.level(n).shape for n in range(3)]
    [(32, 48), (32, 48), (16, 24)]
    """
    if isinstance(image, Pyramid):
        return image
    grey = read_image(image)
    height, width = grey.shape
    layout: list[tuple[int, int, int]] = []
    end = 0
    while not layout or max(height, width) >= 4:
        layout += [(end, height, width), (end + height * width, height, width)]
        end += 2 * height * width
        height, width = (height + 1) // 2, (width + 1) // 2
    # One row of padding lets sample_patch read below the last level, with zero weight.
    pyramid = Pyramid(np.empty(end + layout[-1][2] + 1, np.float32), np.array(layout))
    pyramid.pixels[end:] = 0
    _fill_levels(pyramid, grey.astype(np.float32, order="C"))
    return pyramid


@compile_kernel
def _fill_levels(pyramid: Pyramid, grey: np.ndarray) -> None:
    """Blur incrementally: in each octave's own pixels, sigma² goes from 1 to 2, and then to 4."""
    blurred = blur_image(grey, np.sqrt(1 - _INPUT_SIGMA**2))
    for n in range(len(pyramid.layout)):
        level, is_halved = get_level(pyramid, n), n > 0 and n % 2 == 0
        for i in range(level.shape[0]):
            for j in range(level.shape[1]):
                level[i, j] = blurred[2 * i, 2 * j] if is_halved else blurred[i, j]
        blurred = blur_image(level, SCALE_STEP if n % 2 else 1.0)


@compile_kernel
def get_level(pyramid: Pyramid, n: int) -> np.ndarray:
    """Get one level of a pyramid from compiled code, which cannot call ``Pyramid.level``.

    Parameters
    ----------
    pyramid : Pyramid
        The pyramid.
    n : int
        The level's index, which is not bounds-checked.

    Returns
    -------
    ndarray of shape (height, width), dtype float32
        A view of ``pyramid.pixels``.
    """
    start, height, width = pyramid.layout[n, 0], pyramid.layout[n, 1], pyramid.layout[n, 2]
    return pyramid.pixels[start : start + height * width].reshape(height, width)


@compile_kernel
def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a separable Gaussian filter, truncated at about 3 sigma, with replicated borders.

    Parameters
    ----------
    image : ndarray of shape (height, width), dtype float32
        The image.
    sigma : float
        The standard deviation in pixels, in (0, 2].

    Returns
    -------
    ndarray of shape (height, width), dtype float32
        The filtered image.
    """
    weights, uint, radius = np.empty(KERNEL_RADIUS + 1, np.float32), np.uint64, KERNEL_RADIUS
    total = -1.0
    for k in range(radius + 1):
        weights[k] = np.exp(-0.5 * (k / sigma) ** 2) if k < 3 * sigma + 0.5 else 0
        total += 2 * weights[k]
    for k in range(radius + 1):
        weights[k] /= total

    height, width = image.shape
    blurred, row = np.empty((height, width), np.float32), np.empty(width + 2 * radius, np.float32)
    for i in range(height):
        for j in range(width):  # vertical pass
            value = weights[0] * image[i, j]
            for k in range(1, radius + 1):
                above, below = uint(max(i - k, 0)), uint(min(i + k, height - 1))
                value += weights[k] * (image[above, j] + image[below, j])
            row[j + radius] = value
        for k in range(radius):
            row[k], row[width + radius + k] = row[radius], row[width + radius - 1]
        for j in range(width):  # horizontal pass
            value = weights[0] * row[j + radius]
            for k in range(1, radius + 1):
                value += weights[k] * (row[uint(j + radius - k)] + row[uint(j + radius + k)])
            blurred[i, j] = value
    return blurred


@compile_kernel
def level_for(pyramid: Pyramid, sigma: float) -> int:
    """Select the level whose blur is nearest to a scale.

    Parameters
    ----------
    pyramid : Pyramid
        The pyramid.
    sigma : float
        The scale, in image pixels.

    Returns
    -------
    int
        The level's index.

    Examples
    --------
    >>> level_for(build_pyramid(np.zeros((32, 32), np.uint8)), 4.0)
    4
    """
    return min(int(2 * np.log2(max(sigma, 1.0)) + 0.5), len(pyramid.layout) - 1)


def allocate_patch(size: int, spacing: float) -> Patch:
    """Allocate a sampling grid.

    Parameters
    ----------
    size : int
        The number of points along each side.
    spacing : float
        The distance between adjacent points.

    Returns
    -------
    Patch
        The grid, with uninitialised buffers.
    """
    ticks = ((np.arange(size) - (size - 1) / 2) * spacing).astype(np.float32)
    x, y = np.tile(ticks, size), np.repeat(ticks, size)
    buffers = np.empty(len(x), np.uint32), np.empty_like([x, y]), np.empty(4 * len(x), np.float32)
    return Patch(x, y, np.empty_like(x), *buffers)


@compile_kernel
def sample_patch(
    pyramid: Pyramid,
    level: int,
    centre: tuple[float, float],
    frame: tuple[float, float, float, float],
    patch: Patch,
) -> None:
    """Interpolate a level bilinearly at ``centre + frame @ (x, y)``, with replicated borders.

    Parameters
    ----------
    pyramid : Pyramid
        The pyramid.
    level : int
        The level's index.
    centre : tuple of float
        The x and y coordinates, in image pixels.
    frame : tuple of float
        A 2 × 2 matrix in row-major order.
    patch : Patch
        The grid. Its ``values`` receive the result.
    """
    real, uint = np.float32, np.uint64  # single precision and unsigned indices vectorise best
    layout, scale = pyramid.layout, 1 / (1 << (level // 2))
    start, height, width = layout[level, 0], layout[level, 1], layout[level, 2]
    x, y = real(centre[0] * scale), real(centre[1] * scale)
    a, b = real(frame[0] * scale), real(frame[1] * scale)
    c, d = real(frame[2] * scale), real(frame[3] * scale)
    # The gather has a separate loop, so that the first and the last loop vectorise.
    for n in range(len(patch.x)):
        u = min(max(x + a * patch.x[n] + b * patch.y[n], real(0)), real(width - 1))
        v = min(max(y + c * patch.x[n] + d * patch.y[n], real(0)), real(height - 1))
        left, top = np.int32(u), np.int32(v)
        patch.indices[n] = start + top * width + left
        patch.fractions[0, n], patch.fractions[1, n] = u - real(left), v - real(top)
    pixels, neighbours, dx, dy = pyramid.pixels, patch.neighbours, uint(1), uint(width)
    for n in range(len(patch.x)):
        index = uint(patch.indices[n])
        corners = pixels[index], pixels[index + dx], pixels[index + dy], pixels[index + dy + dx]
        for k in range(4):
            neighbours[4 * n + k] = corners[k]
    for n in range(len(patch.x)):
        k, fraction = 4 * n, patch.fractions[0, n]
        upper = neighbours[k] + fraction * (neighbours[k + 1] - neighbours[k])
        lower = neighbours[k + 2] + fraction * (neighbours[k + 3] - neighbours[k + 2])
        patch.values[n] = upper + patch.fractions[1, n] * (lower - upper)


@compile_kernel
def interpolate_peak(before: float, middle: float, after: float) -> float:
    """Locate the maximum of the parabola through three evenly spaced values.

    Parameters
    ----------
    before, middle, after : float
        The values at -1, 0 and 1.

    Returns
    -------
    float
        The position of the maximum, clipped to [-1, 1].
    """
    return min(max(0.5 * (after - before) / max(2 * middle - before - after, 1e-9), -1.0), 1.0)
