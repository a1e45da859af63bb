"""Operations on 8-bit grey and RGB arrays: conversion, orientation, resizing and compositing."""

import cv2
import numpy as np
from PIL import Image

from semfeat._utils.compilation import compile_kernel
from semfeat._utils.errors import ImageError
from semfeat.images.intensity import iterate_row_slices

# uint8 grey (H, W) or RGB (H, W, 3), and uint8 alpha (H, W) unless the image is opaque.
type Layers = tuple[np.ndarray, np.ndarray | None]

MAX_PIXELS = 120_000_000
_MIN_PALE_LEVEL = 190  # grey levels from here up have too little contrast with white


def check_size(width: float, height: float, band_count: int = 1) -> None:
    """Raise ``ImageError`` if an image has more than ``MAX_PIXELS`` samples.

    Parameters
    ----------
    width, height : float
        The size in pixels.
    band_count : int, default=1
        The number of bands that count towards the limit.
    """
    if width * height * band_count > MAX_PIXELS:
        bands = f" in its {band_count} bands" if band_count > 1 else ""
        limit = f"{MAX_PIXELS // 10**6} megapixels{bands}"
        raise ImageError(f"it has more than {limit}; save a smaller copy")


def to_grey(rgb: np.ndarray) -> np.ndarray:
    """Convert RGB to ITU-R BT.601 luma, exactly as ``read_image`` does.

    Parameters
    ----------
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The colour image. A grey image, of shape (height, width), is returned unchanged.

    Returns
    -------
    ndarray of shape (height, width), dtype uint8
        The grey image.

    Examples
    --------
    >>> to_grey(np.array([[[255, 0, 0], [255, 255, 255]]], np.uint8)).tolist()
    [[76, 255]]
    """
    if rgb.ndim == 2:
        return rgb
    return _convert_to_luma(np.require(rgb, None, ["C", "W"]).ravel()).reshape(rgb.shape[:2])


def match_luma(rgb: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Shift each pixel's channels until ``to_grey`` of the result equals ``grey``.

    Parameters
    ----------
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The colour image.
    grey : ndarray of shape (height, width), dtype uint8
        The target luma.

    Returns
    -------
    ndarray of shape (height, width, 3), dtype uint8
        The adjusted copy of ``rgb``.
    """
    return _shift_colours(rgb.flatten(), grey.flatten()).reshape(rgb.shape)


def downscale_image(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Downscale by area averaging, rounding so that the operation commutes with ``to_grey``.

    Parameters
    ----------
    pixels : ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The image.
    size : tuple of int
        The output width and height.

    Returns
    -------
    ndarray of uint8
        The resized image.
    """
    resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if pixels.ndim == 2:
        return resized
    return match_luma(resized, downscale_image(to_grey(pixels), size))


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate and flip an image as an EXIF or TIFF orientation tag specifies.

    Parameters
    ----------
    pixels : ndarray of shape (height, width, ...)
        The stored image.
    orientation : int
        The tag's value, from 1 to 8. Other values have no effect.

    Returns
    -------
    ndarray
        The upright image, contiguous and writeable.
    """
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return np.require(pixels[::row_step, ::column_step], requirements=["C", "W"])


def composite_on_white(pixels: np.ndarray, alpha: np.ndarray | None, colour: bool) -> np.ndarray:
    """Composite an image on white, inverting connected components that would be invisible.

    Parameters
    ----------
    pixels : ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The foreground.
    alpha : ndarray of shape (height, width), dtype uint8, or None
        Its opacity.
    colour : bool
        Whether to keep the colour of an RGB foreground.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The opaque image.
    """
    if alpha is None:
        return np.ascontiguousarray(pixels if colour else to_grey(pixels))
    grey = _composite_grey(to_grey(pixels), alpha)
    if pixels.ndim == 2 or not colour:
        return grey
    rgb = np.empty(pixels.shape, np.uint8)
    for rows in iterate_row_slices(rgb):
        rgb[rows] = match_luma(_blend_with_white(pixels[rows], alpha[rows]), grey[rows])
    return rgb


def collapse_grey_channels(pixels: np.ndarray) -> np.ndarray:
    """Reduce an RGB image to one channel if all three are equal.

    Parameters
    ----------
    pixels : ndarray of shape (height, width) or (height, width, 3)
        The image.

    Returns
    -------
    ndarray
        Its first channel, or else ``pixels`` itself.
    """
    if pixels.ndim == 3 and all(np.array_equal(pixels[..., 0], pixels[..., n]) for n in (1, 2)):
        return pixels[..., 0].copy()
    return pixels


@compile_kernel
def _compute_luma(channels: np.ndarray, index: int) -> np.uint32:
    """Return the luma of pixel ``index`` of interleaved RGB, in Pillow's fixed-point arithmetic."""
    red, green, blue = channels[3 * index], channels[3 * index + 1], channels[3 * index + 2]
    return np.uint32(19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16


@compile_kernel
def _convert_to_luma(channels: np.ndarray) -> np.ndarray:
    """Return the luma of every pixel of interleaved RGB."""
    grey = np.empty(len(channels) // 3, np.uint8)
    for index in range(len(grey)):
        grey[index] = _compute_luma(channels, index)
    return grey


@compile_kernel
def _shift_colours(channels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Do the work of ``match_luma`` on interleaved RGB, in place."""
    for index in range(len(grey)):
        while grey[index] != _compute_luma(channels, index):  # repeats if a channel saturates
            error = np.int64(grey[index]) - np.int64(_compute_luma(channels, index))
            for channel in range(3 * index, 3 * index + 3):
                channels[channel] = min(max(channels[channel] + error, 0), 255)
    return channels


def _blend_with_white(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Alpha-blend grey or RGB pixels with a white background."""
    foreground = Image.fromarray(pixels)
    background = Image.new(foreground.mode, foreground.size, "white")
    background.paste(foreground, mask=Image.fromarray(alpha))
    return np.array(background)


def _composite_grey(grey: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend grey pixels with white, inverting each component that has only pale pixels."""
    blended, mean_alpha = _blend_with_white(grey, alpha), cv2.mean(alpha)[0]
    if mean_alpha > 0.9 * 255 or grey.max() < _MIN_PALE_LEVEL:  # nearly opaque, or dark ink
        return blended
    component_count, components = cv2.connectedComponents(alpha)
    components = components.astype(np.int32, copy=False)
    is_pale, is_invisible = np.arange(component_count) > 0, grey >= _MIN_PALE_LEVEL
    for rows in iterate_row_slices(grey):
        is_pale[components[rows][blended[rows] < _MIN_PALE_LEVEL]] = False
    is_invisible &= is_pale[components]
    del components
    # A small total is the residue that background removal leaves around an object.
    if alpha.sum(where=is_invisible) <= 0.02 * mean_alpha * alpha.size:
        return blended
    return _blend_with_white(np.where(is_invisible, 255 - grey, grey), alpha)
