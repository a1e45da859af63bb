"""Find an image's colour profile, and convert its pixels to sRGB."""

import io
import re
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

_HEADER_SIZE = 2**16
# Pillow exposes neither a JPEG 2000 file's ICC box nor the H.273 code points of AVIF and PNG.
_JPEG2000_PROFILE = re.compile(rb"colr[\x02\x03]..(?=(....).{32}acsp)", re.DOTALL)
_CODE_POINTS = re.compile(rb"(?:colrnclx\x00|\x00\x00\x00\x04cICP)(.)\x00?(.)", re.DOTALL)
# CIE xy of red, green and blue, by H.273 code point. The others are close to sRGB's.
_SRGB_PRIMARIES = 0.64, 0.33, 0.3, 0.6, 0.15, 0.06
_P3_PRIMARIES = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
_PRIMARIES = {9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: _P3_PRIMARIES, 12: _P3_PRIMARIES}
_D65 = 0.3127, 0.329


def find_profile(image: Image.Image) -> bytes | None:
    """Find the ICC profile that an image embeds, or build one from its H.273 code points.

    Parameters
    ----------
    image : PIL.Image.Image
        An opened image. Its pixels are not decoded.

    Returns
    -------
    bytes or None
        The profile, or None if the image declares no colour space.
    """
    if profile := image.info.get("icc_profile"):
        return profile
    if nclx := image.info.get("nclx_profile"):
        return _build_profile(nclx["color_primaries"], nclx["transfer_characteristics"])
    filename = getattr(image, "filename", "")
    if image.format in ("AVIF", "JPEG2000", "PNG") and filename and Path(filename).is_file():
        with Path(filename).open("rb") as file:
            header = file.read(_HEADER_SIZE)
            if image.format == "JPEG2000" and (match := _JPEG2000_PROFILE.search(header)):
                return (header + file.read())[match.end() :][: int.from_bytes(match[1])]
        if match := _CODE_POINTS.search(header.partition(b"IDAT")[0]):
            return _build_profile(ord(match[1]), ord(match[2]))
    return None


def get_srgb_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Get the cached transform from a profile's colour space to sRGB.

    Parameters
    ----------
    profile : bytes or None
        An ICC profile.
    mode : str
        The Pillow mode of the image.

    Returns
    -------
    PIL.ImageCms.ImageCmsTransform or None
        A transform from its ``input_mode`` to RGB. None if the profile is absent, equivalent to
        sRGB, corrupt, or for another number of channels.
    """
    input_mode = mode if mode == "CMYK" else "L" if mode[0] in "1IFL" and mode != "LAB" else "RGB"
    return _build_transform(profile, input_mode) if profile and isinstance(profile, bytes) else None


def convert_to_srgb(image: Image.Image, transform: ImageCms.ImageCmsTransform) -> np.ndarray:
    """Apply a transform from ``get_srgb_transform``, ignoring any alpha channel.

    Parameters
    ----------
    image : PIL.Image.Image
        An 8-bit image.
    transform : PIL.ImageCms.ImageCmsTransform
        The transform.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The sRGB pixels, with one channel if the profile is grey.
    """
    converted = transform.apply(image.convert(transform.input_mode))
    return np.array(converted.convert("L") if transform.input_mode == "L" else converted)


@lru_cache(maxsize=32)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build a transform, and check it on a colour cube that runs from black to white."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    cube = Image.fromarray(np.array([[*product(range(0, 256, 17), repeat=3)]], np.uint8))
    cube = cube.convert(mode)
    converted = np.asarray(transform.apply(cube), int)[0]
    is_identity = np.abs(converted - cube.convert("RGB")).max() <= 1
    is_plausible = converted[0].max() < 100 and converted[-1].min() > 200
    return transform if is_plausible and not is_identity else None


@cache
def _build_profile(primaries: int, transfer: int) -> bytes:
    """Build an ICC profile. Transfer functions other than linear and PQ are treated as sRGB's."""
    signal = np.linspace(0, 1, 256)
    # SMPTE ST 2084 (PQ), clipped at the reference white of ITU-R BT.2408, 203 cd/m².
    power = signal ** (32 / 2523)
    luminance = ((128 * power - 107).clip(0) / (2413 - 2392 * power)) ** (8192 / 1305) * 10_000
    curves = {8: signal.astype("f"), 16: (luminance / 203).clip(0, 1).astype("f")}
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=_D65,
        primaries=_PRIMARIES.get(primaries, _SRGB_PRIMARIES),
        transferfunction=curves.get(transfer, "srgb"),
    )
