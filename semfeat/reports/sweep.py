"""The papers' methods over a grid of settings, with the best chosen on training images alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.preprocessing import normalize

from semfeat import LabelledKFold, SemanticFeature
from semfeat._utils.progress import track_progress
from semfeat._utils.threads import limit_threads
from semfeat.display.charts import plot_curves
from semfeat.estimators.screening import Screening
from semfeat.reports.comparison import subsample_training_rows
from semfeat.reports.held_out import plan_folds
from semfeat.reports.page import figure
from semfeat.tasks.paper_methods import METHODS, SEMANTIC, make_method
from semfeat.topics.scoring import accuracy_interval
from semfeat.topics.splits import is_labelled

SETTINGS = {"n_words": "visual words", "n_topics": "topics, Z", "threshold": "threshold, h"}


def split_for_sweep(screening: Screening) -> tuple[np.ndarray, np.ndarray]:
    """Choose the test set: the given split's, or else a third of the groups.

    Parameters
    ----------
    screening : Screening
        The screened collection.

    Returns
    -------
    train : ndarray
        Training rows of ``screening.images``.
    test : ndarray
        Test rows.
    """
    labels = screening.images.labels
    if plan := plan_folds(screening, 3):
        train, test = plan.folds[0]
        train = subsample_training_rows(train, labels)
        groups = screening.groups[train][is_labelled(labels[train])]
        if len(set(groups) - set(screening.groups[test])) > 1:
            return train, test
    raise ValueError("A sweep needs labels: two classes, and three images of distinct groups.")


def run_sweep(
    screening: Screening, train: np.ndarray, test: np.ndarray, grid: dict[str, list]
) -> pd.DataFrame:
    """Score every method at every setting, and choose each method's by its training score.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    train, test : ndarray
        The result of ``split_for_sweep``.
    grid : dict of str to list
        Values of ``n_words``, ``n_topics``, ``threshold`` and ``seeds``.

    Returns
    -------
    DataFrame
        The rows of sweep.csv. A setting that a method lacks is missing.
    """
    images, labels, groups = screening.images, screening.images.labels, screening.groups[train]
    folds = list(LabelledKFold(3).split(train, labels[train], groups))

    def score_method(method: str, X_train: np.ndarray, X_test: np.ndarray) -> dict:
        def check_predictions(rows: np.ndarray | slice, X: np.ndarray, y: np.ndarray) -> np.ndarray:
            classifier = make_method(method)["classifier"].fit(X_train[rows], labels[train][rows])
            return classifier.predict(X) == y

        scores = [check_predictions(fit, X_train[val], labels[train][val]) for fit, val in folds]
        accuracy = check_predictions(slice(None), X_test, labels[test]).mean()
        return {"method": method, "training": np.concatenate(scores).mean(), "accuracy": accuracy}

    @limit_threads()
    def evaluate_setting(counts: list, setting: dict) -> list[dict]:
        if "n_topics" not in setting:
            shares = [normalize(part.toarray(), "l1") for part in counts]
            return [setting | score_method(name, *shares) for name in METHODS if "+" not in name]
        feature = SemanticFeature(setting["n_topics"], random_state=setting["seed"]).fit(counts[0])
        shares = [*map(feature.plsa_.shares, counts)]
        rows = [setting | score_method(name, *shares) for name in METHODS if "+" in name]
        for h in grid["threshold"]:
            features = map(feature.set_params(threshold=h).transform, counts)
            rows.append(setting | {"threshold": h} | score_method(SEMANTIC, *features))
        return rows

    rows: list[dict] = []
    vocabularies = list(product(grid["n_words"], grid["seeds"]))
    for size, seed in track_progress(vocabularies, len(vocabularies)):
        sizes = [size - size // 3, size // 3]  # as the first paper shares them among detectors
        words = clone(screening.words).set_params(n_words=sizes, random_state=seed)
        words = replace(screening, words=words).fit_words(train)
        counts = [words.count(images[train]), words.count(images[test])]
        base = {"n_words": size, "seed": seed}
        settings = [base, *(base | {"n_topics": z} for z in grid["n_topics"])]
        jobs = (delayed(evaluate_setting)(counts, setting) for setting in settings)
        rows += sum(Parallel(words.n_jobs, backend="threading")(jobs), [])

    runs = pd.DataFrame(rows)[["method", *SETTINGS, "seed", "training", "accuracy"]]
    runs = runs.astype({"n_topics": "Int64"}).sort_values(["method", *SETTINGS, "seed"])
    setting = runs.groupby(["method", *SETTINGS], dropna=False).ngroup()
    best = runs["training"].groupby(setting).transform("mean").groupby(runs["method"]).idxmax()
    return runs.assign(chosen=setting.isin(setting[best])).reset_index(drop=True)


def summarise_sweep(runs: pd.DataFrame) -> pd.DataFrame:
    """Average the runs over the seeds.

    Parameters
    ----------
    runs : DataFrame
        The result of ``run_sweep``.

    Returns
    -------
    DataFrame
        One row per method and setting: the mean scores, and the accuracy's standard deviation
        ``sd``.
    """
    means = {name: (name, "mean") for name in ("training", "accuracy")}
    groups = runs.groupby(["method", *SETTINGS], dropna=False)
    return groups.agg(**means, sd=("accuracy", "std"), chosen=("chosen", "first")).reset_index()


def choose_topic_count(runs: pd.DataFrame, groups: np.ndarray) -> dict:
    """Choose n_topics from the best method that has topics, on the training images alone.

    Parameters
    ----------
    runs : DataFrame
        The result of ``run_sweep``.
    groups : ndarray
        Group of each labelled training image.

    Returns
    -------
    dict
        ``n_topics`` and its ``method``; ``edge``, "smallest" or "largest" if it is at that end of
        the grid; and ``within_noise``, the other values whose training score, with that method's
        other settings, is in the 95% interval of the best.
    """
    means = summarise_sweep(runs).dropna(subset="n_topics")
    best = means[means["chosen"]].nlargest(1, "training")
    curve = means.merge(best[["method", "n_words", "threshold"]]).set_index("n_topics")["training"]
    count = int(best["n_topics"].item())
    low, _ = accuracy_interval(curve[count], groups)
    edges = {curve.index.min(): "smallest", curve.index.max(): "largest"} if len(curve) > 1 else {}
    return {
        "n_topics": count,
        "method": best["method"].item(),
        "edge": edges.get(count),
        "within_noise": [int(z) for z in curve.index[curve >= low] if z != count],
    }


def plot_sweep(runs: pd.DataFrame, chance: float, topic_count: int) -> Iterator[str]:
    """Plot accuracy against each setting that varies, with the others at their chosen values.

    Parameters
    ----------
    runs : DataFrame
        The result of ``run_sweep``.
    chance : float
        Accuracy of always predicting the largest class.
    topic_count : int
        The chosen n_topics, which its chart marks.

    Yields
    ------
    str
        HTML source of each chart.
    """
    chosen = runs[runs["chosen"]].groupby("method")[list(SETTINGS)].first()
    for name, label in SETTINGS.items():
        if runs[name].nunique() < 2:
            continue
        curves = runs.merge(chosen.drop(columns=name).reset_index())
        constant = curves[curves[name].isna()]  # a method without this setting is a horizontal line
        lines = (constant.assign(**{name: value}) for value in runs[name].dropna().unique())
        scores = pd.concat([curves, *lines]).groupby([name, "method"])["accuracy"]
        mean, low, high = (scores.agg(statistic).unstack() for statistic in ("mean", "min", "max"))
        mean.index = mean.index.astype(float)
        mark = topic_count if name == "n_topics" else None
        chart = plot_curves(mean, label, "accuracy on the test images", mark=mark, band=(low, high))
        chart.set_size_inches(4, 4)
        chart.axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
        legend = f" The grey line marks the chosen {mark}." if mark else ""
        yield figure(chart, f"Accuracy by {label}. Guessing gets {chance:.2f}.{legend}")
