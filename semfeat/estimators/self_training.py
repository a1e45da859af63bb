"""Self-training: soft labels for unlabelled samples, refined by held-out predictions."""

import numpy as np
from scipy import special

from semfeat._utils.arrays import normalise_l2
from semfeat.estimators.graph import NEIGHBOUR_COUNT, build_knn_graph, normalise_adjacency
from semfeat.estimators.ridge import KernelRidge

INVERSE_TEMPERATURES = [3] * 6  # one for each round of relabelling
SPREADING_ALPHA = 0.9  # the share of a label that passes along each edge of the graph
# Self-training has no weight below these ratios of class cosine and of density, and full weight at
# this margin above both.
MIN_RATIOS, FULL_WEIGHT_MARGIN = (0.775, 0.8), 0.1


def compute_soft_labels(scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Convert scores to class probabilities, so that a later round can settle a near tie.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_classes)
        The scores, at any scale.
    inverse_temperature : float
        The factor on the standardised scores.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        Each row sums to one.
    """
    return special.softmax(inverse_temperature * scores / (scores.std() + 1e-9), axis=1)


def balance_targets(soft_labels: np.ndarray) -> np.ndarray:
    """Centre soft labels, and scale down the large classes, which would absorb the others.

    Parameters
    ----------
    soft_labels : ndarray of shape (n_samples, n_classes)
        Each row sums to one.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        The regression targets.
    """
    p_c = soft_labels.mean(axis=0)
    return (soft_labels - p_c) / np.sqrt(np.maximum(len(p_c) * p_c, 1))


def run_self_training(
    kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Infer the classes of the unlabelled samples, and fit a regression to all the samples.

    Parameters
    ----------
    kernel : ndarray of shape (n_samples, n_samples)
        The cosines of the samples.
    labels : ndarray of shape (n_samples,)
        The class indices, with -1 for an unlabelled sample.
    groups : ndarray of shape (n_samples,)
        Samples with equal values are held out together.
    scores : ndarray of shape (n_samples, n_classes)
        The predictions of a regression on the labelled samples alone.

    Returns
    -------
    dual_coef : ndarray of shape (n_samples, n_classes)
        The dual coefficients of the regression.
    scores : ndarray of shape (n_samples, n_classes)
        Its held-out predictions.
    weight : float
        Its share of the final model: 0 if the unlabelled samples are of other classes.
    """
    regression, labelled = KernelRidge(kernel, groups=groups), labels >= 0
    one_hot = labels[:, None] == np.arange(scores.shape[1])
    # With two labels a class, label spreading follows backgrounds, and loses 0.13 on "clutter".
    if len(set(groups[labelled])) < 2 * scores.shape[1]:
        scores = _spread_labels(kernel, one_hot)
    for inverse_temperature in INVERSE_TEMPERATURES:
        soft_labels = compute_soft_labels(scores, inverse_temperature)
        soft_labels[labelled] = one_hot[labelled]
        targets = balance_targets(soft_labels)
        scores = regression.predict_held_out(targets)
    # Fitting the inferred labels themselves would make the probabilities overconfident.
    targets[~labelled] = scores[~labelled]

    def compute_ratio(values: np.ndarray) -> float:
        # Each class's mean over its labelled samples, divided by that over its inferred members.
        labelled_mean, inferred_mean = (
            np.sum(values[rows] * soft_labels[rows], axis=0) / soft_labels[rows].sum(axis=0)
            for rows in (labelled, ~labelled)
        )
        return np.clip(labelled_mean / inferred_mean.clip(1e-6), 0, 1).mean()

    # Relabelling fills every class, with foreign samples if there are no others. A class's labelled
    # samples are then further than its inferred members from the class, or from their neighbours.
    cosines = np.where(groups[:, None] == groups[~labelled], 0, kernel[:, ~labelled])
    class_cosines = cosines @ soft_labels[~labelled]
    densities = np.sort(cosines)[:, -NEIGHBOUR_COUNT:].mean(axis=1, keepdims=True)
    # About the mean of a representative collection, different classes have negative cosines.
    is_cross_class = labels[labelled, None] != labels[labelled]
    offset = kernel[np.ix_(labelled, labelled)][is_cross_class].mean()
    offset /= 2 * max(densities[~labelled].mean(), 1e-6)
    ratios = np.array([compute_ratio(class_cosines) - offset, compute_ratio(densities)])
    weight = float(np.interp(min(ratios - MIN_RATIOS), [0, FULL_WEIGHT_MARGIN], [0, 1]))
    return regression.solve(targets), scores, weight


def _spread_labels(kernel: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """Propagate the labels over the nearest-neighbour graph (Zhou et al., 2004)."""
    transitions = SPREADING_ALPHA * normalise_adjacency(build_knn_graph(kernel))
    scores = np.linalg.solve(np.eye(len(kernel)) - transitions, one_hot / one_hot.sum(axis=0))
    return normalise_l2(scores - scores.mean(axis=1, keepdims=True))
