"""The runner, on small notebooks of its own. test_collection.py has the real one."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from semfeat import load, load_images
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.images.directories import read_directory
from semfeat.reports import run_report
from semfeat.reports.publishing import publish_report

MANIFEST_FILES = (".semfeat-report", ".semfeat-report.lock")


def write_notebook(directory, code):
    parameters = 'source = "sample"\noutput = "out"\ntext = ""\nsize = (1, 2)\nweights = {"a": 1}'
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        new_code_cell("# Working\nimport json, pathlib, sys, time\n" + code),
    ]
    nbformat.write(new_notebook(cells=cells), directory / "mine.ipynb")
    return str(directory / "mine.ipynb")


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    texts = {path.relative_to(directory).as_posix(): path.read_text("utf-8") for path in files}
    return {name: text for name, text in texts.items() if name not in MANIFEST_FILES}


@pytest.mark.slow
def test_user_text_is_passed_verbatim_and_escaped(tmp_path, capsys):
    text = """<script>"'{x}\\n $x$ 猫\n=1"""
    code = (
        "from semfeat.reports.page import note\n"
        "metrics = json.dumps({'text': text, 'python': sys.executable})\n"
        "pathlib.Path(output, 'metrics.json').write_text(metrics)\n"
        "import warnings; warnings.warn('mind')\n"
        "print(text); print('noise', file=sys.stderr); note(text, [text])"
    )
    output = tmp_path / "a {b} 猫"
    metrics = run_report(None, output, write_notebook(tmp_path, code), {"text": text})
    assert metrics == {"text": text, "python": sys.executable}
    page = read_files(output)["report.html"]
    assert page.count("&lt;script&gt;") == 3
    assert not any(part in page for part in ("<script", "pathlib", "noise", "http"))
    stderr = capsys.readouterr().err
    assert "[1/1] Working" in stderr and "semfeat: mind\n" in stderr and "Warning" not in stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise ValueError('no good')", "^no good$"),
        ("import os; os._exit(1)", "process died"),
        ("sys.exit()", "called sys.exit"),
    ],
)
@pytest.mark.slow
def test_failed_run_reports_its_cause_and_keeps_the_previous_report(tmp_path, code, message):
    publish_report(write_files(tmp_path / "first", {"model.npz": "old"}), tmp_path / "out")
    with pytest.raises((ValueError, OSError), match=message):
        run_report(None, tmp_path / "out", write_notebook(tmp_path, code))
    assert read_files(tmp_path / "out") == {"model.npz": "old"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_interrupted_run_keeps_the_previous_report(tmp_path, signal_name):
    output = tmp_path / "out"
    publish_report(write_files(tmp_path / "first", {"metrics.json": "old"}), output)
    code = (
        "pathlib.Path(output, 'metrics.json').write_text('{')\n"
        "print('halfway', file=sys.stderr, flush=True); time.sleep(60)"
    )
    options = ["-o", output, "--notebook", write_notebook(tmp_path, code)]
    command = [sys.executable, "-m", "semfeat", "report", *options]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as run:
        assert any("halfway" in line for line in run.stderr)
        run.send_signal(getattr(signal, signal_name))
        stderr = run.communicate(timeout=50)[1]  # the kernel shares this pipe, so it has ended too
    assert read_files(output) == {"metrics.json": "old"}
    if signal_name == "SIGINT":
        assert (run.returncode, stderr.strip()) == (130, "semfeat: Stopped.")


def test_publishing_preserves_user_files(tmp_path):
    output = write_files(tmp_path / "out", {"notes.txt": "mine", "model.npz": "my model"})
    first = {"report.html": "1", "predictions.csv": "1", "pages/a.png": "1", "pages/b.png": "1"}
    publish_report(write_files(tmp_path / "first", first), output)
    write_files(output, {"predictions.csv": "corrected", "pages/b.png": "annotated"})
    second = {"report.html": "2", "predictions.csv": "2", "model.npz": "2"}
    publish_report(write_files(tmp_path / "second", second), output)
    assert read_files(output) == second | {
        "notes.txt": "mine",
        "model.kept-1.npz": "my model",
        "predictions.kept-1.csv": "corrected",
        "pages/b.png": "annotated",
    }


@pytest.mark.parametrize("manifest", ["", '{"a": ', "null"])
def test_corrupt_manifest_preserves_every_file(tmp_path, manifest):
    output = write_files(tmp_path / "out", {"a.csv": "old", ".semfeat-report": manifest})
    publish_report(write_files(tmp_path / "new", {"a.csv": "new"}), output)
    assert read_files(output) == {"a.csv": "new", "a.kept-1.csv": "old"}


@pytest.mark.slow
def test_report_runs_with_read_only_home_and_images(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    shutil.copy(load_images("sample")[0], photos / "a.jpg")
    photos.chmod(0o555)
    (tmp_path / "file").touch()  # not even root can make a directory below a file
    home_variables = dict.fromkeys(
        ["HOME", "USERPROFILE", "SEMFEAT_DATA"], str(tmp_path / "file" / "home")
    )
    redirected = ("XDG_", "JUPYTER", "IPYTHON", "MPL", "SEMFEAT")
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(redirected)
    } | home_variables
    code = (
        "import semfeat as sf\n"
        "words = sf.VisualWords(n_words=2).fit(sf.load_images(source))\n"
        "sf.save(words, pathlib.Path(output, 'model.npz'))"
    )
    options = [photos, "-o", tmp_path / "out", "--notebook", write_notebook(tmp_path, code)]
    command = [sys.executable, "-m", "semfeat", "report", *options]
    run = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert run.returncode == 0 and "Warning" not in run.stderr, run.stderr
    assert load(tmp_path / "out").transform(photos.iterdir()).sum() > 0
    assert list(photos.iterdir()) == [photos / "a.jpg"]


def test_full_disk_keeps_the_previous_report(tmp_path, monkeypatch):
    old, output = {"a": "old", "b": "old"}, tmp_path / "out"
    publish_report(write_files(tmp_path / "first", old), output)

    def copy_until_full(source, target):
        target.write_text("ne")
        if source.name == "b":
            raise OSError(errno.ENOSPC, "No space left on device")
        return target

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    with pytest.raises(OSError, match="No space"):
        publish_report(write_files(tmp_path / "second", {"a": "new", "b": "new"}), output)
    assert read_files(output) == old


OLD = {"report.html": "1", "predictions.csv": "1", "model.npz": "1", "pages/a.png": "1"}
NEW = {"report.html": "2", "predictions.csv": "2", "model.npz": "2", "pages/b.png": "2"}
PUBLISHED = NEW | {"predictions.kept-1.csv": "edited"}


@pytest.fixture
def edited_report(tmp_path):
    """A report's directory, in which the user has corrected the predictions."""
    publish_report(write_files(tmp_path / "old", OLD), tmp_path / "out")
    return write_files(tmp_path / "out", {"predictions.csv": "edited"})


def hook_renames(monkeypatch, hook):
    """Call ``hook(source)`` before and after every rename."""
    rename = os.replace

    def rename_with_hook(source, target):
        hook(Path(source))
        rename(source, target)
        hook(Path(source))

    monkeypatch.setattr(os, "replace", rename_with_hook)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.slow
def test_publishing_failure_at_any_step_rolls_back(edited_report, tmp_path, error):
    before, manifest = read_files(edited_report), (edited_report / MANIFEST_FILES[0]).read_text()
    for step in itertools.count():
        calls = itertools.count()

        def fail_at_step(_, calls=calls, step=step):
            if next(calls) == step:
                raise error

        with pytest.MonkeyPatch.context() as patch:
            hook_renames(patch, fail_at_step)
            try:
                publish_report(write_files(tmp_path / "new", NEW), edited_report)
                break
            except error:
                assert (
                    read_files(edited_report) == before
                    and (edited_report / MANIFEST_FILES[0]).read_text() == manifest
                )
    assert step == 20 and read_files(edited_report) == PUBLISHED


def test_kill_at_any_step_never_mixes_reports(edited_report, tmp_path):
    snapshots = []  # copies of the directory, as a kill would leave it
    with pytest.MonkeyPatch.context() as patch:
        hook_renames(
            patch,
            lambda _: snapshots.append(
                shutil.copytree(edited_report, tmp_path / f"at-{len(snapshots)}")
            ),
        )
        publish_report(write_files(tmp_path / "new", NEW), edited_report)
    assert len(snapshots) == 20
    for directory in snapshots:
        visible = {
            name: text for name, text in read_files(directory).items() if not name.startswith(".")
        }
        assert "edited" in visible.values() and not {"1", "2"} <= set(visible.values())
        assert "report.html" not in visible or visible in (
            OLD | {"predictions.csv": "edited"},
            PUBLISHED,
        )
        assert not read_directory(directory).paths
        publish_report(tmp_path / "new", directory)
        assert read_files(directory) == PUBLISHED


def test_concurrent_publications_are_serialised(edited_report, tmp_path, monkeypatch):
    hook_renames(monkeypatch, lambda _: time.sleep(0.002))
    runs = [write_files(tmp_path / run, dict.fromkeys(NEW, run)) for run in "abc"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(publish_report, runs, [edited_report] * 3))
    assert read_files(edited_report) in [PUBLISHED | dict.fromkeys(NEW, run) for run in "abc"]


@pytest.mark.slow
def test_locked_file_is_named_and_the_finished_report_is_kept(edited_report, tmp_path, monkeypatch):
    def raise_if_locked(source):
        if source == edited_report / "predictions.csv":
            raise PermissionError(errno.EACCES, "The file is in use")

    before = read_files(edited_report)
    hook_renames(monkeypatch, raise_if_locked)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = "pathlib.Path(output, 'predictions.csv').write_text('new')"
    with pytest.raises(OSError, match="predictions.csv cannot be replaced.*Excel") as caught:
        run_report(None, edited_report, write_notebook(tmp_path, code))
    finished = read_files(Path(str(caught.value).split("report is in ")[1]))
    assert (
        read_files(edited_report) == before
        and finished["predictions.csv"] == "new"
        and "report.html" in finished
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_replaced_files_keep_their_permissions(tmp_path, mode):
    publish_report(write_files(tmp_path / "first", NEW), tmp_path / "out")
    paths = [tmp_path / "out" / name for name in NEW]
    for path in paths:
        path.chmod(mode)
    publish_report(write_files(tmp_path / "second", dict.fromkeys(NEW, "2")), tmp_path / "out")
    assert {(path.read_text(), path.stat().st_mode & 0o777) for path in paths} == {("2", mode)}


def test_publishing_creates_no_private_directory(tmp_path, directory_modes):
    publish_report(write_files(tmp_path / "new", NEW), tmp_path / "out")
    assert set(directory_modes) == {0o777}


SHADOWING_MODULES = dict.fromkeys(
    ["random.py", "json.py", "pandas.py", "ipykernel.py"], "raise SystemExit"
)


@pytest.mark.slow
def test_report_imports_from_its_own_directory_only(tmp_path, monkeypatch):
    notebook_directory = write_files(
        tmp_path / "it's {mine} 猫", SHADOWING_MODULES | {"helper.py": "ANSWER = 42"}
    )
    monkeypatch.chdir(write_files(tmp_path / "work", SHADOWING_MODULES | {"elsewhere.py": ""}))
    code = (
        "import helper, importlib.util, pandas, random\n"
        "imports = [helper.ANSWER, bool(importlib.util.find_spec('elsewhere'))]\n"
        "pathlib.Path(output, 'metrics.json').write_text(json.dumps({'imports': imports}))"
    )
    assert run_report(None, "out", os.path.relpath(write_notebook(notebook_directory, code))) == {
        "imports": [42, False]
    }


@pytest.mark.slow
def test_lesson_imports_from_its_directory(tmp_path):
    write_files(tmp_path, SHADOWING_MODULES | {"helper.py": "ANSWER = 42"})
    lesson = write_notebook(tmp_path, "import helper, pandas, random; print(helper.ANSWER)")
    with use_current_interpreter():  # JupyterLab starts a kernel in its notebook's directory
        executed = NotebookClient(nbformat.read(lesson, 4), kernel_name=KERNEL_NAME).execute(
            cwd=tmp_path
        )
    assert executed.cells[-1].outputs[0].text == "42\n"


@pytest.mark.slow
def test_parameters_keep_their_types_and_absolute_paths_are_hidden(tmp_path):
    photos = write_files(tmp_path / "Ann's & co" / "photos", {"a.jpg": ""})
    code = (
        "from semfeat.reports.page import note\n"
        "assert (size, weights) == ((3, 4), {'b': (0.5,)}) and pathlib.Path(source).is_absolute()\n"
        "files = [*pathlib.Path(source).iterdir()]\n"
        "print(source, output, files); note(source, files)"
    )
    parameters = {"size": "3,4", "weights": {"b": (0.5,)}}
    run_report(photos, tmp_path / "out", write_notebook(tmp_path, code), parameters)
    files = read_files(tmp_path / "out")
    assert f"<li>photos{os.sep}a.jpg</li>" in files["report.html"]
    for name in "report.html", "report.ipynb":
        assert tmp_path.name not in files[name] and tempfile.gettempdir() not in files[name]
