"""Tests of the code defined in lesson 08: data set selection and k-means clusters."""

import ast
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pooch
import pytest

import semfeat as sf
from semfeat.files import bundled

NOTEBOOK = nbformat.read(bundled("notebooks") / "08_replication.ipynb", 4)
CELLS = [cell.source for cell in NOTEBOOK.cells if cell.cell_type == "code"]


@pytest.fixture(scope="module")
def lesson():
    """The lesson's imports and functions, with none of its experiments run."""
    node_types, namespace = ast.Import | ast.ImportFrom | ast.FunctionDef, {}
    body = [node for node in ast.parse("\n".join(CELLS)).body if isinstance(node, node_types)]
    exec(compile(ast.Module(body, []), "lesson 08", "exec"), namespace)
    return SimpleNamespace(**namespace)


def test_offline_run_reports_missing_data_and_uses_smaller_set(tmp_path, monkeypatch, capsys):
    def fail_fetch(*_, **__):
        attempts.append(tmp_path.joinpath("caltech101").mkdir())  # as a failed download leaves it
        raise ConnectionError("no network")

    def run_setup_cells(**parameters):
        namespace = {}
        exec(CELLS[0], namespace)
        exec("\n".join(CELLS[1:4]), namespace := namespace | parameters)
        assert namespace["dataset"] == "caltech-mini"
        assert namespace["scope"] == "Smaller experiment: caltech-mini, 3 draws"
        return capsys.readouterr().out

    attempts = []
    monkeypatch.setenv("SEMFEAT_DATA", str(tmp_path))
    monkeypatch.setattr(pooch.Pooch, "fetch", fail_fetch)
    output = run_setup_cells()
    assert (
        str(tmp_path) in output
        and "download = True" in output
        and "README" in output
        and not attempts
    )
    assert "Could not get Caltech-101" in run_setup_cells(download=True)
    assert run_setup_cells() == output and len(attempts) == 1


def test_comparison_text_follows_interval(lesson, capsys):
    scores = pd.DataFrame({"a": [0.8, 0.9, 0.7], "b": [0.7, 0.81, 0.59], "c": [0.9, 0.7, 0.8]})
    for method, baseline in ("ab", "ba", "ac"):
        lesson.print_comparison(scores, method, baseline, "Here")
    assert capsys.readouterr().out.splitlines() == [
        "Here: 'a' beats 'b', at +10.0 points (+7.5 to +12.5).",
        "Here: 'b' loses to 'a', at -10.0 points (-12.5 to -7.5).",
        "Here: 'a' cannot be told from 'c', at +0.0 points (-43.0 to +43.0).",
    ]


def test_composed_pages_partition_rows_and_mix_classes(lesson):
    labels, rows = np.tile(list("abc"), 30), np.arange(7, 70)
    pages = lesson.compose_pages(labels, rows, 0)
    assert sorted(np.concatenate(pages)) == rows.tolist()
    assert max(map(len, pages)) <= 20 and len(set(labels[pages[0]])) > 1


def test_cluster_spanning_two_lines_gets_majority_class(lesson):
    def locate(part):  # a line has three points at one end, and one at the other
        x = np.abs(np.array([0, 1, 2, 500]) - 500 * part[0, 0])
        regions = sf.Regions(np.column_stack([x, np.zeros(4)]), np.zeros((4, 2, 2)))
        return regions, np.full(4, part[0, 0])

    draw = SimpleNamespace(
        images=[np.full((10, 501), word) for word in (0, 1)],
        labels=np.array(["left", "right"]),
        train_words=SimpleNamespace(locate=locate, n_words_=3),
        seed=0,
    )
    (counts, labels), purity = lesson.count_cluster_words(draw, np.arange(2))
    assert dict(zip(labels, counts.tolist(), strict=True)) == {
        "left": [3, 1, 0],
        "right": [1, 3, 0],
    }
    assert purity == 0.75
