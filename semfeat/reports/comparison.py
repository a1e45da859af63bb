"""The papers' methods on a report's folds: their predictions and their search scores."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from semfeat import ImageSearch
from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.parallel import map_images
from semfeat._utils.types import Counts
from semfeat.estimators.screening import Screening
from semfeat.estimators.search import COUNT_FEATURES, MAX_QUERIES, score_ranking
from semfeat.features.vocabulary import MAX_FIT_IMAGES
from semfeat.reports.held_out import FoldPlan, draw_shared_samples
from semfeat.reports.steps import run_cached_step
from semfeat.tasks.paper_methods import METHODS, SEMANTIC, fit_methods, predict_methods
from semfeat.topics.splits import is_labelled, turns

_MIN_VOCABULARY_IMAGES = 200  # more are used if they have few regions
MAX_TRAINING_SIZE = 2000  # since kNN and SVM compare every pair of images


class Comparison(NamedTuple):
    """The results of the papers' methods on the scored images.

    Parameters
    ----------
    predictions : DataFrame
        One column per method, indexed by row of ``screening.images``.
    search : DataFrame
        Precision@10 and mAP of each feature, on the first fold.
    """

    predictions: pd.DataFrame
    search: pd.DataFrame


def compare_on_folds(
    screening: Screening, plan: FoldPlan, n_topics: int, threshold: float
) -> Comparison:
    """Fit words, topics and classifiers to each training set, and evaluate them on its test set.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    plan : FoldPlan
        The folds.
    n_topics : int
        Z of pLSA.
    threshold : float
        The threshold h of the semantic feature.

    Returns
    -------
    Comparison
        The results.
    """
    labels, seed = screening.images.labels, screening.words.random_state
    fold_counts = [_count_words(screening, plan, index) for index in range(plan.n_scored)]

    def evaluate_fold(index: int) -> tuple[pd.DataFrame, list[tuple]]:
        train, test = subsample_training_rows(plan.folds[index][0], labels), plan.folds[index][1]
        counts = fold_counts[index]
        X_train, X_test = counts[train], counts[test]

        def predict_cached(names: list[str], z: int, **options: float) -> pd.DataFrame:
            def predict() -> np.ndarray:
                models = fit_methods(X_train, labels[train], names, z, seed, **options)
                return predict_methods(models, X_test).to_numpy()

            cells = run_cached_step(screening.key, (plan, index, names, z, options), predict)
            return pd.DataFrame(cells, test, names)

        predictions = predict_cached([*METHODS[:3]], n_topics)
        predictions = predictions.join(
            predict_cached([*METHODS[3:], SEMANTIC], 1, threshold=threshold)
        )
        score = partial(_score_search, screening, (train, test), (X_train, X_test))
        return predictions, [] if index else run_cached_step(screening.key, ("search", plan), score)

    results = map_images(evaluate_fold, range(plan.n_scored), screening.words.n_jobs)
    predictions, searches = zip(*results, strict=True)
    search = pd.DataFrame(searches[0], columns=["feature", "precision@10", "mAP"])
    return Comparison(pd.concat(predictions).sort_index(), search.set_index("feature"))


def _count_words(screening: Screening, plan: FoldPlan, fold: int) -> sparse.csr_matrix:
    """Fit a vocabulary to a sample of a fold's training set, and count every image's words."""
    sample_counts = screening.words.samples_per_word * np.array(screening.words.n_words)
    min_size = int(np.max(sample_counts / screening.n_regions.mean(axis=0).clip(1e-3)))
    shareable_size = min([MAX_FIT_IMAGES, *(len(test) for _, test in plan.folds)])
    size = max(_MIN_VOCABULARY_IMAGES, min_size, shareable_size)
    sample = np.array(draw_shared_samples(screening, plan.folds, size)[fold])

    def count_words() -> tuple:
        counts = screening.fit_words(sample).count(screening.images)
        return (counts.data, counts.indices, counts.indptr), counts.shape

    return sparse.csr_matrix(*run_cached_step(screening.key, ("words", sample), count_words))


def subsample_training_rows(train: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Draw at most ``MAX_TRAINING_SIZE`` rows, round-robin from the classes.

    Parameters
    ----------
    train : ndarray of shape (n_train,)
        Row indices.
    labels : ndarray of shape (n_images,)
        Label of every row.

    Returns
    -------
    ndarray
        Sorted row indices.
    """
    queue = np.random.default_rng(0).permutation(train)
    return np.sort(queue[np.argsort(turns(labels[queue]), kind="stable")[:MAX_TRAINING_SIZE]])


def _score_search(screening: Screening, fold: tuple, counts: tuple[Counts, Counts]) -> list[tuple]:
    """Compute each feature's precision@10 and mAP, for test queries against the training set."""
    rows = pd.DataFrame({"copy": screening.copies, "label": screening.images.labels})
    subsets = (rows.iloc[indices] for indices in fold)  # only the first of some copies has a label
    index_labels, query_labels = (s["label"].mask(s.duplicated()).to_numpy() for s in subsets)
    labelled = is_labelled(index_labels)
    queries = np.flatnonzero(pd.Index(query_labels).isin(index_labels[labelled]))
    queries = subsample_evenly(queries, MAX_QUERIES)
    is_relevant, scores = query_labels[queries, None] == index_labels[labelled], []
    for feature in COUNT_FEATURES if len(queries) else ():
        search = ImageSearch(feature, random_state=screening.words.random_state).fit(counts[0])
        similarities = search.describe(counts[1][queries]) @ search.index_[labelled].T
        ranked = np.take_along_axis(is_relevant, np.argsort(-similarities, kind="stable"), axis=1)
        scores.append((feature, *np.mean([score_ranking(row, 10) for row in ranked], axis=0)))
    return scores
