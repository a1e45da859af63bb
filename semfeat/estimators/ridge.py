"""Ridge regression: in closed form from a kernel, or by conjugate gradients from a stream.

Both minimise ``sum_i weight_i * |target_i - coef @ x_i - intercept|^2`` plus ``RIDGE_ALPHA`` times
the squares of ``coef`` and ``intercept``, so they have the same solution.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
from scipy import linalg

type Chunks = Iterator[tuple[np.ndarray, np.ndarray]]

RIDGE_ALPHA = 0.2  # for vectors of unit length
MAX_ITERATIONS = 200  # of conjugate gradients, which need under 60 on 100,000 encoded images
PRECONDITIONER_CHUNKS = 4  # more would save passes, but each would cost more time and memory


class KernelRidge:
    """Kernel ridge regression with an intercept, and its exact leave-one-group-out predictions.

    Parameters
    ----------
    kernel : ndarray of shape (n_samples, n_samples)
        The dot products of the samples.
    sample_weight : float or ndarray of shape (n_samples,), default=1
        The weight of each sample's squared error.
    groups : ndarray of shape (n_samples,), optional
        Samples with equal values are held out together.
    """

    def __init__(
        self,
        kernel: np.ndarray,
        sample_weight: float | np.ndarray = 1,
        groups: np.ndarray | None = None,
    ) -> None:
        penalties = np.full(len(kernel), RIDGE_ALPHA) / sample_weight
        self.inverse = np.linalg.inv(kernel + 1 + np.diag(penalties))
        members = pd.Series(groups).groupby(groups).indices if groups is not None else {}
        self.group_rows = [rows for rows in members.values() if len(rows) > 1]

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """Compute the dual coefficients.

        Parameters
        ----------
        targets : ndarray of shape (n_samples, n_targets)
            The values to fit.

        Returns
        -------
        ndarray of shape (n_samples, n_targets)
            A new sample's prediction is ``(its kernel row + 1) @ dual_coef``.
        """
        return self.inverse @ targets

    def predict_held_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each sample from a regression on all the other groups.

        Parameters
        ----------
        targets : ndarray of shape (n_samples, n_targets)
            The values to fit.

        Returns
        -------
        ndarray of shape (n_samples, n_targets)
            The held-out predictions.
        """
        dual_coef = self.solve(targets)
        residuals = dual_coef / self.inverse.diagonal()[:, None]
        for rows in self.group_rows:
            residuals[rows] = np.linalg.solve(self.inverse[np.ix_(rows, rows)], dual_coef[rows])
        return targets - residuals


def solve_streaming_ridge(
    read_chunks: Callable[[], Chunks], labels: np.ndarray, weights: np.ndarray, tolerance: float
) -> np.ndarray:
    """Regress centred one-hot labels by block conjugate gradients (O'Leary, 1980).

    An iteration is one pass over the samples. All the classes share one search space, so more
    classes need fewer iterations. The same regression on the first few chunks is the
    preconditioner, without which more samples would need many more iterations.

    Parameters
    ----------
    read_chunks : callable
        Starts a pass. It yields row indices and those rows' vectors, with a column of ones.
    labels : ndarray of shape (n_samples,)
        The class indices.
    weights : ndarray of shape (n_samples,)
        The weight of each sample's squared error.
    tolerance : float
        The iterations stop when the residual has fallen by this factor.

    Returns
    -------
    ndarray of shape (n_features, n_classes)
        The coefficients.
    """
    weights, classes = weights[:, None], np.arange(labels.max() + 1)
    right_side = sum(X.T @ (weights[i] * (labels[i, None] == classes)) for i, X in read_chunks())
    right_side = right_side - np.mean(right_side, axis=1, keepdims=True)
    # Weighted, or held-out rows would shape the iterates, and their scores would be biased.
    sample = (np.sqrt(weights[i]) * X for i, X in islice(read_chunks(), PRECONDITIONER_CHUNKS))
    precondition = _make_preconditioner(np.vstack([*sample]))
    coef, residual, directions = np.zeros_like(right_side), right_side, precondition(right_side)
    for _ in range(MAX_ITERATIONS):
        directions = linalg.qr(directions, mode="economic")[0]
        products = RIDGE_ALPHA * directions
        for i, X in read_chunks():
            products += ((weights[i] * (X @ directions)).T @ X).T  # faster than X.T @ ...
        inverse_curvature = np.linalg.inv(directions.T @ products)
        steps = inverse_curvature @ (directions.T @ residual)
        coef, residual = coef + directions @ steps, residual - products @ steps
        if np.linalg.norm(residual) <= tolerance * np.linalg.norm(right_side):
            break
        update = precondition(residual)
        directions = update - directions @ (inverse_curvature @ (products.T @ update))
    return coef


def _make_preconditioner(X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return multiplication by the inverse of X.T @ X / RIDGE_ALPHA + I, by Woodbury's identity."""
    inverse = np.linalg.inv(X @ X.T + RIDGE_ALPHA * np.eye(len(X)))
    return lambda values: values - X.T @ (inverse @ (X @ values)).astype(X.dtype)
