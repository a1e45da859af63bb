import csv
import io
import os
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from semfeat import load_images
from semfeat.images.labels import read_labels, write_labels
from semfeat.images.tables import write_csv

NAMES = ["cats/a b.jpg", "cats/café.png", "猫.JPG", "d.jpg"]
LABELS = ["NA", "007", "猫", None]
CLEAN = "path,label\ncats/a b.jpg,NA\ncats/café.png,007\n猫.JPG,猫\nd.jpg,\n"
FORMATS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": 'My "best" photos, 2024\n\n' + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header's case": CLEAN.replace("path,label", "PATH,Label"),
    "other headings": CLEAN.replace("path,label", "File name,class"),
    "rows twice": CLEAN + "./cats/a b.jpg,NA\n猫.JPG,\nd.jpg,\n",
    "unknown headings": CLEAN.replace("path,label", "Bild,Art"),
    "target": CLEAN.replace("path,label", "image_path,target"),
    "no extensions": "id,kind\ncats/a b,NA\ncafé,007\n猫,猫\nd,\n",
    "separated by spaces": CLEAN.replace(",", " "),
    "a bare list": CLEAN.removeprefix("path,label\n").replace(",", " "),
    "one-hot": "file,NA,007,猫\ncats/a b.jpg,1,0,0\ncats/café.png,0,1.0,0\n猫.JPG,0,0,TRUE\n"
    "猫.JPG,0,0,1\nd.jpg,0,0,0",
    "no header": CLEAN.removeprefix("path,label\n"),
    "header twice": CLEAN.replace("d.jpg", "path,label\nd.jpg"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n "),
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "short row": CLEAN.replace("d.jpg,", "d.jpg"),
    "quoted": '"' + CLEAN.replace(",", '";"').replace("\n", '"\n"')[:-1],
    "Windows separators": CLEAN.replace("cats/", ".\\cats\\"),
    "paths' case": CLEAN.replace("cats/a b.jpg", "Cats/A B.JPG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "more columns": "n,label,path\n1,NA,cats/a b.jpg\n2,007,cats/café.png\n3,猫,猫.JPG\n4,,d.jpg",
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "cats").mkdir()
    for name in NAMES:
        (tmp_path / name).touch()
    return tmp_path / "labels.csv"


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_images(file, form):
    file.write_bytes(FORMATS[form].encode())
    images = load_images(file, na_labels="class")
    assert images.labels.tolist() == LABELS
    assert all(a.samefile(file.parent / b) for a, b in zip(images, NAMES, strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8.*CSV UTF-8"),
        ("path,label\n猫.JPG,猫".encode("shift_jis"), "not UTF-8"),
        (b"", "needs a header"),
        (b"Bild,Art\nd,cat", "needs a header"),
        (b"path,label,label\nd.jpg,cat,dog", r"label_column.*'label' \(cat\); 'label_' \(dog\)"),
        (b"path,label\nd.jpg,cat\n\nd.jpg,dog", "'cat' on line 2 but 'dog' on line 4"),
        (b"path,label\nd.jpg,cat\ne.jpg,Cat", "'cat' and 'Cat' differ only in case"),
        (b"path,tags\nd.jpg,lemon ripe\ne.jpg,ripe lemon", "differ only in.*word order"),
        (b"path,label\nd.jpg,cat\ne.jpg,cat.", "differ only in.*full stop"),
        (b"path,label\nd.jpg,1.1\ne.jpg,1.10", "differ only in.*trailing zeros"),
        (b"path,label\nd.jpg,cat\ne.jpg,NA", "line 3.*'NA' may be a missing value or a class"),
        (b"title\npath,label\nd.jpg,big, red", "line 3: the row has more cells"),
        (b'path,label\nd.jpg,"cat\ne.jpg,dog\n', "line 2.*close every quote"),
        (b"path,label\nd.jpg,cat\nTotal,1", "line 3: the path 'Total'"),
        (b"path,label;\nd.jpg,;cat", "mixed separators"),
        (b"file,cat,dog\nd.jpg,1,1\ne.jpg,0,1", "one label.*label_column"),
        (b"file,sick,blurred\nd.jpg,1,0\ne.jpg,0,0", "one label.*label_column"),
        (b"before,after,label\nd.jpg,e.jpg,cat", "path_column"),
        (b"id,label\nnone,cat", "line 2: the path 'none'.*nor the id"),
        (b"path,label\n,cat", "line 2: the path ''"),
    ],
)
def test_ambiguous_file_error_names_the_cause(file, content, message):
    file.write_bytes(content)
    with pytest.raises(ValueError, match=f"labels.csv.*{message}"):
        load_images(file)


def test_missing_image_keeps_its_row(file):
    file.write_text("path,label\nold/gone.jpg,A\nd.jpg,a\n")
    images = load_images(file)
    assert images.names == ["old/gone.jpg", "d.jpg"] and images.labels.tolist() == ["A", "a"]


@settings(max_examples=60)
@given(st.text("'\"=+-@,; \t\r\n1.a猫", min_size=1) | st.text(min_size=1))
@example("label")
@pytest.mark.slow
def test_any_label_round_trips(tmp_path_factory, label):
    directory, label = tmp_path_factory.mktemp("labels"), unicodedata.normalize("NFC", label)
    paths = [directory / "=a, 'b'.jpg", directory / " c.jpg", directory.parent / "d.png"]
    write_labels(directory / "labels.csv", paths, [label, None, np.nan])
    images = read_labels(directory / "labels.csv")
    assert images.paths == paths and images.labels.tolist() == [label, None, None]


def test_label_file_is_relocatable(file, tmp_path_factory):
    write_labels(file, [file.parent / name for name in NAMES], LABELS)
    assert file.read_text(encoding="utf-8-sig") == CLEAN
    moved = file.parent.rename(tmp_path_factory.mktemp("new") / "moved")
    assert read_labels(moved / file.name).paths == [moved / name for name in NAMES]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", [b"caf\xe9.jpg", b"a\\b.jpg"])
def test_undecodable_names_round_trip(file, name):
    image = file.parent / os.fsdecode(name)
    image.touch()
    write_labels(file, [image], ["cat"])
    assert read_labels(file).paths == [image]


def test_failed_write_preserves_the_file(file, monkeypatch):
    file.write_bytes(CLEAN.encode())
    original_files = set(file.parent.iterdir())

    def raise_disk_full(path, text, **options):
        path.write_bytes(text[:5].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_labels(file, ["a.jpg"], ["cat"])
    with pytest.raises(ValueError, match="differ only in case"):
        write_labels(file, ["a.jpg", "b.jpg"], ["cat", "CAT"])
    assert file.read_bytes() == CLEAN.encode()
    assert {path.name for path in set(file.parent.iterdir()) - original_files} <= {
        ".labels.csv.lock"
    }
    assert load_images(file.parent).skipped == [file]


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", Path("=a.jpg")]
    literals = ["-1", "a=b", "it's", "'90s", "a\r=1", "<b>", "007", None]
    frame = pd.DataFrame({"=a": formulas, "b": literals, "c": np.float32(-0.1)}, index=[0] * 8)
    stream = io.StringIO()
    write_csv(frame, stream)
    write_csv(frame, tmp_path / "a.csv")
    saved = (tmp_path / "a.csv").read_bytes()
    assert saved.startswith(b"\xef\xbb\xbf'=a,b,c\r\n")
    for text in (stream.getvalue(), saved.decode("utf-8-sig")):
        rows = list(csv.reader(io.StringIO(text, newline="")))
        assert rows[1:] == [
            [f"'{a}", b or "", "-0.1"] for a, b in zip(formulas, literals, strict=True)
        ]
    assert frame["=a"].tolist() == formulas


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("suffix", ["", ".jpg"])
def test_ids_match_images_but_not_masks(tmp_path, suffix):
    create_files(tmp_path, "images/1.2.jpg", "images/007.jpg", "masks/007.png")
    (tmp_path / "a.csv").write_text("id,breed\n1.2*,cat\n007*,cup\ngone*,cup".replace("*", suffix))
    images = load_images(tmp_path / "a.csv")
    assert images.paths[:2] == [tmp_path / "images/1.2.jpg", tmp_path / "images/007.jpg"]
    assert images.labels.tolist() == ["cat", "cup", "cup"] and not images[2].exists()
    assert images.to_frame()["id"][1] == "007" + suffix


def test_ambiguous_id_raises(tmp_path):
    create_files(tmp_path, "train/1.jpg", "test/1.jpg")
    (tmp_path / "a.csv").write_text("id,label\n1,cat")
    with pytest.raises(ValueError, match="line 2: '1' could be.*exclude"):
        load_images(tmp_path / "a.csv")
    assert load_images(tmp_path / "a.csv", exclude="test").paths == [tmp_path / "train/1.jpg"]


def test_missing_image_is_not_replaced_by_same_name(file):
    create_files(file.parent, "other/gone.jpg")
    file.write_text("path,label\ngone.jpg,A\nd.jpg,a\n")
    assert load_images(file)[0] == file.parent / "gone.jpg"


def test_workbook_is_read_as_text(file):
    rows = [
        ["My photos", None],
        [None, None],
        ["File", "Class"],
        *zip(NAMES, ["NA", "007", 3, None], strict=True),
    ]
    pd.DataFrame(map(list, rows)).to_excel(file.with_suffix(".xlsx"), header=False, index=False)
    assert read_labels(file.with_suffix(".xlsx")).labels.tolist() == ["NA", "007", "3", None]
    with pytest.raises(ValueError, match="labels.csv"):
        write_labels(file.with_suffix(".xlsx"), NAMES, LABELS)


def test_column_options_resolve_ambiguity(file):
    file.write_text("d.jpg, 3, 0\ncats/a b.jpg, 4, 1\n")
    with pytest.raises(ValueError, match=r"label_column.*'column_3' \(0, 1\)"):
        load_images(file)
    assert load_images(file, label_column="column_3").labels.tolist() == ["0", "1"]
    with pytest.raises(ValueError, match="no column 'age'. Give group_column"):
        load_images(file, label_column="column_3", group_column="age")
    file.write_text("Scan,Sex,Age\nd,f,30\n")
    images = load_images(file, path_column="scan", label_column="sex")
    assert images.paths == [file.parent / "d.jpg"] and images.labels.tolist() == ["f"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.0", "0", "１", "1"], ["0", "0", "1", "1"]),
        (["10", "10.00", "1", "-1.0"], ["10", "10", "1", "-1.0"]),
        (["007", "7", "0.5", "5"], ["007", "7", "0.5", "5"]),
    ],
)
def test_spellings_of_one_integer_are_one_class(file, cells, expected):
    pd.DataFrame({"path": NAMES, "label": cells}).to_csv(file, index=False)
    assert load_images(file).labels.tolist() == expected


def test_na_labels_option_selects_the_interpretation(file):
    file.write_text(CLEAN, encoding="utf-8")
    assert load_images(file, na_labels="missing").labels.tolist() == [None, *LABELS[1:]]
    with pytest.raises(ValueError, match="na_labels takes"):
        load_images(file, na_labels="yes")


def test_write_labels_preserves_other_columns_rows_and_title(file):
    file.write_text("My study\nid;patient_id;Class;notes\nd;007;cat;a, b\na b;p2;cat;=1\n")
    write_labels(file, [file.parent / "d.jpg", file.parent / "猫.JPG"], ["dog", "cup"])
    assert file.read_text("utf-8-sig").splitlines() == [
        "My study",
        "id,patient_id,Class,notes",
        'd,007,dog,"a, b"',
        "a b,p2,cat,'=1",
        "猫,,cup,",
    ]
    assert load_images(file).paths == [file.parent / NAMES[index] for index in (3, 0, 2)]


def test_write_labels_adds_a_label_column_to_metadata(file):
    file.write_text("path,caption\nd.jpg,A cat\n")
    write_labels(file, load_images(file), ["cat"])
    assert file.read_text("utf-8-sig") == "path,caption,label\nd.jpg,A cat,cat\n"


def test_hugging_face_metadata_labels_its_directory(tmp_path):
    for split in "train", "test":
        create_files(tmp_path / split, "batch0/a.jpg", "batch1/b.jpg", "batch1/unlisted.jpg")
        (tmp_path / split / "metadata.jsonl").write_text(
            '{"file_name": "batch0/a.jpg", "label": "lime", "pid": 7, "year": null}\n\n'
            '{"file_name": "batch1/b.jpg", "label": "lemon", "pid": 8, "year": 1940}\n'
        )
    images = load_images(tmp_path)
    assert images.labels.tolist() == ["lime", "lemon", None] * 2 and not images.skipped
    assert images.splits.tolist() == ["test"] * 3 + ["train"] * 3
    assert images.groups.tolist() == ["7", "8", None] * 2
    assert images.columns["year"].tolist() == ["", "1940", ""] * 2
    assert load_images(tmp_path / "test/metadata.jsonl").labels.tolist() == ["lime", "lemon"]
    assert set(load_images(tmp_path, class_depth=2).labels) == {"batch0", "batch1"}
    (tmp_path / "test/metadata.jsonl").write_text('{"file_name": "a.jpg"}\n[1]')
    with pytest.raises(ValueError, match="metadata.jsonl, line 2: expected one JSON object"):
        load_images(tmp_path)


def test_metadata_without_labels_keeps_the_class_directories(tmp_path):
    create_files(tmp_path, "cat/a.jpg", "dog/a.jpg")
    (tmp_path / "metadata.csv").write_text("file_name,text\ndog/a.jpg,A dog\n")
    images = load_images(tmp_path)
    assert images.labels.tolist() == ["cat", "dog"]
    assert images.columns["text"].tolist() == ["", "A dog"]
