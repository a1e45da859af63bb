"""The topic browser in Chromium, as a file and in JupyterLab."""

import json
import sys
from functools import cache

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect

import semfeat as sf
from semfeat.display.browser.content import BrowserContent
from semfeat.display.browser.page import get_link, render_browser
from tests.display.test_browser import MARKUP, collection, fitted, model, parse_page  # noqa: F401
from tests.display.test_labeller_browser import BUSY_CELL
from tests.test_installed import PYTHON, close_notebook, open_notebook, page, serve_lab  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def tab(page):
    """A tab that fails the test on any script error, injected script or network request."""
    events = []
    page.on("pageerror", events.append)
    page.on("request", lambda request: request.url.startswith("http") and events.append(request))
    page.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)
    yield page
    assert events == [] and page.evaluate("window.injected") is None


def rename_topic(scope, topic, name):
    field = scope.get_by_label(f"Name of topic {topic}", exact=True)
    field.fill(name)
    field.press("Enter")


def download_file(tab, button_name):
    with tab.expect_download() as download:
        tab.get_by_role("button", name=button_name).click()
    return download.value.path()


def test_names_survive_reload_and_download_as_text(tab, model, collection, tmp_path):
    tab.goto(sf.write_browser(model, collection, tmp_path / "a.html").as_uri())
    for names in ["NA", "007", "=1+1"], [MARKUP, "__proto__", "'-a,b"]:
        for topic, name in enumerate(names):
            rename_topic(tab, topic, name)
        tab.reload()
        assert model.set_topic_names(download_file(tab, "names.csv")).topic_names_ == names

    other = sf.ImageTopics(3, [sf.CellColours()], 84, n_jobs=1).fit(collection[:3])
    with pytest.raises(ValueError, match=f"names the topics of {model.fingerprint_}"):
        other.set_topic_names(download_file(tab, "names.csv"))
    tab.goto(sf.write_browser(other, collection[:3], tmp_path / "a.html").as_uri())
    expect(tab.get_by_label("Name of topic 0")).to_have_value("")


def test_merged_topics_sum_shares_but_not_intervals(tab, model, collection, tmp_path):
    tab.goto(sf.write_browser(model, collection, tmp_path / "a.html").as_uri())
    shares = model.transform(collection)[:, [0, 2]].sum(axis=1)
    rename_topic(tab, 0, "land")
    rename_topic(tab, 2, "land")
    expect(tab.locator(".sf-card")).to_have_count(2)
    expect(tab.get_by_label("Name of topic 0, 2")).to_be_focused()
    expect(tab.locator(".sf-card").first).to_contain_text(f"{shares.mean():.1%}")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    estimate = tab.locator(".sf-estimate").first
    expect(estimate).to_have_text(f"northn = 10{shares[:10].mean():.1%}no interval")
    rename_topic(tab, 2, "")
    table = sf.estimate_prevalence(model.transform(collection), collection, "site")
    expect(estimate).to_contain_text(f"{table['low'][0]:.1%}–{table['high'][0]:.1%}")


def test_filters_export_and_survive_back(tab, model, collection, tmp_path):
    model.set_topic_names({1: "site"})
    tab.goto(sf.write_browser(model, collection, tmp_path / "a.html").as_uri())
    tab.get_by_role("link", name="Images").click()
    tab.get_by_label("site", exact=True).select_option("north")
    tab.get_by_label("Search").fill("B/")
    tab.get_by_label("Topic", exact=True).select_option("1")
    tab.get_by_label("Minimum share").fill("20")
    shares = model.transform(collection)[:, 1]
    expected = [index for index in (9, 7, 5, 3, 1) if shares[index] >= 0.2]
    assert 1 < len(expected) < 5
    tab.locator(".sf-tile").first.click()
    expect(tab.get_by_text(f"{MARKUP} 9")).to_be_visible()
    tab.get_by_text("Next").press("Enter")
    expect(tab.get_by_role("heading")).to_have_text("b/3.png")
    tab.go_back()
    tab.get_by_label("Back").click()
    expect(tab.get_by_role("status")).to_have_text(f"{len(expected)} of 18 images")
    table = pd.read_csv(download_file(tab, "Export"))
    assert table["year"].tolist() == [1940 + index for index in expected]
    assert set(table["site_metadata"]) == {"north"}
    np.testing.assert_allclose(table["site"], shares[expected], atol=1e-6)


def test_map_names_and_opens_regions_at_phone_width(tab, model, collection, tmp_path):
    model.set_topic_names({1: "sky", 2: MARKUP * 3})
    url = sf.write_browser(model, collection, tmp_path / "a.html", title=MARKUP).as_uri()
    tab.set_viewport_size({"width": 360, "height": 740})
    for route in "", "images", "topic=2", "image=999", "image=17":
        tab.goto(f"{url}#topics:{route}")
        expect(tab.locator("canvas").first).to_be_attached()
        assert tab.evaluate(
            """[...document.querySelectorAll("html, .sf-view, .sf-toolbar")]
                .every(element => element.scrollWidth <= 360)"""
        )
    tab.get_by_label("Map opacity").press("End")
    expect(tab.locator("canvas")).to_have_css("opacity", "1")
    tab.locator("canvas").hover(position={"x": 100, "y": 40})
    share = model.transform(collection)[17, 1]
    expect(tab.locator(".sf-tooltip")).to_have_text(f"1sky{share:.1%}")
    tab.locator("canvas").click(position={"x": 100, "y": 40})
    assert tab.url == url + get_link("topic", 1)
    tab.reload()
    expect(tab.get_by_role("heading", level=2)).to_have_text("1sky")


def test_two_fragments_are_independent_and_open_by_links(tab, model, collection, tmp_path):
    fragments = [
        render_browser(BrowserContent(model, collection), element_id=name) for name in "ab"
    ]
    links = f'<a href="{get_link("image", 3, "b")}">open</a> <a href="#end" id="end">section</a>'
    (tmp_path / "a.html").write_text(
        f'<!DOCTYPE html><meta charset="utf-8">{links}' + "".join(fragments), "utf-8"
    )
    tab.goto((tmp_path / "a.html").as_uri())
    headings = tab.get_by_role("heading", level=2)
    rename_topic(tab.locator("#a"), 1, "sky")
    tab.locator("#a").get_by_label("Open topic 1").click()
    for _ in range(2):
        tab.get_by_text("open", exact=True).click()
        expect(headings).to_have_text(["1sky", "b/1.png"])
        expect(headings.last).to_be_in_viewport()
    tab.get_by_text("section", exact=True).click()
    expect(headings).to_have_text(["1sky", "b/1.png"])
    tab.go_back()
    tab.go_back()
    expect(headings).to_have_text(["1sky", "3 topics in 18 images"])
    tab.reload()
    expect(tab.locator("#b").get_by_label("Name of topic 1")).to_have_value("")
    tab.go_back()
    expect(headings).to_have_text(["3 topics in 18 images"] * 2)


@pytest.mark.parametrize(("image_count", "max_bytes"), [(500, 15e6), (10_000, 50e6)])
def test_large_collection_stays_within_its_size(tab, tmp_path, image_count, max_bytes):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{index}.jpg" for index in range(5)]
    for path in paths:  # noise, which compresses worst
        blocks = np.kron(rng.integers(90, 166, (5, 6, 3)), np.ones((100, 100, 1)))
        Image.fromarray(np.uint8(blocks + rng.integers(-90, 90, (500, 600, 1)))).save(path)
    large_model = sf.ImageTopics(60, [sf.CellColours()], 168, n_jobs=1).fit(paths)
    # Five files stand for all the images, so that only five are analysed.
    transform = large_model.transform
    get_shares = cache(lambda path: transform([path])[0])
    large_model.transform = lambda images: [*map(get_shares, images)]
    images = sf.ImageSet(
        paths * (image_count // 5),
        rng.choice(["a", "b"], image_count),
        [f"{index}.jpg" for index in range(image_count)],
    )
    fragment = render_browser(BrowserContent(large_model, images), required=[image_count - 1])
    assert (tmp_path / "a.html").write_bytes(f"<meta charset=utf-8>{fragment}".encode()) < max_bytes
    data, naming, pictures = parse_page(fragment)
    assert max(pictures["0"]["size"]) < 512  # reduced, to fit its share of the size
    assert len(data["shares"]) == sum(naming["prevalence"][0]["counts"]) == image_count
    assert len(pictures) >= min(image_count, 1500) and str(image_count - 1) in pictures

    tab.goto((tmp_path / "a.html").as_uri())
    expect(tab.locator(".sf-card")).to_have_count(60)
    tab.get_by_label("Open topic 0").click()
    expect(tab.locator(".sf-tile canvas").first).to_be_visible()
    expect(tab.get_by_text("picture left out")).to_have_count(0)
    tab.get_by_role("link", name="Images", exact=True).click()
    if omitted_count := image_count - len(pictures):
        tab.get_by_text(f"List them ({omitted_count:,})").click()
        expect(tab.get_by_role("status")).to_have_text(f"{omitted_count:,} of 10,000 images")
        tab.get_by_text("Show more").click()
        tab.locator(".sf-tile").nth(60).click()
        expect(tab.locator(".sf-stage")).to_have_text("picture left out")


def test_widget_names_reach_a_busy_kernel_and_snapshot_is_saved(page, model, collection, tmp_path):
    sf.save(model, tmp_path / "model.npz")
    source = f"""import semfeat as sf
model = sf.load("model.npz")
sf.explore_collection(model, {str(collection[0].parents[1] / "table.csv")!r})"""
    nbformat.write(
        new_notebook(cells=[new_code_cell(source)], metadata=PYTHON), tmp_path / "a.ipynb"
    )
    # Without subshells, no message is handled until the running cell ends.
    for plugin, settings in {
        "apputils-extension/kernels-settings": {"commsOverSubshells": "disabled"},
        "apputils-extension/themes": {"theme": "JupyterLab Dark"},
    }.items():
        file = tmp_path / f"jupyter/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    run_until_output = """code => new Promise(resolve => {
        const future = panel.sessionContext.session.kernel.requestExecute({code});
        future.onIOPub = ({content}) => content.text && resolve(content.text);
    })"""

    with serve_lab([sys.executable, "-m", "jupyterlab"], tmp_path) as (address, server_info):
        page.goto(f"{address}/lab?token={server_info['token']}")
        open_notebook(page, "a.ipynb", run=True)
        widget, url = page.locator(".sf-browser"), page.url
        expect(widget.locator("canvas")).to_have_count(9)
        expect(widget).to_have_css("background-color", "rgb(19, 21, 24)")
        page.evaluate(run_until_output, BUSY_CELL)
        for topic, name in (1, "sky"), (0, "dd land"), (2, "dd land"):  # "dd" would delete the cell
            box = widget.get_by_label(f"Name of topic {topic}").bounding_box()
            page.mouse.click(box["x"] + 10, box["y"] + 10)
            page.keyboard.type(f"{name}\n")
        expect(widget.locator(".sf-card")).to_have_count(2)
        widget.get_by_label("Open topic 0").press("Enter")
        expect(widget.locator(".sf-chart")).to_contain_text("Waiting for Python")

        (tmp_path / "stop").touch()
        expect(widget.locator(".sf-chart")).to_contain_text("95% intervals")
        names = page.evaluate(run_until_output, "print(model.topic_names_)")
        assert names == "['dd land', 'sky', 'dd land']\n"
        widget.locator(".sf-tile").first.click()
        expect(widget.locator(".sf-stage img")).to_be_visible()
        page.screenshot(path=tmp_path / "image.png")
        widget.get_by_label("Back").click()
        expect(widget.get_by_role("heading", level=2)).to_have_text("0dd land")
        assert "#" not in page.url.removeprefix(url)
        page.screenshot(path=tmp_path / "topic.png")

        close_notebook(page)
        open_notebook(page, "a.ipynb", kernel=False)
        expect(page.locator(".semfeat-still img")).to_be_visible()
        page.screenshot(path=tmp_path / "reopened.png")
