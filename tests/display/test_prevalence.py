import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from semfeat import estimate_prevalence, plot_prevalence
from semfeat.display.style import encode_figure

SHARES = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1], 12), columns=["$\\sky{$", "空"])


def estimate_table(values):
    return estimate_prevalence(SHARES, pd.DataFrame({"x": values}), "x")


@pytest.mark.slow
def test_levels_show_estimates_intervals_and_counts():
    table = estimate_table(["$\\a{$"] * 5 + ["b"] * 4 + ["c"] + [""] * 2)
    figure = plot_prevalence(table)
    intervals, points = figure.axes[0].collections
    assert_allclose(points.get_offsets()[:, 0], table.estimate[:3])
    assert_allclose(intervals.get_segments()[1][:, 0], table.loc[1, ["low", "high"]].tolist())
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()][1:] == ["b (4)", "c (1)"]
    assert figure.get_suptitle().endswith("missing values: 2")
    assert encode_figure(figure)[0] == "png"  # unescaped names would fail as TeX


@pytest.mark.parametrize("template", ["19{:02}", "1942-{:02}-01"])
def test_trend_of_selected_topic_is_a_curve(template):
    table = estimate_table([template.format(month) for month in range(1, 13)]).query(
        "topic == '空'"
    )
    (ax,) = plot_prevalence(table).axes
    assert_allclose(ax.lines[0].get_ydata(), table.estimate)
    assert encode_figure(ax.figure)[0] == "png"


def test_empty_selection_is_rejected():
    with pytest.raises(ValueError, match="no rows"):
        plot_prevalence(estimate_table(range(12)).query("p_adjusted < 0"))
