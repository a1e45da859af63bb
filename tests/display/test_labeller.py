import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import semfeat as sf
from semfeat.display.label_file import LabelFile
from semfeat.images.labels import read_labels


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labelling") / "photos"
    directory.mkdir()
    for n, grey in enumerate(np.random.default_rng(0).integers(256, size=(13, 20, 30))):
        Image.fromarray(grey.astype(np.uint8)).save(directory / f"{n:02}.png")
    return sf.load_images(directory)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "results" / "labels.csv"


def send_message(widget, action, **fields):
    widget.handle_message(action, **{"page": widget.value["page"]} | fields)


def click_images(widget, label, *indices):
    for index in indices:
        shown = {tile["image"]: tile["label"] for tile in widget.value["tiles"]}[index]
        send_message(widget, "toggle", label=label, image=index, shown=shown)


def read_saved_labels(file):
    rows = read_labels(file)
    return {path.name: label for path, label in zip(rows, rows.labels, strict=True)}


def test_click_is_saved_and_second_click_removes_label(photos, file):
    widget = sf.label_images(photos, file)
    click_images(widget, "cat", 0, 1, 2)
    assert read_saved_labels(file) == {"00.png": "cat", "01.png": "cat", "02.png": "cat"}
    click_images(widget, "cat", 1)
    click_images(widget, " dog ", 2)
    assert widget.labels.tolist() == ["cat", None, "dog"] + [None] * 10
    assert "Labelled 2 of 13" in widget.value["status"]
    assert [name for name, _ in widget.value["classes"]] == ["cat", "dog"]


def test_second_click_restores_directory_label(photos, tmp_path, file):
    shutil.copytree(photos[0].parent, tmp_path / "pets" / "cat")
    shutil.copytree(photos[0].parent, tmp_path / "pets" / "hen")
    widget = sf.label_images(tmp_path / "pets", file)
    click_images(widget, "dog", 0, 1, 0)
    assert widget.labels.tolist()[:3] == ["cat", "dog", "cat"]
    click_images(widget, "cat", 2, 2)
    assert sf.label_images(tmp_path / "pets", file).labels.tolist()[:3] == ["cat", "dog", "cat"]


def test_delayed_messages_apply_to_their_own_page(photos, file):
    widget = sf.label_images(photos, file)
    send_message(widget, "open", page=1)
    send_message(widget, "toggle", page=0, label="cat", image=3)
    send_message(widget, "fill", page=0, label="dog")
    assert widget.labels.tolist() == ["dog"] * 3 + ["cat"] + ["dog"] * 6 + [None] * 3
    assert widget.value["page"] == 1


def test_deep_thumbnails_share_one_intensity_range(tmp_path, file):
    ramp = np.arange(600, dtype=np.uint16).reshape(20, 30)
    for gain in 1, 4:
        Image.fromarray(gain * ramp).save(tmp_path / f"{gain}.png")
    widget = sf.label_images(tmp_path, file)
    dark, bright = (np.mean(Image.open(urlopen(tile["url"]))) for tile in widget.value["tiles"])
    assert bright > 3 * dark


def test_paging_writes_nothing_and_new_widget_resumes(photos, file):
    widget = sf.label_images(photos, file, suggestions=["cat"] * 13)
    send_message(widget, "open", page=1)
    assert not file.parent.exists()
    click_images(widget, "dog", 12)
    before = file.read_bytes()
    assert sf.label_images(photos[::-1], file).labels[0] == "dog"
    assert file.read_bytes() == before


def test_original_labels_are_overridden_and_not_copied(photos, file):
    labelled = sf.ImageSet(photos[:3], ["cat", "cat", 7])
    click_images(sf.label_images(labelled, file), "cat", 0)
    assert read_saved_labels(file) == {"00.png": None}
    assert sf.label_images(labelled, file).labels.tolist() == [None, "cat", "7"]


def test_other_rows_and_concurrent_edits_are_preserved(photos, file):
    file.parent.mkdir()
    file.write_bytes("\ufeffFile name;Class\r\ngone/é.jpg;007\r\nlater.jpg;\r\n".encode())
    first, second = sf.label_images(photos, file), sf.label_images(photos[5:], file)
    click_images(first, "cat", 0)
    click_images(second, "dog", 0)
    click_images(first, "cat", 1)
    other_rows = {"é.jpg": "007", "later.jpg": None}
    assert read_saved_labels(file) == other_rows | {
        "00.png": "cat",
        "05.png": "dog",
        "01.png": "cat",
    }


def test_labels_survive_moving_parent_directory(photos, tmp_path, monkeypatch):
    shutil.copytree(photos[0].parent, tmp_path / "old" / "photos")
    monkeypatch.chdir(tmp_path)
    widget = sf.label_images(sf.ImageSet(["old/../old/photos/00.png"]), "old/labels.csv")
    click_images(widget, "cat", 0)
    (tmp_path / "old").rename("new")
    assert sf.label_images("new/photos", "new/labels.csv").labels[0] == "cat"


def test_label_matches_existing_spelling_except_single_letters(photos, file):
    widget = sf.label_images(sf.ImageSet(photos[:6], [None] * 5 + ["Dog"]), file)
    for index, label in enumerate(["Cat", "cAT", "dog", "A", "a"]):
        click_images(widget, label, index)
    assert widget.labels.tolist() == ["Cat", "Cat", "Dog", "A", "a", "Dog"]


def test_page_actions_change_only_unlabelled_images(photos, file):
    widget = sf.label_images(photos, file, suggestions=["cat", "cat", None] + ["cup"] * 10)
    click_images(widget, "dog", 0)
    assert widget.value["tiles"][1]["suggestion"] == "cat"
    send_message(widget, "accept")
    assert widget.labels.tolist() == ["dog", "cat", None] + ["cup"] * 7 + [None] * 3
    send_message(widget, "fill", label="dog")
    assert widget.labels.tolist() == ["dog", "cat", "dog"] + ["cup"] * 7 + [None] * 3


def test_click_on_stale_tile_preserves_newer_label(photos, file):
    first, second = sf.label_images(photos, file), sf.label_images(photos, file)
    click_images(first, "cat", 0)
    click_images(second, "cat", 0)  # its tile was blank
    assert read_saved_labels(file) == {"00.png": "cat"}
    click_images(first, "dog", 0)
    click_images(second, "cat", 0)  # its tile shows "cat", so "dog" must not be removed
    assert (
        read_saved_labels(file) == {"00.png": "dog"} and second.value["tiles"][0]["label"] == "dog"
    )


def test_undo_preserves_later_edits(photos, file):
    widget = sf.label_images(iter(photos), file, suggestions=iter(["cat"] * 2 + [None] * 11))
    assert not widget.value["canUndo"]
    send_message(widget, "accept")
    click_images(sf.label_images(photos, file), "cow", 2)
    send_message(widget, "fill", label="dog")
    click_images(widget, "hen", 3)
    send_message(widget, "undo")
    assert widget.labels.tolist() == ["cat", "cat", "cow", "hen"] + [None] * 9
    send_message(widget, "undo")
    assert widget.labels.tolist() == [None, None, "cow", "hen"] + [None] * 9


def test_concurrent_updates_are_all_saved(photos, file):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: LabelFile(photos, file).update({n: "cat"}), range(8)))
    assert len(read_saved_labels(file)) == 8


def test_missing_images_are_reported_and_preserved(photos, tmp_path):
    file = tmp_path / "labels.csv"
    shutil.copytree(photos[0].parent, tmp_path / "old")
    click_images(sf.label_images(tmp_path / "old", file), "cat", 0, 1)
    (tmp_path / "old").rename(tmp_path / "new")
    widget = sf.label_images(tmp_path / "new", file)
    assert "Labelled files are missing: 2" in widget.value["error"]
    click_images(widget, "dog", 2)
    assert widget.file.missing() == [tmp_path / "old/00.png", tmp_path / "old/01.png"]
    assert read_saved_labels(file) == {"00.png": "cat", "01.png": "cat", "02.png": "dog"}


def test_file_of_ids_is_updated_in_place(photos, tmp_path):
    file = tmp_path / "train.csv"
    shutil.copytree(photos[0].parent, tmp_path / "train")
    file.write_text("id,label\n00,cat\n01,cup\n")
    click_images(sf.label_images(sf.load_images(file)[:1], file), "dog", 0)
    assert file.read_text("utf-8-sig").split() == ["id,label", "00,dog", "01,cup"]


def test_pages_cycle_through_groups(photos, file):
    widget = sf.label_images(photos, file, groups=[1] + [0] * 11 + [None])
    assert [list(indices) for _, indices in widget.pages] == [list(range(1, 11)), [0], [12], [11]]
    assert widget.page_titles[-1] == "cluster 0, page 2 of 2"


@pytest.mark.parametrize(
    "text",
    ["path,label,notes\na.jpg,cat,blurred\n", "Birds, spring\npath;label;by\na.jpg;cat;me\n"],
)
def test_other_columns_and_title_are_preserved(photos, tmp_path, text):
    file = tmp_path / "labels.csv"
    file.write_text(text)
    widget = sf.label_images(photos, file)
    click_images(widget, "cat", 0)
    assert read_saved_labels(file) == {"a.jpg": "cat", "00.png": "cat"}
    assert file.read_text("utf-8-sig").replace(";", ",").startswith(text.replace(";", ","))


def test_write_error_is_shown_and_file_is_unchanged(photos, file, monkeypatch):
    widget = sf.label_images(photos, file)
    click_images(widget, "cat", 0)

    def raise_permission_error(*_):
        raise PermissionError("open in Excel")

    with monkeypatch.context() as patch:
        patch.setattr(type(file), "replace", raise_permission_error)
        click_images(widget, "cat", 1)
    assert f"Not saved: {file.resolve()} is in use" in widget.value["error"]
    assert widget.value["tiles"][1]["label"] is None
    assert read_saved_labels(file) == {"00.png": "cat"}


def test_invalid_input_is_reported(photos, file):
    widget = sf.label_images(photos, file)
    click_images(widget, "  ", 0)
    assert "name of a class first" in widget.value["error"] and not file.parent.exists()
    with pytest.raises(ValueError, match="2 groups for 13 images"):
        sf.label_images(photos, file, groups=[0, 1])
    with pytest.raises(ValueError, match="no images"):
        sf.label_images(photos[:0], file)


def test_formula_is_escaped_and_broken_image_keeps_its_index(photos, file, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"not a picture")
    images = sf.ImageSet([tmp_path / "broken.jpg", *photos[:2]])
    widget = sf.label_images(images, file, suggestions=["<img src=x>"] * 3)
    click_images(widget, "=<u>$x^$ 猫", 1)
    assert widget.labels.tolist() == [None, "=<u>$x^$ 猫", None]
    assert ",'=<u>" in file.read_text(encoding="utf-8")
    assert widget._render_snapshot()[0] in {"png", "jpeg"}


LABELS = st.sampled_from([None, "cat", "NA", "007", "=1+1", 'a,"b";c', "猫", "'x", "label"])


@given(st.lists(st.tuples(st.integers(0, 3), LABELS), max_size=6))
@pytest.mark.slow
def test_file_stores_last_label_of_each_image(photos, tmp_path_factory, changes):
    file = tmp_path_factory.mktemp("file") / "labels.csv"
    for index, label in changes:
        LabelFile(photos, file).update({index: label})
    assert LabelFile(photos, file).read() == [dict(changes).get(index) for index in range(13)]
