"""The commands as a user runs them, and their results in a real browser.

SEMFEAT_COMMAND aims these tests at another installation, such as one from the wheel.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow
SEMFEAT = [sys.executable, "-m", "semfeat"]
if "SEMFEAT_COMMAND" in os.environ:
    SEMFEAT = [os.environ["SEMFEAT_COMMAND"]]
LESSON = "03_plsa_and_em.ipynb"
PYTHON = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}


@pytest.fixture
def page():
    """A tab of headless Chromium, which may reach only files and this machine."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    disabled_features = ["background-networking", "component-update", "sync", "quic", "gpu"]
    flags = ["--no-first-run", *(f"--disable-{name}" for name in disabled_features)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 1400, "height": 1000})
        tab.route(lambda url: url.startswith("http") and "//127.0.0.1:" not in url, abort_request)
        tab.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield tab
        browser.close()


def abort_request(route):
    route.abort()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("user")
    subprocess.run([*SEMFEAT, "report"], cwd=directory, check=True)
    return directory / "semfeat-report"


def test_default_report_classifies_real_photographs(report):
    metrics = json.loads((report / "metrics.json").read_text(encoding="utf-8"))
    predictions = pd.read_csv(report / "predictions.csv")
    assert list(predictions) == ["path", "label", "predicted", "probability"]
    assert metrics["accuracy"] == pytest.approx((predictions.label == predictions.predicted).mean())
    assert metrics["accuracy"] >= 0.9
    assert metrics["methods"]["pLSA+CP"]["accuracy"] >= 0.8
    assert (report / "report.html").stat().st_size < 15e6
    for name in "report.html", "report.ipynb":
        text = (report / name).read_text(encoding="utf-8").replace("<wbr>", "")
        assert str(Path(predictions.path[0]).parents[2]) not in text and str(report) not in text


def test_report_model_labels_images(report):
    predictions = pd.read_csv(report / "predictions.csv")
    path, label = predictions.loc[0, ["path", "label"]]
    command = [*SEMFEAT, "predict", "model.npz", path]
    lines = subprocess.check_output(command, cwd=report, encoding="utf-8").splitlines()
    assert lines[0] == "path,predicted,probability"
    assert lines[1].startswith(f"{path},{label},")


def test_report_page_is_offline_and_hides_code(report, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((report / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "import " not in page.inner_text("body")
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 10 and all(widths)


@pytest.mark.parametrize("width", [360, 1400])
def test_report_page_is_responsive_and_classes_expand(report, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((report / "report.html").as_uri())
    bonsai = page.locator("h4:text-is('bonsai (60)')").locator("xpath=following::details[1]")
    expect(bonsai.locator("figure").first).to_be_hidden()
    bonsai.locator("summary").click()
    expect(bonsai.locator("figure:visible")).to_have_count(50)
    assert "bonsai/image_" in bonsai.locator("figcaption").first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img:not([alt]), img[alt='']").count() == 0
    sizes = "all => all.map(text => parseFloat(getComputedStyle(text).fontSize))"
    assert min(page.locator("figcaption, td, p").evaluate_all(sizes)) >= 12


def test_listed_image_opens_large_and_back_returns(report, page):
    page.goto((report / "report.html").as_uri())
    figure = page.locator("figure").first
    figure.locator("img").click()
    expect(page.locator("#topics h2")).to_contain_text(figure.locator("img").get_attribute("alt"))
    expect(page.locator("#topics canvas").first).to_be_in_viewport()
    page.go_back()
    expect(figure).to_be_in_viewport()


def test_topics_report_shows_the_browser_and_prevalence(tmp_path, page):
    options = ["--notebook", "topics", "-p", "n_topics", "4", "-p", "max_side", "112", "-o", "."]
    subprocess.run([*SEMFEAT, "report", "fsa-mini", *options], cwd=tmp_path, check=True)
    assert set(pd.read_csv(tmp_path / "prevalence.csv")["by"]) == {"photographer", "year"}
    page.set_viewport_size({"width": 360, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#topics h2")).to_have_text("4 topics in 150 images")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(".prevalence a:text-is('topic_2')").first.click()
    expect(page.locator("#topics")).to_contain_text("Jack Delano")


def test_search_index_is_small_and_answers_queries(report):
    assert (report / "search.npz").stat().st_size < 4000 * 240
    path = pd.read_csv(report / "images.csv")["path"][0]
    lines = subprocess.check_output([*SEMFEAT, "search", ".", path], cwd=report, encoding="utf-8")
    assert lines.splitlines()[1].startswith(f"{path},1,{path},") and lines.count("Leopards") > 18


@pytest.fixture
def lab(tmp_path):
    """``semfeat lab``, on a machine whose own python3 kernel is broken."""
    kernel = tmp_path / "jupyter" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    broken = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(broken))
    with serve_lab([*SEMFEAT, "lab", "my course"], tmp_path) as server:
        yield server


@contextmanager
def serve_lab(command, directory):
    """Start an isolated JupyterLab, and yield its address and its server information."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    jupyter = directory / "jupyter"
    variables = dict.fromkeys(
        ["JUPYTER_PATH", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"], str(jupyter)
    )
    options = [
        f"--port={port}",
        "--no-browser",
        "--allow-root",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    with subprocess.Popen(
        [*command, *options], cwd=directory, env=os.environ | variables
    ) as server:
        try:
            while not is_server_ready(port):
                assert server.poll() is None
                time.sleep(0.2)
            (server_info,) = jupyter.glob("runtime/jpserver-*.json")
            yield f"http://127.0.0.1:{port}", json.loads(server_info.read_text())
        finally:
            server.terminate()


def is_server_ready(port):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/api").status == 200
    except OSError:
        return False


def open_notebook(page, path, kernel=True, run=False):
    """Open it as ``window.panel``, and scroll to its first widget."""
    page.wait_for_function("window.jupyterapp")
    page.evaluate(
        """async ([path, kernel, run]) => {
            const commands = window.jupyterapp.commands;
            await window.jupyterapp.restored;
            const kernelPreference = {shouldStart: kernel, canStart: kernel};
            window.panel = await commands.execute("docmanager:open", {path, kernelPreference});
            await panel.sessionContext.ready;
            await panel.revealed;
            if (run) await commands.execute("notebook:run-all-cells");
            const cells = [...panel.model.cells].map(cell => cell.toJSON().outputs ?? []);
            const failed = cells.flat().find(output => output.output_type === "error");
            if (failed) throw new Error(failed.evalue);
            const view = "application/vnd.jupyter.widget-view+json";
            await panel.content.scrollToItem(cells.findIndex(all => all.some(o => o.data?.[view])));
        }""",
        [path, kernel, run],
    )


def close_notebook(page):
    """Save it, close it and stop its kernel."""
    page.evaluate(
        """async () => {
            await panel.context.save();
            await panel.sessionContext.shutdown();
            panel.dispose();
        }"""
    )


def move_slider(page):
    """Move the first widget's slider to its far end, and return the picture that it draws."""
    widget = page.locator(".jp-OutputArea-output:has(.widget-image):visible").first
    picture, slider = widget.locator(".widget-image"), widget.locator(".noUi-target").first
    slider.scroll_into_view_if_needed()
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    before = picture.get_attribute("src")
    box = slider.bounding_box()
    at_start = (
        float(slider.locator(".noUi-handle").bounding_box()["x"]) < box["x"] + box["width"] / 2
    )
    slider.click(position={"x": box["width"] * (0.9 if at_start else 0.1), "y": box["height"] / 2})
    expect(picture).not_to_have_attribute("src", before)
    expect(widget).not_to_contain_text("Drawing")
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    return picture.evaluate(
        """async image => {
            const reader = new FileReader();
            reader.readAsDataURL(await (await fetch(image.src)).blob());
            return new Promise(resolve => reader.onload = () => resolve(reader.result));
        }"""
    )


def expect_static_image(page, picture):
    """The reader sees this picture, and nothing of the widget's error."""
    still = page.locator(".semfeat-still:visible img").first
    expect(still).to_have_attribute("src", picture)
    expect(still).not_to_have_js_property("naturalWidth", 0)
    failure = page.get_by_text(re.compile("model not found|Loading widget"))
    expect(failure.and_(page.locator(":visible"))).to_have_count(0)


def test_lab_requires_a_token_and_restores_widget_images(page, lab):
    address, server_info = lab
    assert server_info["hostname"] == "localhost"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{address}/api/contents")
    page.goto(f"{address}/?token={server_info['token']}")
    expect(page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text("00_tour")

    open_notebook(page, LESSON, run=True)
    last = move_slider(page)
    expect(page.locator(".semfeat-still:visible")).to_have_count(0)
    close_notebook(page)
    open_notebook(page, LESSON)
    expect(page.get_by_text("model not found").first).to_be_attached()
    expect_static_image(page, last)


def test_widgets_survive_reload_in_plain_jupyterlab(page, tmp_path):
    cells = [
        "import semfeat as sf\nfrom semfeat.display.live import Live\n"
        "from semfeat.course.toolkit import plot_images\nfrom ipywidgets import IntSlider\n"
        'images = sf.ImageSet(sf.load_images("fruit-mini").paths[:4])',
        "Live(lambda n: plot_images(images[[n]]), n=IntSlider(0, max=3))",
        "sf.label_images(images, suggestions=['apple'] * 4)",
    ]
    nbformat.write(
        new_notebook(cells=[*map(new_code_cell, cells)], metadata=PYTHON), tmp_path / "a.ipynb"
    )
    with serve_lab([sys.executable, "-m", "jupyterlab"], tmp_path) as (address, server_info):
        page.goto(f"{address}/lab?token={server_info['token']}")
        open_notebook(page, "a.ipynb", run=True)
        last, sheet = move_slider(page), page.locator(".semfeat-still img").last
        unlabelled = sheet.get_attribute("src")
        page.get_by_text("Accept these suggestions").click()
        expect(sheet).not_to_have_attribute("src", unlabelled)
        labelled = sheet.get_attribute("src")
        page.evaluate("panel.context.save()")

        page.reload()
        open_notebook(page, "a.ipynb")
        move_slider(page)
        expect(page.locator(".semfeat-still:visible")).to_have_count(0)
        page.evaluate("async () => { await panel.sessionContext.shutdown(); panel.dispose(); }")

        # A changed copy has no signature, so JupyterLab trusts neither its widgets nor its styles.
        received = nbformat.read(tmp_path / "a.ipynb", 4)
        received.cells[0].source += "  # from a friend"
        nbformat.write(received, tmp_path / "untrusted.ipynb")
        for name, kernel in ("a.ipynb", True), ("a.ipynb", False), ("untrusted.ipynb", False):
            open_notebook(page, name, kernel)
            assert page.evaluate("!!panel.sessionContext.session") == kernel
            if kernel:
                expect(page.get_by_text("model not found")).to_have_count(2)
            expect_static_image(page, last)
            expect(sheet).to_be_visible()
            expect(sheet).to_have_attribute("src", labelled)
            close_notebook(page)


def test_handout_has_valid_links_and_no_assignments(tmp_path):
    subprocess.run([*SEMFEAT, "lab", str(tmp_path), "--no-launch", "--no-solutions"], check=True)
    assert (tmp_path / "docs" / "instructors.md").is_file()
    for file in [*tmp_path.rglob("*.ipynb"), *tmp_path.rglob("*.md")]:
        text = file.read_text(encoding="utf-8")
        assert "BEGIN SOLUTION" not in text and "BEGIN HIDDEN TESTS" not in text
        for link in re.findall(r"\]\((?!https?:)([\w./-]+\.(?:ipynb|md|txt))", text):
            target = (file.parent / link).resolve()
            assert target.is_file() and target.is_relative_to(tmp_path), (file.name, link)


def test_documented_command_copies_the_assignments(tmp_path):
    manual = (Path(__file__).parents[1] / "docs" / "instructors.md").read_text(encoding="utf-8")
    (code,) = re.findall(r'python -c "(.*assignments.*)"', manual)
    python = shutil.which("python", path=Path(SEMFEAT[0]).parent)
    subprocess.run([python, "-c", code], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("marking/source/*/*.ipynb"))) == 3
    assert (tmp_path / "marking" / "nbgrader_config.py").is_file()
