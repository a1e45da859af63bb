"""``semfeat report --notebook pages``, on a directory of mixed and damaged files."""

import json
import re
import shutil

import pandas as pd
import pytest
from PIL import Image

import semfeat as sf
from semfeat.cli import main
from semfeat.tasks.documents import sample_lines, sample_pages


@pytest.mark.slow
def test_every_page_is_reported_with_custom_classes(tmp_path):
    scans, crops, output = (tmp_path / name for name in ("scans", "crops", "out"))
    lines = sample_lines()
    for label, name in {"printed_english": "=$x_$ 英", "picture": "007"}.items():
        (crops / name).mkdir(parents=True)
        for path in lines[lines.labels == label][:8]:
            shutil.copy(path, crops / name)
    (crops / "007" / "cut.png").write_bytes(lines[0].read_bytes()[:80])
    scans.mkdir()
    with Image.open(sample_pages()[0][0]) as full_page:
        page = full_page.crop((0, 0, 590, 815))  # nine lines and a photograph
    blank = Image.new("L", page.size, 255)
    blank.save(scans / "a.tif", save_all=True, append_images=[page.copy()])
    page.save(scans / "a.pdf", save_all=True, append_images=[blank, page], resolution=200)
    (scans / "broken.pdf").write_bytes(b"%PDF-1.4")
    (scans / "notes.docx").write_bytes(b"PK")

    options = ["--notebook", "pages", "-o", str(output), "-p", "training", str(crops)]
    assert main(["report", str(scans), *options]) == 0

    metrics = json.loads((output / "metrics.json").read_text())
    assert [page["n_parts"] for page in metrics["pages"]] == [10, 0, 10, 0, 10]
    assert metrics["parts_by_class"] == {"007": 3, "=$x_$ 英": 27}
    assert len(list((output / "overlays").iterdir())) == 5
    html = (output / "report.html").read_text(encoding="utf-8")
    for name in ("cut.png", "broken.pdf", "notes.docx"):
        assert name in html and name in " ".join(metrics["warnings"])
    assert str(tmp_path) not in html
    links = set(re.findall(r'href="(overlays/[^"]+)"', html))
    assert links == {page["overlay"] for page in metrics["pages"]}
    assert html.split("The least certain parts</h2>")[1].count("<img") == 12
    boxes = pd.read_csv(output / "boxes.csv", dtype={"label": str})
    assert set(boxes.label) == {"007", "'=$x_$ 英"}
    segments = sf.load(output / "model.npz").segment(list(sf.read_pages(scans / "a.tif"))[1])
    rows = boxes.query("path == 'a.tif' and page == 2")[["x0", "y0", "x1", "y1"]]
    assert rows.to_numpy().tolist() == [list(part.box) for part in segments]
