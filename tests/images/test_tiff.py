import io
from itertools import product

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from semfeat import ImageError, read_image, read_pages
from semfeat.images.pixels import to_grey
from semfeat.images.reading import read_reduced

pytestmark = pytest.mark.filterwarnings("error")

COARSE = np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8)
COARSE[0, 0], COARSE[-1, -1] = 0, 255
RGB = cv2.resize(COARSE, (56, 40))
GREY = np.array(Image.fromarray(RGB).convert("L"))
DEPTHS = [("u1", 255), ("u2", 1023), ("u2", 4095), ("u2", 65535), ("i2", 4095), ("u4", 65535)]
DEPTHS += [("f2", 1), ("f4", 1), ("f4", 255), ("f8", 1)]

layouts = st.fixed_dictionaries(
    {
        "byteorder": st.sampled_from("<>"),
        "bigtiff": st.booleans(),
        "tile": st.sampled_from([None, (16, 32)]),
        "rowsperstrip": st.sampled_from([None, 7]),
        "compression": st.sampled_from([None, "lzw", "zlib", "packbits", "zstd", "lzma"]),
    }
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tiff") / "a.tif"


def convert_depth(pixels, dtype, white):
    values = pixels / 255 * white
    return (values if dtype[0] == "f" else values.round()).astype(dtype)


def write_tiff(path, pixels, planar=False, **options):
    if pixels.ndim == 3:
        options["planarconfig"] = "separate" if planar else "contig"
        pixels = np.moveaxis(pixels, 2, 0) if planar else pixels
    tifffile.imwrite(path, pixels, **options)


def assert_decodes_to(path, expected, tolerance=1):
    grey, rgb = read_image(path), read_image(path, colour=True)
    assert rgb.shape == (*expected.shape[:2], 3) and rgb.dtype == np.uint8
    assert all(a.flags.writeable and a.flags.c_contiguous for a in (grey, rgb))
    assert np.abs(rgb.astype(int) - np.atleast_3d(expected)).max() <= tolerance
    assert np.array_equal(to_grey(rgb), grey) and np.array_equal(next(read_pages(path)), grey)


@settings(max_examples=80)
@given(
    layouts,
    st.just(DEPTHS[0]) | st.sampled_from(DEPTHS),
    st.sampled_from(["minisblack", "miniswhite", "rgb", "separated"]),
    st.sampled_from([None, "unassalpha", "assocalpha"]),
    st.booleans(),
    st.integers(1, 8),
)
@pytest.mark.slow
def test_every_storage_layout_is_decoded(path, layout, depth, kind, alpha, planar, orientation):
    expected = (GREY if kind.startswith("min") else RGB).copy()
    stored = 255 - expected if kind in ("miniswhite", "separated") else expected
    if kind == "separated":
        stored = np.dstack([stored, 0 * GREY])
        depth = ("u2", 65535) if depth[0] == "u2" else depth  # inks always fill their 16 bits
    if alpha:
        stored = np.dstack([stored, np.full_like(GREY, 255)])
        stored[10:20, 20:30], expected[10:20, 20:30] = 0, 255
    options = {"extrasamples": alpha and [alpha], "extratags": [(274, "H", 1, orientation)]}
    write_tiff(path, convert_depth(stored, *depth), planar, photometric=kind, **layout, **options)
    image = Image.fromarray(expected)
    image.getexif()[274] = orientation
    assert_decodes_to(path, np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize(("alpha", "stored"), [("unassalpha", 100), ("assocalpha", 20)])
def test_partial_alpha_is_composited(path, alpha, stored):
    pixels = np.full((2, 2, 4), [stored] * 3 + [51], np.uint8)
    write_tiff(path, pixels, photometric="rgb", extrasamples=[alpha])
    assert_decodes_to(path, np.full((2, 2), 0.2 * 100 + 0.8 * 255))


@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("kind", ["minisblack", "miniswhite"])
def test_sub_byte_samples_are_scaled(path, bits, kind):
    # tifffile writes whole bytes, so pack them here and then correct the header.
    values = GREY >> (8 - bits)
    packed = np.packbits(np.unpackbits(values[..., None], 2)[..., -bits:].reshape(40, -1), 1)
    write_tiff(path, packed, photometric=kind, metadata=None)
    overwrite_tags(path, ImageWidth=56, BitsPerSample=bits)
    expected = values / (2**bits - 1) * 255
    assert_decodes_to(path, expected if kind == "minisblack" else 255 - expected, 1e-6)


def overwrite_tags(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_palette_is_applied(path, dtype):
    table = np.zeros((3, 256 ** np.dtype(dtype).itemsize), np.uint16)
    table[:, :256] = convert_depth(RGB.reshape(-1, 3)[:256].T, "u2", 65535)
    write_tiff(path, GREY.astype(dtype), photometric="palette", colormap=table)
    assert_decodes_to(path, RGB.reshape(-1, 3)[GREY], 0)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [*product(["L", "RGB", "CMYK", "YCbCr"], ["tiff_lzw", "jpeg"])]
    + [*product(["LAB", "PA", "RGBX", "1"], ["raw", "tiff_lzw"])],
)
def test_file_written_by_pillow_matches_pillow(path, mode, compression):
    Image.fromarray(RGB).convert(mode).save(path, compression=compression)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        assert_decodes_to(path, np.asarray(image.convert("RGB")), 0)


@given(st.integers(2, 13), st.integers(8, 16), st.booleans())
def test_three_bands_are_rgb_and_others_are_averaged(path, band_count, bits, planar):
    bands = (
        RGB
        if band_count == 3
        else np.dstack([GREY] * (band_count - 2) + [RGB[..., 0], RGB[..., 2]])
    )
    write_tiff(path, convert_depth(bands, "u2", 2**bits - 1), planar, photometric="minisblack")
    assert_decodes_to(path, RGB if band_count == 3 else bands.mean(2))


@pytest.mark.parametrize("band_count", [2, 5, 8])
def test_bands_stored_as_one_page_per_row_are_merged(path, band_count):
    tifffile.imwrite(path, np.dstack([convert_depth(GREY, "u2", 4095)] * band_count))
    assert_decodes_to(path, GREY)
    assert len(list(read_pages(path))) == 1


def test_unspecified_extra_sample_is_not_alpha(path):
    write_tiff(path, np.dstack([RGB, GREY]), photometric="rgb", extrasamples=["unspecified"])
    assert_decodes_to(path, RGB, 0)


@pytest.mark.parametrize(
    ("dtype", "white", "nodata"),
    [
        ("i2", 1023, "-32768"),
        ("u2", 4095, "65535"),
        ("u2", 4095, "0"),
        ("f4", 1, "-9999"),
        ("f4", 1, "nan"),
        ("f4", 1, "-3.4028234663852886e+38"),
        ("f4", 1, "-3.40282e+38"),
        ("f8", 255, "-1.7976931348623157e+308"),
    ],
)
@pytest.mark.parametrize(("bands", "kind"), [(1, "minisblack"), (3, "rgb"), (5, "minisblack")])
def test_nodata_values_are_excluded_from_the_range(path, dtype, white, nodata, bands, kind):
    values, expected = np.dstack([convert_depth(GREY, dtype, white)] * bands).squeeze(), GREY.copy()
    values[10:20] = float(nodata)
    expected[10:20] = 255 if float(nodata) > 0 and bands < 5 else 0
    write_tiff(path, values, photometric=kind, extratags=[(42113, "s", 0, nodata)])
    assert_decodes_to(path, expected)


@pytest.mark.parametrize("compression", ["raw", "group3", "group4"])
@pytest.mark.parametrize(
    ("dpi", "orientation", "shape"),
    [((204, 98), 1, (83, 56)), ((100, 200), 1, (40, 112)), ((200, 100), 6, (56, 80))]
    + [((300, 299), 1, (40, 56)), ((72, 1), 1, (40, 56)), ((0, 0), 8, (56, 40))],
)
def test_unequal_resolution_is_resampled(path, compression, dpi, orientation, shape):
    ink = Image.fromarray(GREY > 128)
    ink.save(path, compression=compression, tiffinfo={274: orientation, 282: dpi[0], 283: dpi[1]})
    ink = ink.rotate({1: 0, 6: -90, 8: 90}[orientation], expand=True).resize(shape[::-1])
    assert read_reduced(path, 10)[1] == shape
    assert np.mean((read_image(path) > 127) == ink) > 0.97


def test_unloaded_pillow_image_matches_its_file(path):
    write_tiff(path, GREY, extratags=[(274, "H", 1, 6)])
    with Image.open(path) as image:
        assert np.array_equal(read_image(image), np.rot90(GREY, -1))


@pytest.mark.parametrize("position", ["before", "after", "below", "above", "mask"])
def test_preview_is_not_a_page(path, position):
    with tifffile.TiffWriter(path) as tiff:
        for page in (GREY, 255 - GREY):
            parts = [(page, 0), (page[::4, ::4], 1) if position != "mask" else (page > 9, 4)]
            (first, kind), (second, second_kind) = parts[
                :: -1 if position in ("before", "above") else 1
            ]
            tiff.write(first, subfiletype=kind, subifds=int(position in ("below", "above")))
            tiff.write(
                second, subfiletype=second_kind, photometric="mask" if second_kind == 4 else None
            )
    assert np.array_equal(list(read_pages(path)), [GREY, 255 - GREY])
    assert_decodes_to(path, GREY, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_pages_of_different_types_are_decoded(path, order):
    with tifffile.TiffWriter(path) as tiff:
        for page in [GREY / 255, GREY, RGB, convert_depth(RGB, "u2", 65535), GREY][::order]:
            tiff.write(page, compression="lzw")
    assert np.array_equal(list(read_pages(path)), [GREY] * 5)


def test_lone_preview_is_decoded(path):
    write_tiff(path, GREY, subfiletype=1)
    assert_decodes_to(path, GREY, 0)


@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "TCYX"), ("ome", "TCYX"), ("ome", "CTYX"), ("bigtiff", "CTYX")]
)
@pytest.mark.parametrize("channel_count", [2, 3])
def test_channels_of_a_hyperstack_are_bands(path, kind, axes, channel_count):
    frames = np.array([RGB, 255 - RGB])[..., :channel_count]
    stack = np.einsum(f"TYXC->{axes}", convert_depth(frames, "u2", 4095))
    options = {"photometric": "minisblack", "metadata": {"axes": axes}, kind: True}
    tifffile.imwrite(path, stack, **options)
    expected = frames if channel_count == 3 else frames.mean(3, keepdims=True)
    assert np.abs(np.array([*read_pages(path, colour=True)], int) - expected).max() <= 1
    assert_decodes_to(path, expected[0])


@pytest.mark.parametrize("kind", ["imagej", "ome", "bigtiff"])
def test_stack_yields_each_frame(path, kind):
    frames = np.array([GREY, 255 - GREY] * 3)
    stack = convert_depth(frames, "u2", 4095).reshape(3, 2, 40, 56)
    tifffile.imwrite(path, stack, metadata={"axes": "TZYX"}, **{kind: True})
    assert np.array_equal(list(read_pages(path)), frames)
    assert_decodes_to(path, GREY, 0)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "jpeg", "packbits"])
@pytest.mark.parametrize("fraction", [0.001, 0.2, 0.5, 0.7, 0.95])
def test_truncated_file_raises(path, compression, fraction):
    with tifffile.TiffWriter(path) as tiff:
        for _ in range(3):
            tiff.write(RGB, compression=compression)
    path.write_bytes(path.read_bytes()[: 8 + int(fraction * path.stat().st_size)])
    with pytest.raises(ImageError, match="a.tif"):
        list(read_pages(path))


@pytest.mark.parametrize(
    ("bands", "kind", "side", "is_rejected"),
    [(8, "minisblack", 4000, True), (3, "minisblack", 7000, True), (3, "rgb", 11_000, True)]
    + [(8, "minisblack", 3800, False), (3, "rgb", 10_900, False), (4, "rgb", 10_900, False)],
)
def test_size_limit_counts_bands_from_the_header(path, monkeypatch, bands, kind, side, is_rejected):
    write_tiff(path, np.dstack([GREY] * bands), photometric=kind, metadata=None)
    overwrite_tags(path, ImageWidth=side, ImageLength=side, RowsPerStrip=side)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", lambda *_, **__: int("decoded"))
    with pytest.raises(ImageError, match="120 megapixels" if is_rejected else "decoded"):
        read_image(path)
