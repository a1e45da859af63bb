import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from semfeat.cli import main
from semfeat.course.handout import copy_course
from semfeat.files import bundled

STUB = "def multiply(a, b): ...  # two numbers\n\n\ncheck(multiply(6, 7), 42)"
ANSWER = "def multiply(a, b):\n    return 6 * 7"


@pytest.mark.slow
def test_second_copy_restores_missing_files_and_preserves_edits(tmp_path):
    copied, existing = copy_course(tmp_path)
    assert tmp_path / "00_tour.ipynb" in copied and not existing
    edited, removed = copied[:2]
    edited.write_text("my notes")
    removed.unlink()
    assert copy_course(tmp_path)[0] == [removed]
    assert edited.read_text() == "my notes"


@pytest.mark.slow
def test_no_solutions_removes_only_solution_cells(tmp_path):
    assert main(["lab", str(tmp_path), "--no-launch", "--no-solutions"]) == 0
    for lesson in bundled("notebooks").glob("*.ipynb"):
        original, handout = (nbformat.read(p, 4).cells for p in (lesson, tmp_path / lesson.name))
        for cell in original:
            cell.source = re.sub(r"\]\(\.\./(docs|data)/", r"](\1/", cell.source)
        assert handout == [c for c in original if "<summary>Solution" not in c.source]
    assert not list(tmp_path.glob("assignments*"))


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A minimal clone as the working directory, with a JupyterLab stub that saves an answer."""
    exercise = new_code_cell(STUB, metadata={"tags": ["exercise"]})
    solution = new_markdown_cell(f"```python\n{ANSWER}\n```", metadata={"tags": ["solution"]})
    files = {
        "notebooks/00_tour.ipynb": [
            new_markdown_cell("[a](../docs/a.md#z) [b](../data/b.md)"),
            exercise,
            solution,
        ],
        "notebooks/reports/r.ipynb": [new_markdown_cell("[a](../../docs/a.md)")],
    }
    texts = {name: nbformat.writes(new_notebook(cells=cells)) for name, cells in files.items()}
    texts |= {
        "docs/a.md": "[tour](../notebooks/00_tour.ipynb) [b](../data/b.md)",
        "data/b.md": "猫",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("semfeat.course.handout.bundled", tmp_path.joinpath)
    monkeypatch.setattr(
        "semfeat.course.handout.open_lab", lambda directory, _: save_answer(directory)
    )
    return tmp_path


def save_answer(directory, source=ANSWER, extra_source=""):
    tour = nbformat.read(directory / "00_tour.ipynb", 4)
    tour.cells[1].source = source
    tour.cells.append(new_code_cell(extra_source))
    nbformat.write(tour, directory / "00_tour.ipynb")


def test_student_edits_change_neither_clone_nor_handout(clone):
    original = Path("notebooks/00_tour.ipynb").read_bytes()
    assert main(["lab"]) == main(["lab", "handout", "--no-launch", "--no-solutions"]) == 0
    assert b"6 * 7" in Path("semfeat-course/00_tour.ipynb").read_bytes()
    assert b"6 * 7" not in Path("handout/00_tour.ipynb").read_bytes()
    assert main(["lab", "notebooks"]) == 1
    assert Path("notebooks/00_tour.ipynb").read_bytes() == original


@pytest.mark.parametrize(
    ("source", "extra_source"),
    [
        (ANSWER, ""),
        ("def multiply(a, b):\n    ...\n\n    return a * b", ""),
        ("def multiply(a, b):\n    return a[..., None] * b", ""),
        ("multiply = lambda a, b: a * b", ""),
        (f"{STUB}\n{ANSWER}", ""),
        (STUB, ANSWER),
    ],
)
def test_originals_with_answers_and_no_outputs_are_rejected(source, extra_source, clone, capsys):
    save_answer(clone / "notebooks", source, extra_source)
    assert main(["lab", "handout", "--no-launch", "--no-solutions"]) == 1
    assert "00_tour.ipynb was saved with answers" in capsys.readouterr().err
    assert not Path("handout").exists()


def test_relative_links_stay_inside_copy(clone):
    copy_course(Path("course"))
    links = {
        "00_tour.ipynb": "[a](docs/a.md#z) [b](data/b.md)",
        "reports/r.ipynb": "[a](../docs/a.md)",
        "docs/a.md": "[tour](../00_tour.ipynb) [b](../data/b.md)",
        "data/b.md": "猫",
    }
    for name, text in links.items():
        assert text in Path("course", name).read_text(encoding="utf-8")
    Path("course/docs/a.md").write_text("my notes")
    copy_course(Path("course"))
    assert Path("course/docs/a.md").read_text() == "my notes"


@pytest.mark.slow
def test_existing_solutions_are_rejected_with_no_solutions(tmp_path):
    copy_course(tmp_path)
    with pytest.raises(FileExistsError, match="with solutions"):
        copy_course(tmp_path, solutions=False)


@pytest.mark.slow
def test_older_edition_is_reported(tmp_path, capsys):
    copy_course(tmp_path)
    (tmp_path / "01_regions.ipynb").write_text("my notes")
    assert main(["lab", str(tmp_path), "--no-launch"]) == 0 and not capsys.readouterr().err
    tour = nbformat.read(tmp_path / "00_tour.ipynb", 4)
    del tour.metadata.semfeat["edition"]
    nbformat.write(tour, tmp_path / "00_tour.ipynb")
    main(["lab", str(tmp_path), "--no-launch"])
    stderr = capsys.readouterr().err
    assert "older edition" in stderr and f'semfeat lab "{tmp_path / "new"}"' in stderr
    assert nbformat.read(tmp_path / "00_tour.ipynb", 4) == tour


@pytest.mark.slow
def test_edition_2_reports_are_outdated_and_lessons_are_not(tmp_path, capsys):
    for path in copy_course(tmp_path)[0]:
        notebook = nbformat.read(path, 4)
        notebook.metadata.semfeat.edition = 2
        nbformat.write(notebook, path)
    assert main(["lab", str(tmp_path), "--no-launch"]) == 0
    names = re.findall(r"(\w+)\.ipynb", capsys.readouterr().err)
    assert names == ["collection", "pages", "sweep", "topics"]


@pytest.mark.parametrize(
    ("command_line", "directory", "options"),
    [
        ("--browser firefox", "semfeat-course", "--browser firefox"),
        ("--browser firefox course", "course", "--browser firefox"),
        ("course --browser firefox", "course", "--browser firefox"),
        ("--no-browser course --ip ::1", "course", "--no-browser --ip ::1"),
        ("--browser=firefox course", "course", "--browser=firefox"),
        ("--ServerApp.base_url x -y course", "course", "--ServerApp.base_url x -y"),
        ("--port-retries 0 --port 9 course", "course", "--port-retries 0 --port 9"),
        ("--core-mode -- course", "course", "--core-mode"),
    ],
)
def test_option_value_is_not_parsed_as_directory(
    command_line, directory, options, tmp_path, monkeypatch
):
    arguments = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("semfeat.course.handout.copy_course", lambda *_: ([], []))
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", arguments.extend)
    assert main(["lab", *command_line.split()]) == 0
    assert arguments[0] == f"--ServerApp.root_dir={Path(directory).resolve()}"
    assert arguments[2:] == options.split()


@pytest.mark.parametrize("command_line", ["one two --no-launch", "one --no-launch --no-solution5"])
def test_extra_arguments_are_rejected_before_copying(command_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["lab", *command_line.split()])
    assert not list(tmp_path.iterdir())
