"""The sweep, against the same methods fitted one by one."""

import numpy as np
import pandas as pd
import pytest

import semfeat as sf
from semfeat.estimators.screening import screen_images
from semfeat.reports import run_report
from semfeat.reports.sweep import SETTINGS, choose_topic_count, run_sweep, split_for_sweep
from semfeat.tasks.paper_methods import SEMANTIC, make_method

pytestmark = pytest.mark.slow
GRID = {"n_words": [30], "n_topics": [2, 6], "threshold": [0.0, 0.6], "seeds": [0]}


@pytest.fixture(scope="module")
def screening():
    return screen_images(sf.load_images("caltech-mini")[::6])


@pytest.fixture(scope="module")
def runs(screening):
    return run_sweep(screening, *split_for_sweep(screening), GRID)


def test_each_row_matches_an_independent_fit(screening, runs):
    train, test = (screening.images[rows] for rows in split_for_sweep(screening))
    words = sf.VisualWords(n_words=[20, 10]).fit(train)
    for row in runs.itertuples():
        model = make_method(row.method, 1 if pd.isna(row.n_topics) else row.n_topics)
        if row.method == SEMANTIC:
            model["features"].set_params(n_components=row.n_topics, threshold=row.threshold)
        model.fit(words.count(train), train.labels)
        assert row.accuracy == pytest.approx(model.score(words.count(test), test.labels))
    assert len(runs) == 2 + 3 * 2 + 2 * 2


def test_selection_ignores_test_labels(screening, runs):
    best = runs.groupby("method")["training"].max()
    assert runs[runs["chosen"]].set_index("method")["training"].equals(best)
    train, test = split_for_sweep(screening)
    other = screen_images(screening.readable[:])
    other.images.labels[test] = np.roll(other.images.labels[test], 4)
    shuffled_runs = run_sweep(other, train, test, GRID)
    assert shuffled_runs.drop(columns="accuracy").equals(runs.drop(columns="accuracy"))
    assert shuffled_runs["accuracy"].mean() < runs["accuracy"].mean()


def test_report_has_a_table_and_a_chart_per_varied_setting(screening, tmp_path):
    screening.readable.to_frame()[["path", "label"]].to_csv(tmp_path / "data.csv", index=False)
    parameters = {"n_topics": "3,6", "n_words": "30", "threshold": "0,0.1", "seeds": "0,1"}
    metrics = run_report(tmp_path / "data.csv", tmp_path / "out", "sweep", parameters)
    table = pd.read_csv(tmp_path / "out" / "sweep.csv")
    assert list(table) == ["method", *SETTINGS, "seed", "training", "accuracy", "chosen"]
    best = table[table["chosen"] & (table["method"] == metrics["best"])]
    assert len(best) == 2 and metrics["accuracy"] == pytest.approx(
        best["accuracy"].mean(), abs=1e-4
    )
    assert (tmp_path / "out" / "report.html").read_text("utf-8").count("<img") == 2
    count = metrics["topics"]["n_topics"]
    assert f"Best number of topics: {count}," in metrics["summary"][-1]
    assert "edge of the grid" in metrics["summary"][-1]
    assert f"marks the chosen {count}." in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.5, 0.8, 0.6], (10, None, [])),
        ([0.5, 0.78, 0.8], (20, "largest", [10])),
        ([0.8, 0.8, 0.79], (5, "smallest", [10, 20])),
    ],
)
def test_topic_count_is_chosen_when_a_method_without_topics_wins(scores, expected):
    runs = pd.DataFrame({"method": ["SVM"] + ["pLSA+CP"] * 3, "training": [0.95, *scores]})
    runs["n_topics"] = pd.array([None, 5, 10, 20], "Int64")
    runs["chosen"] = runs.index.isin(runs.groupby("method")["training"].idxmax())
    runs = runs.assign(n_words=30, threshold=np.nan, accuracy=1 - runs["training"])
    choice = choose_topic_count(runs, np.arange(100))  # 80 of 100 has the interval 0.71 to 0.87
    assert (choice["n_topics"], choice["edge"], choice["within_noise"]) == expected


def test_sweep_needs_two_classes(screening):
    with pytest.raises(ValueError, match="needs labels"):
        split_for_sweep(screen_images(screening.readable[:4]))
