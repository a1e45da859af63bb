"""The compiled texture filters, against OpenCV's."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import semfeat as sf
from semfeat.features.picture import Picture


@given(st.integers(1, 90), st.integers(1, 90))
def test_textures_match_opencv_filters(height, width):
    grey = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    size, level, expected = [max(1, round(n / 14)) for n in (width, height)], grey.astype("f"), []
    for _ in range(4):
        gx, gy = (cv2.Sobel(level, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
        laplacian = cv2.Laplacian(level, -1, scale=1 / 2)
        edges = [np.abs(g) for g in (gx, gy, (gx + gy) / 2**0.5, (gx - gy) / 2**0.5)]
        spots = [laplacian.clip(0), (-laplacian).clip(0)]
        pooled = [cv2.resize(r, size, interpolation=cv2.INTER_AREA) for r in edges + spots]
        responses = cv2.GaussianBlur(np.dstack(pooled), (3, 3), 0.5) + 0.5
        mean = responses.mean(axis=2, keepdims=True)
        expected += [np.log(mean) / 2, np.log(responses / mean)]
        level = cv2.pyrDown(level)
    actual = sf.CellTextures().find(Picture(grey), root=True)[1]
    np.testing.assert_allclose(actual, np.dstack(expected).reshape(-1, 28), atol=1e-3)
