"""Every lesson is well formed, gives its stored output, and also runs with other parameters.

A lesson's metadata has ``semfeat.small``, the parameters of that other run. One that also has
``semfeat.needs`` stores results on a data set that is not shipped, and is only run small.
The answers that each exercise must accept or refuse are in course/answers.
"""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell

from semfeat.course.exercises import CORRECT, DIFFERS, UNSOLVED
from semfeat.course.kernel import KERNEL_NAME, use_current_interpreter
from semfeat.files import bundled

LESSONS = {path: nbformat.read(path, 4) for path in sorted(bundled("notebooks").glob("*.ipynb"))}
SELF_CONTAINED = [path for path, nb in LESSONS.items() if "needs" not in nb.metadata.semfeat]


def parametrize_lessons(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


def get_tagged_cells(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def get_stdout(cell):
    return "".join(out.text for out in cell.get("outputs", []) if out.get("name") == "stdout")


@parametrize_lessons(LESSONS)
def test_stored_lesson_is_executed_small_and_has_no_local_paths(path):
    notebook, text = LESSONS[path], path.read_text(encoding="utf-8")
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert path.stat().st_size <= 1_500_000
    for forbidden in ("jupyter.widget", '"execution":', '"stderr"', '"traceback"', DIFFERS):
        assert forbidden not in text
    assert not re.search(r"""["'\s(]/(home|Users|root|tmp|work|var)/""", text)


@parametrize_lessons(LESSONS)
def test_lesson_has_title_parameters_and_valid_links(path):
    notebook = LESSONS[path]
    assert notebook.cells[0].source.startswith("# ")
    (parameters,) = get_tagged_cells(notebook, "parameters")
    defaults = {
        line.targets[0].id: ast.literal_eval(line.value)
        for line in ast.parse(parameters.source).body
    }
    overrides = notebook.metadata.semfeat.small
    assert "dataset" in defaults
    assert set(overrides) <= set(defaults) and defaults | overrides != defaults

    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for link in re.findall(r"\]\((?!https?:|#)([\w./-]+\.(?:ipynb|md))", prose):
        assert (path.parent / link).exists(), link
    later_lessons = [other for other in LESSONS if other > path]
    assert not later_lessons or later_lessons[0].name in notebook.cells[-1].source


@parametrize_lessons(SELF_CONTAINED)
def test_exercises_have_collapsed_solutions_and_claims_are_compared(path):
    notebook = LESSONS[path]
    solutions = get_tagged_cells(notebook, "solution")
    assert len(solutions) >= 3
    assert all(cell.source.startswith("<details>") for cell in solutions)
    for cell in get_tagged_cells(notebook, "exercise"):
        assert notebook.cells[notebook.cells.index(cell) + 1] in solutions
        assert UNSOLVED in get_stdout(cell)
    assert not any(
        "claim(" in cell.source for cell in get_tagged_cells(notebook, "nbval-ignore-output")
    )


@parametrize_lessons(SELF_CONTAINED)
@pytest.mark.slow
def test_gives_its_stored_output_under_nbval(path, tmp_path):
    shutil.copy(path, tmp_path)
    options = ["--nbval", "--nbval-kernel-name", KERNEL_NAME, "-p", "tests.nbval_plugin", "-q"]
    with use_current_interpreter():
        run = subprocess.run(
            [sys.executable, "-m", "pytest", *options, path.name],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    assert run.returncode == 0, run.stdout + run.stderr


def load_answers(path):
    """Return each exercise's ``wrong`` answers, and its alternative ``right`` answers."""
    answers_path = Path(__file__).parent / "course" / "answers" / f"{path.stem[:2]}.toml"
    return (
        tomllib.loads(answers_path.read_text(encoding="utf-8"))["exercise"]
        if answers_path.exists()
        else []
    )


def insert_solutions(notebook, attempts):
    """Yield the cells, checking each exercise with ``attempts`` and then with its solution."""
    attempts = iter(attempts)
    for previous, cell in zip([None, *notebook.cells], notebook.cells, strict=False):
        yield cell
        if cell not in get_tagged_cells(notebook, "solution"):
            continue
        solution = "\n".join(re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL))
        if previous not in get_tagged_cells(notebook, "exercise"):
            yield new_code_cell(solution)
            continue
        checks, exercise = previous.source[previous.source.index("\ncheck(") :], next(attempts)
        assert len(exercise["wrong"]) >= 2 and exercise["right"]
        for tag, codes in ("wrong", exercise["wrong"]), ("solved", [*exercise["right"], solution]):
            for code in codes:
                yield new_code_cell(code)
                yield new_code_cell(f"# {code!r}{checks}", metadata={"tags": [tag]})
    assert next(attempts, None) is None


@parametrize_lessons(LESSONS)
@pytest.mark.slow
def test_lesson_runs_with_small_parameters_solutions_and_controls(path, tmp_path):
    notebook = nbformat.read(path, 4)
    move_controls_cell = new_code_cell(
        "from tests.controls import move_every_widget\nprint(move_every_widget())"
    )
    notebook.cells = [*insert_solutions(notebook, load_answers(path)), move_controls_cell]
    with use_current_interpreter():
        executed = papermill.execute_notebook(
            notebook,
            None,
            dict(notebook.metadata.semfeat.small),
            kernel_name=KERNEL_NAME,
            progress_bar=False,
            cwd=tmp_path,
        )
    for cell in get_tagged_cells(executed, "solved"):
        assert set(get_stdout(cell).splitlines()) == {CORRECT}, cell.source
    for cell in get_tagged_cells(executed, "wrong"):
        assert "Not yet" in get_stdout(cell), cell.source
    assert int(get_stdout(executed.cells[-1]).split()[-1]) >= (path in SELF_CONTAINED)


@parametrize_lessons(LESSONS)
def test_lesson_has_few_imports_and_an_edition(path):
    code = "\n".join(cell.source for cell in LESSONS[path].cells if cell.cell_type == "code")
    assert "import semfeat as sf" in code and len(re.findall("(?m)^ *from semfeat", code)) <= 3
    assert LESSONS[path].metadata.semfeat.edition >= 2
