"""The topics report: its files, its names, and running it again."""

import json
import shutil

import numpy as np
import pandas as pd
import papermill
import pytest
from PIL import Image

import semfeat as sf
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.display.browser import content
from semfeat.features import picture
from semfeat.files import bundled
from semfeat.images.tables import read_table
from semfeat.reports import run_report
from semfeat.reports.publishing import publish_report
from tests.reports.notebooks import execute_cells, parse_browser

pytestmark = pytest.mark.slow
SETTINGS = {"n_topics": 3, "max_side": 56}
MARKUP = "</script><script>alert(1)</script>"


@pytest.fixture
def source(tmp_path):
    """A label file of twelve photographs and a broken file."""
    for index, path in enumerate(sf.load_images("fsa-mini")[::13]):
        Image.open(path).resize((80, 60)).save(tmp_path / f"{index}.jpg")
    (tmp_path / "12.jpg").write_bytes(b"not an image")
    table = pd.DataFrame({"path": [f"{index}.jpg" for index in range(13)]})
    table["category"] = ["=1+1"] * 6 + [MARKUP] * 7
    table["year"] = [9, 10, 11] * 4 + [9]
    table["sky"] = [f"note {index}" for index in range(13)]
    table.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def run_notebook(source, **parameters):
    output = source.parent / "report"
    values = {"source": str(source), "output": str(output), **SETTINGS, **parameters}
    return output, execute_cells("topics", values)[1]


def write_names(path, *names, fit=""):
    pd.DataFrame({"topic": range(len(names)), "name": names, "fit": fit}).to_csv(path, index=False)
    return str(path)


def read_names(path):
    return read_table(path, ["topic"], ["name"])[0]["name"].tolist()


def test_files_match_the_python_interface(source):
    names = write_names(source.parent / "my.csv", "sky", MARKUP, "sky")
    output, html = run_notebook(source, by="category,year", adjust_for="year", topic_names=names)
    model, images = sf.load(output / "topics.npz"), sf.load_images(source)[:12]
    assert model.fingerprint_ == sf.ImageTopics(**SETTINGS).fit(images).fingerprint_
    shares, expected = pd.read_csv(output / "shares.csv"), model.get_shares(images)
    assert list(shares) == [*expected, "category"] and "sky_metadata" in shares
    np.testing.assert_allclose(shares[["sky", MARKUP]], expected[["sky", MARKUP]], atol=1e-6)
    assert shares["category"][0] == "'=1+1"

    table = pd.read_csv(output / "prevalence.csv").groupby("by")
    for by, column, adjust_for in ("category", "label", "year"), ("year", "year", None):
        estimates = sf.estimate_prevalence(expected, images, column, adjust_for).iloc[:, 2:]
        np.testing.assert_allclose(table.get_group(by).iloc[:, 3:], estimates, atol=1e-6)
    assert MARKUP not in html and parse_browser(html)[1]["names"] == ["sky", MARKUP, "sky"]
    metrics = json.loads((output / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert metrics["broken"][0]["path"].endswith("12.jpg") and "12.jpg" in html


def test_categorical_column_gives_the_mean_of_each_level(source):
    output, _ = run_notebook(source, by="year", categorical="year")
    table = pd.read_csv(output / "prevalence.csv").query("topic == 'topic_0'")
    means = pd.read_csv(output / "shares.csv").groupby("year")["topic_0"].mean()
    assert table["level"].tolist() == [9, 10, 11]
    np.testing.assert_allclose(table["estimate"], means, atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"by": "age"}, "by='age' is not one of .*year"),
        ({"by": "year", "adjust_for": "sky"}, "cannot be separated"),
        ({"adjust_for": "year"}, "needs by"),
        ({"topic_names": "absent.csv"}, "is not a file"),
        ({"topic_names": "data.csv"}, '"topic" and a "name"|"topic" and one "name"'),
        ({"topic_names": "long.csv"}, "must be < n_topics=3"),
    ],
)
def test_invalid_parameter_fails_before_decoding(source, monkeypatch, parameters, message):
    write_names(source.parent / "long.csv", *"abcd")
    monkeypatch.chdir(source.parent)
    monkeypatch.setattr(picture, "hash_content", pytest.fail)
    with pytest.raises((ValueError, OSError), match=message):
        run_notebook(source, **parameters)


def test_edited_names_are_applied_without_refitting_or_a_cache(source, monkeypatch):
    output, first_html = run_notebook(source)
    write_names(output / "names.csv", "sky", "=1+1")
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0")
    for name in "fit", "predict_cells":
        monkeypatch.setattr(sf.ImageTopics, name, pytest.fail)
    monkeypatch.setattr(content, "encode_picture", pytest.fail)
    _, naming, pictures = parse_browser(run_notebook(source)[1])
    assert pictures == parse_browser(first_html)[2]
    assert naming["names"] == read_names(output / "names.csv") == ["sky", "=1+1", "topic_2"]

    fit = sf.load(output / "topics.npz").fingerprint_
    with pytest.raises(ValueError, match="names the topics of fit-0+, but this model"):
        run_notebook(source, topic_names=write_names(output / "a.csv", "x", fit="fit-" + "0" * 12))
    with pytest.raises(ValueError, match="other images or with other values"):
        run_notebook(source, n_topics=4, topic_names=write_names(output / "a.csv", "x", fit=fit))


def test_new_fit_keeps_the_old_names_without_applying_them(source):
    output, _ = run_notebook(source)
    (output / ".semfeat-cache.npz").write_bytes(b"corrupt")
    run_notebook(source, seed=1)
    assert not list(output.glob("*.kept-*"))
    write_names(output / "names.csv", "sky")
    run_notebook(source)
    assert read_names(output / "names.csv")[0] == "topic_0"
    assert read_names(output / "names.kept-1.csv") == ["sky"]


def test_command_reuses_the_model_and_no_later_report_deletes_names(source, tmp_path):
    output, _ = run_notebook(source)
    write_names(output / "names.csv", "sky")
    metrics = run_report(source, output, "topics", SETTINGS)
    assert metrics["topics"][0]["name"] == "sky"
    for name in "report.html", "report.ipynb":
        assert str(tmp_path) not in (output / name).read_text("utf-8")
    (tmp_path / "other").mkdir()
    publish_report(tmp_path / "other", output)
    assert read_names(output / "names.csv") == ["sky", "topic_1", "topic_2"]


@pytest.mark.parametrize("is_flat", [False, True])
def test_single_image_works_with_default_settings(tmp_path, is_flat):
    (tmp_path / "photos").mkdir()
    shutil.copyfile(sf.load_images("fsa-mini")[0], tmp_path / "photos" / "a.jpg")
    if is_flat:
        Image.new("L", (1, 1)).save(tmp_path / "photos" / "a.jpg")
    output, html = run_notebook(tmp_path / "photos", n_topics=20, max_side=448)
    assert "in 1 image," in html and pd.read_csv(output / "prevalence.csv").empty
    shares = pd.read_csv(output / "shares.csv").filter(like="topic_")
    assert shares.shape == (1, 20) and shares.sum(axis=None) == pytest.approx(1, abs=1e-4)


def test_plain_papermill_accepts_command_line_text(source, tmp_path):
    values = {"source": str(source), "output": str(tmp_path / "out"), "by": "label,year"}
    with use_current_interpreter():
        notebook = bundled("notebooks") / "reports" / "topics.ipynb"
        options = {"kernel_name": KERNEL_NAME, "progress_bar": False}
        papermill.execute_notebook(notebook, None, values | SETTINGS, **options)
    assert set(pd.read_csv(tmp_path / "out" / "prevalence.csv")["by"]) == {"label", "year"}
