"""A lesson's text and tables agree with a reader's own data."""

import re
import shutil

import papermill
import pytest

import semfeat as sf
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.files import bundled
from semfeat.tasks.documents import sample_lines, sample_pages
from semfeat.topics.splits import turns

pytestmark = pytest.mark.slow


def copy_classes(images, class_count, per_class, directory):
    for index, label in enumerate(sorted(set(images.labels))[:class_count]):
        (directory / f"class {index}").mkdir(parents=True)
        for path in images[(images.labels == label) & (turns(images.labels) < per_class)]:
            shutil.copy(path, directory / f"class {index}")
    return str(directory)


def run_lesson(name, directory, **parameters):
    """Return the lesson's text output."""
    with use_current_interpreter():
        notebook = papermill.execute_notebook(
            bundled("notebooks") / name,
            directory / name,
            parameters,
            kernel_name=KERNEL_NAME,
            progress_bar=False,
            cwd=directory,
        )
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)


def test_label_counts_are_capped_and_interval_has_width(tmp_path):
    dataset = copy_classes(sf.load_images("caltech-mini"), 3, 30, tmp_path / "photos")
    text = run_lesson("06_cp_classifier.ipynb", tmp_path, dataset=dataset, n_draws=1)
    table = text.partition("The gain from unlabelled images")[2]
    assert re.findall(r"(?m)^(\d+) +-?0\.", table) == ["1", "2", "5", "10", "15"]
    correct_count, low, high = map(
        float, re.search(r"(\d+) of 45 right. 95% interval: (\S+) to (\S+)", text).groups()
    )
    assert low < correct_count / 45 <= high and high - low >= 0.07


def test_sample_pages_are_named_and_not_scored_against_other_classes(tmp_path):
    dataset = copy_classes(sample_lines(), 2, 8, tmp_path / "crops")
    page = shutil.copy(sample_pages()[0][1], tmp_path)
    sizes = {"n_topics": 4, "n_words": 20, "n_paper_words": 20}
    text = run_lesson("07_page_segmentation.ipynb", tmp_path, dataset=dataset, pages=page, **sizes)
    assert text.count("the sample pages") == 3
    assert not re.search("and right|right class", text)
    assert "one of these classes: class 0, class 1\n" in text
