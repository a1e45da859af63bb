import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageDraw
from pillow_heif import register_heif_opener

from semfeat import load_images, read_image
from semfeat.images.pixels import to_grey
from semfeat.images.reading import read_reduced

register_heif_opener()  # so that these tests can save HEIC

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8), (160, 120))


def assert_luma_matches_grey(image, max_side=None):
    rgb, shape = read_reduced(image, max_side, colour=True)
    grey, grey_shape = read_reduced(image, max_side)
    assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous and shape == grey_shape
    assert np.array_equal(to_grey(rgb), grey)


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "tif", "bmp", "gif", "webp", "avif", "heic", "ppm", "jp2"]
)
def test_each_format_is_decoded_in_colour(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(RGB).save(path)
    assert np.abs(read_image(path, colour=True) - RGB.astype(int)).mean() < 7
    assert_luma_matches_grey(path)
    assert_luma_matches_grey(path, 100)
    Image.fromarray(RGB[..., 0]).save(path)
    rgb = read_image(path, colour=True)
    assert rgb.shape == RGB.shape and np.ptp(rgb, axis=2).max() <= (suffix == "webp")


@pytest.mark.parametrize(
    "mode",
    [
        "1",
        "L",
        "LA",
        "P",
        "PA",
        "RGB",
        "RGBA",
        "RGBX",
        "CMYK",
        "YCbCr",
        "HSV",
        "LAB",
        "I",
        "F",
        "I;16",
    ],
)
def test_each_pillow_mode_is_converted(mode):
    image = Image.fromarray(RGB if mode != "I;16" else RGB[..., 0]).convert(mode)
    assert np.abs(read_image(image, True) - np.int16(image.convert("RGB"))).mean() < 1.5
    assert_luma_matches_grey(image)


@given(
    arrays.arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))),
    st.sampled_from([None, 3]),
)
def test_luma_of_colour_equals_grey(pixels, max_side):
    for equivalent in (pixels, pixels / 255, pixels * np.uint16(16)):
        assert_luma_matches_grey(equivalent, max_side)


def test_to_grey_is_luma():
    assert np.abs(to_grey(RGB) - RGB @ [0.299, 0.587, 0.114]).max() < 0.51


def test_to_grey_equals_pillow_on_strided_read_only_array():
    rgb = np.random.default_rng(0).integers(256, size=(300, 400, 4), dtype=np.uint8)[::-1, :, :3]
    rgb.flags.writeable = False
    np.testing.assert_array_equal(to_grey(rgb), Image.fromarray(rgb).convert("L"))


def test_grey_array_is_not_copied():
    grey = to_grey(RGB)
    assert np.shares_memory(read_image(grey), grey)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("alpha", [False, True])
def test_deep_colour_png_keeps_its_low_bits(tmp_path, bits, alpha):
    pixels = (RGB[..., ::-1] / 255 * (2**bits - 1)).round()
    pixels = np.dstack([pixels, np.full(RGB.shape[:2], 65535)]) if alpha else pixels
    cv2.imwrite(str(tmp_path / "a.png"), pixels.astype(np.uint16))
    assert np.array_equal(read_image(tmp_path / "a.png", colour=True), RGB)
    assert_luma_matches_grey(tmp_path / "a.png")


def draw_text(*inks):
    image = Image.new("RGBA", (120, 30 * len(inks)))
    for line, ink in enumerate(inks):
        ImageDraw.Draw(image).text((4, 30 * line), "Some ink", ink, font_size=22)
    return image


@pytest.mark.parametrize("ink", ["white", "yellow", "#ddd", "pink", "cyan", "grey", "red"])
@pytest.mark.parametrize("other_inks", [[], ["black"]])
def test_ink_is_visible_on_transparent_background(ink, other_inks):
    image = draw_text(ink, *other_inks)
    grey, alpha = read_image(image), np.asarray(image)[..., 3]
    assert grey[alpha == 255].max() < 190 and grey[alpha == 0].min() == 255
    assert_luma_matches_grey(image)


def test_white_ink_equals_black_ink():
    assert np.array_equal(read_image(draw_text("white")), read_image(draw_text("black")))


def test_pale_component_with_dark_detail_is_not_inverted():
    image = Image.new("RGBA", (90, 90))
    ImageDraw.Draw(image).ellipse((9, 9, 80, 80), "white")
    ImageDraw.Draw(image).line((30, 40, 60, 40), "black")
    image.putpixel((1, 1), (255, 255, 255, 255))  # an isolated pixel
    assert (read_image(image) < 255).sum() == 31


@pytest.mark.slow
def test_luma_of_real_files_equals_grey(real_data):
    for path in load_images(real_data("formats")):
        if path.stat().st_size < 100_000:
            assert_luma_matches_grey(path)


@pytest.mark.slow
def test_compositing_allocates_a_bounded_number_of_bytes_per_pixel():
    pixels = np.zeros((4000, 4000, 4), np.uint8)
    pixels[900:1100], pixels[2100:3900] = (255, 255, 200, 255), (200, 30, 30, 128)
    tracemalloc.start()
    rgb = read_image(pixels, colour=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 4000**2
    assert rgb[1000, 0].max() < 50 and rgb[3000, 0].tolist() == pytest.approx(
        [227, 142, 142], abs=1
    )
