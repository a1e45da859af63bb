"""Outlier scores of a collection's images. docs/reports.md explains the three terms."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import randomized_svd

from semfeat import ImageSearch
from semfeat._utils.arrays import normalise_l2, subsample_evenly
from semfeat._utils.parallel import iterate_chunks
from semfeat.encoders.colour_view import ColourView
from semfeat.encoders.network_view import NetworkView
from semfeat.estimators.base import CHUNK_SIZE
from semfeat.estimators.screening import Screening
from semfeat.estimators.search import PROJECTION_DIMENSION

_VIEW_WEIGHTS = {ColourView: 1.5, NetworkView: 4.0}  # other views have 1
_REFERENCE_SIZE = 600  # each image is compared with a sample of this size
_NEIGHBOUR_RANKS = slice(7, 17)  # not the nearest, which may be outliers of the same kind


def compute_outlier_scores(
    screening: Screening, search: ImageSearch, probabilities: ArrayLike, probability_weight: float
) -> np.ndarray:
    """Sum the standardised neighbour distance, prediction uncertainty and principal-axis leverage.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    search : ImageSearch
        An index of the readable images.
    probabilities : array-like of shape (n_readable,)
        Probability of each image's predicted class or cluster.
    probability_weight : float
        Weight of the uncertainty term.

    Returns
    -------
    ndarray of shape (n_readable,)
        About 0 for a typical image, and higher for an outlier.
    """
    images, is_original = screening.readable, screening.copy_of.isna().to_numpy()
    views = search.encoder_.views_
    boundaries = np.cumsum([view.width for view in views])[:-1]

    def encode_rows(rows: np.ndarray) -> np.ndarray:
        parts = zip(
            views, np.hsplit(search.encoder_.vectors(images[rows]), boundaries), strict=True
        )
        weighted = [(_VIEW_WEIGHTS.get(type(view), 1) ** 0.5, part) for view, part in parts]
        # An empty view gets its own axis, so grey images are outliers only if they are rare.
        indicators = [0.5 * weight * ~part.any(axis=1, keepdims=True) for weight, part in weighted]
        directions = [weight * normalise_l2(part) for weight, part in weighted]
        return np.hstack(directions + indicators, dtype="f")

    reference = encode_rows(subsample_evenly(np.flatnonzero(is_original), _REFERENCE_SIZE))
    ranks = (
        _NEIGHBOUR_RANKS
        if len(reference) > 2 * _NEIGHBOUR_RANKS.stop
        else slice(len(reference) // 2, None)
    )
    parts = iterate_chunks(np.arange(len(images)), CHUNK_SIZE)
    distances = [np.sort(-encode_rows(rows) @ reference.T)[:, ranks].mean(axis=1) for rows in parts]
    score = _standardise(np.concatenate(distances))
    score += probability_weight * _standardise(-np.asarray(probabilities, float))
    if not any(isinstance(view, NetworkView) for view in views):
        # Outliers of one kind tend to dominate one of the collection's principal axes.
        index = search.index_[:, :PROJECTION_DIMENSION].astype("f")
        _, singular_values, axes = randomized_svd(index[is_original], 8, random_state=0)
        score += _standardise(np.linalg.norm(index @ axes.T / (singular_values + 1e-3), axis=1)) / 2
    return score


def _standardise(values: np.ndarray) -> np.ndarray:
    """Return the deviations from the median, in standard deviations."""
    return (values - np.median(values)) / (values.std() + 1e-3)
