"""Fractional logistic regression, with small-sample inference for grouped observations."""

import numpy as np
from scipy import sparse, stats
from scipy.special import expit

_EPSILON = 1e-9  # keeps the logit of a share of 0 or 1 finite
_MAX_ITERATIONS = 100
_POOLED_DOF = 2  # the degrees of freedom that the pooled variance adds


def _compute_loss(logits: np.ndarray, y: np.ndarray) -> float:
    """Return the negative Bernoulli log-likelihood."""
    return np.logaddexp(0, logits).sum() - y @ logits


def _fit_logit(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the quasi-binomial coefficients, fitted means and Hessian, by Newton's method."""
    coefficients, y = np.zeros(design.shape[1]), np.clip(y, _EPSILON, 1 - _EPSILON)
    for _ in range(_MAX_ITERATIONS):
        means = np.clip(expit(design @ coefficients), _EPSILON, 1 - _EPSILON)
        hessian = (design.T * (means * (1 - means))) @ design
        gradient = design.T @ (y - means)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-13:
            break
        # A full step can overshoot on sparse shares, or on a covariate with outliers.
        loss = _compute_loss(design @ coefficients, y)
        while _compute_loss(design @ (coefficients + step), y) > loss + _EPSILON:
            step /= 2
        coefficients += step
    return coefficients, means, hessian


class GroupedRegression:
    """A regression of one topic's shares on a variable of interest and on covariates.

    The mean is logistic in both (Papke and Wooldridge's fractional logit). Variances are Bell and
    McCaffrey's CR2, with Satterthwaite's degrees of freedom. A few groups of skewed shares usually
    understate their own variance, so one that is below the estimate pooled over all groups is
    raised halfway to it.

    Parameters
    ----------
    predictors : ndarray of shape (n_images, n_predictors)
        The encoded variable of interest.
    covariates : ndarray of shape (n_images, n_covariates)
        The covariates, which span the intercept. With ``predictors``, they have full column rank.
    groups : ndarray of shape (n_images,)
        Each image's group index, from 0 to n_groups - 1.
    grid : ndarray of shape (n_levels, n_predictors)
        The values of ``predictors`` at which to estimate the mean.
    contrasts : ndarray of shape (n_contrasts, n_levels)
        The differences between levels to test. Each row sums to 0.
    """

    def __init__(
        self,
        predictors: np.ndarray,
        covariates: np.ndarray,
        groups: np.ndarray,
        grid: np.ndarray,
        contrasts: np.ndarray,
    ) -> None:
        self._covariates, self._grid = covariates, grid
        self._design = np.hstack([predictors, covariates])
        self._membership = sparse.csr_array((np.ones(len(groups)), (groups, range(len(groups)))))
        self._basis, triangle = np.linalg.qr(self._design)

        # CR2 multiplies a group's residuals by (I - H_gg)^(-1/2), which is I + U diag(d) U'.
        self._corrections = []
        sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
        for size in np.unique(sizes):
            rows = order[sizes[groups[order]] == size].reshape(-1, size)
            vectors, singular_values, _ = np.linalg.svd(self._basis[rows], full_matrices=False)
            eigenvalues = 1 - singular_values[..., None] ** 2
            factors = np.where(eigenvalues > _EPSILON, eigenvalues, np.inf) ** -0.5 - 1
            self._corrections.append((rows, vectors, factors))

        points = np.hstack([grid, np.tile(covariates.mean(axis=0), (len(grid), 1))])
        weights = self._basis @ np.linalg.solve(triangle.T, points.T)
        self._quantiles = stats.t.ppf(0.975, [self._compute_dof(w) for w in weights.T])
        self._contrast_weights = weights @ contrasts.T
        self._contrast_dof = [self._compute_dof(w) for w in self._contrast_weights.T]

    def estimate_means(self, y: np.ndarray) -> np.ndarray:
        """Estimate the mean share at each level, averaged over all the images' covariates.

        Parameters
        ----------
        y : ndarray of shape (n_images,)
            One topic's shares.

        Returns
        -------
        ndarray of shape (3, n_levels)
            The estimates, and the ends of their 95% Wilson intervals at the effective sample size.
        """
        coefficients, fitted, hessian = _fit_logit(self._design, y)
        slopes, offsets = np.split(coefficients, [self._grid.shape[1]])
        predictions = expit((self._grid @ slopes)[:, None] + self._covariates @ offsets)
        predictions = np.clip(predictions, _EPSILON, 1 - _EPSILON)
        means, derivatives = predictions.mean(axis=1), predictions * (1 - predictions) / len(y)
        gradients = [self._grid * derivatives.sum(axis=1)[:, None], derivatives @ self._covariates]
        weights = self._design @ np.linalg.solve(hessian, np.hstack(gradients).T)
        variances = self._compute_variances(weights, y - fitted, np.sqrt(fitted * (1 - fitted)))
        ratios = self._quantiles**2 * variances / (means * (1 - means))
        radii = np.sqrt(ratios * means * (1 - means) + ratios**2 / 4)
        bounds = (means + ratios / 2 + [-radii, radii]) / (1 + ratios)
        return np.vstack([means, bounds]).clip(0, 1)

    def compute_p_value(self, y: np.ndarray) -> float:
        """Test whether the residuals of a fit to the covariates alone differ between levels.

        Parameters
        ----------
        y : ndarray of shape (n_images,)
            One topic's shares.

        Returns
        -------
        float
            Simes's combination of the contrasts' two-sided t tests, or NaN if there are none.
        """
        errors = y - _fit_logit(self._covariates, y)[1]
        residuals = errors - self._basis @ (self._basis.T @ errors)
        variances = self._compute_variances(self._contrast_weights, residuals, np.ones(len(y)))
        statistics = np.abs(errors @ self._contrast_weights) / np.sqrt(variances + _EPSILON**2)
        p_values = 2 * stats.t.sf(statistics, self._contrast_dof)
        p_values = p_values[np.isfinite(p_values)]
        return stats.false_discovery_control(p_values).min() if len(p_values) else np.nan

    def _correct_leverage(self, values: np.ndarray) -> np.ndarray:
        """Multiply each group's ``values`` by its CR2 matrix."""
        corrected = values.copy()
        for rows, vectors, factors in self._corrections:
            corrected[rows] += (vectors @ (factors * (vectors.mT @ values[rows, None])))[..., 0]
        return corrected

    def _compute_dof(self, weights: np.ndarray) -> float:
        """Return the degrees of freedom of ``weights @ y``, or NaN if no residual bears on it."""
        corrected = self._correct_leverage(weights / np.linalg.norm(weights))
        projections = self._membership @ (self._basis * corrected[:, None])
        norms = (projections**2).sum(axis=1)
        diagonal = self._membership @ corrected**2 - norms
        off_diagonal = ((projections.T @ projections) ** 2).sum() - norms @ norms
        if diagonal.sum() < _EPSILON:
            return np.nan
        return diagonal.sum() ** 2 / (diagonal @ diagonal + off_diagonal) + _POOLED_DOF

    def _compute_variances(
        self, weights: np.ndarray, residuals: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """Return the variance of each ``weights.T @ y``, where y's deviation is like ``scales``."""
        errors = scales * self._correct_leverage(residuals / scales)
        robust = ((self._membership @ (weights * errors[:, None])) ** 2).sum(axis=0)

        # The pooled estimate assumes one dispersion, and one covariance within groups.
        dispersion = errors @ errors / (scales @ scales)
        products = [((self._membership @ v) ** 2).sum() - v @ v for v in (errors, scales)]
        covariance = np.clip(products[0] / max(products[1], _EPSILON), 0, dispersion)
        scaled = weights * scales[:, None]
        pooled = (dispersion - covariance) * (scaled**2).sum(axis=0)
        pooled += covariance * ((self._membership @ scaled) ** 2).sum(axis=0)
        return np.maximum(robust, (robust + pooled) / 2)
