"""Fisher vectors: gradients of the log-likelihood of descriptors under a Gaussian mixture.

On a grid, the mixture models each patch's position and scale with its RootSIFT descriptor, which
replaces a spatial pyramid with fewer dimensions.
"""

import numpy as np
from scipy import special

from semfeat._utils.compilation import compile_kernel

_N_ITERATIONS = 8  # of k-means, and then of EM
_MIN_VARIANCE = 1e-4
_BATCH_SIZE = 48  # points per matrix product, which fits the CPU cache
_MAX_LOG_RATIO = 7  # a component under a thousandth as probable as the best is skipped


def gradients(
    points: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the gradients with respect to the means and standard deviations of a mixture.

    With u = (x - mean) / deviation, they are the sums of u and of (u² - 1) / √2 over the points,
    each term weighted by p(component|x) (Perronnin, Sánchez and Mensink, 2010).

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        The descriptors.
    weights : ndarray of shape (n_points,)
        The weight of each point.
    priors : ndarray of shape (n_components,)
        The mixture weights.
    means, variances : ndarray of shape (n_components, n_features)
        The parameters of the diagonal Gaussians.

    Returns
    -------
    mean_gradients : ndarray of shape (n_components, n_features)
        The sums of u.
    deviation_gradients : ndarray of shape (n_components, n_features)
        The sums of (u² - 1) / √2.

    Examples
    --------
    >>> standard_normal = np.ones(1), np.zeros((1, 1)), np.ones((1, 1))
    >>> gradients(np.array([[3.0]]), np.ones(1), *standard_normal)[0].round(3).tolist()
    [[3.0]]
    """
    s0, s1, s2 = _compute_moments(points, weights, priors, means, variances)
    mean_gradients = (s1 - s0 * means) / np.sqrt(variances)
    return mean_gradients, ((s2 - 2 * means * s1 + s0 * means**2) / variances - s0) / 2**0.5


def project_gradients(
    points: np.ndarray,
    coef: np.ndarray,
    priors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    """Compute the dot product of ``coef`` with the ``gradients`` of each point on its own.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        The descriptors.
    coef : ndarray of shape (n_components, 2 * n_features)
        The coefficients of the mean gradients, and then of the deviation gradients.
    priors : ndarray of shape (n_components,)
        The mixture weights.
    means, variances : ndarray of shape (n_components, n_features)
        The parameters of the diagonal Gaussians.

    Returns
    -------
    ndarray of shape (n_points,)
        The dot products, for points of unit weight.
    """
    terms = np.column_stack([points, points**2, np.ones(len(points), np.float32)])
    log_joint = terms @ _expand_log_density(priors, means, variances)
    log_joint[log_joint <= log_joint.max(axis=1, keepdims=True) - _MAX_LOG_RATIO] = -np.inf
    first, second = np.hsplit(coef, 2)
    first, second = first / np.sqrt(variances), second / (variances * 2**0.5)
    constant = (second * (means**2 - variances) - first * means).sum(axis=1)
    products = terms @ np.column_stack([first - 2 * means * second, second, constant]).T
    return np.vecdot(special.softmax(log_joint, axis=1), products)


def fit_mixture(sample: np.ndarray, n_axes: int, n_components: int, seed: int) -> list[np.ndarray]:
    """Fit PCA, and then a diagonal Gaussian mixture by EM from a k-means initialisation.

    Parameters
    ----------
    sample : ndarray of shape (n_samples, n_features + 3)
        Descriptors, each followed by its x, y and scale, which bypass the PCA.
    n_axes : int
        The maximum number of principal axes.
    n_components : int
        The number of Gaussians.
    seed : int
        Selects the initial means.

    Returns
    -------
    list of ndarray
        The principal axes (one per column), priors, means and variances, in float32.
    """
    descriptors, positions = sample[:, :-3], sample[:, -3:]
    centred = descriptors - descriptors.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :n_axes].copy()
    points, weights = np.hstack([descriptors @ axes, positions]), np.ones(len(sample))

    means = np.random.default_rng(seed).choice(points, n_components, len(points) < n_components)
    priors, variances = np.ones(n_components), np.full(means.shape, _MIN_VARIANCE)
    for iteration in range(2 * _N_ITERATIONS):
        s0, s1, s2 = _compute_moments(points, weights, priors, means, variances)
        s0 = s0 + np.float64(1e-6)
        means = s1 / s0
        if iteration >= _N_ITERATIONS - 1:  # with equal, narrow Gaussians, EM is k-means
            priors, variances = s0[:, 0] / s0.sum(), np.maximum(s2 / s0 - means**2, _MIN_VARIANCE)
    return [array.astype(np.float32) for array in (axes, priors, means, variances)]


def _expand_log_density(priors: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the coefficients of x, x² and 1 in each component's log joint density."""
    constant = np.log(priors) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    return np.vstack([(means / variances).T, -0.5 / variances.T, constant])


def _compute_moments(
    points: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> list[np.ndarray]:
    """Sum 1, x and x², in which the log-density is linear, weighted by p(component|x)."""
    coefficients = _expand_log_density(priors, means, variances)
    arguments = (np.ascontiguousarray(array, "f") for array in (points, weights, coefficients))
    sums, width = _accumulate_terms(*arguments), means.shape[1]
    return [sums[:, -1:], sums[:, :width], sums[:, width:-1]]


@compile_kernel
def _accumulate_terms(
    points: np.ndarray, weights: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Add each point's x, x² and 1 to the components whose posterior is not negligible."""
    real, uint, width = np.float32, np.uint64, points.shape[1]
    n_terms, n_components = coefficients.shape
    terms, sums = np.ones((_BATCH_SIZE, n_terms), real), np.zeros((n_components, n_terms), real)
    active, posteriors = np.empty(n_components, uint), np.empty(n_components, real)
    for start in range(0, len(points), _BATCH_SIZE):
        batch = points[start : start + _BATCH_SIZE]
        for n in range(len(batch)):
            for j in range(width):
                terms[n, j], terms[n, uint(width + j)] = batch[n, j], batch[n, j] * batch[n, j]
        log_joint = terms @ coefficients
        for n in range(len(batch)):
            maximum, count, total = log_joint[n, 0], uint(0), real(0)
            for k in range(n_components):
                maximum = max(maximum, log_joint[n, k])
            for k in range(n_components):
                active[count] = k
                count += uint(log_joint[n, k] > maximum - real(_MAX_LOG_RATIO))
            for i in range(count):
                posteriors[i] = np.exp(log_joint[n, active[i]] - maximum)
                total += posteriors[i]
            for i in range(count):
                weight, component = weights[start + n] * posteriors[i] / total, active[i]
                for j in range(n_terms):
                    sums[component, j] += weight * terms[n, j]
    return sums
