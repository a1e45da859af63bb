"""Writing an executed notebook as report.html and report.ipynb, without absolute paths."""

import html
import os
import re
from collections.abc import Iterable
from pathlib import Path

import markupsafe
import nbformat
from nbconvert import HTMLExporter

from semfeat.files import bundled, data_folder
from semfeat.reports.rendering import TEMPLATES


def export_notebook(notebook: nbformat.NotebookNode, directory: Path, paths: list[object]) -> None:
    """Write report.ipynb, and report.html: one file with no code or external resources.

    Parameters
    ----------
    notebook : NotebookNode
        The executed notebook, which is modified in place.
    directory : Path
        The staging directory that the notebook wrote to.
    paths : list
        The notebook's directory and parameter values. Those that are existing paths are shortened
        to their last component, as are the working directory and semfeat's own.
    """
    replacements = _list_replacements([*paths, Path.cwd(), bundled("data"), data_folder()])
    replacements = {str(directory): "."} | replacements
    del notebook.metadata["papermill"]  # it holds a second copy of the notebook
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for node in cell, *cell.outputs, *(output.get("data", {}) for output in cell.outputs):
            for key in [key for key in node if key.startswith(("source", "text"))]:
                node[key] = _replace_paths(node[key], replacements)
    nbformat.write(notebook, directory / "report.ipynb")

    excluded = "input", "input_prompt", "output_prompt", "anchor_links"
    exporter = HTMLExporter(template_name="basic", **{f"exclude_{part}": True for part in excluded})
    exporter.log.disabled = True  # it warns of images without alternative text
    body, _ = exporter.from_notebook_node(notebook)
    titles, sections = (
        re.findall(r"<h1[^>]*>(.*?)</h1>", body),
        re.split(r"<h2[^>]*>(.*?)</h2>", body),
    )
    page = TEMPLATES.get_template("report.html").render(titles=titles, sections=sections)
    (directory / "report.html").write_text(page, encoding="utf-8")


def _list_replacements(values: Iterable[object]) -> dict[str, str]:
    """Map the absolute form of each existing path, and a file's directory, to its name."""
    paths = [Path(os.path.expanduser(str(value))) for value in values]  # noqa: PTH111 (never raises)
    paths = [form for p in filter(os.path.exists, paths) for form in (p.absolute(), p.resolve())]
    names = {str(path if path.is_dir() else path.parent) for path in paths}
    replacements = {name: Path(name).name for name in names} | {str(Path.home()): "~"}
    return {old: replacements[old] for old in sorted(replacements, key=len)[::-1] if Path(old).name}


def _replace_paths(text: str, replacements: dict[str, str]) -> str:
    """Replace whole path prefixes, whether they are written as text, as HTML or in a repr."""
    for path, name in replacements.items():
        for encode in str, html.escape, markupsafe.escape, lambda text: repr(text)[1:-1]:
            if (old := str(encode(path))) in text:
                pattern = rf"(?<![\w+/.]){re.escape(old)}(?![\w-])"  # never inside base64
                text = re.sub(pattern, str(encode(name)).replace("\\", r"\\"), text)
    return text
