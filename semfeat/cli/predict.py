"""``semfeat predict``: label images, or the parts of pages, with a saved model."""

from argparse import Namespace
from functools import cache
from pathlib import Path

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from semfeat import PLSA, PageSegmenter, VisualWords, load, read_pages
from semfeat._utils.parallel import map_images
from semfeat.cli.batch import write_results
from semfeat.estimators.base import LinearEstimator, predict_top_class

_COLUMNS = ["path", "predicted", "probability"]


def run_command(options: Namespace) -> int:
    """Print one CSV row per image or, for a PageSegmenter, per part of each page.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status: 1 if any image or source is unreadable.
    """
    model = load(options.model)
    if not _can_label_images(model):
        raise ValueError(
            f"This {type(model).__name__} cannot label images. Give a classifier, a clustering, "
            "or a pipeline that starts with VisualWords and ends with PLSA or CPClassifier."
        )
    check_is_fitted(model, msg="This %(name)s was saved before it was fitted. Fit it first.")

    def predict_images(paths: list[Path]) -> list[tuple]:
        return list(zip(paths, *predict_top_class(model, paths), strict=True))

    @cache  # so that one unreadable file does not make the others be segmented twice
    def segment_file(path: Path) -> list[tuple]:
        pages = enumerate(map(model.segment, read_pages(path)), 1)
        return [
            (path, p.label, p.probability, page, *p.box) for page, parts in pages for p in parts
        ]

    def predict_parts(paths: list[Path]) -> list[tuple]:
        return [row for rows in map_images(segment_file, paths, 1) for row in rows]

    if isinstance(model, PageSegmenter):
        columns = [*_COLUMNS, "page", "x0", "y0", "x1", "y1"]
        return write_results(predict_parts, options.images, columns, pdf=True)
    return write_results(predict_images, options.images, _COLUMNS)


def _can_label_images(model: BaseEstimator) -> bool:
    """Test whether the model takes image files and gives classes, clusters or topics."""
    if not isinstance(model, Pipeline):
        is_linear = isinstance(model, LinearEstimator) and model.encoder != "precomputed"
        return is_linear or isinstance(model, PageSegmenter)
    takes_images = isinstance(model[0], VisualWords) and model[0].detectors != "precomputed"
    has_probabilities = hasattr(model, "predict_proba") or isinstance(model[-1], PLSA)
    return isinstance(model[0], LinearEstimator) or (takes_images and has_probabilities)
