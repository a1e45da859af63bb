import numpy as np
import pandas as pd

from semfeat.display.charts import plot_bars, plot_confusion, plot_curves
from semfeat.display.style import encode_figure, subplots


def test_confusion_skips_unlabelled_and_keeps_unpredicted_class():
    figure = plot_confusion(["a", "a", "b", r"$\x$", None], ["a", "b", "b", "a", "b"])
    shares = figure.axes[0].images[0].get_array()
    np.testing.assert_array_equal(shares, [[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]])
    encode_figure(figure)  # mathtext would raise on the unescaped name


def test_confusion_accepts_integer_topics():
    ax = plot_confusion(["a", "b", "b"], [2, 0, 10], xlabel="topic").axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "2", "10"]


def test_bars_use_given_axes_and_order():
    figure, (_, ax) = subplots(1, 2)
    assert plot_bars({"b": 0.5, r"$\x$": 0.25}, "accuracy", errors=[0.1, 0], ax=ax) is figure
    assert [bar.get_width() for bar in ax.patches] == [0.5, 0.25]
    encode_figure(figure)


def test_curves_have_distinct_markers():
    table = pd.DataFrame({"a": [3, 2, 1], r"$\nonsense$": [1, 2, 4]}, index=[1, 2, 16])
    figure = plot_curves(table, "Z", "score", log=True, mark=2)
    encode_figure(figure)
    (ax,) = figure.axes
    first, second, mark = ax.lines
    assert second.get_xydata().tolist() == [[1, 1], [2, 2], [16, 4]]
    assert first.get_marker() != second.get_marker()
    assert list(mark.get_xdata()) == [2, 2]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "2", "16"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Z", "score")
