import pickle
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageOps, PngImagePlugin
from pillow_heif import register_heif_opener

from semfeat import ImageError, load_images, read_image, read_pages
from semfeat.images import reading
from semfeat.images.reading import read_reduced

register_heif_opener()  # so that these tests can write HEIC


def make_scene(height=48, width=64, seed=0):
    """Make an asymmetric, smooth RGB image that contains black and white."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    coarse[0, 0], coarse[-1, -1] = 0, 255
    return cv2.resize(coarse, (width, height))


def compute_luma(rgb):
    return rgb @ [0.299, 0.587, 0.114]


def compute_mean_error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def make_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    "name",
    ["a.jpg", "a.png", "a.tif", "a.bmp", "a.gif", "a.webp", "a.avif", "a.heic", "a.ppm", "a.jp2"],
)
def test_each_format_is_decoded(tmp_path, name):
    Image.fromarray(make_scene()).save(tmp_path / name)
    grey = read_image(tmp_path / name)
    assert grey.dtype == np.uint8 and grey.flags.c_contiguous and grey.flags.writeable
    assert compute_mean_error(grey, compute_luma(make_scene())) < 4


@pytest.mark.parametrize("mode", ["CMYK", "P", "LAB", "RGBA", "LA"])
def test_each_colour_mode_is_decoded(tmp_path, mode):
    Image.fromarray(make_scene()).convert(mode, palette=Image.Palette.ADAPTIVE).save(
        tmp_path / "a.tif"
    )
    assert compute_mean_error(read_image(tmp_path / "a.tif"), compute_luma(make_scene())) < 5


def test_fax_compression_is_decoded(tmp_path):
    ink = compute_luma(make_scene()) > 128
    Image.fromarray(ink).save(tmp_path / "a.tif", compression="group4")
    assert np.array_equal(read_image(tmp_path / "a.tif"), 255 * ink)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif", "a.heic"])
def test_every_orientation_is_upright(tmp_path, name, orientation):
    stored = Image.fromarray(make_scene())
    stored.info["exif"] = make_exif(orientation).tobytes()
    upright = compute_luma(np.asarray(ImageOps.exif_transpose(stored)))
    Image.fromarray(make_scene()).save(tmp_path / name, exif=make_exif(orientation).tobytes())
    assert compute_mean_error(read_image(tmp_path / name), upright) < 4
    reduced_pixels, shape = read_reduced(tmp_path / name, 16)
    assert shape == upright.shape
    assert compute_mean_error(reduced_pixels, cv2.resize(upright, None, fx=0.25, fy=0.25)) < 5


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0"])
def test_corrupt_exif_is_ignored(tmp_path, name, exif):
    Image.fromarray(make_scene()).save(tmp_path / name, exif=exif)
    assert compute_mean_error(read_image(tmp_path / name), compute_luma(make_scene())) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_keep_their_contrast(tmp_path, name):
    Image.fromarray(np.array([[0, 255, 4095, 32768, 65535]], np.uint16)).save(tmp_path / name)
    assert read_image(tmp_path / name).tolist() == [[0, 1, 16, 128, 255]]


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("colour", [False, True])
def test_lower_bit_depth_in_sixteen_bits_keeps_contrast(tmp_path, bits, name, colour):
    pixels = make_scene()[..., ::-1] if colour else compute_luma(make_scene())
    cv2.imwrite(str(tmp_path / name), (pixels / 255 * (2**bits - 1)).round().astype(np.uint16))
    assert compute_mean_error(read_image(tmp_path / name), compute_luma(make_scene())) < 0.5


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_background_becomes_white(tmp_path, mode):
    pixels = np.zeros((1, 3, 4), np.uint8)
    pixels[..., 3] = [0, 128, 255]
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[255, 127, 0]]


@given(arrays.arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.integers(1, 4))))
def test_array_and_file_give_equal_pixels(tmp_path_factory, pixels):
    path = tmp_path_factory.getbasetemp() / "array.png"
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(path)
    for equivalent in (pixels, pixels / 255, (pixels / 255).astype(np.float32), image):
        assert np.array_equal(read_image(equivalent), read_image(path))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([False, True], [0, 255]),
        ([0, 7, 200], [0, 7, 200]),
        ([0.0, 7.0, 200.0], [0, 7, 200]),
        ([-0.03, 0.2, 1.04], [0, 51, 255]),
        ([-1.0, -0.6, 1.0], [0, 51, 255]),
        ([-1000, -600, 1000], [0, 51, 255]),
        ([np.nan, 0.2, np.inf], [0, 51, 255]),
        ([np.nan, np.nan], [0, 0]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_array_ranges_are_scaled(values, expected):
    assert read_image(np.array([values])).tolist() == [expected]


@pytest.mark.parametrize("value", [np.zeros(5), np.zeros((3, 9, 9)), np.zeros((0, 4)), None])
def test_invalid_array_is_rejected(value):
    with pytest.raises(ImageError, match="shape"):
        read_image(value)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.heic", "a.gif"])
@pytest.mark.parametrize("fraction", [0, 0.5])
@pytest.mark.parametrize("max_side", [None, 20])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_file_error_names_the_path(tmp_path, name, fraction, max_side):
    path = tmp_path / name
    Image.fromarray(make_scene(120, 160)).save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ImageError) as error_info:
        read_reduced(path, max_side)
    assert str(path) in str(error_info.value) and "\n" not in str(error_info.value)
    assert pickle.loads(pickle.dumps(error_info.value)).paths == [path]  # as from a Dask worker


def test_missing_file_and_directory_errors_name_the_path(tmp_path):
    with pytest.raises(ImageError, match="missing.jpg: there is no such file"):
        read_image(tmp_path / "missing.jpg")
    with pytest.raises(ImageError, match="not a file"):
        read_image(tmp_path)


def test_format_is_detected_from_content(tmp_path):
    Image.fromarray(make_scene()).save(tmp_path / "写真 é.jpg", "PNG")
    assert (
        compute_mean_error(read_image(str(tmp_path / "写真 é.jpg")), compute_luma(make_scene()))
        < 0.5
    )


@pytest.mark.parametrize("side", [11_000, 60_000])
@pytest.mark.filterwarnings("error")
def test_oversized_image_is_rejected_from_its_header(tmp_path, side):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    Image.new("L", (8, 8)).save(tmp_path / "a.jpg")
    jpeg = bytearray((tmp_path / "a.jpg").read_bytes())
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    (tmp_path / "a.jpg").write_bytes(jpeg)
    for name in ("a.png", "a.jpg"):
        with pytest.raises(ImageError, match=f"{name}: it has more than 120 megapixels"):
            read_reduced(tmp_path / name, 100)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "fax.tif"])
@pytest.mark.filterwarnings("error")
def test_pillow_size_limit_causes_no_warning(tmp_path, monkeypatch, name):
    options = {"compression": "group4"} if name == "fax.tif" else {}
    Image.new("1", (64, 48)).save(tmp_path / name, **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    assert read_image(tmp_path / name).shape == next(read_pages(tmp_path / name)).shape == (48, 64)


@pytest.mark.slow
def test_import_changes_no_global_state(tmp_path):
    Image.fromarray(make_scene()).save(tmp_path / "a.heic")
    program = """
import warnings, cv2, numpy, pypdfium2, scipy.sparse
from PIL import Image, PngImagePlugin as png
get_state = lambda: (warnings.filters[:], "HEIF" in Image.OPEN, Image.MAX_IMAGE_PIXELS,
                 png.MAX_TEXT_CHUNK)
before = get_state()
from semfeat import read_image
assert read_image('a.heic').shape == (48, 64)
assert get_state() == before
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("colour", [False, True])
def test_large_jpeg_is_decoded_at_reduced_size(tmp_path, monkeypatch, colour):
    Image.fromarray(make_scene(1601, 1600)).save(tmp_path / "a.jpg")
    decoded, decode = [], reading.composite_on_white
    monkeypatch.setattr(
        reading, "composite_on_white", lambda *a: decoded.append(a[0].shape[:2]) or decode(*a)
    )
    reduced_pixels, shape = read_reduced(tmp_path / "a.jpg", 190, colour)
    assert decoded == [(201, 200)] and shape == (1601, 1600)
    assert (
        compute_mean_error(
            reduced_pixels, make_scene(190, 190) if colour else compute_luma(make_scene(190, 190))
        )
        < 2
    )


@pytest.mark.parametrize("kind", ["xmp", "text", "profile"])
def test_png_with_large_metadata_is_decoded(tmp_path, kind):
    metadata, text = "<x/>" * 600_000, PngImagePlugin.PngInfo()
    if kind != "profile":
        (text.add_itxt if kind == "xmp" else text.add_text)("XML:com.adobe.xmp", metadata, zip=True)
    options = {"icc_profile": metadata.encode()} if kind == "profile" else {"pnginfo": text}
    Image.fromarray(make_scene()).save(tmp_path / "a.png", exif=make_exif(3), **options)
    assert np.array_equal(read_image(tmp_path / "a.png", colour=True), make_scene()[::-1, ::-1])


@pytest.mark.parametrize(
    ("shape", "reduced"), [((1, 1), (1, 1)), ((2, 50), (2, 50)), ((1, 900), (1, 100))]
)
def test_reduction_never_enlarges_or_empties(shape, reduced):
    grey, original = read_reduced(np.zeros(shape), 100)
    assert (grey.shape, original) == (reduced, shape)


@pytest.mark.parametrize(
    ("name", "dpi"), [("a.tif", 300), ("a.PDF", 72), ("a.pdf", 200), ("a.pdf", 600)]
)
def test_scanned_pages_keep_their_resolution(tmp_path, name, dpi):
    pages = [make_scene(130, 100, 1), make_scene(90, 140, 2), make_scene(130, 100, 3)]
    first, *other_pages = map(Image.fromarray, pages)
    first.save(tmp_path / name, save_all=True, append_images=other_pages, resolution=dpi)
    with ThreadPoolExecutor(2) as pool:
        for decoded_pages in pool.map(lambda path: list(read_pages(path)), [tmp_path / name] * 4):
            assert all(
                compute_mean_error(a, compute_luma(b)) < 3
                for a, b in zip(decoded_pages, pages, strict=True)
            )


def test_vector_page_is_rendered_and_oversized_page_rejected(tmp_path):
    with pypdfium2.PdfDocument.new() as document:
        document.new_page(72, 144)
        document.new_page(14_000, 14_000)
        document.save(tmp_path / "a.pdf")
    pages = read_pages(tmp_path / "a.pdf")
    assert np.array_equal(next(pages), np.full((600, 300), 255))
    with pytest.raises(ImageError, match="a.pdf: it has more than 120 megapixels"):
        next(pages)
    with pytest.raises(ImageError, match="read_pages"):
        read_image(tmp_path / "a.pdf")


def test_corrupt_pdf_error_names_the_path(tmp_path):
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4 and no more")
    with pytest.raises(ImageError, match="a.pdf"):
        list(read_pages(tmp_path / "a.pdf"))


@pytest.mark.slow
def test_real_files_agree_across_formats(real_data):
    directory = real_data("formats")
    greys = {path.name: read_image(path) for path in load_images(directory)}
    assert len(greys) > 200
    for prefix, reference in [
        ("Landscape", "Landscape_1.jpg"),
        ("Portrait", "Portrait_1.jpg"),
        ("hopper.", "hopper.png"),
        ("hopper_orientation", "hopper.png"),
        ("hopper_16bit", "hopper.png"),
        ("pil_sample", "pil_sample_rgb.jpg"),
        ("16bit", "16bit.cropped.tif"),
    ]:
        for name in (name for name in greys if name.startswith(prefix)):
            assert compute_mean_error(greys[name], greys[reference]) < 10, name
    assert greys["arrow.heic"].shape == (4032, 3024)
