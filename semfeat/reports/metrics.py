"""The collection report's results, as they are written to images.csv and metrics.json."""

from typing import Any

import numpy as np
import pandas as pd

from semfeat import ImageSet
from semfeat.estimators.screening import Screening
from semfeat.images.loading import describe_skipped_file
from semfeat.reports.comparison import Comparison
from semfeat.reports.held_out import RECIPE, FoldPlan, collect_scored_rows
from semfeat.reports.rendering import render_lines
from semfeat.topics.scoring import accuracy_interval

type Metrics = dict[str, Any]  # JSON; docs/reports.md lists the keys


def build_image_table(
    screening: Screening, predictions: pd.DataFrame, shares: np.ndarray
) -> pd.DataFrame:
    """Join the metadata, predictions, copies and topic shares of the readable images.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    predictions : DataFrame
        The table from ``fit_estimators``.
    shares : ndarray of shape (n_readable, n_topics)
        Each topic's share of each image.

    Returns
    -------
    DataFrame
        The report's own columns of images.csv, indexed by path.
    """
    metadata = screening.readable.to_frame().set_index("path")[["label", "split", "group"]]
    topics = pd.DataFrame(shares, metadata.index).add_prefix("topic_")
    parts = [metadata.astype(object), predictions, screening.copy_of.rename("copy_of"), topics]
    return pd.concat(parts, axis=1).rename_axis("path")


def append_metadata(rows: pd.DataFrame, images: ImageSet) -> pd.DataFrame:
    """Build images.csv, by appending the label file's other columns.

    Parameters
    ----------
    rows : DataFrame
        The result of ``build_image_table``.
    images : ImageSet
        The readable images.

    Returns
    -------
    DataFrame
        A column that is named like one of the report's has the suffix ``_in_file``.
    """
    table = rows.reset_index().round(6)
    for name, column in images.to_frame().iloc[:, 4:].items():
        while name in table:
            name = f"{name}_in_file"
        table[name] = column
    return table


def collect_metrics(
    screening: Screening, rows: pd.DataFrame, plan: FoldPlan | None, comparison: Comparison | None
) -> Metrics:
    """Compute the contents of metrics.json, apart from the settings.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.
    plan : FoldPlan or None
        The folds, or None for clustering.
    comparison : Comparison or None
        The results of the papers' methods, or None for clustering.

    Returns
    -------
    dict
        Its ``summary`` and ``warnings`` are also printed on the terminal.
    """
    metrics: Metrics = {
        "n_images": len(rows),
        "n_labelled": int(rows["label"].count()),
        "n_copies": len(screening.copies) - len(set(screening.copies)),
        "classes": rows["label"].value_counts().sort_index().to_dict(),
        "broken": [{"path": str(path), "reason": text} for path, text in screening.broken.items()],
        "skipped": [str(path) for path in screening.readable.skipped],
        "flat": [str(path) for path in screening.flat],
        "warnings": describe_unused_files(screening),
    }
    columns = _describe_columns(screening.readable)
    if plan is None or comparison is None:
        metrics["group_sizes"] = np.bincount(rows["predicted"].astype(int)).tolist()
    elif (scored := collect_scored_rows(screening, plan, rows))["is_trained"].any():
        methods = _score_methods(scored, scored[[RECIPE]].join(comparison.predictions))
        metrics["accuracy"] = methods[RECIPE]["accuracy"]
        metrics["interval"] = [methods[RECIPE]["low"], methods[RECIPE]["high"]]
        metrics["baseline"] = scored["label"].value_counts(normalize=True).max()
        metrics["scoring"] = _describe_scoring(screening, plan, scored, columns)
        metrics |= {"methods": methods, "search": comparison.search.to_dict("index")}
    summary = render_lines("summary", **metrics, **columns, split=plan and plan.split)
    return metrics | {"summary": summary}


def describe_unused_files(screening: Screening) -> list[str]:
    """Describe the files that are broken, skipped or flat.

    Parameters
    ----------
    screening : Screening
        The screened collection.

    Returns
    -------
    list of str
        One line per file.
    """
    skipped = map(describe_skipped_file, screening.readable.skipped)
    flat = [f"No regions in {path}: it has no corners or blobs" for path in screening.flat]
    return [*screening.broken.values(), *skipped, *flat]


def _describe_columns(images: ImageSet) -> Metrics:
    """Name the group column, and the label file's other columns that have repeated values."""
    other_columns = images.columns.drop(columns=[images.group_column], errors="ignore").replace(
        "", None
    )
    repeated = [
        name for name, values in other_columns.items() if 1 < values.nunique() < values.count()
    ]
    return {"group_column": images.group_column, "repeated_columns": repeated}


def _score_methods(scored: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Compute each method's accuracy, its interval, its balanced accuracy and its extreme folds."""
    is_correct = predictions.eq(scored["label"], axis=0)
    by_fold = is_correct.groupby(scored["fold"]).mean()
    scores = is_correct.mean().to_frame("accuracy")
    scores[["low", "high"]] = is_correct.apply(accuracy_interval, groups=scored["group"]).T
    scores["balanced_accuracy"] = is_correct.groupby(scored["label"]).mean().mean()
    return scores.assign(worst_fold=by_fold.min(), best_fold=by_fold.max()).to_dict("index")


def _describe_scoring(
    screening: Screening, plan: FoldPlan, scored: pd.DataFrame, columns: Metrics
) -> Metrics:
    """Describe how the scores were obtained, as counts and as text."""
    splits = screening.images.splits
    training = screening.groups[~pd.Index(splits).isin([plan.split, "test"])] if plan.split else []
    scoring = {"on": plan.split or "folds", **columns, "n_scored": len(scored)}
    scoring["n_groups"] = scored["group"].nunique()
    scoring["n_left_out"] = int(np.isin(training, scored["group"]).sum())
    context = {"all_splits": set(splits), "scored_splits": set(splits[scored.index]), **scoring}
    context["n_untrained"] = scored["label"][~scored["is_trained"]].nunique()
    return scoring | {"text": " ".join(render_lines("scoring", **context, n_folds=plan.n_scored))}
