import numpy as np
import pytest

from semfeat import ImageError, read_pages

# Every page is an inch square, so that its side in pixels is its resolution in dpi.
TEXT = "BT /F 9 Tf 5 30 Td (Some words) Tj ET "
FULL = "q 72 0 0 72 0 0 cm /I Do Q "
FONT = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"


def make_stream(dictionary, data):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (dictionary.encode(), len(data), data)


def make_image(pixels, extra_entries=""):
    dictionary = f"/Subtype/Image/Width {pixels.shape[1]}/Height {pixels.shape[0]}{extra_entries}"
    if pixels.dtype == bool:
        return make_stream(dictionary + "/ImageMask true", np.packbits(pixels, 1).tobytes())
    return make_stream(dictionary + "/ColorSpace/DeviceGray/BitsPerComponent 8", pixels.tobytes())


def make_form(content, matrix="1 0 0 1 0 0"):
    return make_stream(f"/Subtype/Form/BBox[0 0 999 999]/Matrix[{matrix}]", content.encode())


def make_noise(height, width=None):
    return np.random.default_rng(0).integers(0, 256, (height, width or height), np.uint8)


@pytest.fixture
def render_page(tmp_path):
    """Read a page. Its objects are numbered from 5, and named I, J and K."""

    def render_page(content, *objects, page="", catalog="", side=72):
        resources = f"/Resources<<{FONT}/XObject<</I 5 0 R/J 6 0 R/K 7 0 R>>>>"
        box = f"/MediaBox[0 0 {side} {side}]"
        objects = [
            f"<</Type/Catalog/Pages 2 0 R{catalog}>>".encode(),
            b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
            f"<</Type/Page/Parent 2 0 R/Contents 4 0 R{box}{resources}{page}>>".encode(),
            make_stream("", content.encode()),
            *objects,
        ]
        body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
        (tmp_path / "a.pdf").write_bytes(b"%PDF-1.7\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF")
        (grey,) = read_pages(tmp_path / "a.pdf")
        return grey

    return render_page


@pytest.mark.parametrize("side", [1, 8, 72, 200])
def test_text_over_background_is_rendered_at_300_dpi(render_page, side):
    plain = render_page(TEXT)
    tinted = render_page(FULL + TEXT, make_image(np.full((side, side), 240, np.uint8)))
    assert tinted.shape == (300, 300) and (plain < 128).sum() > 500
    assert np.abs(tinted - plain / 255 * 240).max() < 3


@pytest.mark.parametrize("dpi", [100, 600])
@pytest.mark.parametrize(
    "content", [FULL, FULL + "3 Tr " + TEXT, TEXT + FULL, "1 g 0 0 72 72 re f " + FULL]
)
def test_scan_with_invisible_objects_keeps_its_pixels(render_page, content, dpi):
    assert np.array_equal(render_page(content, make_image(make_noise(dpi))), make_noise(dpi))


@pytest.mark.parametrize("dpi", [200, 600])
@pytest.mark.parametrize("kind", ["Mask", "SMask"])
def test_masked_scan_has_the_mask_resolution(render_page, kind, dpi):
    paper = make_noise(dpi) > 99
    mask = make_image(paper if kind == "Mask" else np.uint8(255 * ~paper))
    grey = render_page(FULL, make_image(np.zeros((9, 9), np.uint8), f"/{kind} 6 0 R"), mask)
    assert np.array_equal(grey > 127, paper)


def test_indirect_mask_size_is_resolved(render_page):
    mask = make_image(make_noise(400) > 99).replace(b"/Height 400", b"/Height 7 0 R")
    ink = make_image(np.zeros((9, 9), np.uint8), "/Mask 6 0 R")
    assert np.array_equal(render_page(FULL, ink, mask, b"400") > 127, make_noise(400) > 99)


@pytest.mark.parametrize("dpi", [100, 600])
@pytest.mark.parametrize("inner_scale", [1, 720])
def test_scan_in_scaled_forms_keeps_its_resolution(render_page, inner_scale, dpi):
    scan = make_form(
        f"{inner_scale} 0 0 {inner_scale} 0 0 cm /I Do",
        f"{1 / inner_scale:.9f} 0 0 {1 / inner_scale:.9f} 0 0",
    )
    outer = make_form("2 0 0 2 0 0 cm /J Do", "3 0 0 3 0 0")
    assert render_page(
        "12 0 0 12 0 0 cm /K Do", make_image(make_noise(dpi)), scan, outer
    ).shape == (dpi, dpi)


@pytest.mark.parametrize(
    ("content", "shapes", "dpi"),
    [
        ("0.5 0 0 0.5 0 0 cm /J Do", [(250, 250), None], 500),  # a scan shrunk by a form
        ("72 0 0 36 0 0 cm /I Do 1 0 0 1 0 1 cm /I Do", [(200, 400)], 400),  # in strips
        (FULL + "36 0 0 9 0 0 cm /J Do", [(50, 50), (75, 300)], 600),  # in layers
        (FULL, [(98, 204)], 204),  # a fax
        ("0 72 -72 0 72 0 cm /I Do", [(150, 150)], 150),  # turned
        (FULL + TEXT, [(500, 500)], 500),  # stamped
        (TEXT + "9 0 0 9 0 0 cm /I Do", [(400, 400)], 300),  # a logo
        (TEXT + "0 0 0 0 0 0 cm /I Do", [(4, 4)], 300),  # of no size
    ],
)
def test_resolution_follows_the_finest_large_image(render_page, content, shapes, dpi):
    objects = [make_image(make_noise(*shape)) if shape else make_form(FULL) for shape in shapes]
    assert render_page(content, *objects).shape == (dpi, dpi)


@pytest.mark.parametrize("appearance", ["", "/AP<</N 7 0 R>>"])
@pytest.mark.parametrize("content", ["", FULL])
def test_filled_form_field_is_rendered(render_page, content, appearance):
    field = "/Subtype/Widget/FT/Tx/T(a)/V(Some words)/DA(/F 9 Tf 0 g)/F 4/Rect[0 0 72 72]"
    grey = render_page(
        content,
        make_image(np.full((72, 72), 255, np.uint8)),
        f"<</Type/Annot{field}{appearance}>>".encode(),
        make_stream(f"/Subtype/Form/BBox[0 0 72 72]/Resources<<{FONT}>>", TEXT.encode()),
        page="/Annots[6 0 R]",
        catalog=f"/AcroForm<</Fields[6 0 R]/DR<<{FONT}>>>>",
    )
    assert grey.shape == (300, 300) and np.median(grey) == 255
    assert (grey < 128).sum() == pytest.approx((render_page(TEXT) < 128).sum(), rel=0.2)


def test_oversized_mask_is_rejected_from_its_header(render_page):
    mask = make_stream("/Subtype/Image/Width 20000/Height 20000/ImageMask true", b"")
    with pytest.raises(ImageError, match="120 megapixels"):
        render_page(FULL, make_image(make_noise(9), "/Mask 6 0 R"), mask)
