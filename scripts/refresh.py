"""Run the lessons and store their outputs in place: all of them, or those named, such as 03."""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from semfeat._utils.atomic import write_atomically
from semfeat.course.exercises import DIFFERS
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.display.live import WIDGET_VIEW
from semfeat.files import bundled, data_folder


def refresh_lesson(path: Path) -> str:
    """Execute one lesson in a temporary directory, write it back, and return a status line."""
    notebook = nbformat.read(path, as_version=4)
    dataset = notebook.metadata.get("semfeat", {}).get("needs")
    if dataset and not (data_folder() / dataset).is_dir():
        return f"skipped, as {dataset} is not under SEMFEAT_DATA"

    start = time.perf_counter()
    with use_current_interpreter(), tempfile.TemporaryDirectory() as working_directory:
        NotebookClient(
            notebook,
            kernel_name=KERNEL_NAME,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            resources={"metadata": {"path": working_directory}},
        ).execute()
    strip_run_state(notebook)

    text = nbformat.writes(notebook) + "\n"
    replacements = {
        working_directory: ".",
        data_folder(): "$SEMFEAT_DATA",
        bundled("data").parent: "semfeat",
        tempfile.gettempdir(): "$TMPDIR",
        Path.home(): "~",
    }
    for directory, name in replacements.items():
        text = replace_directory(text, Path(directory), name)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
    if DIFFERS in text:
        sys.exit(f"{path.name}: a claim in the text does not hold. Search it for '{DIFFERS}'.")
    return f"{time.perf_counter() - start:.0f} s, {len(text) / 1e6:.2f} MB"


def strip_run_state(notebook: nbformat.NotebookNode) -> None:
    """Remove run-specific state: progress bars, warnings, live widgets, Python's version."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = {
        "display_name": "Python 3",
        "language": "python",
        "name": KERNEL_NAME,
    }
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            if output.get("name") == "stderr":
                print(output.text.rstrip().rpartition("\r")[2], file=sys.stderr)
                cell.outputs.remove(output)
            elif set(data) == {WIDGET_VIEW}:  # its static image is the next output
                cell.outputs.remove(output)
            elif "semfeat-still" in data.get("text/html", ""):
                del data["text/html"]
            elif WIDGET_VIEW in data:
                sys.exit(f"This cell's widget has no static image. Use Live:\n{cell.source}")


def replace_directory(text: str, directory: Path, name: str) -> str:
    """Replace ``directory`` with ``name`` in a notebook's JSON, except inside base64 data."""
    escaped = json.dumps(f"{directory}{os.sep}", ensure_ascii=False)[1:-1]
    return re.sub(rf"(?<![\w+/]){re.escape(escaped)}", f"{name}/", text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=[""], help="name prefixes, or paths")
    for pattern in parser.parse_args().lessons:
        is_path = pattern.endswith(".ipynb") and Path(pattern).is_file()
        paths = (
            [Path(pattern)] if is_path else sorted(bundled("notebooks").glob(f"{pattern}*.ipynb"))
        )
        if not paths:
            parser.error(f"no lesson's name starts with {pattern!r}")
        for path in paths:
            print(f"{path.name}: {refresh_lesson(path)}", flush=True)
