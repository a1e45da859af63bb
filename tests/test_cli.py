import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.cli import main

IMAGES = sf.load_images("sample")[::14]


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit_pipeline(*steps):
    model = make_pipeline(sf.VisualWords(n_words=10), sf.PLSA(3, random_state=0), *steps)
    return model.fit(IMAGES, IMAGES.labels)


@pytest.mark.slow
def test_help_imports_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "semfeat", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in run.stdout
    assert "numpy" not in run.stderr and "jupyter" not in run.stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("report nowhere", "nowhere"),
        ("report empty", "empty"),
        ("report -p n_topic 3", "n_topic"),
        ("report -p n_topics many", "many"),
        ("report -p output x", "-o DIR"),
        ("report --notebook nothing", "collection"),
        ("report --notebook file", "file"),
        ("report -o file/report", "file"),
        ("predict nowhere.npz sample", "nowhere.npz"),
        ("predict file sample", "file is not a semfeat model"),
        ("predict counts.npz sample", "PLSA cannot label images"),
        ("predict unfitted.npz sample", "before it was fitted"),
        ("lab file --no-launch", "file"),
    ],
)
@pytest.mark.slow
def test_invalid_input_gives_a_one_line_error(command, expected, capsys):
    Path("empty").mkdir()
    Path("file").write_text("text")
    sf.save(sf.PLSA(), "counts.npz")
    sf.save(sf.ImageClassifier(), "unfitted.npz")
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("semfeat: ") and expected in line
    assert not Path("semfeat-report").exists()


def test_unknown_option_exits_with_usage_error():
    with pytest.raises(SystemExit, match="2"):
        main(["report", "--outptu", "x"])


@pytest.mark.slow
def test_predict_labels_readable_images_and_names_the_others(capsys):
    model = fit_pipeline(sf.CPClassifier())
    sf.save(model, "model.npz")
    capsys.readouterr()  # training may have announced a compilation
    Path("new").mkdir()
    Path("new/a.jpg").write_bytes(IMAGES[0].read_bytes()[:500])
    shutil.copy(IMAGES[-1], "new/b, 猫.jpg")
    shutil.copy(IMAGES[0], "=c.jpg")
    assert main(["predict", "model.npz", "new", "=c.jpg"]) == 1
    out, err = capsys.readouterr()
    table = pd.read_csv(io.StringIO(out))
    assert list(table["path"]) == [str(Path("new/b, 猫.jpg")), "'=c.jpg"]
    assert list(table["predicted"]) == list(model.predict(IMAGES[[-1, 0]]))
    expected = model.predict_proba(IMAGES[[-1, 0]]).max(axis=1)
    np.testing.assert_allclose(table["probability"], expected, atol=1e-4)
    assert err.count("\n") == 1 and "a.jpg" in err


@pytest.mark.parametrize("expanded", [True, False], ids=["by the shell", "as on Windows"])
@pytest.mark.slow
def test_wildcard_reports_each_unreadable_file(expanded, capsys):
    sf.save(fit_pipeline(sf.CPClassifier()), "model.npz")
    capsys.readouterr()  # training may have announced a compilation
    Path("new").mkdir()
    shutil.copy(IMAGES[0], "new/[a].jpg")
    unreadable = ["notes.docx", "readme.txt", *(f"empty{n}.jpg" for n in range(25))]
    for name in unreadable:
        Path("new", name).touch()
    sources = map(str, Path("new").iterdir()) if expanded else ["new/*"]
    assert main(["predict", "model.npz", *sources]) == 1
    out, err = capsys.readouterr()
    assert list(pd.read_csv(io.StringIO(out))["path"]) == [str(Path("new/[a].jpg"))]
    assert len(err.splitlines()) == len(unreadable) and all(name in err for name in unreadable)


@pytest.mark.slow
def test_label_file_beside_images_is_reported(capsys):
    sf.save(fit_pipeline(), "model.npz")
    shutil.copy(IMAGES[0], "a.jpg")
    Path("labels.csv").write_text("a.jpg,cat")
    assert main(["predict", ".", "."]) == 0
    assert "labels.csv: if it holds labels, give it as the source" in capsys.readouterr().err


@pytest.mark.slow
def test_pipeline_without_classifier_predicts_topics(capsys):
    model = fit_pipeline()
    sf.save(model, "model.npz")
    assert main(["predict", ".", *map(str, IMAGES)]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_array_equal(table["predicted"], model.transform(IMAGES).argmax(axis=1))


@pytest.mark.slow
def test_page_segmenter_gives_one_row_per_part(capsys):
    model = sf.PageSegmenter(4, n_words=10).fit(IMAGES, IMAGES.labels)
    sf.save(model, "model.npz")
    page = Image.new("L", (800, 600), 255)
    for y in (100, 200, 300):
        ImageDraw.Draw(page).text((80, y), "Some words on a line of print", 0, font_size=36)
    Image.new("L", page.size, 255).save("scan.tif", save_all=True, append_images=[page])
    assert main(["predict", "model.npz", "scan.tif"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    parts = model.segment(np.asarray(page))
    assert parts and set(table["page"]) == {2}
    assert table[["x0", "y0", "x1", "y1"]].to_numpy().tolist() == [list(p.box) for p in parts]


def test_memory_error_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr("semfeat.cli.predict.load", lambda path: np.empty(2**58, np.uint8))
    assert main(["predict", "model.npz", "sample"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("semfeat: Out of memory.")
