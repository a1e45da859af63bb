"""Lessons 09 and 11, run on a directory with broken and flat images, and with no network."""

import subprocess
from importlib.util import find_spec

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell
from PIL import Image

import semfeat as sf
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.files import bundled
from tests import test_notebooks

LESSON_11 = bundled("notebooks") / "11_what_came_after.ipynb"
FIRST_RUN = """
label_path = output_directory / "labels.csv"
assert not label_path.exists()
assert subset.names == [f"{index}.JPG" for index in range(8)]
assert topic_model.transform(subset).shape == (8, 8)
assert all(name.startswith("cluster") for name in sf.load(model_path).classes_)
labeller = sf.label_images(images, label_path)
for name, rows in {"astronaut": (0, 1, 2), "=cat $^$": (4, 5, 6)}.items():
    for row in rows:
        labeller.handle_message("toggle", 0, name, row)
saved_labels = label_path.read_bytes()
"""
SECOND_RUN = "assert label_path.read_bytes() == saved_labels"
RENAME_DIRECTORY = """
before = {path: path.read_bytes() for path in output_directory.iterdir()}
dataset = str(Path("photos").rename("renamed"))
"""
ASSERT_UNCHANGED = "assert {path: path.read_bytes() for path in before} == before"
MOVE_LABELS = 'del before[label_path]; label_path.rename("backup.csv")'
RESTORE_PATHS = 'Path("renamed").rename("photos"); Path("backup.csv").rename(label_path)'


@pytest.fixture
def photos(tmp_path):
    """A flat directory of grey images, with a huge one, a broken one and a blank one."""
    photos, sample = tmp_path / "photos", sf.load_images("sample")
    photos.mkdir()
    for n, row in enumerate([0, 2, 3, 4, 82, 83, 85, 87]):
        with Image.open(sample[row]) as picture:
            picture.resize((2400, 1800) if n == 3 else picture.size).save(photos / f"{n}.JPG")
    (photos / "0 broken.jpg").write_bytes(sample[0].read_bytes()[:2000])
    Image.new("L", (60, 40)).save(photos / "0 blank.png")
    return photos


def run_notebook(notebook, settings, directory):
    with use_current_interpreter():
        executed = papermill.execute_notebook(
            notebook, None, settings, kernel_name=KERNEL_NAME, progress_bar=False, cwd=directory
        )
    return "".join(map(test_notebooks.get_stdout, executed.cells))


@pytest.mark.slow
def test_labels_of_flat_directory_survive_later_runs(photos, tmp_path):
    notebook = nbformat.read(bundled("notebooks") / "09_your_own_images.ipynb", 4)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    loading, labelling, saving = (
        next(n for n, cell in enumerate(code) if text in cell)
        for text in ("screen_folder(", "user_labels = labeller", "sf.save(")
    )
    classifying = [*code[labelling - 1 : labelling + 2], code[saving], ASSERT_UNCHANGED]
    cells = [FIRST_RUN, *code[1:], SECOND_RUN, RENAME_DIRECTORY, code[loading], *classifying]
    notebook.cells += map(new_code_cell, [*cells, MOVE_LABELS, *classifying, RESTORE_PATHS])
    settings = {"dataset": "photos", "n_groups": None, "results": "my results"}
    printed = run_notebook(notebook, settings, tmp_path)

    assert "0 broken.jpg" in printed and "0 blank.png" in printed and "held-out labels" in printed
    assert "6 labelled files are missing" in printed and "was trained on labels" in printed
    assert len(sf.load_images(tmp_path / "my results" / "labels.csv")) == 6
    model = sf.load(tmp_path / "my results" / "model.npz")
    assert model.predict([photos / "3.JPG", photos / "5.JPG"]).tolist() == ["astronaut", "=cat $^$"]

    command = next(line for line in printed.splitlines() if "semfeat predict" in line)
    run = subprocess.run(command, shell=True, cwd=photos, capture_output=True, encoding="utf-8")
    assert run.returncode == 0 and "7.JPG" in run.stdout, run.stderr


@pytest.mark.slow
def test_lesson_11_runs_without_network_weights(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no weights"))
    settings = {"dataset": "photos", "n_words": 20, "n_topics": 3, "n_centres": 3}
    printed = run_notebook(nbformat.read(LESSON_11, 4), settings, tmp_path)
    assert ("Could not get the weights" if find_spec("timm") else "need an extra") in printed
    for message in ("0 broken.jpg", "'cluster A'", "colour is left out", "network is not used"):
        assert message in printed


@pytest.mark.skipif(not find_spec("timm"), reason="the ordinary nbval run lacks the extra already")
@pytest.mark.slow
def test_lesson_11_passes_nbval_without_extra(tmp_path):
    notebook = nbformat.read(LESSON_11, 4)
    (parameters,) = test_notebooks.get_tagged_cells(notebook, "parameters")
    parameters.source += "\nimport sys\nsys.modules['timm'] = None"
    notebook.cells.append(new_code_cell("assert not learned"))
    nbformat.write(notebook, tmp_path / LESSON_11.name)
    (scratch := tmp_path / "scratch").mkdir()
    test_notebooks.test_gives_its_stored_output_under_nbval(tmp_path / LESSON_11.name, scratch)
