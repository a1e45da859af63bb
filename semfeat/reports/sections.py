"""The collection report's sections. Their text is in ``templates/``."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import HTML

from semfeat import ImageClassifier, ImageSearch, ImageSet, ImageTopics
from semfeat._utils.arrays import subsample_evenly
from semfeat.display.browser.content import BrowserContent
from semfeat.display.browser.page import get_link, render_browser
from semfeat.estimators.screening import Screening
from semfeat.reports.comparison import MAX_TRAINING_SIZE
from semfeat.reports.explanations import render_explanation
from semfeat.reports.held_out import RECIPE, FoldPlan, list_mistakes
from semfeat.reports.metrics import Metrics
from semfeat.reports.page import render_template, thumbnails
from semfeat.reports.sources import shorten_messages
from semfeat.reports.steps import run_cached_step
from semfeat.topics.scoring import matched_accuracy
from semfeat.topics.splits import turns

# Limits on the number of thumbnails, which keep the page under 50 MB with their pictures.
_MAX_MEMBERS, _MAX_MISTAKES, _MAX_COPIES, _MAX_CLASSES = 1000, 200, 150, 200
_ROW_LENGTH = 10  # thumbnails across a wide screen
_NETWORK_THRESHOLD = 0.85  # accuracy, or mean cluster probability, below which one is suggested


def _render_section(name: str, screening: Screening, /, **context: object) -> HTML:
    """Render a template, whose ``draw(rows, caption)`` formats each caption from its row."""
    links = _list_links(screening)

    def draw_thumbnails(rows: pd.DataFrame, caption: str) -> list[str]:
        records = rows.fillna({"label": ""}).to_dict("records")
        captions = [caption.format_map(record) for record in records]
        table, levels = links.loc[rows.index].assign(caption=captions), screening.intensity_range
        settings = "thumbnails", ascii(table.to_numpy().tolist()), levels
        return run_cached_step(screening.key, settings, lambda: thumbnails(table, levels))

    context |= {"screening": screening, "draw": draw_thumbnails, "row_length": _ROW_LENGTH}
    return render_template(f"collection/{name}", **context)


def render_overview(
    screening: Screening, rows: pd.DataFrame, metrics: Metrics, messages: list[str]
) -> HTML:
    """Render the headline results, and the files that need attention.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.
    metrics : dict
        The result of ``collect_metrics``.
    messages : list of str
        Warnings from loading the collection.

    Returns
    -------
    HTML
        The section.
    """
    root = Path(metrics["settings"]["source"]).expanduser().absolute()
    quality = rows["probability"].mean() if "group_sizes" in metrics else metrics.get("accuracy", 1)
    paths = [*screening.readable, *screening.broken]
    context = {"name": root.resolve().name, "is_poor": quality < _NETWORK_THRESHOLD, **metrics}
    context["broken_files"] = shorten_messages(screening.broken.values(), paths)
    context["skipped_names"] = [path.relative_to(root) for path in screening.readable.skipped]
    return _render_section("overview", screening, **context, messages=messages)


def render_accuracy(screening: Screening, scored: pd.DataFrame, metrics: Metrics) -> HTML:
    """Render how the accuracy was measured, and which classes are confused.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    scored : DataFrame
        The result of ``collect_scored_rows``.
    metrics : dict
        The result of ``collect_metrics``.

    Returns
    -------
    HTML
        The section.
    """
    is_correct = scored[RECIPE] == scored["label"]
    by_class = is_correct.groupby(scored["label"].rename("class")).agg(images="size", right="mean")
    by_class["right"] = by_class["right"].map("{:.0%}".format)
    errors = scored[~is_correct].groupby("label")[RECIPE]
    by_class["most often taken for"] = errors.agg(
        lambda c: f"{c.mode()[0]} ({max(c.value_counts())})"
    )
    untrained = scored["label"][~scored["is_trained"]].unique().tolist()
    return _render_section("accuracy", screening, **metrics, by_class=by_class, untrained=untrained)


def render_mistakes(
    screening: Screening,
    rows: pd.DataFrame,
    plan: FoldPlan,
    models: list[ImageClassifier],
    search: ImageSearch,
    topics: ImageTopics,
) -> HTML:
    """Render the misclassified scored images, and the labels that are most likely to be wrong.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.
    plan : FoldPlan
        The folds.
    models : list of ImageClassifier
        The model that made each of the most confident mistakes, which are explained.
    search : ImageSearch
        An index of the images of ``rows``.
    topics : ImageTopics
        The topics by which the evidence is summed.

    Returns
    -------
    HTML
        The section.
    """
    is_scored = rows["fold"].astype(float) < plan.n_scored
    is_wrong = rows["predicted"] != rows["label"]
    mistakes, links = list_mistakes(rows, plan), _list_links(screening)

    def explain_mistake(path: Path, model: ImageClassifier) -> str:
        train, _ = plan.folds[rows["fold"][path]]
        labels = rows["label"].where(rows.index.isin(screening.images[train].paths))
        images = ImageSet(rows.index, labels, links["name"])
        images.columns["href"] = links["href"].to_numpy()
        (name, href), label = links.loc[path], rows["label"][path]
        return render_explanation(model, path, name, topics, (search, images), href, label).data

    settings = "explanations", topics.fingerprint_, plan, links["name"].tolist()
    blocks = run_cached_step(
        screening.key, settings, lambda: [*map(explain_mistake, mistakes.index, models)]
    )
    suspects = rows[is_wrong].dropna(subset="label_probability").nsmallest(25, "label_probability")
    context = {"mistakes": mistakes.head(_MAX_MISTAKES), "mistake_count": len(mistakes)}
    context |= {"suspects": suspects, "scored_count": is_scored.sum(), "blocks": blocks}
    return _render_section("mistakes", screening, **context)


def render_clusters(screening: Screening, rows: pd.DataFrame) -> HTML:
    """Render the members of each cluster, and the clusters' agreement with any labels.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.

    Returns
    -------
    HTML
        The section.
    """
    shares, clusters = rows["label"].value_counts(normalize=True), rows["predicted"].astype(int)
    agreement = matched_accuracy(rows["label"], clusters) if len(shares) > 1 else None
    context = {"clusters": _select_members(rows, "predicted", "probability", _MAX_MEMBERS)}
    context["counts"] = pd.crosstab(rows["label"], clusters).rename_axis(columns=None)
    return _render_section(
        "members", screening, **context, agreement=agreement, baseline=shares.max()
    )


def render_classes(screening: Screening, rows: pd.DataFrame) -> HTML:
    """Render the unlabelled images by predicted class, and the labelled images by label.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.

    Returns
    -------
    HTML
        The section.
    """
    unlabelled, labelled = rows[rows["label"].isna()], rows.dropna(subset="label")
    quota = min(len(unlabelled), max(_MAX_MEMBERS // 2, _MAX_MEMBERS - len(labelled)))
    context = {"unlabelled": _select_members(unlabelled, "predicted", "probability", quota)}
    context["labelled"] = _select_members(
        labelled, "label", "label_probability", _MAX_MEMBERS - quota
    )
    return _render_section("members", screening, **context)


def render_outliers(screening: Screening, rows: pd.DataFrame) -> HTML:
    """Render the outliers, and the sets of copies.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.

    Returns
    -------
    HTML
        The section.
    """
    outliers = rows[rows["copy_of"].isna()].nlargest(2 * _ROW_LENGTH, "unusual")
    first = rows["copy_of"].fillna(rows.index.to_series())
    copies = rows.assign(set=pd.factorize(first.where(first.duplicated(keep=False)))[0] + 1)
    copies = copies.query("set > 0").sort_values("set", kind="stable")
    shown = copies[turns(copies["set"]) < 2 * _ROW_LENGTH].head(_MAX_COPIES)
    return _render_section("outliers", screening, outliers=outliers, copies=copies, shown=shown)


def render_search(screening: Screening, rows: pd.DataFrame, search: ImageSearch) -> HTML:
    """Render the search results for three example queries.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    rows : DataFrame
        The result of ``build_image_table``.
    search : ImageSearch
        An index of the images of ``rows``.

    Returns
    -------
    HTML
        The section.
    """
    results = []
    for query in subsample_evenly(np.arange(len(rows)), 3).tolist():
        indices, similarities = search.search(query, _ROW_LENGTH - 1)
        results.append((rows.iloc[[query]], rows.iloc[indices].assign(similarity=similarities)))
    return _render_section("search", screening, results=results)


def render_topics(screening: Screening, content: BrowserContent, sections: list[HTML]) -> HTML:
    """Render the topic browser, with a picture of every image to which a section links.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    content : BrowserContent
        The topics of the readable images.
    sections : list of HTML
        The other sections.

    Returns
    -------
    HTML
        The section.
    """
    indices = re.findall(r'<a href="#topics:image=(\d+)', "".join(part.data for part in sections))
    browser = render_browser(content, required=dict.fromkeys(map(int, indices)))
    return _render_section("topics", screening, browser=browser)


def render_methods(screening: Screening, scored: pd.DataFrame, metrics: Metrics) -> HTML:
    """Render the held-out scores of the papers' methods, for classification and for search.

    Parameters
    ----------
    screening : Screening
        The screened collection.
    scored : DataFrame
        The result of ``collect_scored_rows``.
    metrics : dict
        The result of ``collect_metrics``.

    Returns
    -------
    HTML
        The section.
    """
    context = {"class_shares": scored["label"].value_counts(normalize=True), **metrics}
    context["search_scores"] = pd.DataFrame(metrics["search"]).T
    return _render_section("methods", screening, **context, max_training=MAX_TRAINING_SIZE)


def _list_links(screening: Screening) -> pd.DataFrame:
    """Return each readable image's ``name``, and the ``href`` that opens it in the browser."""
    images = screening.readable
    hrefs = [get_link("image", index) for index in range(len(images))]
    return pd.DataFrame({"name": images.names, "href": hrefs}, images.paths)


def _select_members(rows: pd.DataFrame, key: str, score: str, limit: int) -> tuple[list, pd.Series]:
    """Return the best ``limit`` rows, drawn round-robin and grouped by ``key``, and the sizes."""
    sizes = rows[key].value_counts().sort_index()
    rows = rows[rows[key].isin(sizes.index[:_MAX_CLASSES])]
    rows = rows.sort_values(score, ascending=False, kind="stable")
    return [*rows.iloc[np.argsort(turns(rows[key]), kind="stable")[:limit]].groupby(key)], sizes
