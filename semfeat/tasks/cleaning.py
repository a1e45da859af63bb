"""Normalisation of scanned pages and crops: background, speckle, skew and text size."""

import cv2
import numpy as np

from semfeat._utils.types import ImageLike
from semfeat.images.reading import read_image
from semfeat.tasks.masks import find_components, make_kernel, select_components

TEXT_SIZE = 40  # the height of the taller glyphs after normalisation, in pixels
_MIN_INK_CONTRAST = 0.15  # relative to the background; fainter marks are grain or show-through
_MAX_SKEW = 6.0  # degrees
_GRID_SHAPE = (16, 63, 16, 63)  # speckle is sampled in 16 × 16 cells of 63 × 63 points


def rescale(grey: np.ndarray, factor: float) -> np.ndarray:
    """Resize an image by a factor, to at least one pixel per side.

    Parameters
    ----------
    grey : ndarray of uint8, shape (height, width)
        The image.
    factor : float
        The ratio of the output size to the input size.

    Returns
    -------
    ndarray of uint8
        The resized image.
    """
    size = [max(1, round(side * factor)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)


def estimate_background(grey: np.ndarray, window: float, keep_borders: bool = False) -> np.ndarray:
    """Estimate the paper's grey level at each pixel, by morphological closing.

    Parameters
    ----------
    grey : ndarray of uint8, shape (height, width)
        The image.
    window : float
        Dark components narrower than this many pixels are removed.
    keep_borders : bool, default=False
        Whether a dark band along an edge is background, whatever its width.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        The background.
    """
    factor = min(1.0, 48 / window)
    pad = int(window * factor) + 1
    reduced = np.pad(cv2.blur(rescale(grey, factor), (3, 3)), pad * keep_borders, mode="edge")
    closed = cv2.morphologyEx(reduced, cv2.MORPH_CLOSE, make_kernel(pad, pad))
    return cv2.resize(closed[pad:-pad, pad:-pad] if keep_borders else closed, grey.shape[::-1])


def binarise(white: np.ndarray) -> np.ndarray:
    """Threshold an image whose background is white.

    Parameters
    ----------
    white : ndarray of uint8, shape (height, width)
        The image, divided by its background.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        1 for ink and 0 for background.
    """
    threshold, _ = cv2.threshold(white, 0, 1, cv2.THRESH_OTSU)
    # Otsu's threshold fragments thin strokes, so raise it by a fifth of the remaining range.
    threshold = min(threshold + 0.2 * (255 - threshold), 255 * (1 - _MIN_INK_CONTRAST))
    return (white <= threshold).astype(np.uint8)


def despeckle(page: np.ndarray) -> np.ndarray:
    """Remove speckle or a dot screen that covers the whole page.

    The speck area is estimated from the cells of the page that have the smallest components.

    Parameters
    ----------
    page : ndarray of uint8, shape (height, width)
        The page, dark on light.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        The filtered page, or ``page`` itself if no speckle is detected.
    """
    sample = _sample_grid(page)
    background = estimate_background(sample, 25, True)
    if np.quantile((sample < 0.75 * background).reshape(_GRID_SHAPE).sum(axis=(1, 3)), 0.1) < 2:
        return page
    background = cv2.resize(background, page.shape[::-1])
    ink = (page < background - background // 4).astype(np.uint8)
    labels, _, sizes, area = find_components(ink)
    cell_areas = np.append(area, 0)[_sample_grid(labels)].reshape(_GRID_SHAPE).max(axis=(1, 3))
    speck_area = np.quantile(cell_areas, 0.1)
    has_text = (area > 3 * speck_area).sum() >= 20  # fewer may be merged specks
    is_speck = area <= (3 if has_text else 8) * speck_area
    is_round = area >= 0.5 * sizes.max(axis=1) ** 2
    are_tiny = speck_area < (max(page.shape) / 300) ** 2 and is_round.mean() > 0.5
    is_dotted = area[is_speck & is_round].sum() > 0.65 * area[is_speck].sum()
    if is_speck.sum() < 500 or not (are_tiny or is_dotted):
        return page  # they may be glyphs, on a page with no margins
    retained = cv2.dilate(select_components(labels, ~is_speck), make_kernel(3, 3))
    page = np.where(cv2.dilate(ink, make_kernel(3, 3)) > retained, background, page)
    # Remove specks attached to glyphs: dark pixels on no straight run of three.
    diagonal = np.eye(3, dtype=np.uint8)
    strokes = make_kernel(3, 1), make_kernel(1, 3), diagonal, diagonal[::-1]
    return np.min([cv2.morphologyEx(page, cv2.MORPH_CLOSE, stroke) for stroke in strokes], axis=0)


def estimate_text_size(ink: np.ndarray, max_height: float) -> float:
    """Estimate the height of the taller glyphs.

    Parameters
    ----------
    ink : ndarray of uint8, shape (height, width)
        The binarised image.
    max_height : float
        Taller components are ignored.

    Returns
    -------
    float
        The area-weighted 0.7 quantile of the heights, in pixels; 0 if there is no glyph.
    """
    _, _, sizes, area = find_components(ink)
    width, height = sizes.T
    glyphs = (height >= 4) & (height <= max_height) & (height < 5 * width) & (width < 8 * height)
    if not glyphs.any():
        return 0.0
    # Weight by area to discount specks, and cap the weights to discount large blobs.
    weights = np.minimum(area[glyphs], np.sort(area[glyphs])[-min(glyphs.sum(), 20) // 2])
    return float(np.quantile(height[glyphs], 0.7, weights=weights, method="inverted_cdf"))


def estimate_skew(ink: np.ndarray, strip_width: int) -> float:
    """Find the rotation that maximises the energy of the row projection profile.

    Parameters
    ----------
    ink : ndarray of uint8, shape (height, width)
        The binarised image.
    strip_width : int
        Each vertical strip of this width has a separate profile, because the lines of adjacent
        text columns need not be aligned.

    Returns
    -------
    float
        The angle to pass to :func:`rotate`, in degrees.
    """
    y, x = np.nonzero(ink)
    step = 1 + len(x) // (2000 + ink.size // 100)
    y, x = y[::step], x[::step]
    row_offsets = x // strip_width * sum(ink.shape) + ink.shape[1] + 0.5

    def score_angle(angle: float) -> float:
        rows = y - x * np.tan(np.radians(angle)) + row_offsets
        return float(np.square(np.bincount(rows.astype(int))).sum())

    # A line's skew is bounded by the angle of its crop's diagonal.
    limit = min(_MAX_SKEW, 0.7 * np.degrees(len(ink) / ink.shape[1]))
    best = max(np.arange(-(limit // 0.25), limit // 0.25 + 1) * 0.25, key=score_angle)
    return float(best) if score_angle(best) > 1.03 * score_angle(0) else 0.0


def rotate(image: np.ndarray, angle: float, fill: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotate an image, on a canvas enlarged to contain it.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width)
        The image.
    angle : float
        Degrees anticlockwise.
    fill : int
        The value of the pixels outside the input.

    Returns
    -------
    rotated : ndarray of uint8
        The rotated image.
    matrix : ndarray of shape (2, 3)
        The affine map from input to output coordinates.
    """
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D((0, 0), angle, 1)
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ matrix[:, :2].T
    matrix[:, 2] = -corners.min(axis=0)
    size = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return cv2.warpAffine(image, matrix, size, borderValue=(fill,)), matrix


def whiten(grey: np.ndarray) -> np.ndarray:
    """Divide a crop by its background, and stretch its contrast to black on white.

    Parameters
    ----------
    grey : ndarray of uint8, shape (height, width)
        The crop.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        The normalised crop, which is all white if it has no ink.

    Examples
    --------
    >>> crop = np.full((40, 200), 180, np.uint8)
    >>> crop[10:30, 100:103] = 90
    >>> whiten(crop)[20, [0, 101]].tolist()
    [255, 0]
    """
    white = cv2.divide(grey, estimate_background(grey, min(grey.shape)), scale=255)
    ink = binarise(white)
    if not ink.any() or grey.min() == grey.max():
        return np.full_like(grey, 255)
    levels = float(np.percentile(white[ink > 0], 10)), max(float(np.median(white)), 230)
    return cv2.LUT(white, np.interp(np.arange(256), levels, [0, 255]).astype(np.uint8))


def rescale_text(white: np.ndarray, size: float) -> np.ndarray:
    """Resize an image so that its glyphs are ``TEXT_SIZE`` pixels tall.

    It is first resized to half of that, so that scans of any resolution keep the same detail.

    Parameters
    ----------
    white : ndarray of uint8, shape (height, width)
        The image.
    size : float
        The present height of the glyphs, in pixels.

    Returns
    -------
    ndarray of uint8
        The resized image.
    """
    return rescale(rescale(white, TEXT_SIZE / 2 / size), 2)


def normalise_crop(crop: ImageLike) -> np.ndarray:
    """Normalise the contrast, skew and glyph size of a text line or a picture.

    A vertical line is rearranged from left to right, with upright glyphs. Every crop gets the
    same steps, since its class is unknown.

    Parameters
    ----------
    crop : path, ndarray or PIL image
        The crop.

    Returns
    -------
    ndarray of uint8
        The crop in black on white, with glyphs 40 pixels tall and a margin of 20.

    Examples
    --------
    >>> from semfeat.tasks.documents import sample_lines
    >>> int(normalise_crop(sample_lines()[0])[:20].min())
    255
    """
    grey = read_image(crop)
    white = whiten(rescale(grey, min(1.0, 240 / min(grey.shape), 8000 / max(grey.shape))))
    vertical = len(white) > 2.5 * white.shape[1]
    rows = binarise(white.T if vertical else white)
    if rows.shape[1] > 5 * len(rows):
        white, _ = rotate(white, estimate_skew(rows, rows.shape[1]) * (-1 if vertical else 1), 255)
    white = _trim_margins(_unstack_glyphs(_trim_margins(white)) if vertical else white)
    # A picture has no glyph size, so clamp the estimate to bound the output's pixel count.
    size = max(estimate_text_size(binarise(white), len(white)), min(white.shape) / 6, 5)
    size = min(size, max(max(white.shape) / 5, TEXT_SIZE))
    return np.pad(rescale_text(white, size), TEXT_SIZE // 2, constant_values=255)


def _sample_grid(image: np.ndarray) -> np.ndarray:
    """Subsample an image at the points of ``_GRID_SHAPE``."""
    return cv2.resize(image, [_GRID_SHAPE[0] * _GRID_SHAPE[1]] * 2, interpolation=cv2.INTER_NEAREST)


def _trim_margins(white: np.ndarray) -> np.ndarray:
    """Crop an image to the bounding box of its ink."""
    x, y, width, height = cv2.boundingRect((white < 160).astype(np.uint8))
    return white[y : y + height, x : x + width] if width else white


def _unstack_glyphs(column: np.ndarray) -> np.ndarray:
    """Split a vertical line at the gaps between glyphs, and concatenate them horizontally."""
    width = max(column.shape[1], 4)
    row_means = np.append(column.mean(axis=1), 255)  # a final gap terminates the loop
    pieces, top = [], 0
    while top < len(column):
        start = top + width // 2
        window = row_means[start : start + width]
        bottom = start + (int(window.argmax()) if len(window) else 0)
        piece, top = _trim_margins(column[top:bottom]), bottom
        above, remainder = divmod(2 * width - len(piece), 2)
        padding = (above, above + remainder), (0, width // 8)
        pieces.append(np.pad(piece, padding, constant_values=255))
    return np.hstack(pieces)
