"""What Python computes for the topic browser, on images with planted materials."""

import base64
import copy
import io
import json
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import semfeat as sf
from semfeat.display.browser import content, pictures, prevalence
from semfeat.display.browser.content import BrowserContent
from semfeat.display.browser.page import render_browser

MARKUP = '</script><img src=x onerror="window.injected=1"> 猫'
COLOURS = np.uint8([[40, 150, 40], [60, 90, 220], [210, 60, 40]])
IMAGE_COUNT = 18


def draw_image(index):
    """Return green ground, a blue band whose height grows with ``index``, and a red square."""
    materials = np.zeros((112, 140), int)
    materials[: 14 + 2 * index] = 1
    materials[56:98, 14 * (index % 6) :][:, :42] = 2
    noise = np.random.default_rng(index).integers(0, 30, (*materials.shape, 3), np.uint8)
    return COLOURS[materials] + noise


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """An ``ImageSet`` with metadata, groups, EXIF data and repeated file names."""
    directory, exif = tmp_path_factory.mktemp("private"), Image.Exif()
    exif[0x013B] = "Secret Artist"
    paths = [directory / "ab"[index % 2] / f"{index // 2}.png" for index in range(IMAGE_COUNT)]
    for index, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(draw_image(index)).save(path, exif=exif)
    indices = np.arange(IMAGE_COUNT)
    table = {
        "path": paths,
        "site": np.where(indices < 10, "north", "south"),
        "year": 1940 + indices,
    }
    table |= {"patient": indices // 2, "caption": [f"{MARKUP} {i}" for i in indices], "mask": paths}
    pd.DataFrame(table).to_csv(directory / "table.csv", index=False)
    return sf.load_images(directory / "table.csv")


@pytest.fixture(scope="module")
def fitted(collection):
    return sf.ImageTopics(3, [sf.CellColours()], 140, n_jobs=1).fit(collection)


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def parse_page(text):
    """Return the content, the naming and the pictures that a page embeds."""
    (data, naming), encoded_pictures = json.loads(re.search(r'-data">(.*?)</script>', text)[1])
    return data, naming, encoded_pictures


def decode_map(picture):
    values = np.frombuffer(zlib.decompress(base64.b64decode(picture["map"])), np.uint8)
    return values.reshape(picture["size"][::-1])


@pytest.mark.slow
def test_statistics_equal_those_of_the_public_functions(model, collection):
    model.set_topic_names({0: "land", 2: "land"})
    data, naming, _ = parse_page(render_browser(BrowserContent(model, collection)))
    np.testing.assert_allclose(data["shares"], model.transform(collection), atol=1e-6)
    assert [entry["name"] for entry in naming["prevalence"]] == ["site", "year"]
    for entry in naming["prevalence"]:
        table = sf.estimate_prevalence(model.get_shares(collection), collection, entry["name"])
        expected = table[table["topic"] == "land"][["estimate", "low", "high", "p_adjusted"]]
        np.testing.assert_allclose(entry["estimates"]["0,2"], expected, atol=1e-5)
        assert set(entry["estimates"]) == {"0", "1", "2", "0,2"}
        assert entry["isTrend"] == (entry["name"] == "year")


@pytest.mark.slow
def test_crops_and_labels_lie_on_their_topic(model, collection):
    data, _, encoded_pictures = parse_page(render_browser(BrowserContent(model, collection)))
    typical, borderline = (np.array(data["topics"][2][key]) for key in ("typical", "borderline"))
    assert len({*typical[:, 0], *borderline[:, 0]}) == len(typical) + len(borderline) > 8
    assert typical[:, 1].min() >= borderline[:, 1].max()
    for index, _, left, top, width, height in [*typical, *borderline]:
        x, y = round(140 * left), round(112 * top)
        crop = draw_image(int(index))[y : y + round(112 * height), x : x + round(140 * width)]
        assert (crop[..., 0] >= COLOURS[2, 0]).mean() > 0.6
    topic_map = decode_map(encoded_pictures["9"])
    assert sorted(topic_map[y, x] for x, y, _ in encoded_pictures["9"]["labels"]) == [0, 1, 2]
    np.testing.assert_allclose(
        np.bincount(topic_map.ravel()) / topic_map.size, data["shares"][9], atol=0.02
    )


@pytest.mark.slow
def test_file_has_no_absolute_path_exif_or_markup(model, collection, tmp_path):
    model.set_topic_names({0: MARKUP})
    text = sf.write_browser(model, collection, tmp_path / "a.html", title=MARKUP).read_text("utf-8")
    assert collection[0].parents[1].name not in text and "<img src=x" not in text
    data, naming, encoded_pictures = parse_page(text)
    assert data["files"][:2] == ["a/0.png", "b/0.png"] and naming["names"][0] == MARKUP
    webp = base64.b64decode(encoded_pictures["0"]["url"].partition(",")[2])
    assert b"Secret" not in webp and Image.open(io.BytesIO(webp)).size == (140, 112)


@pytest.mark.slow
def test_arrays_and_broken_files_keep_their_positions(model, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"text")
    images = [tmp_path / "broken.jpg", draw_image(0), Image.fromarray(draw_image(9))]
    images += [tmp_path / "missing.jpg", np.zeros((1, 1), np.uint8), np.zeros((2, 900), np.uint8)]
    columns = pd.DataFrame({"cluster": [0, 1, None, 1, 0, 0]}, index=list("abcdef"))
    data, naming, encoded_pictures = parse_page(
        render_browser(BrowserContent(model, images, columns=columns))
    )
    assert data["files"][:3] == ["broken.jpg", "image 1", "image 2"]
    assert data["shares"][0] is None and set(encoded_pictures) == {"1", "2", "4", "5"}
    np.testing.assert_allclose(data["shares"][1:3], model.transform(images[1:3]), atol=1e-6)
    assert data["columns"] == [["cluster", ["0", "1", "", "1", "0", "0"]]]
    assert naming["prevalence"] == []
    with pytest.raises(ValueError, match="None of the 1 images is readable.*broken.jpg"):
        render_browser(BrowserContent(model, images[:1]))


@pytest.mark.slow
def test_new_names_reuse_the_cached_pictures_crops_and_estimates(model, collection, monkeypatch):
    expected = parse_page(render_browser(BrowserContent(model, collection)))
    monkeypatch.delattr(content, "_find_topic_areas")
    monkeypatch.delattr(pictures, "_serialise_picture")
    monkeypatch.delattr(prevalence, "estimate_prevalence")
    data, naming, encoded = parse_page(
        render_browser(BrowserContent(model.set_topic_names({1: "sky"}), collection))
    )
    assert (data, encoded) == expected[::2] and naming["names"][1] == "sky"


@pytest.mark.slow
def test_widget_refuses_names_after_a_refit(model, collection, monkeypatch):
    widget, replies = sf.explore_collection(model, collection), []
    monkeypatch.setattr(widget, "send", replies.append)
    model.set_topic_names({0: "ground"})
    widget._handle_message({"names": {"1": "sky"}})
    assert widget.value["names"] == model.topic_names_ == ["ground", "sky", "topic_2"]
    model.set_params(n_topics=2).fit(collection[:3])
    widget._handle_message({"names": {"1": "sky"}})
    widget._handle_message({"image": 0, "detail": 4})
    assert model.topic_names_ == ["topic_0", "topic_1"] and "refitted" in replies[0]["error"]
    assert decode_map(json.loads(replies[1]["picture"])).max() == 2


def test_comparable_columns_exclude_identifiers_and_constants():
    table = {"id": list("abcdef"), "constant": "x", "site": list("aab ba"), "age": list("123456")}
    table["day"] = [f"2020-01-0{day}" for day in range(1, 7)]
    assert prevalence.list_comparable_columns(pd.DataFrame(table)) == ["site", "age", "day"]


@pytest.mark.slow
@pytest.mark.parametrize("labels", [[1, 2, 10], ["a", "b", "c\udc80"]])
def test_any_labels_are_categories_and_missing_ones_are_excluded(model, collection, labels):
    images = sf.ImageSet(collection[:8], [*labels, *labels, None, None], groups=[*labels, None] * 2)
    (entry,) = sf.explore_collection(model, images).value["prevalence"]
    assert (entry["name"], entry["isTrend"], entry["counts"]) == ("label", False, [2, 2, 2])
    assert "\udc80" not in "".join(entry["levels"])
