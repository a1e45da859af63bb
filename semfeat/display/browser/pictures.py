"""An image and its topic map, encoded within a size limit."""

import base64
import io
import json
import math
import zlib

import cv2
import numpy as np
from PIL import Image

from semfeat._utils.types import ImageLike
from semfeat.estimators.image_topics.estimator import ImageTopics
from semfeat.estimators.image_topics.upsampling import upsample_topics
from semfeat.images.reading import read_reduced, scale_to_side

_BASE_BYTES, _BASE_SIDE = 26_000, 512  # at detail 0. Each two steps double the bytes and the area.
_MAX_DETAIL = 8
_MAP_SIDES = 384, 768  # the least and the greatest
_LABEL_STRIDE, _MIN_LABEL_RADIUS = 4, 2.5  # in pixels, and in strides
_MAX_LABELS = 60


def choose_detail(byte_count: float) -> int:
    """Choose the greatest level of detail whose pictures fit in a size.

    Parameters
    ----------
    byte_count : float
        The size available to each picture.

    Returns
    -------
    int
        The level, or 0 if none fits.
    """
    return min(max(math.floor(2 * math.log2(byte_count / _BASE_BYTES)), 0), _MAX_DETAIL)


def get_picture_limit(detail: int) -> int:
    """Get the greatest length of a result of :func:`encode_picture`.

    Parameters
    ----------
    detail : int
        The level of detail.

    Returns
    -------
    int
        The number of characters.
    """
    return int(_BASE_BYTES * 2 ** (detail / 2))


def encode_picture(model: ImageTopics, image: ImageLike, detail: int) -> str:
    """Encode an image's pixels, without the file's own metadata, and its map.

    Parameters
    ----------
    model : ImageTopics
        The fitted model.
    image : path, ndarray or PIL.Image.Image
        The image.
    detail : int
        The level of detail, from 0 to 8.

    Returns
    -------
    str
        A ``Picture`` of browser.js, as JSON.
    """
    side = round(_BASE_SIDE * 2 ** (detail / 4))
    rgb, _ = read_reduced(image, side, True, model.intensity_range_)
    guide = _resize(rgb, int(np.clip(max(rgb.shape), *_MAP_SIDES)), cv2.INTER_AREA)
    topic_map = upsample_topics(model.predict_cells(image)[0], guide)
    quality, limit = min(55 + 8 * detail, 80), get_picture_limit(detail)
    while len(text := _serialise_picture(rgb, topic_map, quality)) > limit:
        scale = 0.95 * math.sqrt(limit / len(text))
        rgb = _resize(rgb, int(scale * max(rgb.shape)), cv2.INTER_AREA)
        topic_map = _resize(topic_map, int(scale * max(topic_map.shape)), cv2.INTER_NEAREST)
    return text


def _resize(pixels: np.ndarray, side: int, interpolation: int) -> np.ndarray:
    """Resize so that the longer side is ``side``."""
    size = scale_to_side(pixels.shape[1::-1], side)
    return cv2.resize(pixels, size, interpolation=interpolation)


def _serialise_picture(rgb: np.ndarray, topic_map: np.ndarray, quality: int) -> str:
    """Deflate the map: a PNG would be read through a canvas, to which browsers may add noise."""
    webp = io.BytesIO()
    # method=2 is three times as fast as the default, and its files are 3% larger.
    Image.fromarray(rgb).save(webp, "WEBP", quality=quality, method=2)
    picture = {
        "url": f"data:image/webp;base64,{base64.b64encode(webp.getvalue()).decode()}",
        "map": base64.b64encode(zlib.compress(topic_map.tobytes(), 7)).decode(),
        "size": topic_map.shape[::-1],
        "labels": _locate_labels(topic_map),
    }
    return json.dumps(picture, separators=(",", ":"))


def _locate_labels(topic_map: np.ndarray) -> list[list[int]]:
    """Return the centre and radius of the largest disc in each region, largest first."""
    grid = np.pad(topic_map[::_LABEL_STRIDE, ::_LABEL_STRIDE] + np.int16(1), 1)
    kernel = np.ones((3, 3), np.uint8)
    is_interior = (cv2.morphologyEx(grid, cv2.MORPH_GRADIENT, kernel) == 0).astype(np.uint8)
    radii = cv2.distanceTransform(is_interior, cv2.DIST_L2, 5).ravel() + 1
    order = np.argsort(-radii, kind="stable")[: np.sum(radii >= _MIN_LABEL_RADIUS)]
    regions = cv2.connectedComponents(is_interior, connectivity=4)[1].ravel()
    centres = order[np.sort(np.unique(regions[order], return_index=True)[1])[:_MAX_LABELS]]
    y, x = np.unravel_index(centres, grid.shape)
    return (_LABEL_STRIDE * np.column_stack([x - 1, y - 1, radii[centres]])).astype(int).tolist()
