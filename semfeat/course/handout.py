"""Copying the course to a directory, and opening it in JupyterLab."""

import itertools
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import nbformat

from semfeat._utils.atomic import write_atomically
from semfeat.files import bundled

_DOCUMENT_PATTERNS = ("docs/*.md", "data/**/*.md", "data/*.txt")
_PARENT_LINK = re.compile(r"\]\(\.\./(?=(\.\./)?(docs|data)/)")  # a copy needs one ../ fewer
_STUB = re.compile(r'def [^:]+:\s+("""[^"]*"""\s+)?\.\.\.( +#.*)?\s*')


def copy_course(directory: Path, solutions: bool = True) -> tuple[list[Path], list[Path]]:
    """Copy the lessons, the report notebooks and the manual, without replacing any file.

    The manual and the data's credits are included because JupyterLab follows no link outside its
    root directory. The assignments, which contain solutions and hidden tests, are not.

    Parameters
    ----------
    directory : Path
        The destination.
    solutions : bool, default=True
        Whether to keep the cells that are tagged "solution".

    Returns
    -------
    tuple of list of Path
        The notebooks that were copied, and those that already existed.
    """
    root = bundled("notebooks")
    if directory.resolve() == root.resolve():
        raise ValueError(f"{directory} contains the originals. Name another directory for a copy.")
    notebooks = sorted([*root.glob("*.ipynb"), *root.glob("reports/*.ipynb")])
    sources = {directory / source.relative_to(root): source for source in notebooks}
    existing = [target for target in sources if os.path.lexists(target)]
    for target in [] if solutions else existing:
        if any(map(_is_solution, nbformat.read(target, as_version=4).cells)):
            raise FileExistsError(f"{target} already exists, with solutions. Name a new directory.")

    copied, texts = [target for target in sources if target not in existing], {}
    for target in copied:
        notebook = nbformat.read(sources[target], as_version=4)
        if not solutions and _has_answers(notebook):
            raise ValueError(f"{sources[target]} was saved with answers. Restore the original.")
        notebook.cells = [cell for cell in notebook.cells if solutions or not _is_solution(cell)]
        texts[target] = _PARENT_LINK.sub("](", nbformat.writes(notebook))
    for document in itertools.chain(*map(root.parent.glob, _DOCUMENT_PATTERNS)):
        text = document.read_text(encoding="utf-8").replace("](../notebooks/", "](../")
        texts[directory / document.relative_to(root.parent)] = text
    for target in itertools.filterfalse(os.path.lexists, texts):
        target.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(target) as temporary:
            temporary.write_text(texts[target], encoding="utf-8")
    return copied, existing


def is_older_edition(path: Path, directory: Path) -> bool:
    """Test whether a copy's ``semfeat.edition`` metadata is lower than its original's.

    An original's edition is incremented when earlier copies of it would no longer run.

    Parameters
    ----------
    path : Path
        A notebook that ``copy_course`` wrote.
    directory : Path
        The destination that ``copy_course`` was given.

    Returns
    -------
    bool
        False also if the file is not a readable notebook.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        original = bundled("notebooks") / path.relative_to(directory)
        return _read_edition(path) < _read_edition(original)
    return False


def _read_edition(path: Path) -> int:
    """Return the edition in a notebook's metadata, or 1 if it has none."""
    return json.loads(path.read_bytes())["metadata"].get("semfeat", {}).get("edition", 1)


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Separate the positional arguments of a command line from JupyterLab's options.

    Parameters
    ----------
    arguments : sequence of str
        The arguments that semfeat's parser did not recognise.

    Returns
    -------
    tuple of list of str
        The directories, and the options with their values.
    """
    from jupyterlab.labapp import flags

    directories: list[str] = []
    options: list[str] = []
    for previous, argument in itertools.pairwise(["", *arguments]):
        is_value = re.fullmatch(r"-+[^-=][^=]*", previous) and previous.lstrip("-") not in flags
        (options if argument.startswith("-") or is_value else directories).append(argument)
    return directories, [option for option in options if option != "--"]


def open_lab(directory: Path, options: Sequence[str] = ()) -> None:
    """Run JupyterLab until it is stopped, with its defaults: a token, on loopback only.

    Parameters
    ----------
    directory : Path
        The root directory, which contains a copy of the course.
    options : sequence of str, default=()
        Further command-line options.
    """
    from jupyterlab.labapp import LabApp

    default_url = "--LabApp.default_url=/lab/tree/00_tour.ipynb"
    LabApp.launch_instance([f"--ServerApp.root_dir={directory.resolve()}", default_url, *options])


def _has_answers(notebook: nbformat.NotebookNode) -> bool:
    """Test whether an exercise has lost its ``...``, or any cell implements its function."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    for cell, solution in itertools.pairwise([*notebook.cells, nbformat.v4.new_markdown_cell()]):
        if "exercise" in cell.metadata.get("tags", []):
            for name in re.findall(r"(?m)^def (\w+)", solution.source):
                # A definition, up to the next line that is not indented.
                definitions = re.findall(rf"(?m)^def {name}\(.*(?:\n[ \t].*|\n$)*", code)
                if not all(map(_STUB.fullmatch, definitions)):
                    return True
            if "..." not in cell.source:
                return True
    return False


def _is_solution(cell: nbformat.NotebookNode) -> bool:
    """Test whether a cell is tagged "solution"."""
    return "solution" in cell.metadata.get("tags", [])
