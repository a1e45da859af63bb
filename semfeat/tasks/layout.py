"""Page layout analysis: find text lines and picture blocks, without classifying them.

The page is first resized so that its glyphs are ``_EM`` pixels tall. Thresholds are multiples
of that height, and so independent of the scan's resolution.
"""

import cv2
import numpy as np

from semfeat.tasks import cleaning
from semfeat.tasks.cleaning import estimate_background, estimate_skew, rescale
from semfeat.tasks.masks import compute_overlaps, find_components, make_kernel, select_components

_EM = 16  # the glyph height at the working resolution, in pixels
_MAX_SIDE = 2400  # limits the analysis only; crops are cut at the page's resolution


def find_layout(page: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Find the text lines and picture blocks of a page.

    Parameters
    ----------
    page : ndarray of uint8, shape (height, width)
        The page, upright and dark on light.

    Returns
    -------
    outlines : list of ndarray of shape (n_vertices, 2)
        Each part's convex polygon, as x, y in the page's pixels. Empty for a blank page.
    text_size : float
        The height of the taller glyphs, in the page's pixels.
    """
    ink, border, size = _binarise_page(rescale(page, min(1.0, _MAX_SIDE / max(page.shape))))
    ink = (rescale(ink * np.uint8(255), _EM / size) > 50).astype(np.uint8)
    scale = np.divide(page.shape[::-1], ink.shape[::-1])
    masks = _classify_components(ink, rescale(border, _EM / size))
    vertical = _score_rows(masks[0].T).sum() > _score_rows(masks[0]).sum()
    angle = -estimate_skew(masks[0].T, 25 * _EM) if vertical else estimate_skew(masks[0], 25 * _EM)
    (glyphs, matrix), (pictures, _), (rules, _) = (cleaning.rotate(m, angle, 0) for m in masks)

    tables = _find_tables(glyphs, rules & ~pictures, vertical)
    blocks = _draw_boxes(glyphs.shape, np.vstack([tables, _find_textures(glyphs)]))
    glyphs, pictures = glyphs & ~blocks, pictures | blocks
    vertical_mask, separators = _find_vertical_text(glyphs, vertical), rules | pictures
    rows = _find_lines(glyphs & ~vertical_mask, separators, 0.15)
    # A book's page edges resemble columns of thin components, so columns need a higher fill.
    columns = _find_lines((glyphs & vertical_mask).T, separators.T, 0.4)
    parts = _merge_parts(_find_boxes(pictures), rows + [line[:, [1, 0, 3, 2]] for line in columns])
    parts.sort(key=lambda boxes: -boxes[:, 2].max() if vertical else boxes[:, 1].min())

    to_page = scale[:, None] * cv2.invertAffineTransform(matrix)
    outlines = []
    for boxes in parts:
        corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2) @ to_page[:, :2].T
        corners = (corners + to_page[:, 2]).round().clip(0, np.subtract(page.shape[::-1], 1))
        outlines.append(cv2.convexHull(corners.astype(np.int32))[:, 0])
    if all(np.ptp(outline, axis=0).max() < max(page.shape) / 30 for outline in outlines):
        outlines = []  # no part is as long as a word, so all are noise
    return outlines, _EM * float(scale.mean())


def crop_outline(page: np.ndarray, outline: np.ndarray, margin: int) -> np.ndarray:
    """Crop a polygon from a page, and fill the rest of its bounding box with background.

    Parameters
    ----------
    page : ndarray of uint8, shape (height, width)
        The page.
    outline : ndarray of int32, shape (n_vertices, 2)
        A convex polygon.
    margin : int
        The distance by which the polygon is dilated, in pixels.

    Returns
    -------
    ndarray of uint8
        The crop.
    """
    corner = (outline.min(axis=0) - margin).clip(0)
    (x0, y0), (x1, y1) = corner, outline.max(axis=0) + margin + 1
    crop = page[y0:y1, x0:x1]
    inside = cv2.fillConvexPoly(np.zeros_like(crop), outline - corner, (1,))
    cv2.polylines(inside, [outline - corner], True, (1,), 2 * margin + 1)
    return np.where(inside, crop, estimate_background(crop, min(crop.shape)))


def _binarise_page(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the ink mask, the mask of the scanner's dark border, and the text size."""
    side = max(grey.shape)
    fine, coarse = (estimate_background(grey, window, True) for window in (side / 40, side / 2))
    white = cv2.divide(grey, fine, scale=255)
    is_solid = fine < 0.7 * coarse  # darker than paper and wider than a stroke
    border = coarse <= 0.4 * coarse.max()
    white[is_solid | border] = 255
    ink = cleaning.binarise(white)
    unruled = cv2.morphologyEx(ink, cv2.MORPH_TOPHAT, make_kernel(side / 12, 1))
    size = cleaning.estimate_text_size(unruled, side / 8)
    if 0 < size < side / 400:  # too small for text: this is grain
        ink, size = cv2.medianBlur(ink, 3), 0
    size = max(size or side / 100, side / 250)
    return ink | is_solid & ~border, border.astype(np.uint8), size


def _classify_components(ink: np.ndarray, border: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the masks of the glyphs, of the pictures, and of borders, frames and rules."""
    labels, boxes, sizes, area = find_components(ink)
    short, long = sizes.min(axis=1), sizes.max(axis=1)
    margin = cv2.dilate(border, make_kernel(_EM, _EM), borderValue=(1,))
    at_edge = np.bincount(labels[(margin & ink) > 0], minlength=len(boxes)) > 0
    large = (short > 3 * _EM) & (long > 4.5 * _EM)
    thin = (short < _EM / 2) | (area < long * _EM / 4)
    rule = thin & ((sizes[:, 1] > 5 * _EM) | (long > 15 * _EM)) | (long > 25 * _EM)
    is_blob = at_edge & (long > 1.5 * _EM) & (thin | (area > 0.6 * short * long))
    small = ~(large | rule | is_blob)
    glyphs = select_components(labels, small)
    text = _draw_boxes(ink.shape, boxes[small & (long > _EM / 2)])

    pictures = np.zeros_like(ink)
    for index in np.flatnonzero(large & (long < 10 * short)):
        x0, y0, x1, y1 = boxes[index]
        mask = (labels[y0:y1, x0:x1] == index).astype(np.uint8)
        has_text = text[y0:y1, x0:x1].mean() > min(0.15, 6 * mask.mean()) and mask.mean() < 0.2
        if has_text or at_edge[index] or (sizes[index] > 0.8 * np.array(ink.shape[::-1])).any():
            # A frame, a table or a border. A large blob attached to it is a picture.
            mask = _open_mask(_close_mask(mask, 0.5, 0.5), 5, 5)
        if mask.any():
            cv2.fillConvexPoly(pictures, cv2.convexHull(cv2.findNonZero(mask)) + (x0, y0), (1,))
    glyphs |= _remove_rules(select_components(labels, ~(small | is_blob)) & (1 - margin))
    return glyphs & ~pictures, pictures, ink & ~glyphs


def _remove_rules(mask: np.ndarray) -> np.ndarray:
    """Return the glyph-sized components that remain in ``mask`` once rules are removed."""
    for dilation, rule_size in (((1, 3), (6, 0)), ((3, 1), (0, 6))):
        dilated = cv2.dilate(mask, make_kernel(*dilation))  # tolerates a slight skew
        mask = mask & ~_open_mask(dilated, *rule_size)
    labels, _, sizes, _ = find_components(mask)
    is_glyph = (sizes.min(axis=1) > _EM / 3) & (sizes < (6 * _EM, 2.5 * _EM)).all(axis=1)
    return select_components(labels, is_glyph)


def _draw_boxes(shape: tuple[int, ...], boxes: np.ndarray) -> np.ndarray:
    """Return a mask that is 1 inside ``boxes``."""
    mask = np.zeros(shape, np.uint8)
    for x0, y0, x1, y1 in boxes.clip(0).tolist():
        mask[y0:y1, x0:x1] = 1
    return mask


def _open_mask(mask: np.ndarray, width: float, height: float) -> np.ndarray:
    """Apply morphological opening, with a kernel measured in glyph heights."""
    kernel = make_kernel(width * _EM, height * _EM)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel, borderValue=(0,))


def _close_mask(mask: np.ndarray, width: float, height: float) -> np.ndarray:
    """Apply zero-padded morphological closing, with a kernel measured in glyph heights."""
    pad = int(max(width, height) * _EM)
    kernel = make_kernel(width * _EM, height * _EM)
    return cv2.morphologyEx(np.pad(mask, pad), cv2.MORPH_CLOSE, kernel)[pad:-pad, pad:-pad]


def _score_rows(glyphs: np.ndarray, size: int = _EM) -> np.ndarray:
    """Return the ink density in a horizontal window at each ink pixel, which is high in rows."""
    return cv2.blur(glyphs.astype(np.float32), (8 * size, size // 2)) * glyphs


def _find_textures(glyphs: np.ndarray) -> np.ndarray:
    """Return the boxes of large regions of dots or grain, which unlike text are isotropic."""
    ink = rescale(glyphs * np.uint8(255), 4 / _EM)  # 4 pixels per glyph
    score_x, score_y = _score_rows(ink, 4), _score_rows(ink.T, 4).T
    anisotropy = np.abs(cv2.blur(score_x - score_y, (64, 64))) - 0.1 * cv2.blur(score_x, (64, 64))
    labels, boxes, sizes, _ = find_components(_close_mask(ink, 14 / _EM, 14 / _EM))
    isotropic = np.bincount(labels[ink > 0], anisotropy[ink > 0], len(boxes)) < 0
    return boxes[isotropic & (sizes > 40).all(axis=1)] * (_EM // 4)


def _find_tables(glyphs: np.ndarray, rules: np.ndarray, vertical: bool) -> np.ndarray:
    """Return the boxes of ruled regions that contain rows and columns of entries, not prose."""
    ink, ruled = glyphs | rules, np.zeros_like(glyphs)
    glyphs = glyphs & ~_open_mask(glyphs, 3, 0)  # short rules were classified as glyphs

    def is_prose(region: np.ndarray) -> bool:
        closed = _close_mask(region, 0, 1.2) if vertical else _close_mask(region, 1.2, 0)
        _, _, sizes, area = find_components(closed)
        return area[sizes.max(axis=1) > 12 * _EM].sum() > 0.6 * area.sum()

    def is_table(x0: int, y0: int, x1: int, y1: int) -> bool:
        region, dividers = glyphs[y0:y1, x0:x1], _open_mask(rules[y0:y1, x0:x1], 0, 2)
        n_columns = _count_peaks(region.sum(0), _EM)
        n_rows = _count_peaks(region.sum(1).clip(0, 2 * _EM), 3)
        has_cells = _count_peaks(dividers.sum(0), _EM) > 2  # ruled cells may contain prose
        return n_columns > 1 and n_rows > 1 and (has_cells or not is_prose(region))

    bands = [*_find_ruled_bands(ink), *_find_ruled_bands(ink.T)[:, [1, 0, 3, 2]]]
    for x0, y0, x1, y1 in [*_find_boxes(rules), *bands]:
        region = glyphs[y0:y1, x0:x1]
        ruled[y0:y1, x0:x1] |= y1 - y0 < 8 * _EM or (region.mean() > 0.01 and not is_prose(region))
    return np.array([box for box in _find_boxes(ruled) if is_table(*box)], int).reshape(-1, 4)


def _find_ruled_bands(ink: np.ndarray) -> np.ndarray:
    """Return the box from each horizontal rule to the next one with the same x range."""
    rules = _find_boxes(_open_mask(cv2.dilate(ink, make_kernel(1, 3)), 5, 0))
    aligned = np.triu((np.abs(rules[:, None, ::2] - rules[:, ::2]) < _EM).all(axis=2), 1)
    pairs = [_merge_boxes(rules[[k, row.argmax()]]) for k, row in enumerate(aligned) if row.any()]
    return np.array(pairs, int).reshape(-1, 4)


def _find_boxes(mask: np.ndarray) -> np.ndarray:
    """Return the components' boxes, labelling only the non-empty region of ``mask``."""
    x, y, width, height = cv2.boundingRect(mask)
    return find_components(mask[y : y + height + 1, x : x + width + 1])[1] + [x, y, x, y]


def _count_peaks(profile: np.ndarray, gap: int) -> int:
    """Count the peaks of a projection profile that are over ``gap`` near-empty pixels apart."""
    gap_counts = np.cumsum(profile <= 0.1 * profile.max())[profile > 0.3 * profile.max()]
    return 1 + int((np.diff(gap_counts) > gap).sum())


def _find_vertical_text(glyphs: np.ndarray, vertical: bool) -> np.ndarray:
    """Return the mask of vertical text. An ambiguous block takes the page's direction."""
    labels, _, sizes, _ = find_components(_close_mask(glyphs, 1.2, 1.2))
    block = labels[glyphs > 0]
    score_x = np.bincount(block, _score_rows(glyphs)[glyphs > 0], len(sizes))
    score_y = np.bincount(block, _score_rows(glyphs.T).T[glyphs > 0], len(sizes))
    is_horizontal = (score_x > 1.3 * score_y) & (sizes[:, 0] > 5 * _EM)
    is_vertical = (score_y > 1.3 * score_x) & (sizes[:, 1] > 5 * _EM)
    return select_components(labels, ~is_horizontal if vertical else is_vertical)


def _find_gutters(text: np.ndarray) -> np.ndarray:
    """Return the mask of the gaps between text columns: tall, and adjacent to several lines."""
    # Word spaces can align by chance, so a narrower gap must be taller.
    gaps = 1 - (_close_mask(text, 0.8, 20) & _close_mask(text, 1.3, 10))
    adjacent = gaps & cv2.dilate(text, make_kernel(2 * _EM, 1))
    is_dense = cv2.blur(adjacent.astype(np.float32), (1, 10 * _EM)) > 0.3
    return gaps & cv2.dilate(is_dense.astype(np.uint8), make_kernel(1, 10 * _EM))


def _find_lines(glyphs: np.ndarray, rules: np.ndarray, min_fill: float) -> list[np.ndarray]:
    """Return the glyph boxes of each horizontal line. No line crosses ``rules``.

    Over ``min_fill`` of a line's width must be components at least half a glyph tall.
    """
    _, boxes, sizes, area = find_components(np.ascontiguousarray(glyphs))
    if area[area / sizes.max(axis=1) ** 2 > 0.65].sum() >= 0.8 * area.sum():
        return []  # there are only dots
    width, height = sizes.T
    is_thin, is_small = width < _EM / 3, sizes.max(axis=1) < _EM / 2
    thin = cv2.dilate(_draw_boxes(glyphs.shape, boxes[is_thin]), make_kernel(_EM / 4, _EM / 2))
    # A separator is taller than a line. Vertically aligned thin components are a broken rule.
    separators = _open_mask(cv2.dilate(rules, make_kernel(3, 1)), 0, 2) | _open_mask(thin, 0, 5)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) // 2).T
    is_glyph = ~is_small & (~is_thin | (separators[y, x] == 0))
    bars = (width > _EM / 2) & (width > 3 * height) & (height < _EM / 3)
    if not is_glyph.any():
        return []
    is_near_bar = _draw_boxes(glyphs.shape, boxes[bars] + [0, -_EM, 0, _EM])[y, x][is_glyph]
    boxes, width, height, x, y = (values[is_glyph] for values in (boxes, width, height, x, y))

    # Connect only the glyphs' central bands, so that descenders do not merge adjacent lines.
    radius = np.clip(height // 4, _EM // 6, _EM // 3)
    core_boxes = np.column_stack([boxes[:, 0], y - radius, boxes[:, 2], y + radius])
    cores = _draw_boxes(glyphs.shape, core_boxes)
    separators |= _find_gutters(_draw_boxes(glyphs.shape, boxes))
    joined = cores | _close_mask(cores, 3.5, 0) & ~separators
    ids, run_index = np.unique(find_components(joined)[0][y, x], return_inverse=True)
    members = [run_index == k for k in range(len(ids))]
    runs = np.array([_merge_boxes(boxes[m]) for m in members])

    # Merge subscripts, numerators, denominators and furigana into the longer line they overlap.
    parents = np.arange(len(runs))
    order = np.argsort(runs[:, 0] - runs[:, 2], kind="stable")
    for rank, k in enumerate(order[1:], start=1):
        longer = order[:rank]
        dx, dy = compute_overlaps(runs[longer], runs[k]).T
        w, h = runs[k, 2:] - runs[k, :2]
        is_minor = is_near_bar[members[k]].mean() > 0.7 or h < 0.65 * _EM
        min_dy = -_EM / 2 if is_minor else 0.4 * h if w < 12 * _EM else np.inf
        eligible = (dx > min(w / 2, w - 2 * _EM)) & (dy > min_dy)
        if eligible.any():
            parents[k] = parents[longer[eligible][dy[eligible].argmax()]]
    lines, is_tall = (parents[run_index] == k for k in np.unique(parents)), height >= _EM / 2
    return [boxes[m] for m in lines if np.average(is_tall[m], weights=width[m]) > min_fill]


def _merge_parts(pictures: np.ndarray, lines: list[np.ndarray]) -> list[np.ndarray]:
    """Merge each picture with the fragments and labels that overlap it, and drop specks."""
    boxes = np.vstack([pictures, *map(_merge_boxes, lines)])
    sizes = boxes[:, 2:] - boxes[:, :2]
    active = np.ones(len(boxes), bool)
    for k in np.argsort(-sizes[: len(pictures)].prod(axis=1)):
        while active[k]:
            overlap = compute_overlaps(boxes, boxes[k])
            covered = overlap.clip(0).prod(axis=1) > 0.4 * sizes.prod(axis=1)
            is_fragment = (sizes.max(axis=1) < 5 * _EM) & (overlap.min(axis=1) > -_EM)
            merged = active & (covered | is_fragment)
            if merged.sum() <= 1:
                break
            boxes[k] = _merge_boxes(boxes[merged])
            active[merged], active[k] = False, True
    parts = [box[None] for box in boxes[: len(pictures)]] + lines
    is_part = active & (sizes.min(axis=1) > 0.55 * _EM) & (sizes.max(axis=1) > 0.85 * _EM)
    return [parts[k] for k in np.flatnonzero(is_part)]


def _merge_boxes(boxes: np.ndarray) -> np.ndarray:
    """Return the bounding box of ``boxes``."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
