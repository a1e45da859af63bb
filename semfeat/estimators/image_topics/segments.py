"""Segments of a tile as documents, and each cell's topics within its segment."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from semfeat.estimators.image_topics.soft_words import SoftVocabulary, average_by_label
from semfeat.features.kmeans import nearest
from semfeat.features.picture import Picture
from semfeat.features.tiles import CELL_SIDE
from semfeat.topics.em import normalise
from semfeat.topics.folding import fold_in

_COMPACTNESS = 0.15  # the descriptor distance that equals a spatial distance of one segment
_SEGMENTATION_ROUNDS = 4
_PRIOR_SMOOTHING = 0.05  # added to p(z|d), so that a cell can differ from its segment
_PRIOR_EXPONENT = 0.5


class SegmentedTile(NamedTuple):
    """The cells of a tile, and the documents that they form."""

    cell_counts: np.ndarray  # (n_cells, n_words)
    segment_indices: np.ndarray  # (n_rows, n_columns): each cell's segment
    counts: np.ndarray  # (n_segments, n_words): n(d, w), with one token in each document
    descriptors: np.ndarray  # (n_segments, n_features): the means


def segment_tile(tile: np.ndarray, vocabularies: list[SoftVocabulary], side: int) -> SegmentedTile:
    """Divide a tile into segments, by k-means on its cells' descriptors and positions (SLIC).

    Parameters
    ----------
    tile : ndarray of shape (height, width, 3)
        Pixels, in whole cells.
    vocabularies : list of SoftVocabulary
        A fitted vocabulary for each source.
    side : int
        The greatest side, in cells, of the blocks from which the segments start.

    Returns
    -------
    SegmentedTile
        The cells and the segments.
    """
    picture, grid_shape = Picture(tile, None), np.array(tile.shape[:2]) // CELL_SIDE
    parts = [vocabulary.describe_cells(picture) for vocabulary in vocabularies]
    counts, descriptors = map(np.hstack, zip(*parts, strict=True))
    positions = np.indices(grid_shape).reshape(2, -1).T
    points = np.hstack([descriptors, positions * _COMPACTNESS / side], dtype=np.float32)
    block_shape = np.ceil(grid_shape / side).astype(int)
    labels = np.ravel_multi_index((positions * block_shape // grid_shape).T, block_shape)
    for _ in range(_SEGMENTATION_ROUNDS):
        labels = nearest(points, average_by_label(points, labels))
    labels = np.unique(labels).searchsorted(labels)  # a segment may have lost all its cells
    means = average_by_label(counts, labels), average_by_label(descriptors, labels)
    return SegmentedTile(counts, labels.reshape(grid_shape), *means)


def infer_cell_topics(tile: SegmentedTile, p_w_given_z: np.ndarray) -> np.ndarray:
    """Fold in each segment, and average p(z|w,d) over the words of each of its cells.

    Parameters
    ----------
    tile : SegmentedTile
        The cells and the segments.
    p_w_given_z : ndarray of shape (n_topics, n_words)
        The topics.

    Returns
    -------
    ndarray of shape (n_rows, n_columns, n_topics)
        The probability of each topic in each cell.
    """
    p_z_given_d = fold_in(sparse.csr_array(tile.counts), p_w_given_z)
    prior = ((p_z_given_d + _PRIOR_SMOOTHING) ** _PRIOR_EXPONENT).astype(np.float32)
    segments = tile.segment_indices.ravel()
    ratios = tile.cell_counts / (prior @ p_w_given_z)[segments]
    probabilities = normalise(prior[segments] * (ratios @ p_w_given_z.T))
    return probabilities.reshape(*tile.segment_indices.shape, -1)
