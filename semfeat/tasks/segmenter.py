"""Page segmentation by pLSA and CP: Yamaguchi and Maruyama's experiment 2 (lesson 07)."""

import warnings
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import batched
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from semfeat import PLSA, CPClassifier, HarrisAffine, VisualWords, read_image
from semfeat._utils.parallel import map_images, to_image_list
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import Counts, ImageLike, Label, Labels, Seed
from semfeat.features.extraction import NoWordsWarning
from semfeat.features.kmeans import nearest
from semfeat.features.strokes import StrokePatches
from semfeat.tasks.cleaning import despeckle, normalise_crop, rescale_text, whiten
from semfeat.tasks.layout import crop_outline, find_layout
from semfeat.tasks.pose import find_pose
from semfeat.topics.em import normalise
from semfeat.topics.folding import fold_in
from semfeat.topics.scoring import SemiSupervisedClassifierMixin
from semfeat.topics.splits import get_known_labels

_SMOOTHING = 0.1  # the weight of the mean topic in each, so that no p(w|z) is zero
_BATCH_SIZE = 256  # the maximum number of crops in memory during prediction


class Part(NamedTuple):
    """A labelled text line, picture block or cluster of feature points.

    Attributes
    ----------
    box : tuple of int
        The x0, y0, x1, y1 for which the part is ``page[y0:y1, x0:x1]``.
    label : str or int
        The most probable class.
    probability : float
        The probability of ``label``.
    probabilities : tuple of float
        p(c|d) for each of the model's ``classes_``.
    """

    box: tuple[int, int, int, int]
    label: Label
    probability: float
    probabilities: tuple[float, ...]


@dataclass(eq=False, repr=False)
class PageSegmenter(SemiSupervisedClassifierMixin, BaseEstimator):
    """Segment pages into parts, and classify them with a model trained on crops.

    Parameters
    ----------
    n_topics : int, default=20
        The number of pLSA topics.
    method : {"strokes", "paper"}, default="strokes"
        ``"paper"`` uses Harris-affine words, and fits the topics without labels. ``"strokes"``
        generalises better to unseen handwriting and typefaces: it uses small stroke patches,
        and divides the topics among the classes, with at least one each.
    parts : {"lines", "groups"}, default="lines"
        ``"lines"`` gives text lines and picture blocks. ``"groups"`` gives k-means clusters of
        feature points, as many as there are lines. The paper has both. Changing it needs no
        refit.
    n_words : int, default=1000
        The vocabulary size, limited to 20 words per training crop.
    random_state : int, RandomState or None, default=0
        The seed of the vocabulary, the topics and the clusters.
    n_jobs : int or None, default=-1
        The number of threads; -1 uses every core.

    Attributes
    ----------
    words_ : VisualWords
        The fitted vocabulary, which takes normalised crops.
    components_ : ndarray of shape (n_topics, n_words)
        p(w|z).
    cp_ : CPClassifier
        The fitted map from topics to classes.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from semfeat.tasks.documents import sample_lines, sample_pages
    >>> crops = sample_lines()[::35]
    >>> model = PageSegmenter(5, n_words=100).fit(crops, crops.labels)
    >>> len(model.segment(sample_pages()[0][0])) > 20
    True
    """

    n_topics: int = 20
    _: KW_ONLY
    method: str = "strokes"
    parts: str = "lines"
    n_words: int = 1000
    random_state: Seed = 0
    n_jobs: int | None = -1

    def fit(self, crops: Iterable[ImageLike], labels: Labels) -> Self:
        """Fit the vocabulary, the topics and the CP classifier.

        Parameters
        ----------
        crops : iterable of path, ndarray or PIL image
            Text lines and pictures.
        labels : array-like of shape (n_crops,)
            The classes, with None for an unlabelled crop.

        Returns
        -------
        PageSegmenter
            The fitted estimator.
        """
        self._validate_parameters()
        crops = to_image_list(crops)
        labelled, known_labels = get_known_labels(labels)
        check_consistent_length(crops, labelled)
        images = list(map_images(normalise_crop, crops, self.n_jobs))

        detector = HarrisAffine() if self.method == "paper" else StrokePatches()
        n_words = min(self.n_words, 20 * len(crops))
        self.words_ = VisualWords([detector], n_words, max_side=None, samples_per_word=40)
        self.words_.set_params(random_state=self.random_state, n_jobs=self.n_jobs)
        counts = self.words_.fit(images).count(images)
        if self.method == "paper":
            self.components_ = self._fit_topics(counts, self.n_topics)
        else:
            self.components_ = self._fit_class_topics(counts[labelled], known_labels)
        self.cp_ = CPClassifier().fit(self._fold_in(counts), labels)
        self.classes_ = self.cp_.classes_
        return self

    def transform(self, crops: Iterable[ImageLike]) -> np.ndarray:
        """Estimate p(z|d) by fold-in (eq. 6 and 7).

        Parameters
        ----------
        crops : iterable of path, ndarray or PIL image
            Text lines and pictures.

        Returns
        -------
        ndarray of shape (n_crops, n_topics)
            The topic distributions. A blank crop's row is zero.
        """
        check_is_fitted(self)
        rows = [np.empty((0, len(self.components_)))]
        for batch in batched(to_image_list(crops), _BATCH_SIZE, strict=False):
            images = list(map_images(normalise_crop, batch, self.n_jobs))
            rows.append(self._fold_in(self.words_.count(images)))
        return np.vstack(rows)

    def predict_proba(self, crops: Iterable[ImageLike]) -> np.ndarray:
        """Estimate p(c|d) (eq. 8).

        Parameters
        ----------
        crops : iterable of path, ndarray or PIL image
            Text lines and pictures.

        Returns
        -------
        ndarray of shape (n_crops, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        p_z_given_d = self.transform(crops)
        return self.cp_.predict_proba(p_z_given_d)

    def segment(self, page: ImageLike) -> list[Part]:
        """Find and classify the parts of one page.

        Parameters
        ----------
        page : path, ndarray or PIL image
            The page. For a PDF or a multi-page TIFF, use :func:`semfeat.read_pages`.

        Returns
        -------
        list of Part
            The parts from top to bottom, or from right to left if the text is vertical.
        """
        check_is_fitted(self)
        self._validate_parameters()
        page = read_image(page)
        pose = find_pose(page)
        page = despeckle(pose.correct(page))
        outlines, text_size = find_layout(page)
        if not outlines:
            return []
        margin = round(text_size / 6)
        crops = [crop_outline(page, outline, margin) for outline in outlines]
        if self.parts == "groups":
            origins = [(outline.min(axis=0) - margin).clip(0) for outline in outlines]
            points, p_z_given_d = self._cluster_points(crops, origins, text_size)
        else:
            with warnings.catch_warnings(action="ignore", category=NoWordsWarning):
                points, p_z_given_d = outlines, self.transform(crops)
        parts, p_c_given_d = [], self.cp_.predict_proba(p_z_given_d)
        for xy, topics, p in zip(points, p_z_given_d, p_c_given_d, strict=True):
            if topics.any():
                xy = xy.clip(0, np.subtract(page.shape[::-1], 1)).astype(int)
                xy = pose.restore_points(xy, page.shape)
                box = (*xy.min(axis=0).tolist(), *(xy.max(axis=0) + 1).tolist())
                label = self.classes_[p.argmax()].item()
                parts.append(Part(box, label, float(p.max()), tuple(p.tolist())))
        return parts

    def _fit_topics(self, counts: Counts, n_topics: int) -> np.ndarray:
        """Fit pLSA, and return p(w|z)."""
        plsa = PLSA(n_topics, n_init=2, random_state=self.random_state, n_jobs=self.n_jobs)
        return plsa.fit(counts).components_

    def _fit_class_topics(self, counts: Counts, labels: np.ndarray) -> np.ndarray:
        """Fit topics to each class separately, since unsupervised ones may model the scanner."""
        classes, class_topics = np.unique(labels), []
        for index, label in enumerate(classes):
            n_topics = max(1, len(range(index, self.n_topics, len(classes))))
            if counts[labels == label].nnz == 0:
                raise ValueError(f"Every crop of {label} is blank. Remove that class.")
            class_topics.append(self._fit_topics(counts[labels == label], n_topics))
        topics = np.vstack(class_topics)
        return (1 - _SMOOTHING) * topics + _SMOOTHING * topics.mean(axis=0)

    def _cluster_points(
        self, crops: list[np.ndarray], origins: list[np.ndarray], text_size: float
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Cluster the feature points by position; return each cluster's points and p(z|d)."""

        def locate_words(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            image = rescale_text(whiten(crop), max(text_size, crop.size**0.5 / 40))
            regions, words = self.words_.locate(image)
            return regions.resized(image.shape, crop.shape).centres, words

        centres, words = zip(*map_images(locate_words, crops, self.n_jobs), strict=True)
        points = np.vstack([xy + origin for xy, origin in zip(centres, origins, strict=True)])
        if len(points) < len(crops):
            return origins, np.zeros((len(crops), len(self.components_)))
        kmeans = KMeans(len(crops), n_init=1, random_state=self.random_state)
        with limit_threads():
            kmeans.fit(points[:: 1 + len(points) // (100 * len(crops))])
        clusters = nearest(points, kmeans.cluster_centers_)
        cells = (np.ones(len(clusters)), (clusters, np.concatenate(words)))
        counts = sparse.csr_array(cells, shape=(len(crops), self.words_.n_words_))
        return [points[clusters == k] for k in range(len(crops))], self._fold_in(counts)

    def _fold_in(self, counts: Counts) -> np.ndarray:
        return normalise(fold_in(counts, self.components_), default=np.zeros(1))

    def _validate_parameters(self) -> None:
        for name in ("n_topics", "n_words"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name, options in (("method", ("strokes", "paper")), ("parts", ("lines", "groups"))):
            if getattr(self, name) not in options:
                raise ValueError(f"{name} must be one of {options}, not {getattr(self, name)!r}.")
