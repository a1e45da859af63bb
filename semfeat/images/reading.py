"""Read an image from a file, an array or a Pillow image as upright 8-bit grey or sRGB."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin
from pillow_heif import HeifImageFile, is_supported

from semfeat._utils.errors import ImageError
from semfeat._utils.types import ImageLike, PathLike
from semfeat.images.decoding import (
    decode_deep_samples,
    decode_pillow_image,
    override_pillow_size_limit,
    split_alpha,
)
from semfeat.images.intensity import IntensityRange, compute_intensity_range, scale_to_uint8
from semfeat.images.pdf import iterate_pdf_pages
from semfeat.images.pixels import apply_orientation, check_size, composite_on_white, downscale_image
from semfeat.images.tiff import decode_deep_tiff_samples, iterate_tiff_pages

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif", ".hif"}
_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_TIFF_SIGNATURES = tuple(TiffImagePlugin.PREFIXES)


def read_image(image: ImageLike, colour: bool = False) -> np.ndarray:
    """Read an image at full size, upright, as 8-bit grey or sRGB.

    Transparent pixels are composited on white. A file with several frames gives its first.
    Samples deeper than 8 bits are scaled by the image's own robust intensity range.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        An array is grey, RGB or RGBA, of any numeric type.
    colour : bool, default=False
        Whether to return RGB.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The pixels.

    Raises
    ------
    ImageError
        If the image is missing, corrupt or larger than 120 megapixels.

    Examples
    --------
    >>> read_image(np.array([[0, 2048, 4095]], np.uint16)).tolist()
    [[0, 128, 255]]
    """
    return read_reduced(image, None, colour)[0]


def read_reduced(
    image: ImageLike,
    max_side: int | None,
    colour: bool = False,
    intensity_range: IntensityRange | None = None,
) -> tuple[np.ndarray, tuple[int, int]]:
    """Read an image as ``read_image`` does, downscaled to fit a maximum size.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    max_side : int or None
        The maximum height and width. None keeps the full size.
    colour : bool, default=False
        Whether to return RGB.
    intensity_range : tuple of float, optional
        The black and white levels of samples deeper than 8 bits. By default, the image's own.

    Returns
    -------
    pixels : ndarray of shape (height, width) or (height, width, 3), dtype uint8
        The pixels.
    shape : tuple of int
        The height and width of the upright original.
    """
    with _open_image(image) as source:
        if isinstance(source, Image.Image):
            size = source.size
            # A Pillow image that belongs to the caller must not be drafted to a smaller size.
            is_reducible = max_side and source is not image and max(size) >= 2 * max_side
            min_size = scale_to_side(size, max_side) if max_side and is_reducible else None
            layers = decode_pillow_image(source, colour, intensity_range, min_size)
            orientation = _get_orientation(source)
            pixels = apply_orientation(composite_on_white(*layers, colour), orientation)
            width, height = size[::-1] if orientation in (5, 6, 7, 8) else size
        else:
            if isinstance(source, Path):
                pixels = next(iterate_tiff_pages(source, colour, intensity_range))
            else:
                samples, alpha = split_alpha(source)
                pixels = composite_on_white(scale_to_uint8(samples, intensity_range), alpha, colour)
            height, width = pixels.shape[:2]
    if max_side and max(height, width) > max_side:
        pixels = downscale_image(pixels, scale_to_side((width, height), max_side))
    if colour and pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return pixels, (height, width)


def read_pages(path: ImageLike, colour: bool = False) -> Iterator[np.ndarray]:
    """Read each page of a PDF or TIFF file. Any other image is a single page.

    Parameters
    ----------
    path : path, ndarray or PIL.Image.Image
        The document.
    colour : bool, default=False
        Whether to yield RGB.

    Yields
    ------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        One page, as from ``read_image``.

    Examples
    --------
    >>> [page.shape for page in read_pages(np.zeros((30, 20), np.uint8))]
    [(30, 20)]
    """
    if isinstance(path, str | os.PathLike):
        with wrap_read_errors(path):
            if _read_signature(path).startswith(_TIFF_SIGNATURES):
                pages = iterate_tiff_pages(Path(path), colour)
                yield from (read_image(page, colour) for page in pages)
                return
            if Path(path).suffix.lower() == ".pdf":
                yield from iterate_pdf_pages(Path(path), colour)
                return
    yield read_image(path, colour)


def read_intensity_range(image: ImageLike) -> IntensityRange | None:
    """Compute the robust intensity range of an image that is deeper than 8 bits.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image. Of an 8-bit file, only the header is read.

    Returns
    -------
    tuple of float or None
        The black and white levels, or None if the image is 8-bit or constant.
    """
    with _open_image(image) as source:
        if isinstance(source, Path):
            samples = decode_deep_tiff_samples(source)
        else:
            array = decode_deep_samples(source) if isinstance(source, Image.Image) else source
            samples = None if array is None or array.dtype == np.uint8 else split_alpha(array)[0]
        return None if samples is None else compute_intensity_range(samples)


def scale_to_side(size: tuple[int, ...], side: int) -> tuple[int, int]:
    """Scale a size, keeping its aspect ratio.

    Parameters
    ----------
    size : tuple of int
        A width and a height.
    side : int
        The length of the longer side in the result.

    Returns
    -------
    tuple of int
        The scaled width and height, each at least 1.
    """
    scale = side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@contextmanager
def wrap_read_errors(path: PathLike) -> Iterator[None]:
    """Convert any failure to read a file into a one-line ``ImageError`` that names it.

    Parameters
    ----------
    path : path
        The file that the block reads.

    Yields
    ------
    None
        Control, once ``path`` is known to be a regular file.
    """
    try:
        if not Path(path).is_file():
            raise ValueError("it is not a file" if Path(path).exists() else "there is no such file")
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly every exception type on a corrupt file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ImageError(f"Cannot read {path}: {reason}", [path]) from error


@contextmanager
def _open_image(image: ImageLike) -> Iterator[Path | Image.Image | np.ndarray]:
    """Yield a TIFF file's path, a Pillow image of an accepted size, or an array."""
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.tile and not image.tell():
        image = os.fsdecode(image.filename) or image  # Pillow misreads some TIFF layouts
    if isinstance(image, Image.Image):
        check_size(*image.size)
        yield image
    elif isinstance(image, str | os.PathLike):
        with wrap_read_errors(image):
            if (signature := _read_signature(image)).startswith(_TIFF_SIGNATURES):
                yield Path(image)
            else:
                with _open_with_pillow(os.fspath(image), signature) as opened:
                    check_size(*opened.size)
                    yield opened
    else:
        yield np.asarray(image)


def _read_signature(path: PathLike) -> bytes:
    """Read the bytes that identify a file's format."""
    with Path(path).open("rb") as file:
        return file.read(16)


@override_pillow_size_limit()
def _open_with_pillow(path: str, signature: bytes) -> Image.Image:
    """Open one of the supported formats, without registering HEIF for the whole process."""
    Image.init()
    for name in _PILLOW_FORMATS:
        factory, accept = Image.OPEN[name]
        if accept and accept(signature) is True:
            return _PngFile(path) if name == "PNG" else factory(path, None)  # type: ignore[arg-type]
    if is_supported(signature):
        return HeifImageFile(path)
    if path.lower().endswith(".pdf"):
        raise ValueError("it is a PDF; get its pages with read_pages")
    raise ValueError("it is not an image in a supported format")


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, or 1 if it is corrupt. Some decoders apply and reset it."""
    with suppress(SyntaxError, ValueError, struct.error):
        # The PNG subclass's method would decode a 16-bit image a second time.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return 1


# docs/images.md promises that a PNG with over 1 MB of metadata, as Photoshop writes, is read.
# Pillow refuses such a file unless a process-wide limit is raised, hence these two subclasses.
class _PngStream(PngImagePlugin.PngStream):
    """A PNG chunk reader that skips text and profile chunks that Pillow rejects."""

    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        if cid not in (b"iTXt", b"zTXt", b"tEXt", b"iCCP"):
            return super().call(cid, pos, length)
        if self.text_memory < PngImagePlugin.MAX_TEXT_MEMORY:
            with suppress(ValueError):
                return super().call(cid, pos, length)
        self.fp.seek(pos)  # type: ignore[union-attr]
        return self.fp.read(length)  # type: ignore[union-attr]


class _PngFile(PngImagePlugin.PngImageFile):
    """A PNG plugin that reads its chunks with ``_PngStream``."""

    def __setattr__(self, name: str, value: object) -> None:
        is_stream = name == "png" and isinstance(value, PngImagePlugin.PngStream)
        super().__setattr__(name, _PngStream(self.fp) if is_stream else value)  # type: ignore[arg-type]
