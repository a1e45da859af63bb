"""The two ridge solvers and the calibration, against independent results."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from semfeat._utils.arrays import normalise_l2
from semfeat.estimators import ridge
from semfeat.estimators.calibration import fit_calibration


@given(st.lists(st.integers(0, 5), min_size=12, max_size=12).filter(lambda g: len(set(g)) > 1))
def test_held_out_predictions_equal_refitting_without_each_group(groups):
    rng, groups = np.random.default_rng(0), np.array(groups)
    X, targets, weights = rng.normal(size=(12, 30)), rng.normal(size=(12, 3)), rng.random(12) + 0.1
    predictions = ridge.KernelRidge(X @ X.T, weights, groups).predict_held_out(targets)
    X = np.column_stack([X, np.ones(12)])
    for test in (groups == group for group in set(groups)):
        model = Ridge(ridge.RIDGE_ALPHA, fit_intercept=False)
        model.fit(X[~test], targets[~test], weights[~test])
        np.testing.assert_allclose(predictions[test], model.predict(X[test]), atol=1e-8)


@given(st.integers(1, 80), st.integers(1, 12), st.integers(1, 5))
def test_streaming_solver_equals_scikit_learn_ridge(feature_count, class_count, chunk_count):
    rng, labels = np.random.default_rng(0), np.arange(40) % class_count
    X, weights = rng.normal(size=(40, feature_count)) / feature_count**0.5, rng.random(40)
    chunks = np.array_split(np.arange(40), chunk_count)
    coef = ridge.solve_streaming_ridge(lambda: ((i, X[i]) for i in chunks), labels, weights, 1e-3)
    expected = Ridge(ridge.RIDGE_ALPHA, fit_intercept=False)
    expected.fit(X, np.eye(class_count)[labels] - 1 / class_count, weights)
    np.testing.assert_allclose(coef, np.atleast_2d(expected.coef_).T, atol=5e-3)


def test_preconditioner_halves_pass_count(monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(4000) % 3
    X = normalise_l2(rng.normal(size=(4000, 500)) / np.arange(1, 501) ** 0.7)

    def solve_ridge():
        read_chunks = Mock(
            side_effect=lambda: ((i, X[i]) for i in np.arange(4000).reshape(-1, 200))
        )
        coef = ridge.solve_streaming_ridge(read_chunks, labels, np.ones(4000), 1e-4)
        return coef, read_chunks.call_count

    coef, pass_count = solve_ridge()
    monkeypatch.setattr(ridge, "_make_preconditioner", lambda X: np.copy)
    expected, unpreconditioned_pass_count = solve_ridge()
    np.testing.assert_allclose(coef, expected, atol=5e-3)
    assert pass_count < unpreconditioned_pass_count / 2


def test_calibration_recovers_inverse_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    labels = (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    calibration = fit_calibration(scores, labels, np.arange(5000))
    assert calibration.inverse_temperature == pytest.approx(2, rel=0.1)
    assert np.abs(calibration.bias).max() < 0.05
