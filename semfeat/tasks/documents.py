"""Labelled document data: the embedded sample, real scans, and their evaluation."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from semfeat import ImageSet
from semfeat.files import bundled, data_folder
from semfeat.images.datasets import fetch_caltech101
from semfeat.images.directories import read_directory
from semfeat.tasks.masks import compute_overlaps
from semfeat.topics.splits import Fold, turns

_N_PICTURES = 600


def sample_lines() -> ImageSet:
    """Load the embedded training crops: synthetic lines, and pictures.

    Returns
    -------
    ImageSet
        The crops, labelled with the paper's five classes.

    Examples
    --------
    >>> len(set(sample_lines().labels))
    5
    """
    return read_directory(bundled("data") / "pages" / "lines")


def sample_pages() -> tuple[ImageSet, pd.DataFrame]:
    """Load the embedded pages and their ground truth.

    Returns
    -------
    pages : ImageSet
        The three pages.
    truth : DataFrame
        One row per part, with the columns page, x0, y0, x1, y1 and label.

    Examples
    --------
    >>> pages, truth = sample_pages()
    >>> len(pages), truth["page"].nunique()
    (3, 3)
    """
    directory = bundled("data") / "pages"
    return read_directory(directory / "scans"), pd.read_csv(directory / "boxes.csv")


def real_parts() -> pd.DataFrame:
    """List real crops in the paper's five classes. They do not ship with semfeat.

    The lines are read from ``documents/lines.csv`` under ``SEMFEAT_DATA``, where a group is a
    page or a writer. The pictures are from Caltech-101, as in the paper, grouped by category.

    Returns
    -------
    DataFrame
        One row per crop, with the columns path, label, source and group.

    Examples
    --------
    >>> real_parts().columns.tolist()  # doctest: +SKIP
    ['path', 'label', 'source', 'group']
    """
    csv_path = data_folder() / "documents" / "lines.csv"
    if not csv_path.exists():
        raise FileNotFoundError(f"Create {csv_path}, with the columns path, label, source, group.")
    lines = pd.read_csv(csv_path, dtype=str, keep_default_na=False)
    lines["path"] = [csv_path.parent / path for path in lines["path"]]
    photos = read_directory(fetch_caltech101())
    pictures = pd.DataFrame(
        {"path": photos.paths, "label": "picture", "source": "caltech101", "group": photos.labels}
    ).sample(frac=1, random_state=0)
    pictures = pictures[turns(pictures["group"]) < _N_PICTURES // pictures["group"].nunique()]
    return pd.concat([lines[pictures.columns], pictures], ignore_index=True)


def split_by_group(parts: pd.DataFrame, per_class: int, seed: int) -> Fold:
    """Split rows into training and test sets that share no group.

    Half of each source's groups are assigned to training, with an odd one assigned at random.
    Rows of those groups that are not sampled are unused.

    Parameters
    ----------
    parts : DataFrame
        A table with the columns label, source and group.
    per_class : int
        The number of training rows of each class.
    seed : int
        The random seed.

    Returns
    -------
    train : ndarray
        The indices of the training rows.
    test : ndarray
        The indices of the test rows.
    """
    rng = np.random.default_rng(seed)
    groups = parts.drop_duplicates("group").groupby("source")["group"]
    classes = [(parts["label"] == label).to_numpy() for label in parts["label"].unique()]
    for _ in range(100):
        halves = [rng.permutation(ids)[: (len(ids) + rng.integers(2)) // 2] for _, ids in groups]
        is_train = parts["group"].isin(np.concatenate(halves)).to_numpy()
        if all(per_class <= (rows & is_train).sum() < rows.sum() for rows in classes):
            pools = [np.flatnonzero(rows & is_train) for rows in classes]
            sampled = [rng.choice(pool, per_class, replace=False) for pool in pools]
            return np.sort(np.concatenate(sampled)), np.flatnonzero(~is_train)
    raise ValueError(
        f"No split by group leaves {per_class} training rows and a test row in every class. "
        "Reduce the number of training rows, or add groups."
    )


def match_boxes(truth: ArrayLike, predicted: ArrayLike, min_iou: float = 0.5) -> np.ndarray:
    """Match predicted boxes to true boxes one to one, by the Hungarian algorithm.

    Parameters
    ----------
    truth, predicted : array-like of shape (n_boxes, 4)
        Boxes as x0, y0, x1, y1. Their numbers may differ.
    min_iou : float, default=0.5
        The minimum intersection over union of a match.

    Returns
    -------
    ndarray of shape (len(truth),)
        The index in ``predicted`` of each true box's match, or -1.

    Examples
    --------
    >>> match_boxes([(0, 0, 10, 10), (20, 0, 30, 10)], [(21, 0, 30, 10)]).tolist()
    [-1, 0]
    """
    a, b = np.reshape(truth, (-1, 1, 4)), np.reshape(predicted, (1, -1, 4))
    intersection = compute_overlaps(a, b).clip(0).prod(axis=2)
    union = sum((box[..., 2:] - box[..., :2]).prod(axis=2) for box in (a, b)) - intersection
    is_match = intersection >= min_iou * union
    rows, columns = linear_sum_assignment(is_match * intersection / union, maximize=True)
    matches = np.full(len(a), -1)
    matches[rows] = np.where(is_match[rows, columns], columns, -1)
    return matches
