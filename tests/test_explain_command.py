import base64
import html
import io
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import semfeat as sf
from semfeat.cli import main
from semfeat.images.tables import write_csv

pytestmark = pytest.mark.slow
SAMPLE = sf.load_images("sample")
CAT = "<b>cat & co"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Write a collection, and the files of its report. One image of each class is unlabelled."""
    root, originals = tmp_path_factory.mktemp("project"), SAMPLE[::10]
    (root / "images").mkdir(), (root / "report").mkdir()
    labels = [CAT if label == "cat" else label for label in originals.labels]
    labels[::4] = [None] * 4
    stems = [f"{c if n % 4 else 'unlabelled'}_{n}" for n, c in enumerate(originals.labels)]
    paths = [root / "images" / f"{stem}.jpg" for stem in stems]
    for original, path in zip(originals, paths, strict=True):
        shutil.copy(original, path)
    sf.save(sf.ImageClassifier().fit(paths, labels), root / "report/model.npz")
    sf.save(sf.ImageSearch().fit(paths), root / "report/search.npz")
    topics = sf.ImageTopics(2, max_side=112).fit(paths[:3]).set_topic_names({0: "<i>", 1: "<i>"})
    sf.save(topics, root / "report/topics.npz")
    write_csv(pd.DataFrame({"path": paths, "label": labels})[::-1], root / "report/images.csv")
    (root / "report/report.html").write_text("report")
    return root


def explain_images(model, *images, output):
    status = main(["explain", str(model), *map(str, images), "-o", str(output)])
    return status, Path(output).read_text(encoding="utf-8")


def test_page_shows_training_images_of_the_top_two_classes(project, tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "private artist"
    Image.open(SAMPLE[83]).save(tmp_path / "<query>.jpg", exif=exif)
    status, page = explain_images(
        project / "report", tmp_path / "<query>.jpg", output=tmp_path / "new/page.html"
    )
    model = sf.load(project / "report")
    runner_up = model.classes_[model.predict_proba([tmp_path / "<query>.jpg"])[0].argsort()[-2]]
    assert status == 0 and f"Predicted: <b>{html.escape(CAT)}</b>" in page
    assert f"Runner-up: <b>{runner_up}</b>" in page and "<td>&lt;i&gt;</td>" in page
    assert re.findall(r'alt="(\w+)_\d+.jpg"', page) == ["cat"] * 3 + [runner_up] * 3
    assert not any(text in page for text in (CAT, "<query>", tmp_path.name, project.name, "http"))
    for data in re.findall(r'base64,([^"]+)', page):
        assert not Image.open(io.BytesIO(base64.b64decode(data))).getexif()


def test_broken_files_do_not_lose_the_others(project, tmp_path, capsys):
    (tmp_path / "broken.jpg").write_bytes(SAMPLE[0].read_bytes()[:900])
    images = tmp_path / "broken.jpg", SAMPLE[0], tmp_path / "missing.jpg", SAMPLE[0]
    status, page = explain_images(project / "report/model.npz", *images, output=tmp_path / "a.html")
    errors = capsys.readouterr().err
    assert status == 1 and "broken.jpg" in errors and "missing.jpg" in errors
    assert page.count("Predicted:") == 1 and "<li>broken.jpg</li>" in page
    assert "training images" not in page and tmp_path.name not in page


def test_missing_training_images_are_skipped(project, tmp_path):
    (project / "images").rename(tmp_path / "elsewhere")
    try:
        status, page = explain_images(project / "report", SAMPLE[0], output=tmp_path / "a.html")
    finally:
        (tmp_path / "elsewhere").rename(project / "images")
    assert status == 0 and page.count("missing or unreadable") == 2


@pytest.mark.parametrize("name", ["report/model.npz", "report/report.html", "images/cat_9.jpg"])
def test_inputs_are_never_overwritten(project, name, capsys):
    content = (project / name).read_bytes()
    assert (
        main(["explain", str(project / "report"), str(SAMPLE[0]), "-o", str(project / name)]) == 1
    )
    assert (project / name).read_bytes() == content and "-o " in capsys.readouterr().err


def test_unsupported_model_gives_a_one_line_error(tmp_path, capsys):
    sf.save(sf.PLSA(), tmp_path / "model.npz")
    assert main(["explain", str(tmp_path), "sample", "-o", str(tmp_path / "a.html")]) == 1
    assert capsys.readouterr().err.startswith("semfeat: PLSA cannot be explained.")
