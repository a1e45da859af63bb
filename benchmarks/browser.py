"""The topic browser's file: its size, and the time to open it and to answer clicks in Chromium.

Needs Chromium, and collections/fsa under SEMFEAT_DATA. The 10,000 images are generated.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from scale import generate_images

import semfeat as sf
from semfeat.files import data_folder

# The time from a click until the browser has drawn the frame that follows the change of view.
TIME_CLICK = """async (element) => {
    const start = performance.now();
    element.click();  // the view is rebuilt synchronously
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return (performance.now() - start) / 1000;
}"""


def measure_file(path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        # This polls at every frame. A locator's polling would add up to half a second.
        page.wait_for_function('document.querySelector(".sf-card canvas")')
        row = {"MB": path.stat().st_size / 1e6, "open_s": time.perf_counter() - start}
        seconds = []
        for topic in range(1, 6):
            for link in [
                page.get_by_label(f"Open topic {topic}", exact=True),
                page.locator(".sf-tile").first,
                page.get_by_role("link", name="Images", exact=True),
                page.get_by_role("link", name="Topics", exact=True),
            ]:
                page.wait_for_timeout(700)
                seconds.append(link.evaluate(TIME_CLICK))
    return row | {"median_click_s": np.median(seconds), "slowest_click_s": max(seconds)}


def run():
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        generate_images(generated := Path(directory, "images"), 10_000)
        for source in data_folder() / "collections/fsa/metadata.csv", generated:
            images = sf.load_images(source)
            model = sf.ImageTopics().fit(images)
            path = sf.write_browser(model, images, Path(directory, "topics.html"))
            rows.append({"images": len(images)} | measure_file(path))
    return rows
