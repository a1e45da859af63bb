import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from scripts.check_claims import find_false_claims
from scripts.refresh import refresh_lesson


@pytest.mark.slow
def test_refresh_keeps_images_and_strips_run_state(tmp_path):
    code = """
import sys
from ipywidgets import IntSlider
from semfeat.display.live import Live
from semfeat.display.style import subplots
from semfeat.files import bundled
print(bundled("data")); print("noise", file=sys.stderr)
Live(lambda n: subplots()[0], n=IntSlider())"""
    path = tmp_path / "lesson.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell(code)]), path)
    refresh_lesson(path)
    notebook = nbformat.read(path, 4)
    printed, picture = notebook.cells[0].outputs
    assert printed.text == "semfeat/data\n"
    assert set(picture.data) == {"image/png", "text/plain"}
    assert "widgets" not in notebook.metadata and not notebook.cells[0].metadata


@pytest.mark.slow
def test_widget_without_static_image_is_rejected(tmp_path):
    path = tmp_path / "lesson.ipynb"
    cell = new_code_cell("import ipywidgets\nipywidgets.IntSlider()")
    nbformat.write(new_notebook(cells=[cell]), path)
    with pytest.raises(SystemExit, match="no static image"):
        refresh_lesson(path)


def test_false_claims_are_listed_for_each_seed(tmp_path):
    path = tmp_path / "lesson.ipynb"
    cells = [
        new_code_cell("random_state = 0", metadata={"tags": ["parameters"]}),
        new_code_cell("from semfeat.course.exercises import claim"),
        new_code_cell("claim(random_state == 0, 'it is zero')\nassert random_state < 2"),
    ]
    nbformat.write(new_notebook(cells=cells), path)
    assert [find_false_claims(path, seed) for seed in range(3)] == [
        [],
        ["it is zero."],
        ["it is zero.", "code cell 3 raises AssertionError()"],
    ]


def test_lesson_with_missing_data_is_skipped(tmp_path):
    path = tmp_path / "lesson.ipynb"
    needs = {"semfeat": {"needs": "no such data set"}}
    nbformat.write(new_notebook(cells=[new_code_cell("1 / 0")], metadata=needs), path)
    before = path.read_bytes()
    assert "skipped" in refresh_lesson(path)
    assert path.read_bytes() == before
