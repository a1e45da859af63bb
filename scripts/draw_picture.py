"""Take a screenshot of the topic browser for the README: all topics, beside one image's map.

It needs the extra "learned", and Chromium.
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import semfeat as sf
from semfeat.display.browser.page import get_link

IMAGE_INDEX, WIDTH, HEIGHT = 12, 1000, 720

images = sf.load_images("fsa-mini")
model = sf.ImageTopics(encoder="learned").fit(images)
picture = Image.new("RGB", (2 * WIDTH + 16, HEIGHT), "white")
with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
    sf.write_browser(model, images, path := Path(directory, "topics.html"))
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for left, fragment in [(0, ""), (WIDTH + 16, get_link("image", IMAGE_INDEX))]:
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto(path.as_uri() + fragment)
        page.wait_for_timeout(5000)  # the pictures are drawn asynchronously
        picture.paste(Image.open(io.BytesIO(page.screenshot())), (left, 0))
picture.save(Path(__file__).parent.parent / "docs" / "browser.jpg", quality=88)
