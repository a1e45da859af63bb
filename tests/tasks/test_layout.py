import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import semfeat as sf
from semfeat.tasks.cleaning import despeckle, rescale, rotate
from semfeat.tasks.documents import match_boxes, sample_pages
from semfeat.tasks.layout import crop_outline, find_layout

PAGES, TRUTH = sample_pages()


def load_sample(name):
    page = sf.read_image(PAGES[PAGES.names.index(name)])
    return page, TRUTH[TRUTH.page == name][["x0", "y0", "x1", "y1"]].to_numpy()


def find_boxes(page):
    return [(*outline.min(axis=0), *outline.max(axis=0) + 1) for outline in find_layout(page)[0]]


def assert_parts_detected(page, truth):
    actual = find_boxes(page)
    assert (match_boxes(truth, actual) >= 0).mean() >= 0.95
    assert len(actual) <= 1.1 * len(truth) + 1


@pytest.mark.parametrize("name", PAGES.names)
@pytest.mark.parametrize("scale", [0.55, 1, 3])
@pytest.mark.slow
def test_parts_are_detected_at_any_resolution(name, scale):
    page, truth = load_sample(name)
    assert_parts_detected(rescale(page, scale), truth * scale)


@pytest.mark.parametrize("angle", [-4, 2])
@pytest.mark.slow
def test_skewed_page_boxes_use_input_coordinates(angle):
    page, truth = load_sample("article.jpg")
    skewed, matrix = rotate(page, angle, 255)
    corners = truth[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    assert_parts_detected(skewed, np.hstack([corners.min(axis=1), corners.max(axis=1)]))


@pytest.mark.slow
def test_parts_are_detected_with_shading_and_dark_border():
    page, truth = load_sample("article.jpg")
    width = page.shape[1]
    shadow = 1 - 0.6 * np.exp(-np.abs(np.arange(2 * width) - width) / 25)
    spread = np.pad(np.uint8(np.tile(page, 2) * 0.65 * shadow), 150, constant_values=25)
    assert_parts_detected(spread, np.vstack([truth, truth + [width, 0, width, 0]]) + 150)


@pytest.mark.slow
def test_mixed_text_directions_are_detected():
    (left, first), (right, second) = load_sample("article.jpg"), load_sample("vertical.jpg")
    scale = len(left) / len(right)
    right = cv2.convertScaleAbs(rescale(right, scale), alpha=255 / 217)
    shift = np.array([1, 0, 1, 0]) * left.shape[1]
    assert_parts_detected(np.hstack([left, right]), np.vstack([first, second * scale + shift]))


@pytest.mark.slow
def test_frames_and_rules_are_ignored():
    page, truth = load_sample("article.jpg")
    page = page.copy()
    cv2.rectangle(page, (50, 60), (1130, 1560), 0, 3)
    cv2.line(page, (592, 60), (592, 1560), 0, 2)
    assert_parts_detected(page, truth)


@pytest.mark.slow
def test_text_touching_rules_is_detected():
    page, truth = load_sample("article.jpg")
    page, truth = page[:460, :590].copy(), truth[:9]
    for bottom in truth[:, 1] + 18:
        cv2.line(page, (20, bottom), (570, bottom), 90, 1)
    assert_parts_detected(np.pad(page, 200, constant_values=255), truth + 200)


@pytest.mark.parametrize("row", [0, 45, 90, 135])
@pytest.mark.slow
def test_lone_photograph_is_detected(row):
    photo = sf.read_image(sf.load_images("sample")[row])
    actual = find_boxes(np.pad(photo, 250, constant_values=255))
    assert 1 <= len(actual) <= 2
    corners = np.reshape(actual, (-1, 2)) - 250
    assert (corners >= -5).all() and (corners <= np.add(photo.shape[::-1], 5)).all()


@pytest.mark.slow
def test_single_line_is_detected():
    page, truth = load_sample("article.jpg")
    page = page.copy()
    page[truth[0, 3] + 3 :] = page[:, 590:] = 255
    assert match_boxes(truth[:1], find_boxes(page)).tolist() == [0]
    assert len(find_boxes(page)) == 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (20, 400), (1170, 830)])
@pytest.mark.parametrize("level", [0, 170, 255])
def test_constant_page_has_no_parts(shape, level):
    assert find_boxes(np.full(shape, level, np.uint8)) == []


@pytest.mark.parametrize("artefact", ["grain", "border", "show-through", "dust", "shadow"])
@pytest.mark.slow
def test_blank_scan_with_artefacts_has_no_parts(artefact):
    rng = np.random.default_rng(0)
    page = rng.normal(200, 10 if artefact == "grain" else 3, (1654, 1169))
    if artefact == "border":
        page = rotate(np.pad(page, 60, constant_values=20), 1.5, 20)[0][40:-40, 40:-40]
    elif artefact == "show-through":
        page -= (255 - load_sample("article.jpg")[0][:, ::-1]) * 0.06
    elif artefact == "dust":
        for x, y, radius in rng.integers(1, [1169, 1654, 5], (40, 3)).tolist():
            cv2.circle(page, (x, y), radius, 30, -1)
    elif artefact == "shadow":
        page *= 1 - 0.7 * np.exp(-np.arange(1169) / 60)
    assert find_boxes(np.uint8(page.clip(0, 255))) == []


def add_speckle(page, density, side):
    seeds = np.random.default_rng(0).random(page.shape) < density / side**2
    return np.where(cv2.dilate(np.uint8(seeds), np.ones((side, side), np.uint8)), 0, page)


def make_dot_screen(shape, pitch, degrees):
    y, x = np.indices(shape)
    phase = (x + 1j * y) * np.exp(1j * np.radians(degrees)) / pitch
    return np.where(np.hypot(phase.real % 1 - 0.5, phase.imag % 1 - 0.5) < 0.25, 0, 255).astype("B")


@pytest.mark.parametrize(
    ("density", "side"), [(0.05, 1), (0.01, 2), (0.05, 4), (0.3, 5), (0.01, 9)]
)
@pytest.mark.slow
def test_speckle_gives_at_most_one_part(density, side):
    page = add_speckle(np.full((1170, 830), 235, np.uint8), density, side)
    assert len(find_boxes(despeckle(page))) <= 1


@pytest.mark.parametrize(("pitch", "degrees", "margin"), [(6, 0, 0), (14, 45, 0), (20, 15, 150)])
@pytest.mark.slow
def test_dot_screen_gives_at_most_one_part(pitch, degrees, margin):
    page = np.pad(make_dot_screen((900, 700), pitch, degrees), margin, constant_values=255)
    assert len(find_boxes(despeckle(page))) <= 1


@pytest.mark.parametrize("side", [1, 2])
@pytest.mark.slow
def test_text_is_detected_under_speckle(side):
    page, truth = load_sample("article.jpg")
    assert_parts_detected(despeckle(add_speckle(page, 0.05, side)), truth)


@pytest.mark.slow
def test_dense_small_text_is_not_despeckled():
    page = np.tile(load_sample("article.jpg")[0][110:440, 90:560], (8, 4))
    np.testing.assert_array_equal(despeckle(page), page)


@pytest.mark.parametrize(
    ("rows", "width", "row_rules", "column_rules"),
    [
        (3, 110, range(4), range(5)),
        (24, 250, range(25), range(5)),
        (4, 110, [0, 1, 4], []),
        (12, 250, range(13), []),
        (12, 250, [1], [1, 2, 3]),
    ],
)
@pytest.mark.slow
def test_table_is_one_part(rows, width, row_rules, column_rules):
    page, truth = load_sample("article.jpg")
    page, truth = page.copy(), truth[truth[:, 3] < 400]
    text_mask = np.zeros_like(page, bool)
    for x0, y0, x1, y1 in truth:
        text_mask[y0:y1, x0:x1] = True
    image = Image.fromarray(np.where(text_mask, page, 255))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(24)
    x, y = 80 + width * np.arange(5), 480 + 42 * np.arange(rows + 1)
    for (row, column), value in np.ndenumerate(np.random.default_rng(0).random((rows, 4))):
        draw.text((x[column] + 12, y[row] + 7), f"{100 * value:.1f}", 0, font)
    for row in row_rules:
        draw.line((x[0], y[row], x[-1], y[row]), 0, 2)
    for column in column_rules:
        draw.line((x[column], y[0], x[column], y[-1]), 0, 2)
    truth, actual = np.vstack([truth, [x[0], y[0], x[-1], y[-1]]]), find_boxes(np.asarray(image))
    assert len(actual) == len(truth) and (match_boxes(truth, actual) >= 0).all()


@pytest.mark.slow
def test_framed_vertical_text_is_not_a_table():
    page, truth = load_sample("vertical.jpg")
    corners = (truth[:, :2].min(axis=0) - 20).tolist(), (truth[:, 2:].max(axis=0) + 20).tolist()
    assert_parts_detected(cv2.rectangle(page.copy(), *corners, 0, 3), truth)


def test_crop_excludes_pixels_outside_outline():
    page = np.full((100, 100), 200, np.uint8)
    page[20:30, 20:30] = page[70:75, 70:75] = 0
    crop = crop_outline(page, np.array([[10, 10], [80, 10], [10, 80]], np.int32), margin=2)
    assert crop.shape == (75, 75)
    assert (crop < 100).sum() == 100
