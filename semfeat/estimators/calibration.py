"""Temperature scaling of held-out scores (Guo et al., 2017), with a correction for class sizes."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# The normal prior of the inverse temperature, in units of the wrong classes' score deviation. The
# class size coefficient has the same deviation, and a mean of 0.
PRIOR_MEAN, PRIOR_DEVIATION = 0.8, 3.0
# The pseudo-count of errors, since n correct predictions do not prove that there are none.
LABEL_SMOOTHING = 0.3
# A class's weight in the loss is its size to this power. With 1, a mixed class of 600 images costs
# four classes of ten 0.06 of mean class accuracy.
CLASS_SIZE_POWER = 0.75
# A class of one sample has no held-out score, so its bias is this times the log of the mean size.
SINGLETON_BIAS = 0.1


class Calibration(NamedTuple):
    """The parameters of ``softmax(inverse_temperature * (scores + bias))``, and their log loss."""

    inverse_temperature: float
    bias: np.ndarray
    loss: float


def fit_calibration(
    scores: np.ndarray, labels: np.ndarray, groups: np.ndarray, rows: np.ndarray | None = None
) -> Calibration:
    """Find the temperature and bias under which held-out scores best predict the labels.

    With more dimensions than samples, ridge regression favours a large class whatever the sample
    weights. So the bias falls with the logarithm of the class's size.

    Parameters
    ----------
    scores : ndarray of shape (n_scored, n_classes)
        The held-out scores.
    labels, groups : ndarray of shape (n_samples,)
        The class index and the group index of each training sample.
    rows : ndarray of shape (n_samples,), optional
        The mask of the samples that were scored. By default, all of them.

    Returns
    -------
    Calibration
        The maximum a posteriori estimate.
    """
    sizes = np.bincount(labels)
    # A group counts once. A class's only group cannot be predicted, so it does not count.
    group_counts = np.bincount(np.unique([labels, groups], axis=1)[0])
    class_weights = (group_counts > 1) * sizes ** (CLASS_SIZE_POWER - 1)
    class_weights *= len(labels) / np.sum(sizes**CLASS_SIZE_POWER)
    weights = class_weights[labels] / np.bincount(groups)[groups]
    if rows is not None:
        weights, labels = weights[rows], labels[rows]
    targets = labels[:, None] == np.arange(len(sizes))
    deviation = np.hypot(scores[~targets].std() if len(sizes) > 1 else 1, 1e-3)
    smoothing = LABEL_SMOOTHING / (weights.sum() + 2)
    targets = (1 - smoothing) * targets + smoothing / len(sizes)
    terms = scores / deviation, np.log(sizes / sizes.min())

    def compute_loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(factors[0] * terms[0] + factors[1] * terms[1], axis=1)
        errors = weights[:, None] * (np.exp(log_p) - targets)
        z_scores = (factors - [PRIOR_MEAN, 0]) / PRIOR_DEVIATION
        gradient = [np.sum(errors * term) for term in terms] + z_scores / PRIOR_DEVIATION
        return z_scores @ z_scores / 2 - weights @ np.vecdot(targets, log_p), gradient

    # The inverse temperature stays positive, so that it keeps the order of the classes.
    result = optimize.minimize(compute_loss, [1, 0], jac=True, bounds=[(0.05, None), (None, 0)])
    bias = result.x[1] * terms[1] * deviation / result.x[0]
    bias += SINGLETON_BIAS * np.log(sizes.mean()) * (sizes == 1)
    # The final model has one more group of each class than the held-out ones had.
    inverse_temperature = result.x[0] / deviation * (1 + 0.5 / group_counts.mean())
    return Calibration(float(inverse_temperature), bias, result.fun)
