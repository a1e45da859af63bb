"""One explained prediction, as a block of a page."""

from itertools import islice
from pathlib import Path

import pandas as pd
from IPython.display import HTML
from sklearn.base import BaseEstimator

from semfeat import ImageSearch, ImageSet, ImageTopics
from semfeat._utils.types import Label
from semfeat.display.evidence import overlay_evidence, select_topic_evidence
from semfeat.display.gallery import make_thumbnail
from semfeat.estimators.explanation import explain_prediction, get_intensity_range
from semfeat.features.picture import find_broken_files
from semfeat.reports import page

_IMAGE_SIDE = 400  # pixels
_SIMILAR_COUNT = 6  # training images of each class


def render_explanation(
    classifier: BaseEstimator,
    path: Path,
    name: str,
    topics: ImageTopics | None = None,
    index: tuple[ImageSearch, ImageSet] | None = None,
    href: str = "",
    label: Label = None,
) -> HTML:
    """Render an image, its evidence, and similar training images of the two most probable classes.

    Parameters
    ----------
    classifier : estimator
        The fitted model, as for ``explain_prediction``.
    path : Path
        The image. An unreadable one raises ``ImageError``.
    name : str
        The block's heading.
    topics : ImageTopics, optional
        Adds a table of the evidence by topic.
    index : tuple of (ImageSearch, ImageSet), optional
        A search, and the images that it indexes, in its order. Only those that are labelled are
        shown, so give None as the label of any that ``classifier`` was not fitted to. Their
        thumbnails link to any column ``href``.
    href : str, default=""
        An address to which the image and its evidence link.
    label : str or int, optional
        The image's own label, which is shown with training images of its class too.

    Returns
    -------
    HTML
        The block. ``explanation_legend.html`` says how to read it.
    """
    _, evidence, by_topic, probabilities = explain_prediction(classifier, path, topics=topics)
    levels, top_two = get_intensity_range(classifier), probabilities[:2]
    rgb, similar = make_thumbnail(path, _IMAGE_SIDE, levels), {}
    overlay = overlay_evidence(rgb, evidence)
    if index:
        search, images = index
        rows, similarities = search.search(path, len(images))
        ranking = images.to_frame().assign(name=images.names).iloc[rows].set_index("path")
        ranking["caption"] = [f"similarity {value:.2f}" for value in similarities]
        classes = dict.fromkeys([*top_two.index, *probabilities.index.intersection([label])])
        similar = {c: page.thumbnails(_select_examples(ranking, c), levels) for c in classes}
    return page.render_template(
        "explanation",
        name=name,
        own_label=label,
        figures=[page.figure(*pair, href=href) for pair in [(rgb, name), (overlay, "evidence")]],
        top_two=list(top_two.items()),
        noun="" if hasattr(classifier, "classes_") else "cluster ",
        by_topic=None if by_topic is None else select_topic_evidence(by_topic).rename_axis("topic"),
        similar=similar,
    )


def _select_examples(ranking: pd.DataFrame, label: object) -> pd.DataFrame:
    """Return the first rows of a class whose files are still readable."""
    members = ranking[ranking["label"].map(str, na_action="ignore") == str(label)]
    paths = (path for path in members.index if not find_broken_files([path], 1))
    return members.loc[list(islice(paths, _SIMILAR_COUNT))]
