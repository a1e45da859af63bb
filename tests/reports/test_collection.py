"""The collection report, on realistic and degenerate collections."""

import base64
import io
import json
import os
import re
import shutil
from collections import Counter
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import papermill
import pytest
from PIL import Image
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import average_precision_score

import semfeat as sf
from semfeat.cli import main
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.estimators.screening import screen_images
from semfeat.features import picture
from semfeat.files import bundled
from semfeat.images import copies
from semfeat.images.tables import read_table
from semfeat.reports import comparison, held_out, run_report, sections
from semfeat.reports.held_out import collect_scored_rows
from tests.reports.notebooks import execute_cells, parse_browser

pytestmark = pytest.mark.slow
MARKUP_NAME = "<b>$x_$ 猫'" if os.name != "nt" else "$x_$ 猫'"


def run_notebook(source, draw=True, before_cell=None, **parameters):
    """Run the notebook's cells, and return their results, their HTML and their files."""
    output = source.parent / "report"
    defaults = {"source": str(source), "output": str(output), "n_topics": 2, "n_words": [30, 10]}
    variables, html = execute_cells("collection", defaults | parameters, draw, before_cell)
    return SimpleNamespace(
        output=str(output),
        run=variables["results"],
        html=html,
        metrics=json.loads((output / "metrics.json").read_text(), parse_constant=pytest.fail),
        table=pd.read_csv(output / "predictions.csv", dtype=str, keep_default_na=False),
        images=pd.read_csv(output / "images.csv"),
        model=sf.load(output / "model.npz"),
    )


def make_collection(root, **layout):
    """Copy sample images: ``a=("cat", 3)`` puts three in photos/a, and "loose" means photos."""
    images, counts = sf.load_images("sample"), Counter()
    for name, (kind, n) in layout.items():
        target = root / "photos" / ("" if name == "loose" else name)
        target.mkdir(parents=True, exist_ok=True)
        for path in images[images.labels == kind][counts[kind] : counts[kind] + n]:
            shutil.copyfile(path, target / path.name)
        counts[kind] += n
    return root / "photos"


@pytest.fixture(scope="module")
def mixed_report(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    layout = {
        MARKUP_NAME: ("cat", 5),
        "=cup": ("cup", 5),
        "007": ("cameraman", 1),
        "loose": ("cup", 2),
    }
    photos = make_collection(root, **layout)
    first = min((photos / "=cup").iterdir())
    shutil.copyfile(first, photos / "=cup" / "twin.jpg")
    (photos / "=cup" / "cut.jpg").write_bytes(first.read_bytes()[:900])
    Image.new("L", (60, 40), 128).save(photos / "=cup" / "blank.png")
    (photos / "notes.docx").write_text("not an image")

    decoded, read = Counter(), picture.read_reduced

    def read_and_count(image, *arguments):
        decoded.update([] if isinstance(image, np.ndarray) else [image.name])
        return read(image, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMFEAT_CACHE", str(root / "cache"))
        patch.setattr(picture, "read_reduced", read_and_count)
        patch.setattr(picture, "MIN_CACHED_SECONDS", 0)  # as if they were large
        return SimpleNamespace(**vars(run_notebook(photos)), decoded=decoded)


@pytest.mark.parametrize(
    ("kind", "name"), [("broken", "cut.jpg"), ("skipped", "notes.docx"), ("flat", "blank.png")]
)
def test_unusable_files_are_named_in_every_output(mixed_report, kind, name):
    assert len(mixed_report.metrics[kind]) == 1 and name in str(mixed_report.metrics[kind])
    assert sum(name in line for line in mixed_report.metrics["warnings"]) == 1
    assert name in mixed_report.html


def test_every_readable_image_has_its_labelled_row(mixed_report):
    classes = {"photos": "", "=cup": "'=cup"}
    directories = [path.replace("\\", "/").split("/")[-2] for path in mixed_report.table["path"]]
    assert list(mixed_report.table["label"]) == [classes.get(name, name) for name in directories]
    assert len(mixed_report.table) == mixed_report.metrics["n_images"] == 15
    assert set(mixed_report.table["predicted"]) <= {MARKUP_NAME, "'=cup", "007"}
    assert mixed_report.table["probability"].astype(float).between(0, 1).all()


def test_labelled_images_are_predicted_out_of_fold(mixed_report):
    (singleton,) = mixed_report.table[mixed_report.table["label"] == "007"].itertuples()
    assert singleton.predicted != "007"
    assert mixed_report.model.predict([singleton.path]) == ["007"]


def test_copies_share_a_fold(mixed_report):
    screening, scored = mixed_report.run.screening, get_scored_rows(mixed_report.run)
    folds = scored["fold"].groupby(screening.groups[scored.index])
    assert folds.size().max() == 2 and folds.nunique().max() == 1


def test_every_listed_image_opens_its_own_picture(mixed_report):
    content, _, pictures = parse_browser(mixed_report.html)
    links = re.findall(r'<a href="#topics:image=(\d+)"><img [^>]*alt="([^"]*)"', mixed_report.html)
    assert len(links) == len(list_image_names(mixed_report.html))
    for index, name in links:
        assert index in pictures and unescape(name) in (content["files"][int(index)], "evidence")


def test_mistakes_are_explained_by_the_model_that_made_them(mixed_report):
    run, section = (
        mixed_report.run,
        extract_section(mixed_report.html, "Evidence for the surest mistakes"),
    )
    mistakes = (
        run.rows.dropna(subset="label").query("label != predicted").nlargest(3, "probability")
    )
    names = dict(zip(run.screening.readable.names, run.screening.readable, strict=True))
    blocks = section.split("<h3")[1:]
    assert len(blocks) == len(mistakes) > 0 and "semfeat explain . " in section
    for row, block in zip(mistakes.itertuples(), blocks, strict=True):
        assert f"Predicted: <b>{row.predicted}</b> ({row.probability:.0%})" in unescape(block)
        image, _, *examples = map(unescape, list_image_names(block))
        assert names[image] == row.Index and examples
        assert set(run.rows.loc[[*map(names.get, examples)], "fold"]) <= {0, 1, 2} - {row.fold}


def test_each_image_is_decoded_once(mixed_report):
    assert len(mixed_report.decoded) >= 15 and set(mixed_report.decoded.values()) == {1}


def test_class_names_are_escaped(mixed_report):
    assert "猫" in mixed_report.html and MARKUP_NAME not in mixed_report.html


def test_unlabelled_predictions_match_the_saved_clustering(tmp_path):
    photos = make_collection(tmp_path, a=("cat", 4), b=("cup", 4))
    result = run_notebook(photos, use_labels=False, n_groups=2)
    assert "No image is a copy" in result.html and "Shown here" not in result.html
    assert "Clusters found" in result.html and "accuracy" not in result.metrics
    assert list(result.table["predicted"]) == list(
        map(str, result.model.predict(result.table["path"]))
    )
    assert result.images["cluster"].equals(result.images["predicted"])
    assert sum(result.metrics["group_sizes"]) == 8 and len(result.metrics["group_sizes"]) == 2


@pytest.mark.parametrize(
    "layout",
    [
        {"loose": ("cat", 1)},
        {"only": ("cat", 3)},
        {"a": ("cat", 2), "b": ("cup", 1)},
        {"a": ("cat", 1), "b": ("cup", 1), "loose": ("cat", 1)},
    ],
    ids=["one image", "one class", "three images", "one label a class"],
)
def test_tiny_collections_work_with_default_settings(tmp_path, layout):
    result = run_notebook(make_collection(tmp_path, **layout), n_words=[300, 150], n_topics=4)
    assert len(result.table) == sum(n for _, n in layout.values())
    assert all(result.table["predicted"])


def test_no_usable_image_error_names_a_file(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "empty.jpg").touch()
    with pytest.raises(ValueError, match="None of the 1 images .*empty.jpg"):
        run_notebook(tmp_path / "photos")


def get_scored_rows(run):
    return collect_scored_rows(run.screening, run.plan, run.rows)


def write_label_file(root, rows, **columns):
    """Write a label file for these rows of the sample, which has forty images a class."""
    root.mkdir(exist_ok=True)
    table = pd.DataFrame({"path": sf.load_images("sample")[rows].paths, **columns})
    table.to_csv(root / "data.csv", index=False)
    return root / "data.csv"


def test_given_split_is_scored_without_leakage(tmp_path):
    train, test = [80, 82, 83, 120, 123, 124], [85, 86, 125, 126, 0]
    labels = [*"aaabbb", *"bbaac"]  # the test side contradicts the rest, and has a class of its own
    photos = write_label_file(
        tmp_path, train + test, label=labels, split=["train"] * 6 + ["test"] * 5
    )
    result, sample = run_notebook(photos, n_folds=2), sf.load_images("sample")
    encoder = sf.ImageEncoder(random_state=np.random.RandomState(0).randint(2**31 - 1))
    classifier = sf.ImageClassifier(encoder=FrozenEstimator(encoder.fit(sample[train])))
    expected = classifier.fit(sample[train], labels[:6]).predict_proba(sample[test])
    np.testing.assert_allclose(result.images["probability"][6:], expected.max(axis=1), atol=1e-4)
    assert list(result.table) == ["path", "label", "predicted", "probability"]
    assert set(result.images["fold"][6:]) == {0} and set(result.images["fold"][:6]) == {1, 2}
    assert "c" not in set(result.table["predicted"])

    metrics, message = result.metrics, " ".join(result.metrics["summary"])
    assert (metrics["accuracy"], metrics["baseline"], metrics["scoring"]["on"]) == (0, 0.4, "test")
    assert metrics["interval"] == pytest.approx([0, 0.4345], abs=1e-3)
    assert all(
        text in message for text in ("0.0% to 43.4%", "40.0%", "given test split", "wrong: 1")
    )
    assert all(text in result.html for text in ("0% to 43%", "40.0%", "given test split"))

    words = result.run.screening.fit_words(np.arange(6))
    search = sf.ImageSearch("tf-idf").fit(words.transform(sample[train]))
    rankings = [search.search(row, 6)[0] for row in words.transform(sample[test[:4]]).toarray()]
    pairs = zip(rankings, labels[6:10], strict=True)
    scores = [average_precision_score(np.take(labels, f) == c, -np.arange(6)) for f, c in pairs]
    assert metrics["search"]["tf-idf"]["mAP"] == pytest.approx(np.mean(scores))


def test_groups_are_held_out_together(tmp_path):
    rows = [0, 2, 3, 40, 42, 43, 80, 82, 83, 120, 123, 124]  # each object is a patient
    columns = {"sex": list("ffffffmmmmmm"), "view": list("xy" * 6), "who": np.repeat([*"pqrs"], 3)}
    settings = {"label_column": "sex", "group_column": "who", "n_folds": 2}
    result = run_notebook(write_label_file(tmp_path, rows, **columns), draw=False, **settings)
    assert result.images.groupby("group")["fold"].nunique().tolist() == [1] * 4
    assert result.metrics["n_copies"] == 0 and result.metrics["scoring"]["n_groups"] == 4
    assert np.ptp(result.metrics["interval"]) > 0.45 and "each who" in result.metrics["summary"][-1]


def test_copy_across_splits_is_excluded_unless_pooled(tmp_path):
    photos = make_collection(
        tmp_path, **{"train/a": ("cat", 2), "train/b": ("cup", 2), "test/b": ("cup", 1)}
    )
    shutil.copyfile(next((photos / "test" / "b").iterdir()), photos / "train" / "a" / "twin.jpg")
    result = run_notebook(photos, draw=False, n_folds=2).metrics
    assert (result["accuracy"], result["scoring"]["n_left_out"]) == (1, 1)
    pooled = run_notebook(photos, draw=False, n_folds=2, use_split=False).metrics["scoring"]
    assert (pooled["on"], pooled["n_scored"], pooled["n_groups"]) == ("folds", 6, 5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"group": list("pppp")}, "too few images or groups"),
        ({"group": list("ppqq"), "split": ["train"] * 2 + ["test"] * 2}, "given test split"),
        ({"split": ["test"] * 4}, "given split is not used"),
        ({"split": ["train"] * 2 + ["val", "test"], "label": [*"aba", ""]}, "given val split"),
    ],
    ids=["one group", "a group a side", "only test", "no test labels"],
)
def test_degenerate_splits_are_explained_and_predicted(tmp_path, columns, message):
    photos = write_label_file(tmp_path, [80, 120, 82, 123], **{"label": list("abab")} | columns)
    group_column = "group" if "group" in columns else None
    result = run_notebook(photos, draw=False, n_folds=2, group_column=group_column)
    assert message in result.metrics["summary"][-1]
    assert ("accuracy" in result.metrics) == ("too few" not in message)
    assert set(result.table["predicted"]) <= {"a", "b"}
    assert result.images["fold"].notna().equals(result.images["label"].notna())


def test_columns_are_validated_before_any_work(tmp_path, capsys):
    photos = write_label_file(tmp_path, [0, 80], sex=list("fm"), view=list("xy"))
    with pytest.raises(ValueError, match="no column 'age'"):
        run_report(photos, tmp_path / "report", parameters={"label_column": "age"})
    assert not capsys.readouterr().err


def test_transformed_copies_share_a_fold(tmp_path):
    rng, photos = np.random.default_rng(0), tmp_path / "photos"
    for n, path in enumerate(sf.load_images("sample")[[0, 40, 80, 120]]):
        grey, target = sf.read_image(path), photos / "ab"[n % 2]
        noisy = [grey + rng.normal(0, 2, grey.shape) for _ in range(9 * (n == 0))]
        target.mkdir(parents=True, exist_ok=True)
        for k, copy in enumerate([grey, grey[:, ::-1], 0.8 * grey, grey[6:-6, 8:-8], *noisy]):
            Image.fromarray(np.uint8(copy.clip(0, 255))).save(target / f"{n}-{k}.png")
    result = run_notebook(photos, draw=False, n_folds=2)
    origins = result.images["path"].str.extract(r"(\d)-\d+\.png")[0]
    assert result.images.groupby(origins)["fold"].nunique().tolist() == [1] * 4
    assert result.metrics["n_copies"] == 21 and result.metrics["scoring"]["n_groups"] == 4


def extract_section(html, title):
    return re.search(f"<h2>{title}</h2>(.*?)<h2>", html, re.DOTALL)[1]


def list_image_names(html):
    return re.findall(r'<img [^>]*alt="([^"]*)"', html)


def test_images_csv_columns(mixed_report):
    rows = mixed_report.images
    first = "path label split group fold predicted probability label_probability unusual"
    assert list(rows) == [*first.split(), "cluster", "copy_of", "topic_0", "topic_1"]
    np.testing.assert_allclose(rows["topic_0"] + rows["topic_1"], 1, atol=1e-5)
    (copy,) = rows.dropna(subset="copy_of").itertuples()
    assert copy.path.endswith("twin.jpg") and copy.copy_of in set(rows["path"]) - {copy.path}
    tested = rows.dropna(subset="fold")
    right = tested["label"] == tested["predicted"]
    assert (tested["label_probability"] == tested["probability"]).equals(right)
    assert rows["unusual"].notna().all() and rows["label_probability"].count() == len(tested)

    topics = sf.load(f"{mixed_report.output}/topics.npz").transform(tested["path"])
    np.testing.assert_allclose(topics[:, 0], tested["topic_0"], atol=1e-6)
    assert rows["cluster"].dtype == int and rows["cluster"][copy.Index] in set(
        rows["cluster"].drop(copy.Index)
    )


def test_page_lists_every_member_mistake_and_copy(mixed_report):
    members = [
        extract_section(mixed_report.html, t)
        for t in ("The classes", "Predictions for the unlabelled images")
    ]
    assert len(set(list_image_names("".join(members)))) == mixed_report.metrics["n_images"]
    tested = mixed_report.images.dropna(subset="fold")
    n_wrong = (tested["label"] != tested["predicted"]).sum()
    assert len(list_image_names(extract_section(mixed_report.html, "Mistakes"))) == n_wrong > 0
    assert f"It got {n_wrong} of {len(tested)} wrong" in mixed_report.html
    assert list_image_names(extract_section(mixed_report.html, "Copies"))[1] == "=cup/twin.jpg"
    assert "Shown here" not in mixed_report.html


def test_truncated_list_is_reported(mixed_report, monkeypatch):
    monkeypatch.setattr(sections, "_MAX_MEMBERS", 6)
    rows = mixed_report.run.rows.dropna(subset="label")
    html = sections.render_classes(mixed_report.run.screening, rows).data
    assert len(list_image_names(html)) == 6
    assert re.findall(r'Shown here: (\d) of (\d)\. <a href="images.csv"', html)[0][1] in "57"


def test_low_accuracy_suggests_the_learned_encoder(mixed_report):
    def render_page(accuracy):
        metrics = mixed_report.metrics | {"accuracy": accuracy}
        run = mixed_report.run
        return sections.render_overview(run.screening, run.rows, metrics, []).data

    assert "-p encoder learned" in render_page(0.5)
    assert "encoder learned" not in render_page(0.95)


def test_search_command_answers_and_names_broken_queries(mixed_report, capsys):
    paths = mixed_report.table["path"][[0, 5]].tolist()
    broken = mixed_report.metrics["broken"][0]["path"]
    assert main(["search", mixed_report.output, paths[0], broken, paths[1], "-k", "3"]) == 1
    out, err = capsys.readouterr()
    header, *rows = (line.split(",") for line in out.splitlines())
    assert header == ["query", "rank", "path", "similarity"] and "cut.jpg" in err
    assert [row[:2] for row in rows] == [[path, rank] for path in paths for rank in "123"]
    assert rows[0][2] == paths[0] and float(rows[0][3]) > 0.999 > float(rows[1][3])
    assert main(["search", f"{mixed_report.output}/model.npz", paths[0]]) == 1
    assert "not an ImageSearch" in capsys.readouterr().err


def test_shared_encoders_exclude_test_images(tmp_path, monkeypatch):
    calls, fit = {}, sf.ImageEncoder.fit
    monkeypatch.setattr(held_out, "MAX_SAMPLE_IMAGES", 3)

    def fit_and_record(encoder, images):
        calls[encoder] = set(images)
        return fit(encoder, images)

    monkeypatch.setattr(sf.ImageEncoder, "fit", fit_and_record)
    screening = screen_images(sf.load_images(make_collection(tmp_path, a=("cat", 6), b=("cup", 6))))
    folds = held_out.plan_folds(screening, 3).folds
    encoders = held_out._fit_encoders(screening, folds, sf.ImageEncoder())
    assert len(calls) == 2
    for (train, _), frozen in zip(folds, encoders, strict=False):
        assert calls[frozen.estimator] <= set(screening.images[train])


def test_shared_vocabularies_exclude_test_images(tmp_path, monkeypatch):
    calls, fit = [], sf.VisualWords.fit
    monkeypatch.setattr(comparison, "_MIN_VOCABULARY_IMAGES", 3)

    def fit_and_record(words, images):
        calls.append((fit(words, images), set(images)))
        return words

    monkeypatch.setattr(sf.VisualWords, "fit", fit_and_record)
    images = sf.load_images(make_collection(tmp_path, a=("cat", 6), b=("cup", 6)))
    screening = screen_images(images, (3, 0))
    plan = held_out.plan_folds(screening, 3)
    for number, (train, _) in enumerate(plan.folds):
        counts = comparison._count_words(screening, plan, number)
        (paths,) = [paths for words, paths in calls if (counts != words.count(images)).nnz == 0]
        assert paths <= set(images[train])
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_topics", 0), ("n_words", "9"), ("encoder", "best"), ("n_groups", 9), ("n_jobs", 0)],
)
def test_invalid_parameter_fails_before_decoding(tmp_path, monkeypatch, name, value):
    monkeypatch.setattr(picture, "hash_content", pytest.fail)
    with pytest.raises(ValueError, match=name):
        run_notebook(make_collection(tmp_path, a=("cat", 2)), **{name: value})


def test_plain_papermill_accepts_command_line_text(tmp_path):
    photos, output = make_collection(tmp_path, a=("cat", 3), b=("cup", 3)), tmp_path / "out"
    values = {"source": str(photos), "output": str(output), "n_topics": 2}
    values |= {"n_words": "20,10", "use_labels": "false", "group_column": "false"}
    with use_current_interpreter():
        notebook = bundled("notebooks") / "reports" / "collection.ipynb"
        papermill.execute_notebook(
            notebook, None, values, kernel_name=KERNEL_NAME, progress_bar=False
        )
    metrics = json.loads((output / "metrics.json").read_text())
    assert metrics["settings"]["n_words"] == [20, 10] and "group_sizes" in metrics


def test_second_run_is_cached_until_inputs_change(tmp_path, monkeypatch):
    labels = write_label_file(tmp_path, [80, 82, 83, 120, 123, 124], label=[*"aaabbb"])
    first = run_notebook(labels, draw=False, n_folds=2)
    monkeypatch.setattr(sf.ImageClassifier, "fit", lambda *_: 1 / 0)
    monkeypatch.setattr(sf.VisualWords, "fit", lambda *_: 1 / 0)
    topics_fit = sf.ImageTopics.fit
    monkeypatch.setattr(sf.ImageTopics, "fit", lambda *_: 1 / 0)
    second = run_notebook(labels, draw=False, n_folds=2)
    assert second.images.equals(first.images) and second.metrics == first.metrics
    monkeypatch.setattr(sf.ImageTopics, "fit", topics_fit)
    assert "topic_2" in run_notebook(labels, draw=False, n_folds=2, n_topics=3).images
    for last, names in (124, "aabbbb"), (125, "aaabbb"):
        with pytest.raises(ZeroDivisionError):
            changed = write_label_file(tmp_path, [80, 82, 83, 120, 123, last], label=[*names])
            run_notebook(changed, draw=False, n_folds=2)


def test_long_loops_have_a_progress_bar(tmp_path, monkeypatch):
    active_bars, calls = [], []

    def record_bar(items, **_):
        active_bars.append(True)
        yield from items
        active_bars.pop()

    def record_calls(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a: calls.append((name, bool(active_bars))) or function(*a)
        )

    monkeypatch.setenv("SEMFEAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("semfeat._utils.progress.tqdm", record_bar)
    loops = [(copies, "_find_neighbours"), (sf.ImageClassifier, "fit"), (sections, "thumbnails")]
    for owner, name in loops:
        record_calls(owner, name)
    run_notebook(make_collection(tmp_path, a=("cat", 5), b=("cup", 5)))
    assert set(calls) == {(name, True) for _, name in loops}


def test_screening_decodes_uncached_files_once(tmp_path, monkeypatch):
    images, decoded, read = sf.load_images("sample")[::40], Counter(), picture.read_reduced
    monkeypatch.setenv("SEMFEAT_CACHE", str(tmp_path))
    monkeypatch.setattr(picture, "MIN_CACHED_SECONDS", np.inf)
    monkeypatch.setattr(picture, "read_reduced", lambda *a: decoded.update(a[:1]) or read(*a))
    screen_images(images, n_jobs=1)
    assert decoded == Counter(images.paths)


def test_class_of_blank_frames_is_learnt_and_scored(tmp_path):
    photos = make_collection(tmp_path, a=("cat", 4), b=("cup", 4))
    (photos / "empty").mkdir()
    for index, grey in enumerate([90, 90, 90, 120]):
        Image.new("L", (80, 60), grey).save(photos / "empty" / f"{index}.png")
    result = run_notebook(photos, n_folds=2)
    assert result.metrics["scoring"]["n_scored"] == 12 and len(result.metrics["flat"]) == 4
    assert (result.table["predicted"] == "empty").tolist() == [False] * 8 + [True] * 4
    assert result.model.predict([np.full((50, 50), 200, np.uint8)]) == ["empty"]


@pytest.mark.parametrize("step", ["fit_model", "fit_topics", "display_sections"])
def test_image_deleted_during_the_report_is_listed_as_broken(tmp_path, step):
    photos = make_collection(tmp_path, a=("cat", 3), b=("cup", 3))
    deleted = min((photos / "a").iterdir())

    def delete_image(code):
        if f"def {step}" in code:
            deleted.unlink()

    result = run_notebook(photos, before_cell=delete_image, n_folds=2)
    assert [entry["path"] for entry in result.metrics["broken"]] == [str(deleted)]
    assert len(result.table) == 5 and result.html.count("<h1>") == 1
    assert f"a{os.sep}{deleted.name}" in result.html and str(tmp_path) not in result.html.replace(
        str(photos), ""
    )


def test_report_names_the_group_column_and_other_repeating_columns(tmp_path):
    columns = {"mouse_id": list("ppqqrr"), "plate": list("xyxyxy"), "note": list("uvwxyz")}
    file = write_label_file(tmp_path, [80, 120, 82, 123, 83, 124], label=[*"ababab"], **columns)
    result = run_notebook(file, n_folds=2)
    assert result.metrics["scoring"]["repeated_columns"] == ["plate"]
    for text in result.html, result.metrics["summary"][-1]:
        assert "from the column mouse_id" in text and "not used as groups: plate." in text
    assert str(bundled("data")) not in result.html.replace("<wbr>", "")


def test_deep_images_share_one_intensity_range_in_thumbnails(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, path in enumerate(sf.load_images("sample")[::40]):
        pixels = sf.read_image(path).astype(np.uint16) * (40 if index else 10)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index}.png")
    html = run_notebook(tmp_path / "photos").html
    means = {
        name: np.mean(Image.open(io.BytesIO(base64.b64decode(data))))
        for data, name in re.findall(
            r'base64,([^"]+)" alt="(\d).png"', extract_section(html, "Clusters found")
        )
    }
    assert len(means) == 4 and means["0"] < 0.5 * min(means[name] for name in "123")


def test_images_csv_keeps_the_label_files_columns(tmp_path):
    columns = {"name": list("wxyz"), "cluster": ["=1+1", "007", "", "d"], "topic_0": list("abcd")}
    file = write_label_file(tmp_path, [80, 120, 82, 123], label=[*"abab"], **columns)
    table, _ = read_table(Path(run_notebook(file, draw=False).output, "images.csv"), ["path"])
    assert table.iloc[:, -3:].set_axis([*columns], axis=1).to_dict("list") == columns
    assert list(table)[-3:] == ["name", "cluster_in_file", "topic_0_in_file"]


def test_search_prints_live_paths_after_report_and_images_move(tmp_path, capsys):
    photos = make_collection(tmp_path / "old", a=("cat", 2), b=("cup", 2))
    run_notebook(photos, draw=False)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    expected = sf.load_images(moved / "photos").paths
    capsys.readouterr()

    def search_paths(query):
        assert main(["search", str(moved / "report"), str(query), "-k", "4"]) == 0
        return sorted(map(Path, pd.read_csv(io.StringIO(capsys.readouterr().out))["path"]))

    assert search_paths(expected[0]) == expected
    for path in expected:  # other images under the same names are not the indexed ones
        shutil.copyfile(sf.load_images("sample")[0], path)
    assert all(path.is_relative_to(photos) for path in search_paths(expected[0]))
