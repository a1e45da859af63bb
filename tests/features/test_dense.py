import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import semfeat as sf
from semfeat.features.dense import compute_contrasts, gather_histograms


def make_blobs(shape, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 3)
    return np.clip(128 + 400 * noise, 0, 255).astype(np.uint8)


def compute_histograms(grid, grey):
    cells = grid.compute_cells(grey)
    return gather_histograms(cells, np.arange(len(cells.starts)))


def test_histograms_equal_naive_sift():
    grey, grid = make_blobs((40, 50)), sf.DenseGrid(step=7, cell=4, n_scales=1)
    gy, gx = np.gradient(2.0 * grey)
    angle, (y, x) = np.arctan2(gy, gx) * 4 / np.pi, np.indices(grey.shape)
    regions, checked_count = grid.detect(grey), 0
    for (cx, cy), histogram in zip(regions.centres, compute_histograms(grid, grey), strict=True):
        if not (10 < cx < 39 and 10 < cy < 29):
            continue
        expected = np.zeros((4, 4, 8))
        for i, j, b in np.ndindex(expected.shape):
            y_weights = np.maximum(0, 1 - abs(y - cy - 4 * (i - 1.5)) / 4)
            x_weights = np.maximum(0, 1 - abs(x - cx - 4 * (j - 1.5)) / 4)
            angle_term = np.maximum(0, 1 - abs((angle - b + 4) % 8 - 4))
            window = np.exp(-((i - 1.5) ** 2 + (j - 1.5) ** 2) / 8)
            expected[i, j, b] = (
                window * (np.hypot(gx, gy) * y_weights * x_weights * angle_term).sum() / 16
            )
        np.testing.assert_allclose(histogram, expected.ravel(), atol=0.01 * expected.max())
        checked_count += 1
    assert checked_count >= 8


@pytest.mark.parametrize("root", [True, False])
def test_extract_agrees_with_describe_at_every_scale(root):
    grey = make_blobs((120, 150))
    regions, descriptors = sf.DenseGrid().extract(grey, root)
    cosines = (descriptors * sf.describe(grey, regions, root)).sum(axis=1)
    scales = np.round(2 * np.log2(regions.radii / regions.radii[0]))
    assert set(scales) == {0, 1, 2, 3}
    assert all(np.median(cosines[scales == scale]) > 0.97 for scale in range(4))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 9), st.integers(1, 7))
def test_any_shape_gives_unit_descriptors_inside_the_image(height, width, step, cell):
    grey = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    regions, descriptors = sf.DenseGrid(step, cell).extract(grey)
    assert descriptors.shape == (len(regions), 128) and descriptors.dtype == np.float32
    assert (len(regions) > 0) == (min(height, width) > 3 * cell)
    assert ((regions.centres >= 0) & (regions.centres <= (width - 1, height - 1))).all()
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("level", [0, 137, 255])
def test_flat_patches_have_no_descriptor(level):
    grey = np.full((91, 123), level, np.uint8)
    assert len(sf.DenseGrid().detect(grey)) > 0
    assert len(sf.DenseGrid().extract(grey)[0]) == 0


@given(st.integers(22, 50), st.integers(22, 50), st.integers(1, 9), st.integers(1, 7))
def test_histograms_equal_filtered_orientation_maps(height, width, step, cell):
    grey = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    grid = sf.DenseGrid(step, cell, n_scales=1)
    gy, gx = (part[1:-1, 1:-1, None] for part in np.gradient(np.pad(2.0 * grey, 1, "edge")))
    angle_term = (np.arctan2(gy, gx) * 4 / np.pi - np.arange(8) + 4) % 8 - 4
    pooled = np.hypot(gx, gy) * np.maximum(0, 1 - abs(angle_term))
    for axis in 0, 1:
        kernel = (cell - abs(np.arange(1 - cell, cell))) / cell**2
        pooled = ndimage.correlate1d(pooled, kernel, axis, mode="mirror")
    offsets = np.arange(4) - 1.5
    x, y = np.rint(grid.detect(grey).centres.T[..., None] + cell * offsets).astype(int)
    window = np.exp(-np.add.outer(offsets**2, offsets**2) / 8)[..., None]
    expected = (window * pooled[y[:, :, None], x[:, None]]).reshape(-1, 128)
    np.testing.assert_allclose(compute_histograms(grid, grey), expected, atol=0.01 * expected.max())


@given(st.integers(1, 9), st.integers(1, 7))
def test_contrast_is_the_histogram_norm(step, cell):
    grey, grid = make_blobs((70, 90)), sf.DenseGrid(step, cell)
    norms = np.linalg.norm(compute_histograms(grid, grey), axis=1)
    np.testing.assert_allclose(compute_contrasts(grid.compute_cells(grey)), norms, rtol=1e-4)
