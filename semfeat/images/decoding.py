"""Convert arrays and Pillow images of any depth and colour space to 8-bit sRGB and alpha."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import Image

from semfeat._utils.errors import ImageError
from semfeat.images.intensity import IntensityRange, scale_coverage, scale_to_uint8
from semfeat.images.pixels import Layers, check_size, match_luma
from semfeat.images.profiles import convert_to_srgb, find_profile, get_srgb_transform

_WARNINGS_LOCK = threading.Lock()  # all threads share one list of warning filters


@contextmanager
def override_pillow_size_limit() -> Iterator[None]:
    """Apply ``MAX_PIXELS`` in place of Pillow's size limit while a header is parsed.

    docs/images.md promises 120 megapixels. Pillow warns from 89, and its limit is process-wide.

    Yields
    ------
    None
        Control to the block.
    """
    category = Image.DecompressionBombWarning
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore", category=category):
        try:
            yield
        except Image.DecompressionBombError:
            check_size(np.inf, 1)


def split_alpha(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Validate an image array, and separate its colour channels from its alpha channel.

    Parameters
    ----------
    array : ndarray of shape (height, width) or (height, width, n_channels)
        Grey, grey and alpha, RGB or RGBA samples of any real type.

    Returns
    -------
    samples : ndarray of shape (height, width) or (height, width, 3)
        A view of the grey or RGB samples.
    alpha : ndarray of shape (height, width), dtype uint8, or None
        The opacity.
    """
    channel_count = array.shape[2] if array.ndim == 3 else 1
    is_numeric = array.dtype.kind in "buif"
    if array.ndim not in (2, 3) or channel_count > 4 or array.size == 0 or not is_numeric:
        raise ImageError(
            "image must be a path, or a non-empty numeric array of shape (H, W), (H, W, 3) or "
            f"(H, W, 4); got dtype={array.dtype}, shape={array.shape}"
        )
    array = np.atleast_3d(array)
    alpha = scale_coverage(array[..., -1]) if channel_count in (2, 4) else None
    return array[..., :3] if channel_count >= 3 else array[..., 0], alpha


def decode_deep_samples(image: Image.Image) -> np.ndarray | None:
    """Decode a Pillow image at its full depth, if that exceeds 8 bits.

    Parameters
    ----------
    image : PIL.Image.Image
        An opened image.

    Returns
    -------
    ndarray or None
        Samples for ``split_alpha``. None, with no decoding, if the image has 8 bits or fewer.
    """
    if image.mode.startswith(("I", "F")):
        samples, key = np.asarray(image), image.info.get("transparency")
        return samples if key is None else np.dstack([samples, samples != key])
    filename = getattr(image, "filename", "")
    if filename and ";16B" in str(getattr(image, "tile", "")) and not image.tell():
        # Pillow would discard the low byte of 16-bit colour.
        bgra = cv2.imdecode(np.fromfile(filename, np.uint8), cv2.IMREAD_UNCHANGED)
        if bgra is not None:
            conversion = cv2.COLOR_BGR2RGB if bgra.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
            return cv2.cvtColor(bgra, conversion, bgra)
    return None


def decode_pillow_image(
    image: Image.Image,
    colour: bool,
    intensity_range: IntensityRange | None = None,
    min_size: tuple[int, int] | None = None,
) -> Layers:
    """Decode a Pillow image to 8-bit sRGB or grey, without applying its orientation.

    Parameters
    ----------
    image : PIL.Image.Image
        An opened image.
    colour : bool
        If False, the pixels may be grey.
    intensity_range : tuple of float, optional
        The black and white levels of deep samples.
    min_size : tuple of int, optional
        A width and height down to which the image may be reduced, to save time and memory.

    Returns
    -------
    pixels : ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The pixels.
    alpha : ndarray of shape (height, width), dtype uint8, or None
        The opacity.
    """
    transform = get_srgb_transform(find_profile(image), image.mode)
    if (samples := decode_deep_samples(image)) is not None:
        samples, alpha = split_alpha(samples)
        pixels = scale_to_uint8(samples, intensity_range)
        return convert_to_srgb(Image.fromarray(pixels), transform) if transform else pixels, alpha
    if min_size:  # a JPEG decodes directly to a half, a quarter or an eighth of its size
        image.draft(None if transform else "YCbCr" if colour else "L", min_size)
    if image.has_transparency_data and image.mode not in ("LA", "RGBA"):
        image = image.convert("RGBA")
    if min_size and image.mode not in ("1", "P") and (transform or image.has_transparency_data):
        image = image.reduce(max(max(image.size) // (2 * max(min_size)), 1))
    alpha = np.array(image.getchannel("A")) if image.has_transparency_data else None
    if transform:
        return convert_to_srgb(image, transform), alpha
    is_rgb = image.mode == "LAB" or (colour and image.mode not in ("1", "L", "LA"))
    mode = "RGB" if is_rgb else "L"
    pixels = np.array(image if image.mode == mode else image.convert(mode))  # convert would copy
    if colour and image.mode == "YCbCr":  # its grey is the Y channel, which RGB only approximates
        pixels = match_luma(pixels, np.array(image.convert("L")))
    return pixels, alpha
