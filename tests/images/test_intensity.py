import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import semfeat as sf
from semfeat.features.picture import Picture, estimate_intensity_range
from semfeat.images.reading import read_reduced


def make_image(low, high, dtype="u2", seed=0):
    """Make a smooth random image whose values run from ``low`` to ``high``."""
    values = cv2.resize(np.random.default_rng(seed).random((12, 12)), (64, 64))
    return cv2.normalize(values, None, low, high, cv2.NORM_MINMAX).astype(dtype)


def assert_similar(actual, expected, tolerance=1.5):
    assert np.abs(actual.astype(float) - expected).mean() < tolerance


REFERENCE = make_image(0, 255, "f8")


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(51240, 52180, "u2"), (100, 200, "u2"), (-1000, 3000, "i2"), (0, 1e7, "i4"), (0, 1e-9, "f8")]
    + [(20, 26, "f4"), (293, 299, "f4"), (0, 1.2, "f4"), (0, 1.3, "f4"), (-80, -10, "f4")],
)
def test_any_unit_gives_full_contrast(low, high, dtype):
    assert_similar(sf.read_image(make_image(low, high, dtype)), REFERENCE)


@pytest.mark.parametrize(("dtype", "value"), [("u2", 65535), ("u2", 4095), ("f4", -9999)])
@pytest.mark.parametrize("outliers", [np.s_[9, 9], np.s_[:12]], ids=["pixel", "border"])
def test_hot_pixels_and_fill_values_do_not_affect_the_range(dtype, value, outliers):
    clean = make_image(0, 1000, dtype)
    corrupt = clean.copy()
    corrupt[outliers] = value
    assert np.array_equal(sf.read_image(corrupt)[12:], sf.read_image(clean)[12:])


@given(st.floats(0.01, 1e6), st.floats(-1e6, 1e6))
def test_affine_change_of_unit_keeps_half_of_the_contrast(span, offset):
    assert np.ptp(sf.read_image(make_image(offset, offset + span, "f8"))) >= 127


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_collection_keeps_relative_brightness(tmp_path, suffix, channel_count):
    paths = [tmp_path / f"{high}.{suffix}" for high in (900, 3600)]
    for path in paths:
        cv2.imwrite(str(path), np.dstack([make_image(0, int(path.stem))] * channel_count))
    intensity_range = estimate_intensity_range([*paths, tmp_path / "missing.png"])
    assert intensity_range == (0, 4095) and {*map(type, intensity_range)} == {float}
    dim, bright = (Picture(path, 64, intensity_range).grey.mean() for path in paths)
    assert bright / dim == pytest.approx(4, rel=0.02)
    assert Picture(paths[0]).key != Picture(paths[0], intensity_range=intensity_range).key


def test_outlying_constant_and_differently_scaled_images_do_not_affect_the_range():
    thermal = [make_image(51000, 52000, seed=seed) for seed in range(20)]
    others = [
        make_image(0, 65535),
        make_image(0, 0),
        make_image(0, 1, "f4"),
        make_image(0, 255, "u1"),
    ]
    intensity_range = estimate_intensity_range(thermal + others)
    assert intensity_range == pytest.approx((51000, 52000), abs=2)
    for image in thermal[0], *others[2:]:
        assert_similar(read_reduced(image, None, intensity_range=intensity_range)[0], REFERENCE)


def test_eight_bit_files_are_not_decoded(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a.png", "a.jpg", "a.tif")]
    for path in paths:
        Image.fromarray(make_image(0, 255, "u1")).save(path)
    monkeypatch.setattr(Image.Image, "load", pytest.fail)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", pytest.fail)
    assert estimate_intensity_range(paths) is None


@pytest.mark.slow
@pytest.mark.parametrize("model", [sf.VisualWords(sf.DenseGrid(), 10), sf.ImageEncoder()], ids=repr)
def test_saved_model_applies_its_range_to_new_images(tmp_path, model):
    sf.save(model.fit([make_image(0, high) for high in (900, 3600)]), tmp_path / "model.npz")
    tifffile.imwrite(tmp_path / "new.tif", image := make_image(0, 200, seed=1))
    loaded = sf.load(tmp_path / "model.npz")
    assert loaded.intensity_range_ == (0, 4095)
    expected = np.rint(image * np.float32(255 / 4095)).astype(np.uint8)
    rows = loaded.transform([tmp_path / "new.tif", image, expected, sf.read_image(image)])
    assert [(row != rows[2]).sum() == 0 for row in rows] == [True, True, True, False]
