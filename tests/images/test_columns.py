"""Splits, groups and other columns of a label file."""

import numpy as np
import pandas as pd
import pytest

from semfeat import load_images

ROWS = np.arange(24)
LABELS = np.where(ROWS < 12, "cat", "dog")
NESTED_IDS = [f"p{n // 3}" for n in ROWS]  # each within one class
CROSSED_IDS = [f"p{n % 8}" for n in ROWS]  # each in both classes


@pytest.fixture
def load_table(tmp_path):
    (tmp_path / "0.jpg").touch()

    def load_table(columns, **options):
        table = pd.DataFrame({"path": [f"{n}.jpg" for n in ROWS], "label": LABELS} | columns)
        table.to_csv(tmp_path / "a.csv", index=False)
        return load_images(tmp_path / "a.csv", **options)

    return load_table


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        *(
            ({n: CROSSED_IDS}, n)
            for n in ["group", "PatientID", "patient_id", "lesion_id", "Subject"]
        ),
        *(({name: CROSSED_IDS}, name) for name in ["pid", "mouse_id", "tree_id", "WellID"]),
        *(({name: NESTED_IDS}, None) for name in ["plate", "age", "caption", "class_id", "acid"]),
        ({"patient_age": CROSSED_IDS}, None),
        ({"group": ROWS // 12}, None),  # it restates the label
        ({"species_id": ROWS // 12}, None),
        ({"photo_id": ROWS}, None),
        ({"tree_id": NESTED_IDS, "patient": CROSSED_IDS}, "patient"),
        ({"lesion_id": NESTED_IDS, "patient_id": CROSSED_IDS}, "patient_id"),
        ({"case_id": ROWS, "specimen": CROSSED_IDS}, "specimen"),
    ],
)
def test_group_column_is_chosen_by_name(load_table, columns, expected):
    images = load_table(columns)
    assert images.group_column == expected
    assert images.groups.tolist() == ([*map(str, columns[expected])] if expected else [None] * 24)


def test_group_column_option_overrides_inference(load_table):
    columns = {"patient": NESTED_IDS, "camera": ["", *CROSSED_IDS[1:]]}
    assert load_table(columns, group_column="camera").groups.tolist() == [None, *CROSSED_IDS[1:]]
    images = load_table(columns, group_column=False)
    assert images.group_column is None and set(images.groups) == {None}


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("split", ["train", "val", "test", ""], ["train", "val", "test", None]),
        ("Data set", ["TRAINING", "Valid", "testing", "dev"], ["train", "val", "test", "val"]),
        ("Usage", ["Training", "PublicTest"], ["train", "test"]),
        ("is_valid", [False, True], ["train", "val"]),
        ("is_train", [1, 0], ["train", "test"]),
        ("vehicle", ["train", "train", "bus"], [None] * 3),
    ],
)
def test_split_column_spellings(load_table, name, cells, expected):
    assert load_table({name: np.resize(cells, 24)}).splits[: len(cells)].tolist() == expected


def test_unknown_split_value_warns(load_table):
    with pytest.warns(UserWarning, match="'split', '1' is not train, val or test"):
        assert not any(load_table({"split": ROWS % 2}).splits)


def test_splits_are_inferred_from_listed_directories(tmp_path):
    root = tmp_path / "test"
    (root / "train").mkdir(parents=True)
    (root / "train/a.jpg").touch()
    (root / "a.csv").write_text("path,label\ntrain/a.jpg,0\ntest/b.jpg,1\n")
    assert load_images(root / "a.csv").splits.tolist() == ["train", "test"]
    (root / "a.csv").write_text("path,label\ntrain/a.jpg,0\nbus/b.jpg,1\n")
    assert load_images(root / "a.csv").splits.tolist() == [None, None]


def test_indexing_preserves_metadata(load_table):
    columns = {
        "split": ["train", "test"] * 12,
        "patient": CROSSED_IDS,
        "code": [f"0{n}" for n in ROWS],
    }
    subset = load_table(columns, exclude="2?.jpg")[1:][[8, 1]]
    assert subset.group_column == "patient"
    assert subset.to_frame().drop(columns="path").to_dict("list") == {
        "label": ["cat", "cat"],
        "split": ["test", "train"],
        "group": ["p1", "p2"],
        "patient": ["p1", "p2"],
        "code": ["09", "02"],
    }


@pytest.mark.slow
def test_real_collections(real_data):
    xrays = load_images(real_data("collections/xrays/data.csv"), label_column="sex")
    assert xrays.group_column == "patient_id" and len(set(xrays.groups)) == 71
    assert len(xrays) == 243 and all(path.exists() for path in xrays)
    fsa = load_images(real_data("collections/fsa/metadata.csv"))
    assert not any(fsa.labels) and not any(fsa.groups) and "photographer" in fsa.columns
    fruit = load_images(real_data("collections/fruit"))
    assert pd.Series(fruit.splits).value_counts().to_dict() == {"train": 560, "test": 560}
    weather = load_images(real_data("collections/weather"))
    assert len(weather) == 400 and not any(weather.splits) and not any(weather.groups)


@pytest.mark.parametrize(
    "columns",
    [
        {"text": [f"a photo of a {label}" for label in LABELS]},
        {"story": [f"photo {row}" for row in ROWS]},
        {"photographer": NESTED_IDS, "year": 1940 + ROWS % 3},
        {"patient_id": NESTED_IDS},
    ],
)
def test_file_without_label_column_is_unlabelled_and_keeps_its_columns(tmp_path, columns):
    (tmp_path / "0.jpg").touch()
    table = pd.DataFrame({"file_name": [f"{row}.jpg" for row in ROWS]} | columns)
    table.to_csv(tmp_path / "a.csv", index=False)
    images = load_images(tmp_path / "a.csv")
    assert images.labels.tolist() == [None] * 24
    assert images.columns.to_dict("list") == {k: [*map(str, v)] for k, v in columns.items()}
    assert images.group_column == ("patient_id" if "patient_id" in columns else None)


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [("eval", "val"), ("dev", "val"), ("Validation", "val"), ("held_out", "test")],
)
def test_directories_and_columns_share_split_spellings(load_table, tmp_path, spelling, expected):
    for name in "train/lemon", "train/lime", f"{spelling}/lemon", f"{spelling}/lime":
        (tmp_path / "photos" / name).mkdir(parents=True)
        (tmp_path / "photos" / name / "a.jpg").touch()
    images = load_images(tmp_path / "photos")
    assert images.labels.tolist() == ["lemon", "lime"] * 2
    assert set(images.splits) == {"train", expected}
    assert set(load_table({"subset": ["train", spelling] * 12}).splits) == {"train", expected}
