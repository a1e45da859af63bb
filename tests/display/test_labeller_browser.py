"""The labeller's front end, in JupyterLab in Chromium."""

import json
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from semfeat.images.labels import read_labels
from tests.test_installed import PYTHON, open_notebook, page, serve_lab  # noqa: F401

pytestmark = pytest.mark.slow
MARKUP = "<img src=x> 猫"
LABELLER_CELL = f"""import semfeat as sf
images = sf.load_images("fruit-mini")[::15][:12]
images = sf.ImageSet(images, [None] * 4 + ["lime"] + [None] * 7)
sf.label_images(images, suggestions=[None] * 9 + [{MARKUP!r}] * 3)"""
BUSY_CELL = """import os, time
print("busy", flush=True)
while not os.path.exists("stop"):
    time.sleep(0.05)"""


def test_clicks_keep_their_class_while_kernel_is_busy(page, tmp_path):  # noqa: F811
    notebook = new_notebook(cells=[new_code_cell(LABELLER_CELL)], metadata=PYTHON)
    nbformat.write(notebook, tmp_path / "a.ipynb")
    # Without subshells, no message is handled until the running cell ends.
    for plugin, settings in {
        "apputils-extension/kernels-settings": {"commsOverSubshells": "disabled"},
        "apputils-extension/themes": {"theme": "JupyterLab Dark"},
    }.items():
        file = tmp_path / f"jupyter/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))

    with serve_lab([sys.executable, "-m", "jupyterlab"], tmp_path) as (address, server_info):
        page.goto(f"{address}/lab?token={server_info['token']}")
        open_notebook(page, "a.ipynb", run=True)
        widget = page.locator(".semfeat-labeller")
        tiles, class_field = widget.locator(".semfeat-tiles button"), widget.get_by_label("class")
        expect(tiles).to_have_count(10)
        page.evaluate(
            """code => new Promise(resolve => {
                const future = panel.sessionContext.session.kernel.requestExecute({code});
                future.onIOPub = message => message.header.msg_type === "stream" && resolve();
            })""",
            BUSY_CELL,
        )
        for label, indices in ("forest", [0, 1]), ("road", [2, 3, 4, 4]):
            class_field.clear()
            class_field.press_sequentially(label)
            for index in indices:
                tiles.nth(index).click()
        expected = ["forest", "forest", "road", "road", "lime"]
        expect(widget.locator(".semfeat-pending")).to_have_text(expected)
        assert not (tmp_path / "labels.csv").exists()
        page.screenshot(path=tmp_path / "busy.png")

        (tmp_path / "stop").touch()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(widget.get_by_role("status")).to_contain_text("Labelled 6 of 12 · road: 3")
        expect(tiles.nth(5)).to_be_focused()
        expect(widget.locator(".semfeat-saved")).to_have_text([*expected, "road"])
        assert read_labels(tmp_path / "labels.csv").labels.tolist() == [*expected, "road"]
        page.screenshot(path=tmp_path / "saved.png")

        widget.get_by_text("Previous").press("Space")
        expect(tiles).to_have_text([f"{MARKUP}?"] * 2)
        widget.get_by_text("Accept these suggestions").click()
        expect(widget.get_by_role("status")).to_contain_text(f"{MARKUP}: 2")
        expect(widget.locator("img")).to_have_count(2)
        widget.get_by_text("Undo page labelling").click()
        expect(widget.get_by_role("status")).to_contain_text("Labelled 6 of 12")
        widget.get_by_role("button", name="forest", exact=True).click()
        expect(class_field).to_have_value("forest")
        expect(page.locator(".semfeat-still:visible")).to_have_count(0)
