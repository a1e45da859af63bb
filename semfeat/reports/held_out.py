"""The collection report's folds, and the estimators that are fitted to them and to the whole."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from semfeat import ImageClassifier, ImageClustering, ImageEncoder, ImageSearch
from semfeat._utils.progress import track_progress
from semfeat.encoders.encoder import MAX_SAMPLE_IMAGES, precompute_vectors
from semfeat.estimators.base import predict_top_class
from semfeat.estimators.screening import Screening
from semfeat.reports.outliers import compute_outlier_scores
from semfeat.reports.steps import run_cached_step
from semfeat.topics.splits import fair_folds, is_labelled

RECIPE = "ImageClassifier"  # its name among the compared methods
_COLUMNS = ["fold", "predicted", "probability", "label_probability", "unusual", "cluster"]
_EXPLAINED_COUNT = 3  # mistakes

type Folds = list[tuple[np.ndarray, np.ndarray]]


class FoldPlan(NamedTuple):
    """The folds in which each labelled image is held out once.

    Parameters
    ----------
    split : {"test", "val", None}
        The given split that is scored, or None for cross-validation.
    folds : list of (ndarray, ndarray)
        Training and test rows of each fold.
    n_scored : int
        Number of leading folds that are scored. The others only predict a given split's training
        set.
    """

    split: str | None
    folds: Folds
    n_scored: int


def plan_folds(screening: Screening, n_folds: int) -> FoldPlan | None:
    """Divide the labelled images into folds of whole groups, following any given split.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    n_folds : int
        Number of cross-validation folds.

    Returns
    -------
    FoldPlan or None
        None if there are fewer than two classes, or all the labelled images are copies of one.
    """
    pending, splits = screening.images.labels.astype(object), screening.images.splits
    labelled, rounds, seed = is_labelled(pending), [], screening.words.random_state
    if len(set(pending[labelled])) < 2 or len(set(screening.copies[labelled])) < 2:
        return None
    # A single group is predicted across its copies, and is not scored.
    groups = screening.groups if len(set(screening.groups[labelled])) > 1 else screening.copies
    while len(rows := np.flatnonzero(is_labelled(pending))):
        if len(set(groups[rows])) > 1:
            rounds.append(fair_folds(pending, splits, groups, n_folds, seed))
        else:  # a training set that is one group can only be predicted from the test set
            rounds.append([(np.flatnonzero(groups != groups[rows[0]]), rows)])
        pending[np.concatenate([test for _, test in rounds[-1]])] = None
    split = splits[rounds[0][0][1][0]] if len(rounds[0]) == 1 else None
    return FoldPlan(split, [fold for folds in rounds for fold in folds], len(rounds[0]))


def fit_estimators(
    screening: Screening, encoder: ImageEncoder, plan: FoldPlan | None, n_clusters: int | None
) -> tuple[ImageClassifier | ImageClustering, ImageSearch, pd.DataFrame, list[ImageClassifier]]:
    """Fit a clustering, a search index, and any classifier with its held-out predictions.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    encoder : ImageEncoder
        Unfitted. It also gives the seed and the number of threads.
    plan : FoldPlan or None
        The folds, or None for clustering.
    n_clusters : int or None
        Number of clusters, or None to estimate it.

    Returns
    -------
    model : ImageClassifier or ImageClustering
        Fitted to the whole collection.
    search : ImageSearch
        An index of the readable images.
    predictions : DataFrame
        ``fold``, ``predicted``, ``probability``, ``label_probability``, ``unusual`` and
        ``cluster``, indexed by the path of each readable image.
    mistake_models : list of ImageClassifier
        The fold's model that made each of the first three mistakes of ``list_mistakes``.
    """
    images, readable = screening.images, screening.readable
    common: dict = {"random_state": encoder.random_state, "n_jobs": encoder.n_jobs}

    def fit_all() -> tuple:
        rows = pd.DataFrame(None, readable.paths, _COLUMNS, object)
        fold_models: dict[int, ImageClassifier] = {}
        mistake_folds: list[int] = []
        if plan:
            encoders = _fit_encoders(screening, plan.folds, encoder)
            folds = [*plan.folds, (np.arange(len(images)), np.arange(0))]  # the last is saved
            for index, (train, test) in enumerate(track_progress(folds, len(folds))):
                model = ImageClassifier(encoder=encoders[index], **common)
                model.fit(images[train], images.labels[train], screening.groups[train])
                p, paths = model.predict_proba(images[test]), images[test].paths
                rows.loc[paths, "fold"], rows.loc[paths, "probability"] = index, p.max(axis=1)
                rows.loc[paths, "predicted"] = model.classes_[p.argmax(axis=1)]
                is_label = images.labels[test, None] == model.classes_
                rows.loc[paths, "label_probability"] = np.sum(p * is_label, axis=1)
                mistakes = list_mistakes(rows.assign(label=readable.labels), plan)
                mistake_folds, fold_models[index] = [*mistakes["fold"][:_EXPLAINED_COUNT]], model
                fold_models = {fold: fold_models[fold] for fold in mistake_folds}
            clustering = ImageClustering(encoder=encoders[-1], **common).fit(images)
        else:
            model = clustering = ImageClustering(n_clusters, encoder=encoder, **common).fit(images)
        if len(remaining := rows.index[rows["predicted"].isna()]):
            classes, probabilities = predict_top_class(model, remaining)
            rows.loc[remaining, "predicted"] = classes
            rows.loc[remaining, "probability"] = probabilities

        rows["cluster"] = clustering.predict(readable) if plan else rows["predicted"]
        search = ImageSearch(encoder=FrozenEstimator(model.encoder_), **common).fit(readable)
        # A cluster's probability has less weight than a class's: outliers shape their own cluster.
        weight = 1 / 2 if plan else 1 / 4
        rows["unusual"] = compute_outlier_scores(screening, search, rows["probability"], weight)
        for estimator in model, search, *fold_models.values():
            estimator.encoder = encoder  # a model file cannot hold a FrozenEstimator
        return model, search, rows.to_numpy(), [fold_models[fold] for fold in mistake_folds]

    settings = "estimators", encoder.check(), common, plan, n_clusters
    model, search, cells, mistake_models = run_cached_step(screening.key, settings, fit_all)
    predictions = pd.DataFrame(cells, readable.paths, _COLUMNS, object)
    return model, search, predictions.astype(dict.fromkeys(_COLUMNS[2:5], float)), mistake_models


def list_mistakes(rows: pd.DataFrame, plan: FoldPlan) -> pd.DataFrame:
    """List the scored images that are misclassified.

    Parameters
    ----------
    rows : DataFrame
        ``fold``, ``label``, ``predicted`` and ``probability`` of each image.
    plan : FoldPlan
        The folds.

    Returns
    -------
    DataFrame
        Those rows, with the most confident prediction first.
    """
    is_wrong = (rows["fold"].astype(float) < plan.n_scored) & (rows["predicted"] != rows["label"])
    return rows[is_wrong].sort_values("probability", ascending=False, kind="stable")


def _fit_encoders(
    screening: Screening, folds: Folds, encoder: ImageEncoder
) -> list[FrozenEstimator]:
    """Fit an encoder per fold and a last one for all the images, and cache their vectors."""
    images, samples = screening.images, draw_shared_samples(screening, folds, MAX_SAMPLE_IMAGES)
    seed = check_random_state(encoder.random_state).randint(2**31 - 1)  # as ImageClassifier does
    encoder = clone(encoder).set_params(random_state=seed)
    fitted = {rows: clone(encoder).fit(images[list(rows)]) for rows in dict.fromkeys(samples)}
    is_shared = np.isin(np.arange(len(images)), np.union1d(*folds[-1]))
    precompute_vectors(list(fitted.values()), images[is_shared])
    precompute_vectors([fitted[samples[-1]]], images[~is_shared])
    return [FrozenEstimator(fitted[rows]) for rows in samples]


def draw_shared_samples(screening: Screening, folds: Folds, size: int) -> list[tuple[int, ...]]:
    """Draw each fold's sample for fitting features from one queue, so that folds share samples.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    folds : list of (ndarray, ndarray)
        Training and test rows of each fold.
    size : int
        Maximum number of rows per sample.

    Returns
    -------
    list of tuple of int
        Training rows of each fold, and last, rows of the whole collection. A large collection has
        only two distinct samples, so no image is encoded more than twice.
    """
    rng, labels = check_random_state(screening.words.random_state), screening.images.labels
    parts = [np.flatnonzero(~is_labelled(labels)), *(test for _, test in reversed(folds))]
    queue = np.concatenate([*map(rng.permutation, parts if folds else [len(labels)])])
    eligible = [queue[np.isin(queue, train)] for train, _ in folds]
    eligible.append(pd.unique(np.concatenate([*eligible[:1], queue])))
    return [tuple(np.sort(rows[:size])) for rows in eligible]


def collect_scored_rows(screening: Screening, plan: FoldPlan, rows: pd.DataFrame) -> pd.DataFrame:
    """Collect the held-out predictions that count towards the accuracy.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    plan : FoldPlan
        The folds.
    rows : DataFrame
        The result of ``build_image_table``.

    Returns
    -------
    DataFrame
        Indexed by row of ``screening.images``: ``fold``, ``label``, ``group``, the prediction under
        ``RECIPE``, and ``is_trained``, whether another group trained the image's class.
    """
    labels, groups, parts = screening.images.labels, screening.groups, []
    for index, (train, test) in enumerate(plan.folds[: plan.n_scored]):
        part = pd.DataFrame({"fold": index, "label": labels[test], "group": groups[test]}, test)
        part["is_trained"] = part["label"].isin(
            labels[train[~np.isin(groups[train], groups[test])]]
        )
        part[RECIPE] = rows.loc[screening.images[test].paths, "predicted"].to_numpy()
        parts.append(part)
    return pd.concat(parts).sort_index()
