import numpy as np
import pandas as pd
import pytest

from semfeat.course import experiment_figures
from semfeat.display.style import encode_figure
from semfeat.tasks.experiments import judge, lead


def make_scores(*levels, names=None):
    columns = pd.MultiIndex.from_product(levels, names=names)
    rates = np.linspace(0.2, 0.8, len(columns))
    return pd.DataFrame([rates - 0.1, rates, rates + 0.1], columns=columns)


def test_spread_table_has_published_value_mean_and_std():
    scores = pd.DataFrame({"a": [0.8, 0.9, 1.0], "b": [0.5] * 3})
    table = experiment_figures.spread_table(
        {"ours": scores, "once": scores[:1]}, "a run", pd.Series({"a": 0.79}), digits=2
    )
    assert table.columns.name == "a run"
    assert table.to_numpy().tolist() == [
        ["0.79", "0.90 ± 0.10", "0.80"],
        ["", "0.50 ± 0.00", "0.50"],
    ]


def test_verdict_table_names_hardest_case():
    verdict = judge(lead(make_scores([0.03, 0.05], [10, 30]), (0.03, 10)))
    row = experiment_figures.verdict_table({"best": verdict}, "a run").loc["best"]
    assert row.index.name == "a run"
    assert row.tolist() == ["does not hold", "-0.600", "-0.600 to -0.600", "0.05, 30"]


@pytest.mark.parametrize(
    ("differences", "allowance", "expected"),
    [
        ([0.9, -0.5, 0.1], 0, "-1.000 to +1.000"),
        ([0.1, 0.2], 0, "-1.000 to +1.000"),
        ([0.0002] * 3, 0, "+0.0002 to +0.0002"),
        ([-0.00004] * 3, 0, "-0.00004 to -0.00004"),
        ([-0.0098] * 3, 0.01, "-0.0098 to -0.0098"),
        ([-0.01] * 3, 0.01, "-0.010 to -0.010"),
    ],
)
def test_interval_is_clipped_and_shows_reason_for_verdict(differences, allowance, expected):
    verdict = judge(pd.Series(differences), allowance)
    row = experiment_figures.verdict_table({"claim": verdict}, "a run").loc["claim"]
    assert row["interval"] == expected
    assert float(row.get("must exceed", 0)) == -allowance


def test_table_cells_have_their_values_and_names_are_escaped():
    scores = make_scores(["Zebra", r"$\ant$"], [9, 1])
    figure = experiment_figures.plot_tables(
        {"published": scores.mean(), "ours": scores}, "a run", "k", "class"
    )
    encode_figure(figure)  # mathtext would fail on the class name
    assert figure.get_suptitle() == "a run"
    published, ours = ({t.get_position(): t.get_text() for t in ax.texts} for ax in figure.axes)
    assert published == {(0, 0): "0.80", (1, 0): "0.60", (0, 1): "0.40", (1, 1): "0.20"}
    assert ours[1, 1] == "0.20\n±0.10"


def test_few_labels_has_curve_and_band_per_method():
    names = ["procedure", "method", "labels"]
    scores = make_scores(["(i)", "(ii)"], ["CP", "kNN"], [1, 5, 20], names=names)
    second = experiment_figures.plot_few_labels(scores).axes[1]
    np.testing.assert_allclose(second.get_lines()[1].get_ydata(), scores["(ii)"]["kNN"].mean())
    assert len(second.collections) == 2


def test_published_tables_match_published_averages():
    for table, name in [
        (experiment_figures.published("table_2"), "words"),
        (experiment_figures.published("table_3"), "semantic"),
    ]:
        diagonal = [rate for (true, predicted), rate in table.items() if true == predicted]
        assert np.mean(diagonal) == pytest.approx(
            experiment_figures.published("grouping")[name], abs=0.0051
        )
    by_k = experiment_figures.published("table_4").groupby(level=1).mean()
    np.testing.assert_allclose(by_k, experiment_figures.published("neighbours"), atol=1e-4)
    assert experiment_figures.published("table_1").idxmax() == (0.05, 30)
    assert experiment_figures.published("table_1").mean() == pytest.approx(0.69, abs=0.005)
