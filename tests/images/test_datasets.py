import hashlib
import io
import tarfile
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

from semfeat import load_images, read_image
from semfeat.files import bundled
from semfeat.images import datasets
from semfeat.images.datasets import CALTECH4, sample_truth

pytestmark = pytest.mark.slow


def make_caltech_zip(per_class=210, truncated=False):
    """Build an archive shaped like Caltech's: a tar inside a zip that was made on a Mac."""
    inner, outer = io.BytesIO(), io.BytesIO()
    names = [f"{c}/image_{n:04}.jpg" for c in (*CALTECH4, "crab") for n in range(per_class)]
    with tarfile.open(fileobj=inner, mode="w:gz") as tar:
        root = tarfile.TarInfo("101_ObjectCategories")
        root.type, root.mode = tarfile.DIRTYPE, 0o700
        tar.addfile(root)
        for name in names:
            member = tarfile.TarInfo(f"101_ObjectCategories/{name}")
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    packed = inner.getvalue()[: inner.tell() // 2 if truncated else None]
    with zipfile.ZipFile(outer, "w") as archive:
        archive.writestr("__MACOSX/caltech-101/._101_ObjectCategories.tar.gz", "resource fork")
        archive.writestr("caltech-101/Annotations.tar", "")
        archive.writestr("caltech-101/101_ObjectCategories.tar.gz", packed)
    return outer.getvalue()


class RedirectHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.body if self.path == "/stored" else b""
        self.send_response(200 if body else 302)
        self.send_header("Location", "/stored")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if body and self.server.failure_count:
            self.server.failure_count -= 1
            body = body[:100]
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback stand-in for Caltech's server. ``set_body`` sets its file and the checksum."""
    with HTTPServer(("127.0.0.1", 0), RedirectHandler) as server:

        def set_body(body):
            server.body = body
            monkeypatch.setattr(datasets, "_CALTECH_SHA256", hashlib.sha256(body).hexdigest())

        server.set_body, server.requests, server.failure_count = set_body, [], 0
        set_body(make_caltech_zip())
        address = f"http://127.0.0.1:{server.server_port}/caltech-101.zip?download=1"
        monkeypatch.setattr(datasets, "_CALTECH_URL", address)
        monkeypatch.setenv("SEMFEAT_DATA", str(tmp_path))
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_caltech_is_downloaded_once_and_drawn_by_seed(server, tmp_path, capsys):
    images = load_images("caltech4")
    assert "100%" in capsys.readouterr().err
    assert Counter(images.labels) == dict.fromkeys(CALTECH4, 200) and len(set(images)) == 800
    assert [path.read_text() for path in images] == images.names
    assert [path.parent.name for path in images] == images.labels.tolist()
    assert load_images("caltech4", random_state=0).paths == images.paths
    assert load_images("caltech4", random_state=1).paths != images.paths
    assert len(server.requests) == 2


def test_interrupted_download_is_retried(server):
    server.failure_count = 2
    assert len(load_images("caltech4")) == 800 and server.requests.count("/stored") == 3


def test_extraction_creates_no_private_directory(server, tmp_path, directory_modes):
    load_images("caltech4")
    assert set(directory_modes) == {0o777}


def test_concurrent_extraction_reuses_the_first_result(server, monkeypatch):
    extract = datasets._extract_archive
    monkeypatch.setattr(
        datasets, "_extract_archive", lambda *arguments: [extract(*arguments), extract(*arguments)]
    )
    root = datasets.fetch_caltech101()
    assert {path.name for path in root.parent.iterdir()} == {root.name, "caltech-101.zip"}


def test_existing_data_directory_is_not_modified(server, tmp_path):
    images = load_images("caltech4")
    (tmp_path / "caltech101" / "caltech-101.zip").unlink(missing_ok=True)

    def get_mtimes():  # root may write anywhere, so look for changes instead of forbidding them
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    before = get_mtimes()
    assert load_images("caltech4").paths == images.paths
    assert get_mtimes() == before


def test_wrong_checksum_leaves_no_files(server, tmp_path):
    server.body += b"changed"
    with pytest.raises(OSError, match="SHA256"):
        load_images("caltech4")
    assert list((tmp_path / "caltech101").iterdir()) == []


def test_failed_extraction_leaves_no_partial_dataset(server, tmp_path):
    server.set_body(make_caltech_zip(truncated=True))
    with pytest.raises(OSError, match="Could not get Caltech-101"):
        load_images("caltech4")
    assert [path.name for path in (tmp_path / "caltech101").iterdir()] == ["caltech-101.zip"]


def test_offline_error_names_the_archive_path(server, tmp_path):
    server.shutdown()
    server.server_close()
    archive = tmp_path / "caltech101/caltech-101.zip"
    with pytest.raises(OSError) as error:
        load_images("caltech4")
    assert f"save it as {archive}" in str(error.value) and "\n" not in str(error.value)
    archive.write_bytes(server.body[:-9])
    with pytest.raises(OSError, match="wrong checksum"):
        load_images("caltech4")
    archive.write_bytes(server.body)
    assert len(load_images("caltech4")) == 800


def test_incomplete_category_raises(server):
    server.set_body(make_caltech_zip(per_class=3))
    with pytest.raises(FileNotFoundError, match="airplanes has 3 images"):
        load_images("caltech4")


@pytest.mark.parametrize("name", ["sample", "clutter"])
def test_composed_datasets_match_ground_truth(name):
    images = load_images(name)
    truth = sample_truth(images)
    assert Counter(images.labels) == dict.fromkeys(["astronaut", "cameraman", "cat", "cup"], 40)
    assert {read_image(path).shape for path in images} == {(180, 240)}
    assert truth.eval("0 <= x0 < x1 <= 240 and 0 <= y0 < y1 <= 180").all()
    assert pd.crosstab(images.labels, truth.background).isin([13, 14]).all(axis=None)
    assert sample_truth(images[[7, 2]]).equals(truth.loc[[7, 2]].reset_index(drop=True))
    assert sum(path.stat().st_size for path in images) < 2_000_000


def test_other_images_have_no_ground_truth():
    with pytest.raises(ValueError, match="photo.jpg is not in"):
        sample_truth([bundled("data") / "photo.jpg"])
