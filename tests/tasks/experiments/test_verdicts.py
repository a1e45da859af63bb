import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from semfeat.tasks.experiments import judge, lead


@given(st.integers(0, 1000), st.integers(3, 12), st.floats(-2, 2))
def test_verdict_matches_paired_t_test(seed, n, shift):
    a, b = np.random.default_rng(seed).normal([[shift], [0]], 1, (2, n))
    test, actual = stats.ttest_rel(a, b), judge(pd.Series(a - b))
    np.testing.assert_allclose(
        [actual["low"], actual["high"]], test.confidence_interval(), atol=1e-9
    )
    expected = "holds" if test.statistic > 0 else "does not hold"
    assert actual["verdict"] == (expected if test.pvalue < 0.05 else "cannot tell")


@pytest.mark.parametrize(
    ("differences", "allowance", "verdict"),
    [
        ([0.0, 0.0, 0.0], 0, "does not hold"),
        ([0.1 + 0.2 - 0.3] * 3, 0, "does not hold"),
        ([0.0, 0.0, 0.0], 0.01, "holds"),
        ([-0.03, -0.031, -0.029], 0.01, "does not hold"),
        ([-0.03, -0.031, -0.029], 0.05, "holds"),
        ([0.5, 0.5], 0, "cannot tell"),
        ([0.5], 0, "cannot tell"),
    ],
)
def test_verdict_for_ties_allowances_and_few_draws(differences, allowance, verdict):
    assert judge(pd.Series(differences), allowance)["verdict"] == verdict


def test_least_favourable_comparison_decides_verdict():
    scores = pd.DataFrame(
        {
            "ours": [0.80, 0.90, 0.70, 0.85],
            "weak": [0.50, 0.61, 0.40, 0.54],
            "erratic": [0.99, 0.70, 0.99, 0.90],
            "steady": [0.81, 0.911, 0.709, 0.86],
        }
    )
    differences = lead(scores, "ours")
    assert judge(differences)[["verdict", "against"]].tolist() == ["does not hold", "steady"]
    assert judge(differences[["weak", "erratic"]])["verdict"] == "cannot tell"
    assert judge(differences[["weak"]])["verdict"] == "holds"


def test_bonferroni_correction_limits_false_rejections():
    rng = np.random.default_rng(0)
    verdicts = [judge(pd.DataFrame(rng.normal(size=(5, 30))))["verdict"] for _ in range(200)]
    assert verdicts.count("does not hold") <= 12  # uncorrected intervals would give about 105


def test_unpaired_seeds_raise():
    with pytest.raises(ValueError, match="same seeds"):
        judge(pd.Series([1, 2, 3.0]) - pd.Series([1, 2, 3, 4.0]))
