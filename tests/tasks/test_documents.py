import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semfeat.tasks.documents import match_boxes, real_parts, split_by_group


def make_parts():
    rows = np.arange(240)
    return pd.DataFrame({"label": rows % 2, "source": rows // 120, "group": rows // 10})


@given(st.integers(0, 1000))
@pytest.mark.slow
def test_no_group_is_in_both_splits(seed):
    parts = make_parts()
    training, test = (parts.iloc[rows] for rows in split_by_group(parts, 20, seed))
    assert training.label.value_counts().tolist() == [20, 20]
    assert set(test.label) == {0, 1}
    assert not set(training.group) & set(test.group)


def test_infeasible_split_raises():
    with pytest.raises(ValueError, match="Reduce the number"):
        split_by_group(make_parts(), 100, 0)


def test_boxes_match_one_to_one():
    truth = [(0, 0, 10, 10), (0, 0, 10, 9), (20, 0, 30, 10), (40, 0, 50, 10)]
    predicted = [(20, 0, 30, 5), (0, 0, 10, 10), (40, 0, 50, 4)]
    assert match_boxes(truth, predicted).tolist() == [1, -1, 0, -1]
    assert match_boxes(truth, []).tolist() == [-1] * 4


def test_missing_line_list_is_named_in_error(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMFEAT_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="lines.csv"):
        real_parts()
