import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from pillow_heif import register_heif_opener

from semfeat import read_image
from semfeat.images.pixels import to_grey
from semfeat.images.reading import read_reduced

register_heif_opener()  # so that these tests can write HEIC

SRGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8), (160, 120))
LINEAR = np.where(SRGB <= 10, SRGB / 255 / 12.92, ((SRGB / 255 + 0.055) / 1.055) ** 2.4)
# Published matrices from linear sRGB.
TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
TO_ADOBE = [[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]
TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
P3_PROFILE = imagecodecs.cms_profile("displayp3")


def quantise(values):
    return np.rint(255 * values).astype(np.uint8)


P3 = quantise((1.055 * (LINEAR @ np.transpose(TO_P3)) ** (1 / 2.4) - 0.055).clip(0))
ADOBE = quantise((LINEAR @ np.transpose(TO_ADOBE)) ** (256 / 563))


def assert_is_srgb(image, expected=SRGB, tolerance=2):
    rgb = read_image(image, colour=True)
    assert np.abs(rgb - np.atleast_3d(expected).astype(int)).mean() < tolerance
    assert np.array_equal(to_grey(rgb), read_image(image))


def test_ignoring_the_profile_would_exceed_the_tolerance():
    assert min(np.abs(pixels - SRGB.astype(int)).mean() for pixels in (P3, ADOBE)) > 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize(("pixels", "name"), [(P3, "displayp3"), (ADOBE, "adobergb")])
def test_embedded_profile_is_applied(tmp_path, suffix, pixels, name):
    path, profile = tmp_path / f"a.{suffix}", imagecodecs.cms_profile(name)
    options = {"tif": {"compression": "tiff_lzw"}}.get(suffix, {"quality": 95})
    Image.fromarray(pixels).save(path, icc_profile=profile, **options)
    assert_is_srgb(path)
    with Image.open(path) as image:
        assert_is_srgb(image)
    expected = cv2.resize(SRGB, (20, 15), interpolation=cv2.INTER_AREA).astype(int)
    assert np.abs(read_reduced(path, 20, colour=True)[0] - expected).mean() < 2


@pytest.mark.parametrize("mode", ["P", "RGBA"])
def test_profile_is_applied_to_palette_and_alpha(tmp_path, mode):
    image = Image.fromarray(P3[::8, ::16]).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / "a.png", icc_profile=P3_PROFILE)
    assert_is_srgb(tmp_path / "a.png", SRGB[::8, ::16])


@pytest.mark.parametrize("pixels", [P3, P3 * np.uint16(257)], ids=["8", "16"])
def test_profile_is_applied_to_uncompressed_tiff(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, iccprofile=P3_PROFILE)
    assert_is_srgb(tmp_path / "a.tif")


def test_jpeg_2000_profile_is_applied(tmp_path):
    Image.fromarray(P3).save(path := tmp_path / "a.jp2")
    data = bytearray(path.read_bytes())
    for box in b"jp2h", b"colr":  # the profile replaces a 4-byte colour space code
        start = data.index(box) - 4
        size = int.from_bytes(data[start : start + 4])
        struct.pack_into(">I", data, start, size + len(P3_PROFILE) - 4)
    data[start + 8 : start + size] = b"\2\0\0" + P3_PROFILE
    path.write_bytes(data)
    assert_is_srgb(path)


@pytest.mark.parametrize("suffix", ["heic", "avif", "png"])
@pytest.mark.parametrize(("primaries", "transfer"), [(12, 13), (9, 16)], ids=["p3", "pq"])
def test_code_points_are_applied(tmp_path, suffix, primaries, transfer):
    power = (LINEAR @ np.transpose(TO_BT2020) * 203 / 10_000) ** 0.1593018
    pq = quantise(((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375)
    image, path = Image.fromarray(P3 if transfer == 13 else pq), tmp_path / f"a.{suffix}"
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    image.save(path, quality=100, subsampling="4:4:4", pnginfo=chunks, **codes)
    if suffix == "avif":
        data = bytearray(path.read_bytes())
        struct.pack_into(">HH", data, data.index(b"colrnclx") + 8, primaries, transfer)
        path.write_bytes(data)
    assert_is_srgb(path, tolerance=2 if transfer == 13 else 5)  # PQ amplifies YCbCr rounding


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_grey_profile_is_applied(tmp_path, suffix):
    path, profile = tmp_path / f"a.{suffix}", imagecodecs.cms_profile("gray", gamma=1.5)
    Image.fromarray(quantise(LINEAR[..., 1] ** (1 / 1.5))).save(path, icc_profile=profile)
    assert_is_srgb(path, SRGB[..., 1])


def make_cmyk_profile():
    """Build a lookup-table profile in which ink lowers L* linearly, and has no hue."""
    corners = np.indices((2,) * 4).reshape(4, -1).T
    lightness = 255 - 60 * corners[:, :3].sum(axis=1) - 75 * corners[:, 3]
    table = np.uint8([[value, 128, 128] for value in lightness]).tobytes()
    matrix, ramp = (np.eye(3) * 65536).astype(">i4").tobytes(), bytes(range(256))
    tag = b"mft1\0\0\0\0\4\3\2\0" + matrix + 4 * ramp + table + 3 * ramp
    header = struct.pack(">I4xB3x12s12x4s", 144 + len(tag), 2, b"prtrCMYKLab ", b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(tag)) + tag


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "deflate.tif"])
def test_cmyk_profile_is_applied(tmp_path, name):
    options = {"compression": "tiff_adobe_deflate"} if name == "deflate.tif" else {}
    cyan = Image.new("CMYK", (16, 16), (255, 0, 0, 0))
    cyan.save(tmp_path / name, icc_profile=make_cmyk_profile(), **options)
    assert_is_srgb(tmp_path / name, np.full((16, 16), 189))  # L* = 76.5


def zero_colourants(profile):
    data = bytearray(profile)
    for name in b"rXYZ", b"gXYZ":
        (offset,) = struct.unpack_from(">I", data, data.index(name) + 4)
        data[offset + 8 : offset + 20] = bytes(12)
    return bytes(data)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        b"not a profile",
        P3_PROFILE[:200],
        zero_colourants(P3_PROFILE),
        imagecodecs.cms_profile("gray", gamma=1.0),
    ],
    ids=["srgb", "garbage", "truncated", "zeroed", "wrong channels"],
)
def test_srgb_and_corrupt_profiles_leave_pixels_unchanged(tmp_path, suffix, profile):
    Image.fromarray(SRGB).save(tmp_path / f"a.{suffix}", icc_profile=profile)
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}", colour=True), SRGB)
