"""Read TIFF pages: tifffile decodes the samples, and the tags determine their interpretation."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import TiffFile, TiffPage

from semfeat.images.decoding import decode_pillow_image, override_pillow_size_limit
from semfeat.images.intensity import IntensityRange, scale_coverage, scale_to_uint8
from semfeat.images.pixels import Layers, apply_orientation, check_size, composite_on_white
from semfeat.images.profiles import convert_to_srgb, get_srgb_transform

# The Pillow mode, which has a letter per channel, for each PhotometricInterpretation.
_MODES = {0: "L", 1: "L", 2: "RGB", 3: "P", 5: "CMYK", 6: "RGB", 8: "LAB"}
# A page, and a decoder of (H, W, n_bands) if the image's bands are stored in several pages.
type _Frame = tuple[TiffPage, Callable[[], np.ndarray] | None]


def iterate_tiff_pages(
    path: Path, colour: bool = False, intensity_range: IntensityRange | None = None
) -> Iterator[np.ndarray]:
    """Decode each page of a TIFF file, upright and with square pixels.

    Parameters
    ----------
    path : Path
        The file.
    colour : bool, default=False
        Whether to keep colour.
    intensity_range : tuple of float, optional
        The black and white levels of samples deeper than 8 bits. By default, each page's own.

    Yields
    ------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        One page.
    """
    with path.open("rb") as file, _open_tiff(path) as tiff:
        open_with_pillow = cache(lambda: TiffImageFile(file))
        for page, decode_bands in _iterate_frames(tiff):
            orientation = page.tags.valueof("Orientation", 1)
            if not decode_bands and _prefers_pillow(page):
                with override_pillow_size_limit():
                    image = open_with_pillow()
                    image.seek(page.index)
                # Allocating here skips Pillow's warning about sizes under the documented limit.
                image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im
                pixels = composite_on_white(*decode_pillow_image(image, colour), colour)
            else:
                layers = _convert_samples(
                    page, *_decode_samples(page, decode_bands), intensity_range
                )
                pixels = apply_orientation(composite_on_white(*layers, colour), orientation)
            fx, fy = _get_stretch(page)[:: -1 if orientation in (5, 6, 7, 8) else 1]
            yield pixels if fx == fy else cv2.resize(pixels, None, fx=fx, fy=fy)
        file.seek(tiff.pages.next_page_offset or 0)
        if any(file.read(tiff.tiff.offsetsize)):
            raise ValueError("it is truncated")


def decode_deep_tiff_samples(path: Path) -> np.ndarray | None:
    """Decode a TIFF file's first page at its full depth, if an intensity range applies to it.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    ndarray of shape (height, width, n_channels) or None
        The samples. None, with no decoding, unless they are grey or RGB and deeper than 8 bits.
    """
    with _open_tiff(path) as tiff:
        page, decode_bands = next(_iterate_frames(tiff))
        is_deep = page.dtype not in (np.uint8, bool) and _MODES[page.photometric] in ("L", "RGB")
        return _decode_samples(page, decode_bands)[0] if is_deep else None


def _open_tiff(path: Path) -> TiffFile:
    """Open one file, without the companion files that OME metadata can name."""
    return TiffFile(path, is_scanimage=False, _multifile=False)


def _iterate_frames(tiff: TiffFile) -> Iterator[_Frame]:
    """Yield each full-resolution image, after checking its size from the header."""
    first = tiff.pages.first
    all_series = tiff.series if first.is_shaped or first.is_imagej or first.is_ome else []
    shape = all_series[0].shape if all_series else ()
    if shape[1:] == first.shape and first.imagewidth <= min(16, (min(shape[:2]) - 1) / 2):
        check_size(*shape)  # tifffile saves an (H, W, n_bands) array as one narrow page per row
        yield first, tiff.asarray
    elif all_series and all(re.fullmatch(".*C.*YX", s.axes) and all(s) for s in all_series):
        for series in all_series:
            channel_count = series.shape[series.axes.index("C")]
            check_size(series.shape[-1], series.shape[-2], channel_count)
            indices = np.arange(len(series)).reshape(series.shape[:-2])
            for keys in np.moveaxis(indices, series.axes.index("C"), -1).reshape(-1, channel_count):
                yield series.keyframe, partial(_decode_channels, series, keys)
    else:
        pages = _iterate_full_resolution_pages(tiff)
        for page in chain([next(pages, first)], pages):
            _check_page(page)
            yield page, None


def _iterate_full_resolution_pages(tiff: TiffFile) -> Iterator[TiffPage]:
    """Yield all pages but previews and masks. A preview can hold its original as a SubIFD."""
    for parent in (page.aspage() for page in tiff.pages):
        for page in (child.aspage() for child in (parent.is_reduced and parent.pages) or [parent]):
            if not page.subfiletype & (tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK):
                yield page


def _check_page(page: TiffPage) -> None:
    """Reject an unsupported colour space, or too many samples."""
    if (mode := _MODES.get(page.photometric)) is None:
        raise ValueError(f"photometric={page.photometric!r} is not supported; save it as RGB")
    band_count = page.samplesperpixel * page.imagedepth
    if band_count <= len(mode) + (_has_alpha(page) or mode != "L"):  # colour and alpha count once
        band_count = 1
    fx, fy = _get_stretch(page)
    check_size(page.imagewidth * fx, page.imagelength * fy, band_count)
    check_size(page.tilewidth, page.tilelength, band_count)


def _get_stretch(page: TiffPage) -> list[float]:
    """Return the x and y factors that make the stored pixels square."""
    x, y = page.get_resolution()
    return [ratio if 1.02 < ratio < 10 else 1 for ratio in (y / (x or 1), x / (y or 1))]


def _has_alpha(page: TiffPage) -> bool:
    """Return whether a sample that follows the colour samples is alpha."""
    return any(page.extrasamples[:1]) or (
        _MODES[page.photometric] == "RGB" and not page.extrasamples
    )


def _prefers_pillow(page: TiffPage) -> bool:
    """Return whether to use Pillow, whose libtiff handles more variants of fax, LZW and JPEG."""
    tiff = page.parent
    is_seekable = not page.is_subifd and not (tiff.is_bigtiff and tiff.byteorder == ">")
    is_raw = page.compression == 1 and page.photometric <= 2
    is_supported = all(  # Pillow parses the first page when it opens the file
        p.samplesperpixel == len(_MODES.get(p.photometric, ""))
        and (p.sampleformat, p.bitspersample) in ((1, 1), (1, 8))
        for p in (page, tiff.pages.first)
    )
    return page.compression <= 7 and not is_raw and is_seekable and is_supported


def _decode_channels(series: tifffile.TiffPageSeries, keys: np.ndarray) -> np.ndarray:
    """Decode the channels of one plane of a hyperstack as (H, W, n_channels)."""
    return np.dstack([series[int(key)].asarray(maxworkers=1) for key in keys])  # type: ignore[union-attr]


def _decode_samples(
    page: TiffPage, decode_bands: Callable[[], np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Decode the colour samples as (H, W, n_channels) at full depth, and alpha at 8 bits."""
    mode = _MODES[page.photometric]
    if decode_bands:
        samples = decode_bands()
    else:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples)
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
    if page.bitspersample < 8 and mode != "P":
        samples = samples * np.uint8(255 // (2**page.bitspersample - 1))
    elif nodata := page.tags.valueof("GDAL_NODATA"):
        tolerance = 1e-5 * (samples.dtype.kind == "f")  # the tag's text can be rounded
        samples = np.ma.masked_where(np.isclose(samples, float(nodata), tolerance, 0), samples)
    if mode != "L" or _has_alpha(page):
        has_alpha = _has_alpha(page) and samples.shape[2] > len(mode)
        alpha = scale_coverage(samples[..., len(mode)]) if has_alpha else None
        return samples[..., : len(mode)], alpha
    if samples.shape[2] in (1, 3):  # three bands are RGB, and any other number is averaged
        return samples, None
    mean = np.ma.masked_invalid(samples, copy=False).mean(2, keepdims=True)
    return mean.astype(samples.dtype), None


def _convert_samples(
    page: TiffPage,
    samples: np.ndarray,
    alpha: np.ndarray | None,
    intensity_range: IntensityRange | None,
) -> Layers:
    """Convert decoded samples to 8-bit grey or sRGB."""
    mode = _MODES[page.photometric]
    if mode == "P":
        pixels = (np.asarray(page.colormap).T >> 8).astype(np.uint8).take(samples[..., 0], axis=0)
    elif mode in ("L", "RGB"):
        pixels = scale_to_uint8(samples, intensity_range)
    else:
        pixels = np.uint8(samples >> 8) if samples.dtype == np.uint16 else scale_coverage(samples)
    if alpha is not None and page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
        pixels = (pixels * np.uint16(255) // alpha[..., None].clip(1)).clip(0, 255).astype(np.uint8)
    if page.tags.valueof("PhotometricInterpretation") == 0:
        pixels = 255 - pixels
    mode = mode if mode in ("CMYK", "LAB") else "L" if pixels.shape[2] == 1 else "RGB"
    transform = get_srgb_transform(page.iccprofile, mode)
    if not transform and mode in ("L", "RGB"):
        return pixels[..., 0] if mode == "L" else pixels, alpha
    image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    return convert_to_srgb(image, transform) if transform else np.array(image.convert("RGB")), alpha
