"""Map 16-bit, floating-point and other deep samples to 8 bits."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

# The sample values that map to 0 and to 255.
type IntensityRange = tuple[float, float]

_WHITE_LEVELS = (1, *(2**bits - 1 for bits in range(8, 17)))
_FLOAT_TOLERANCE = 0.05  # resampling filters overshoot a nominal range by about this fraction
_SAMPLE_SIDE = 256  # statistics use a lattice of at least this many pixels squared
_PIXEL_TAIL, _IMAGE_TAIL = 0.001, 0.05  # the fraction at each end that can be outliers
_CHUNK_SIZE = 2**20


def compute_intensity_range(samples: np.ndarray) -> IntensityRange | None:
    """Compute the robust intensity range of one image.

    The result is the nominal range of a bit depth if the inliers span at least half of it, and
    otherwise the inliers' minimum and maximum.

    Parameters
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        Sample values. Masked and non-finite values are ignored.

    Returns
    -------
    tuple of float or None
        The black and white levels, or None if the image is constant.
    """
    step = max(math.isqrt(samples.shape[0] * samples.shape[1]) // _SAMPLE_SIDE, 1)
    values = np.ma.masked_invalid(samples[::step, ::step]).compressed().astype(float)
    if values.size == 0 or values.min() == values.max():
        return None
    # Data that was converted from 8 bits maps back exactly, however low its contrast.
    for white in (65535.0,) if samples.itemsize == 2 else (1.0, 255.0):
        nearest_levels = (values.clip(0, white) * (255 / white)).round() * (white / 255)
        if np.allclose(values, nearest_levels, rtol=1e-6, atol=0):
            return 0.0, white
    # A fill or saturation value is an extreme that can cover any area, so quantiles omit both.
    interior = values[(values > values.min()) & (values < values.max())]
    low, high = np.quantile(interior, [_PIXEL_TAIL, 1 - _PIXEL_TAIL]) if interior.size else (0, 0)
    low, high = _find_inlier_range(values, low, high)
    tolerance = _FLOAT_TOLERANCE * (samples.dtype.kind == "f")
    white = _get_white_level(high / (1 + tolerance))
    is_nominal = low >= -tolerance * white and white / 2 <= high - low <= white * (
        1 + 2 * tolerance
    )
    return (0.0, white) if is_nominal else (low, high)


def merge_intensity_ranges(ranges: Sequence[IntensityRange]) -> IntensityRange:
    """Compute one range that covers the ranges of a collection's images, except outliers.

    Parameters
    ----------
    ranges : sequence of tuple of float
        The black and white levels of at least one image.

    Returns
    -------
    tuple of float
        The black and white levels of the collection.
    """
    median_range = sorted(ranges, key=max)[len(ranges) // 2]
    levels = np.array([levels for levels in ranges if _have_same_units(levels, median_range)])
    low = np.quantile(levels[:, 0], _IMAGE_TAIL, method="nearest")
    high = np.quantile(levels[:, 1], 1 - _IMAGE_TAIL, method="nearest")
    return _find_inlier_range(levels, low, high)


def scale_to_uint8(samples: np.ndarray, intensity_range: IntensityRange | None) -> np.ndarray:
    """Map samples linearly to 8 bits. Samples of type uint8 are returned unchanged.

    Parameters
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        Sample values. NaN maps to 0.
    intensity_range : tuple of float or None
        The collection's black and white levels. The image's own range applies if this is None,
        or if one of the two lies within [-1, 1] and the other reaches 255.

    Returns
    -------
    ndarray of uint8
        An array of the same shape.
    """
    if samples.dtype == np.uint8:
        return np.asarray(samples)
    image_range = compute_intensity_range(samples) or _get_nominal_range(samples)
    if intensity_range is None or not _have_same_units(image_range, intensity_range):
        intensity_range = image_range
    return _scale_linearly(samples, *intensity_range)


def scale_coverage(samples: np.ndarray) -> np.ndarray:
    """Map alpha or ink coverage to 8 bits by its bit depth, with no contrast stretch.

    Parameters
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        Coverage values.

    Returns
    -------
    ndarray of uint8
        A contiguous array of the same shape.
    """
    if samples.dtype == np.uint8:
        return np.ascontiguousarray(samples)
    return _scale_linearly(samples, *_get_nominal_range(samples))


def iterate_row_slices(image: np.ndarray) -> Iterator[slice]:
    """Split an image's rows into chunks, which bounds the size of temporary arrays.

    Parameters
    ----------
    image : ndarray of shape (height, width, ...)
        The image.

    Yields
    ------
    slice
        Consecutive rows that contain about a million pixels.
    """
    row_count = _CHUNK_SIZE // image.shape[1] + 1
    for start in range(0, len(image), row_count):
        yield slice(start, start + row_count)


def _find_inlier_range(values: np.ndarray, low: float, high: float) -> IntensityRange:
    """Return the extremes of the values that lie within ``high - low`` of [low, high]."""
    if low < high:
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(values.min()), float(values.max())


def _get_white_level(maximum: float) -> float:
    """Return the lowest nominal white level that is at least ``maximum``, or else the highest."""
    return float(next((level for level in _WHITE_LEVELS if maximum <= level), _WHITE_LEVELS[-1]))


def _get_nominal_range(samples: np.ndarray) -> IntensityRange:
    """Return the range of the smallest bit depth that holds the samples."""
    values = np.ma.filled(samples, 0)
    maximum = float(values.max(where=np.isfinite(values), initial=0))
    return 0.0, _get_white_level(maximum / (1 + _FLOAT_TOLERANCE * (samples.dtype.kind == "f")))


def _have_same_units(first: IntensityRange, second: IntensityRange) -> bool:
    """Return False if one range is normalised to [-1, 1] and the other is in sensor counts."""
    smaller, larger = sorted(np.abs([first, second]).max(axis=1))
    return bool(smaller > 1 + _FLOAT_TOLERANCE or larger < 255)


@np.errstate(over="ignore")  # a fill value can be the largest float
def _scale_linearly(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map [black, white] to [0, 255], clipping values outside it."""
    scaled = np.empty(samples.shape, np.uint8)
    for rows in iterate_row_slices(samples):
        values = np.array(samples[rows], np.promote_types(samples.dtype, np.float32))
        values -= black
        values *= 255 / (white - black)
        scaled[rows] = np.fmax(values, 0, out=values).clip(0, 255, out=values).round(out=values)
    return scaled
