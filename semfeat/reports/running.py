"""Running a report notebook under papermill."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.files import bundled
from semfeat.reports.exporting import export_notebook
from semfeat.reports.parameters import Settings, convert_parameters, get_defaults
from semfeat.reports.publishing import publish_report

# Exceptions whose message is shown without the name of their class.
_INPUT_ERRORS = r"(Value|Import|Image|OS|FileNotFound|Permission)Error"
# In the kernel, a warning becomes one line like the command's own, without its file and code.
# IPython's advice after sys.exit() is for interactive users. Full garbage collections are made
# rare, as in the command itself: they take a tenth of the time of a run from a warm cache.
_KERNEL_SETUP = (
    "import gc; gc.set_threshold(*gc.get_threshold()[:2], 100); "
    "import sys; sys.stderr.is_relayed = True; "  # for track_progress
    "import warnings; warnings.filterwarnings('ignore', 'To exit'); "
    "warnings.formatwarning = lambda text, *_: f'semfeat: {text}\\n'"
)


def run_report(
    source: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "semfeat-report",
    notebook: str = "collection",
    parameters: Mapping[str, object] | None = None,
) -> dict:
    """Run a report notebook, and publish its files only if the whole run succeeds.

    Parameters
    ----------
    source : path-like, optional
        A source of ``load_images``. By default, the notebook's own.
    output : path-like, default="semfeat-report"
        Output directory.
    notebook : str, default="collection"
        "collection", "topics", "sweep", "pages", or the path of an .ipynb file.
    parameters : mapping, optional
        Values for the notebook's other parameters, as Python objects or as text.

    Returns
    -------
    dict
        The contents of metrics.json.

    Examples
    --------
    Parameters are validated before a kernel starts:

    >>> run_report("sample", parameters={"n_topics": "many"})
    Traceback (most recent call last):
    ValueError: The parameter n_topics takes an integer, not 'many'.
    """
    path, directory = _find_notebook(notebook), Path(output).expanduser()
    template = nbformat.read(path, as_version=4)
    if not {"source", "output"} <= set(get_defaults(template)):
        raise ValueError(f"{notebook} needs a cell tagged 'parameters' to set source and output.")
    if {"source", "output"} & set(parameters or {}):
        raise ValueError("The source and the output are not parameters: give SOURCE and -o DIR.")
    values = convert_parameters(template, parameters or {})
    values |= {} if source is None else {"source": os.fspath(source)}
    if "previous_output" in get_defaults(template) and directory.is_dir():
        values["previous_output"] = values.get("previous_output") or os.fspath(directory)
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise PermissionError(f"Cannot write in {directory}. Name another directory with -o.")

    with tempfile.TemporaryDirectory(prefix="semfeat-", ignore_cleanup_errors=True) as name:
        staging, modules = Path(name), path.resolve().parent
        executed = _execute_notebook(template, values | {"output": name}, modules)
        export_notebook(executed, staging, [modules, *values.values()])
        if not (staging / "metrics.json").exists():
            (staging / "metrics.json").write_text("{}\n", encoding="utf-8")
        metrics = json.loads((staging / "metrics.json").read_bytes())
        try:
            publish_report(staging, directory, metrics.get("user_files", ()))
        except BaseException as error:
            message = f"The finished report is in {staging.rename(f'{staging}-finished')}"
            if isinstance(error, OSError):
                raise OSError(f"Could not publish in {directory}. {error}. {message}") from error
            print(message, file=sys.stderr)
            raise
    return metrics


def _find_notebook(name: str) -> Path:
    """Return the path of a bundled notebook or of the user's own."""
    reports = {path.stem: path for path in sorted(bundled("notebooks").glob("reports/*.ipynb"))}
    path = reports.get(name, Path(name))
    if path.suffix != ".ipynb" or not path.is_file():
        raise ValueError(f"There is no report {name!r}. Name {', '.join(reports)} or an .ipynb.")
    return path


def _execute_notebook(notebook: NotebookNode, values: Settings, modules: Path) -> NotebookNode:
    """Inject ``values`` and run every cell, or raise an error with a one-line message."""
    # papermill's own injection would turn a tuple into a string.
    code = "\n".join(f"{name} = {value!r}" for name, value in values.items())
    notebook.cells = [
        cell for cell in notebook.cells if "injected-parameters" not in _get_tags(cell)
    ]
    index = max(i for i, cell in enumerate(notebook.cells) if "parameters" in _get_tags(cell))
    injected = nbformat.v4.new_code_cell(code, metadata={"tags": ["injected-parameters"]})
    notebook.cells.insert(index + 1, injected)
    progress = _ProgressReporter(notebook)
    options = {"kernel_name": KERNEL_NAME, "language": "python", "stderr_file": progress}
    options |= {"progress_bar": False, "shutdown_kernel": "immediate", "store_widget_state": False}
    kernel_options = "--log-level=ERROR", f"--IPKernelApp.exec_lines={_KERNEL_SETUP}"
    try:
        with use_current_interpreter(*kernel_options, modules=modules):
            executed = papermill.execute_notebook(
                notebook, None, on_cell_start=progress.announce_cell, **options
            )
    except papermill.PapermillExecutionError as error:
        is_expected = re.fullmatch(_INPUT_ERRORS, error.ename)
        prefix = "" if is_expected else f"The report stopped with {error.ename}: "
        raise ValueError(prefix + error.evalue) from error
    except DeadKernelError as error:
        raise OSError("The report's Python process died, perhaps out of memory.") from error
    if any(cell.metadata.papermill.exception for cell in executed.cells):  # papermill allows this
        raise ValueError("The report stopped with SystemExit: its notebook called sys.exit().")
    return executed


def _get_tags(cell: NotebookNode) -> list[str]:
    """Return a cell's tags."""
    return cell.metadata.get("tags", [])


def _get_title(cell: NotebookNode) -> str:
    """Return the heading or the comment on a cell's first line, or ""."""
    heading = re.match("# (.+)" if cell.cell_type == "code" else "## (.+)", cell.source)
    return heading[1] if heading and "parameters" not in _get_tags(cell) else ""


class _ProgressReporter:
    """Prints the title of each cell as it starts, and relays the kernel's standard error."""

    def __init__(self, notebook: NotebookNode) -> None:
        self.titled = [index for index, cell in enumerate(notebook.cells) if _get_title(cell)]
        self.flush = sys.stderr.flush

    def announce_cell(self, cell: NotebookNode, cell_index: int) -> None:
        if cell_index in self.titled:
            step = self.titled.index(cell_index) + 1
            print(f"[{step}/{len(self.titled)}] {_get_title(cell)}", file=sys.stderr)

    def write(self, text: str) -> None:
        if sys.stderr.isatty() or "\r" not in text:  # omit progress bars from a log
            sys.stderr.write(text)
