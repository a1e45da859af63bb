"""The assignments, released and marked by nbgrader itself, with the commands in the manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from semfeat.course.kernel import use_current_interpreter
from semfeat.files import bundled

Gradebook = pytest.importorskip("nbgrader.api", reason="needs the group grading").Gradebook
ASSIGNMENTS = bundled("notebooks") / "assignments"
MANUAL = (Path(__file__).parents[1] / "docs" / "instructors.md").read_text(encoding="utf-8")

# Plausible errors that pass the visible tests or change an argument: the task, a substring of its
# solution, and that substring's replacement.
MISTAKES = {
    "plsa": [
        ("e_step", "np.full(joint.shape, 1 / len(phi))", "np.zeros(joint.shape)"),
        (
            "m_step",
            "shares = counts[:, :, None] * q",
            "shares = np.multiply(counts[..., None], q, q)",
        ),
        ("lower_bound", "is_nonzero = weights > 0", "is_nonzero = q > 0"),
        ("fit", "run[2][-1]", "run[2][0]"),
        ("fold_in", "range(n_steps)", "range(1)"),
        (
            "perplexity",
            "(m * fold_in(shown, phi, n_steps) + 1 / len(phi)) / (m + 1)",
            "fold_in(shown, phi, n_steps)",
        ),
    ],
    "ablation": [
        ("without", "len(sizes)), sizes)", "len(sizes)), counts.shape[1] // len(sizes))"),
        ("draw_rows", "replace=False", "replace=True"),
        (
            "predict",
            "plsa.fit_transform(train_counts)",
            "plsa.fit(np.r_[train_counts, test_counts]).transform(train_counts)",
        ),
        (
            "run_ablation",
            "np.flatnonzero(is_train)[draw_rows(labels[is_train], per_class, seed)]",
            "draw_rows(labels, per_class, seed)",
        ),
        ("paired_interval", "ddof=1", "ddof=0"),
        ("compare", "1 - 0.05 / len(variant_names)", "0.95"),
        (
            "bootstrap_interval",
            "right_a.mean(axis=0) - right_b.mean(axis=0)",
            "right_a.mean(axis=1) - right_b.mean(axis=1)",
        ),
    ],
    "audit": [
        ("majority_accuracy", "np.unique(train_labels,", "np.unique(test_labels,"),
        ("probe", "train.std(axis=0)", "np.r_[train, test].std(axis=0)"),
        ("p_value", ">= score", "> score"),
        (
            "similarities",
            "np.maximum(flattened @ flattened.T, flattened @ mirrored.T)",
            "flattened @ flattened.T",
        ),
        (
            "link_copies",
            "connected_components(similar >= threshold, directed=False)[1]",
            "(similar >= threshold).argmax(axis=1)",
        ),
        ("leaked", "np.isin(groups, groups[~is_test])", "(np.bincount(groups)[groups] > 1)"),
        (
            "split_groups",
            "is_test.mean() >= share",
            "len(set(groups[is_test])) >= share * len(set(groups))",
        ),
    ],
}
# A correct variant, for which NumPy warns about log(0).
VALID_WITH_WARNING = (
    "log_likelihood",
    "np.log((theta @ phi)[is_nonzero])",
    "np.log(theta @ phi)[is_nonzero]",
)


def index_cells(notebook):
    return {cell.metadata.nbgrader.grade_id: cell for cell in notebook.cells}


def read_source(name):
    return nbformat.read(ASSIGNMENTS / "source" / name / f"{name}.ipynb", 4)


def run_nbgrader(course, action):
    """Run the manual's command, on all the assignments at once."""
    (command,) = re.findall(rf"(?m)^nbgrader {action} plsa[^#\n]*", MANUAL)
    arguments = command.replace("plsa", "*").split()
    subprocess.run([sys.executable, "-m", *arguments], cwd=course, check=True)


def submit_notebook(course, student, name, answers):
    """Submit the released notebook, with the cells of ``answers`` replaced."""
    notebook = nbformat.read(course / "release" / name / f"{name}.ipynb", 4)
    for key, answer in answers.items():
        index_cells(notebook)[key].source = answer
    directory = course / "submitted" / student / name
    directory.mkdir(parents=True)
    nbformat.write(notebook, directory / f"{name}.ipynb")


def make_submissions(name):
    source = index_cells(read_source(name))
    solution = {key: cell.source for key, cell in source.items() if cell.metadata.nbgrader.solution}
    # The open-ended cells earn no automatic marks, and need not run twice.
    flawed = {
        key: answer
        for key, answer in solution.items()
        if f"test_{key}" in source or source[key].cell_type == "markdown"
    }
    for task, original, replacement in MISTAKES[name] + [VALID_WITH_WARNING] * (name == "plsa"):
        assert flawed[task].count(original) == 1, task
        flawed[task] = flawed[task].replace(original, replacement)
    return {"solved": solution, "blank": {}, "flawed": flawed}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """A course directory with three autograded submissions of each assignment."""
    course = shutil.copytree(ASSIGNMENTS, tmp_path_factory.mktemp("lecturer") / "marking")
    with use_current_interpreter():
        run_nbgrader(course, "generate_assignment")
        for name in MISTAKES:
            for student, answers in make_submissions(name).items():
                submit_notebook(course, student, name, answers)
        run_nbgrader(course, "autograde")
    return course


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.slow
def test_autograder_scores_solved_blank_and_flawed_submissions(name, course):
    released = (course / "release" / name / f"{name}.ipynb").read_text(encoding="utf-8")
    assert not re.search("SOLUTION|HIDDEN TESTS|Model answer|semfeat.topics", released)
    graded_notebook = nbformat.read(course / "autograded" / "solved" / name / f"{name}.ipynb", 4)
    outputs = [output for cell in graded_notebook.cells for output in cell.get("outputs", [])]
    assert [output.evalue for output in outputs if output.output_type == "error"] == []

    scores, failed_cells = {}, {}
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}") as gradebook:
        for submission in gradebook.assignment_submissions(name):
            grades = submission.notebooks[0].grades
            # Give manually graded cells full marks, so that only tests reduce the score.
            for grade in grades:
                if grade.needs_manual_grade:
                    assert index_cells(graded_notebook)[grade.name].cell_type == "markdown"
                    grade.manual_score = grade.max_score
            gradebook.db.commit()
            scores[submission.student_id] = (
                submission.code_score,
                submission.written_score,
                submission.max_score,
            )
            failed_cells[submission.student_id] = {
                grade.name for grade in grades if not grade.score
            }
    assert scores["solved"] == (70, 30, 100) and scores["blank"] == (0, 0, 100)
    assert failed_cells["flawed"] == {f"test_{task}" for task, *_ in MISTAKES[name]}
    assert 0 < scores["flawed"][0] < 70


@pytest.mark.slow
def test_feedback_is_plain_text_and_follows_changed_mark(tmp_path):
    shutil.copy(ASSIGNMENTS / "nbgrader_config.py", tmp_path)
    source = read_source("plsa")
    test_cell = index_cells(source)["test_e_step"]
    test_cell.source = "import numpy as np\nnp.testing.assert_allclose(1, 2)"
    notebook = new_notebook(
        cells=[test_cell, new_code_cell("np.zeros(1)[1]")], metadata=source.metadata
    )
    (tmp_path / "source" / "plsa").mkdir(parents=True)
    nbformat.write(notebook, tmp_path / "source" / "plsa" / "plsa.ipynb")
    with use_current_interpreter():
        run_nbgrader(tmp_path, "generate_assignment")
        submit_notebook(tmp_path, "ada", "plsa", {})
        run_nbgrader(tmp_path, "autograde")
    for score in 0.0, 3.5:
        with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as gradebook:
            gradebook.find_grade("test_e_step", "plsa", "plsa", "ada").manual_score = score
            gradebook.db.commit()
        run_nbgrader(tmp_path, "generate_feedback")
        page = (tmp_path / "feedback" / "ada" / "plsa" / "plsa.html").read_text(encoding="utf-8")
        assert f"{score} / 7.0" in page and "IndexError" in page
        assert not re.search(r"\x1b|\[[\d;]+m", page)


@pytest.mark.parametrize("name", MISTAKES)
def test_every_task_is_checked_for_changed_arguments(name):
    for key, cell in index_cells(read_source(name)).items():
        if key.startswith("test_"):
            hidden_tests = cell.source.partition("BEGIN HIDDEN TESTS")[2]
            assert re.search(rf"call_pure\(\s*{key.removeprefix('test_')},", hidden_tests), key


@pytest.mark.parametrize("name", MISTAKES)
def test_stated_points_match_nbgrader_metadata(name):
    cells = read_source(name).cells
    assert not any(cell.get("outputs") for cell in cells)
    prompts = [cell.source for cell in cells if re.match(r"\*\*(Task|Question) \d", cell.source)]
    graded = [cell for cell in cells if cell.metadata.nbgrader.grade]
    for prompt, cell in zip(prompts, graded, strict=True):
        points = cell.metadata.nbgrader.points
        assert f"({points} points)" in prompt
        if cell.cell_type == "code":
            assert "### BEGIN HIDDEN TESTS" in cell.source
        else:
            assert sum(map(int, re.findall(r"(?m)^\| (\d+) \|", prompt))) == points
