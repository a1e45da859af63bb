"""Render the pages of a PDF, each at a resolution that suits its content."""

import math
import re
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from pypdfium2 import PdfDocument, PdfImage, PdfObject, PdfPage, raw

from semfeat.images.pixels import MAX_PIXELS, check_size, match_luma

# The width and height of each masked image, mapped to those of its mask.
type _MaskSizes = dict[tuple[int, int], tuple[int, int]]

_DEFAULT_SCALE = 300 / 72  # pixels per point, at 300 dpi
_PDFIUM_LOCK = threading.RLock()  # PDFium is not thread-safe


def iterate_pdf_pages(path: Path, colour: bool = False) -> Iterator[np.ndarray]:
    """Render each page of a PDF file.

    Parameters
    ----------
    path : Path
        The file.
    colour : bool, default=False
        Whether to yield RGB.

    Yields
    ------
    ndarray of shape (height, width) or (height, width, 3), dtype uint8
        One page.
    """
    mask_sizes = _parse_mask_sizes(path.read_bytes())
    with _PDFIUM_LOCK:
        document = PdfDocument(path)
        document.init_forms()
        page_count = len(document)
    try:
        for index in range(page_count):
            with _PDFIUM_LOCK, closing(document[index]) as page:
                scale = _select_scale(page, mask_sizes)
                pixels = _render_grey(page, scale)
                if colour:
                    with closing(page.render(scale, rev_byteorder=True)) as bitmap:
                        pixels = match_luma(np.array(bitmap.to_numpy()[..., :3]), pixels)
            yield pixels
    finally:
        with _PDFIUM_LOCK:
            document.close()


def _render_grey(page: PdfPage, scale: float, **options: bool) -> np.ndarray:
    """Render a page in grey, at ``scale`` pixels per point."""
    with closing(page.render(scale, grayscale=True, **options)) as bitmap:
        return bitmap.to_numpy().reshape(bitmap.height, bitmap.width).copy()


# docs/images.md promises that a scan is read at its mask's resolution: scanners store text as a
# fine mask over a coarse image. PDFium has no API for a mask's size, hence the regular
# expressions. Image dictionaries are never inside compressed object streams.
def _parse_mask_sizes(pdf: bytes) -> _MaskSizes:
    """Read the sizes of images and their masks from the dictionaries of a PDF's objects."""
    pattern = rb"\s(\d{1,9})\s+\d{1,5}\s+obj(.{0,9999}?)(?:stream|obj)"
    objects = {int(n): text for n, text in re.findall(pattern, pdf, re.S)} if b"Mask" in pdf else {}

    def parse_integer(text: bytes, key: bytes) -> int:
        match = re.search(rb"/%s\s+(\d+)(\s+\d+\s+R)?" % key, text)
        if match and match[2] and key != b"S?Mask":  # an indirect reference to the value
            return parse_integer(b"/N " + objects.get(int(match[1]), b""), b"N")
        return int(match[1]) if match else 0

    sizes = {
        n: (parse_integer(t, b"Width"), parse_integer(t, b"Height")) for n, t in objects.items()
    }
    mask_ids = {n: parse_integer(text, b"S?Mask") for n, text in objects.items()}
    return dict(sorted((sizes[n], sizes.get(mask_ids[n], (0, 0))) for n in objects))


def _select_scale(page: PdfPage, mask_sizes: _MaskSizes) -> float:
    """Return pixels per point: a scan's own resolution, and at least 300 dpi for other pages."""
    width, height = page.get_size()
    objects = [item for item in page.get_objects() if item.type != raw.FPDF_PAGEOBJ_FORM]
    vectors = [item for item in objects if not isinstance(item, PdfImage)]
    images = [_measure_image(item, mask_sizes) for item in objects if isinstance(item, PdfImage)]
    scale, coverage = 0.0, 0.0
    for resolution, area in sorted(images, reverse=True):
        coverage += area / (width * height)
        if coverage > (0.2 if vectors else 0.01):  # the finest image that is larger than a logo
            # Just under the exact ratio, because the renderer rounds the page's size up.
            scale = scale or resolution * (1 - 1e-5)
    max_scale = math.sqrt(MAX_PIXELS / (width * height))
    if len(images) == 1 and coverage > 0.8:  # a scan or a background
        is_too_coarse = scale < _DEFAULT_SCALE and _has_visible_overlay(page, vectors)
        return min(_DEFAULT_SCALE if is_too_coarse else scale, max_scale)
    check_size(width * _DEFAULT_SCALE, height * _DEFAULT_SCALE)
    return max(_DEFAULT_SCALE, min(scale, 0.6 * max_scale))  # bounds the effect of small images


def _measure_image(image: PdfImage, mask_sizes: _MaskSizes) -> tuple[float, float]:
    """Return an image's pixels per point, and its area on the page in square points."""
    size, matrix, form = image.get_px_size(), image.get_matrix(), image
    while form := form.container:
        matrix = matrix.multiply(form.get_matrix())
    columns, rows = map(max, size, mask_sizes.get(size, size))
    check_size(columns, rows)
    width, height = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
    x, y = (columns / width, rows / height) if width * height else (0, 0)
    return math.sqrt(x * y) if math.isclose(x, y, rel_tol=0.02) else max(x, y), width * height


def _has_visible_overlay(page: PdfPage, vectors: list[PdfObject]) -> bool:
    """Return whether text, paths or annotations change the rendering. OCR text does not."""
    if not vectors and not raw.FPDFPage_GetAnnotCount(page):
        return False
    renderings, scale = [], 500 / max(page.get_size())
    for is_shown in (False, True):
        for item in vectors:
            raw.FPDFPageObj_SetIsActive(item, is_shown)
        renderings.append(_render_grey(page, scale, draw_annots=is_shown, may_draw_forms=is_shown))
    return not np.array_equal(renderings[0], renderings[1])
