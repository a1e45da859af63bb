"""Progress bars, in JupyterLab in Chromium and under papermill."""

import sys

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from tests.test_installed import PYTHON, close_notebook, open_notebook, page, serve_lab  # noqa: F401

pytestmark = pytest.mark.slow
LOOP_CELL = """import os, time
from semfeat._utils.progress import track_progress
print("before")
for step in track_progress(range(2), 2):
    time.sleep(0.8)
    while step and not os.path.exists("stop"):
        time.sleep(0.05)
print("after")"""
WIDGET_CELLS = [
    "from ipywidgets import IntSlider\nfrom semfeat.course.toolkit import Live, subplots",
    "Live(lambda n: subplots()[0], n=IntSlider())",
]


def test_bar_leaves_no_strip_and_reopened_widget_advice_works(page, tmp_path):  # noqa: F811
    cells = [*map(new_code_cell, [LOOP_CELL, *WIDGET_CELLS])]
    nbformat.write(new_notebook(cells=cells, metadata=PYTHON), tmp_path / "a.ipynb")
    with serve_lab([sys.executable, "-m", "jupyterlab"], tmp_path) as (address, server_info):
        page.goto(f"{address}/lab?token={server_info['token']}")
        open_notebook(page, "a.ipynb")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        output = page.locator(".jp-OutputArea").first
        expect(output).to_contain_text("50%")
        page.screenshot(path=tmp_path / "running.png")
        (tmp_path / "stop").touch()
        expect(page.locator(".widget-image")).to_be_attached()
        expect(page.locator(".semfeat-still")).to_be_attached()
        expect(output.locator("pre")).to_have_text(["before", "after"])
        close_notebook(page)
        outputs = nbformat.read(tmp_path / "a.ipynb", 4).cells[0].outputs
        assert [(o.name, o.text) for o in outputs if o.get("data") != {}] == [
            ("stdout", "before\n"),
            ("stdout", "after\n"),
        ]

        open_notebook(page, "a.ipynb")
        expect(page.locator(".semfeat-still:visible")).to_contain_text("Run → Run All Cells")
        page.screenshot(path=tmp_path / "reopened.png")
        open_notebook(page, "a.ipynb", run=True)
        expect(page.locator(".widget-image")).to_be_visible()


def test_papermill_saves_no_bar(tmp_path):
    (tmp_path / "stop").touch()
    notebook = new_notebook(cells=[new_code_cell(LOOP_CELL)], metadata=PYTHON)
    with use_current_interpreter():
        executed = papermill.execute_notebook(notebook, None, kernel_name=KERNEL_NAME, cwd=tmp_path)
    assert {output.name for output in executed.cells[0].outputs} == {"stdout"}
