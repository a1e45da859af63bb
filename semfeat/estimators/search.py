"""Search by example, which Chiang, Wu and Lee leave as future work (lesson 09)."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from pathlib import Path
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from semfeat import MSER, DenseGrid, HarrisAffine, ImageSet, VisualWords
from semfeat._utils.parallel import iterate_chunks
from semfeat._utils.types import Counts, ImageLike, Labels, PathLike, Seed
from semfeat.estimators.base import CHUNK_SIZE, ImageInput, Samples
from semfeat.estimators.count_search import CountIndexer
from semfeat.estimators.vector_search import PROJECTION_DIMENSION as PROJECTION_DIMENSION
from semfeat.estimators.vector_search import VectorIndexer
from semfeat.topics.splits import get_known_labels

COUNT_FEATURES = ("topics", "semantic", "tf-idf")
MAX_QUERIES = 1000  # a larger collection is scored on a sample of queries
# The fitted attributes of the two indexers. Those of the one that is not in use are None.
_INDEXER_ATTRIBUTES = (
    "words_ n_words_ models_ idf_ means_ encoder_ mean_ view_weights_ signs_ projection_ "
    "sketch_size_ spectral_weight_ quantisation_step_"
)


@dataclass(eq=False, repr=False)
class ImageSearch(VectorIndexer, CountIndexer):
    """Find the images of a collection that are most like an example, by cosine similarity.

    By default it compares an encoder's vectors. Given word counts, or any of ``feature``,
    ``n_topics`` and ``words``, it compares visual words.

    Parameters
    ----------
    feature : {"topics", "semantic", "tf-idf"}, optional
        The feature of word counts: p(z|d) by default, the semantic feature, or the baseline.
    n_topics : int or sequence of int, optional
        Z, or several. Few topics separate categories, and many rank the images within one.
    encoder : {"classic", "learned", "precomputed"} or ImageEncoder, default="classic"
        The source of the vectors. With ``"precomputed"``, pass a matrix in place of the images.
    random_state : int, RandomState or None, default=0
        The seed of the features, and of the samples of a large collection.
    n_jobs : int or None, default=-1
        The number of workers that process images. -1 uses every core.
    words : VisualWords, optional
        The vocabulary to fit to the images. By default, that of ``make_default_words``.
    adjust : bool, default=True
        Whether to take the square roots of the counts, and centre the feature on the collection.

    Attributes
    ----------
    index_ : ndarray of shape (n_images, n_dimensions)
        A unit vector for each image of the collection.
    paths_ : list of Path or None
        The images' files, if it was given files.
    encoder_ : ImageEncoder or None
        The fitted encoder, if it has one.
    words_ : VisualWords or None
        The fitted vocabulary, if it has one.

    Examples
    --------
    >>> import semfeat as sf
    >>> counts = [[9, 1, 0], [8, 2, 0], [0, 1, 9], [0, 3, 7]]
    >>> search = sf.ImageSearch("tf-idf").fit(np.array(counts))
    >>> rows, similarities = search.search(2, k=1)
    >>> rows.tolist()
    [3]
    """

    feature: str | None = None
    n_topics: int | Sequence[int] | None = None
    _: KW_ONLY
    words: VisualWords | None = None
    adjust: bool = True

    def fit(self, images: ImageInput | Counts, y: None = None) -> Self:
        """Index a collection.

        Parameters
        ----------
        images : iterable of ImageLike, or matrix of shape (n_images, n_features)
            The images, their word counts, or their vectors if ``encoder="precomputed"``.
        y : None
            Ignored.

        Returns
        -------
        ImageSearch
            The fitted estimator.
        """
        if self.feature not in (None, *COUNT_FEATURES):
            raise ValueError(f"feature must be one of {COUNT_FEATURES}, not {self.feature!r}.")
        self.__dict__.update(dict.fromkeys(_INDEXER_ATTRIBUTES.split()))
        is_counts = self.encoder != "precomputed" and _is_matrix(images)
        samples = cast(Samples, images) if is_counts else self._validate_images(images, reset=True)
        is_files = not is_counts and all(isinstance(x, str | os.PathLike) for x in samples)
        self.paths_ = [Path(cast(PathLike, x)).absolute() for x in samples] if is_files else None
        if not is_counts and self.feature is self.n_topics is self.words is None:
            self.index_ = self._fit_vectors(samples)
            return self
        if self.encoder != "classic":
            raise ValueError(
                "encoder cannot be combined with word counts, feature, n_topics or words. For "
                "learned words, pass words=VisualWords([LearnedPatches()])."
            )
        if not is_counts:
            self.words_ = clone(self.words or self.make_default_words()).fit(samples)
        self.index_ = self._fit_counts(samples if is_counts else self.words_.count(samples))
        return self

    def describe(self, queries: ImageInput | Counts) -> np.ndarray:
        """Embed queries as the collection is embedded in ``index_``.

        Parameters
        ----------
        queries : iterable of ImageLike, or matrix of shape (n_queries, n_features)
            Images, or rows of word counts or of precomputed vectors.

        Returns
        -------
        ndarray of shape (n_queries, n_dimensions)
            Their dot products with ``index_`` are the similarities.
        """
        if self.projection_ is not None:
            return self._describe_images(queries)
        if self.words_ is not None and not _is_matrix(queries):
            queries = self.words_.count(queries)
        if getattr(queries, "shape", ())[1:] != (self.n_words_,):
            raise ValueError(
                "This search was fitted to counts, so a query must be a row index or a row of "
                f"{self.n_words_} word counts."
            )
        return self._describe_counts(queries)

    def search(
        self, query: int | ImageLike | ImageInput | Counts, k: int = 10
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the ``k`` images that are most like a query.

        Parameters
        ----------
        query : int, ImageLike, iterable of ImageLike or matrix
            An image, or a row of the kind of matrix that ``fit`` was given, or several of either.
            An integer is a row of the collection, which is then excluded from the results.
        k : int, default=10
            The most results for each query.

        Returns
        -------
        rows : ndarray of shape (k,) or (n_queries, k)
            The row indices in the collection, the most similar first.
        similarities : ndarray of shape (k,) or (n_queries, k)
            Their cosine similarities to the query.
        """
        check_is_fitted(self, "index_")
        check_scalar(k, "k", Integral, min_val=1)
        if isinstance(query, int | np.integer):
            rows, similarities = self._find_nearest(self.index_[[int(query)]], k + 1)
            is_other = rows[0] != range(len(self.index_))[query]
            return rows[0, is_other][:k], similarities[0, is_other][:k]
        if self.words_ is None and self.encoder_ is None:
            matrix = cast(Counts, query) if sparse.issparse(query) else np.array(query, ndmin=2)
            queries, is_batch = matrix, matrix.shape[0] != 1
        else:
            is_batch = isinstance(query, list | tuple | ImageSet | pd.Series | Iterator)
            is_batch |= isinstance(query, np.ndarray) and query.dtype.kind in "OU"
            queries = query if is_batch else [query]
        rows, similarities = self._find_nearest(self.describe(queries), k)
        return (rows, similarities) if is_batch else (rows[0], similarities[0])

    def evaluate(self, labels: Labels, k: int = 10) -> dict[str, float]:
        """Score the search, with each labelled image in turn as the query.

        Parameters
        ----------
        labels : array-like of shape (n_images,)
            A result is relevant if it has the query's label. Unlabelled results are skipped.
        k : int, default=10
            The number of results that the precision counts.

        Returns
        -------
        dict of str to float
            ``"precision@k"`` and ``"mAP"``, over at most 1,000 queries.
        """
        check_is_fitted(self)
        check_scalar(k, "k", Integral, min_val=1)
        labelled, known = get_known_labels(labels)
        if len(labelled) != len(self.index_):
            raise ValueError(f"Got {len(labelled)} labels for {len(self.index_)} images.")
        classes = pd.factorize(np.asarray(labels, dtype=object).ravel())[0]
        queries = np.flatnonzero(labelled)[pd.Index(known).duplicated(keep=False)]
        if len(queries) == 0:
            raise ValueError("Scoring a search needs two images with the same label.")
        queries = check_random_state(self.random_state).permutation(queries)[:MAX_QUERIES]
        rankings = self._find_nearest(self.index_[queries], len(classes))[0]
        scores = [
            score_ranking(classes[rows[labelled[rows] & (rows != query)]] == classes[query], k)
            for query, rows in zip(queries, rankings, strict=True)
        ]
        return dict(zip([f"precision@{k}", "mAP"], np.mean(scores, axis=0).tolist(), strict=True))

    def make_default_words(self) -> VisualWords:
        """Make the vocabulary for ``words=None``. Regions suit objects, and a grid suits scenes.

        Returns
        -------
        VisualWords
            An unfitted vocabulary of 1,400 words.
        """
        detectors = [HarrisAffine(), MSER(), DenseGrid(step=12, cell=6, n_scales=3)]
        words = VisualWords(detectors, [600, 300, 500])
        return words.set_params(random_state=self.random_state, n_jobs=self.n_jobs)

    def _find_nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ``k`` nearest rows of the index to each query, and their similarities."""
        rows, scores = [], []
        # The index is converted to float32 a block at a time, since a copy would triple its memory.
        blocks = np.array_split(self.index_, len(self.index_) // CHUNK_SIZE + 1)
        for chunk in iterate_chunks(queries.astype(np.float32), CHUNK_SIZE):
            cosines = np.hstack([chunk @ block.astype(np.float32).T for block in blocks])
            rows.append(np.argsort(-cosines, kind="stable")[:, :k].copy())
            scores.append(np.take_along_axis(cosines, rows[-1], axis=1).clip(-1, 1))
        return np.vstack(rows), np.vstack(scores)


def compare_searches(
    counts: Counts, labels: Labels, k: int = 10, random_state: Seed = 0
) -> pd.DataFrame:
    """Score a search by each feature of the same word counts.

    Parameters
    ----------
    counts : {ndarray, sparse matrix} of shape (n_images, n_words)
        The word counts.
    labels : array-like of shape (n_images,)
        The labels, with None or NaN for an unlabelled image.
    k : int, default=10
        The number of results that the precision counts.
    random_state : int, RandomState or None, default=0
        The seed of the topic models.

    Returns
    -------
    DataFrame
        A row for each feature, with the columns ``precision@k`` and ``mAP``.

    Examples
    --------
    >>> import semfeat as sf
    >>> counts = np.random.default_rng(0).poisson(np.kron(np.eye(2), np.full((5, 20), 4)))
    >>> sf.compare_searches(counts, list("aaaaabbbbb"), k=4).loc["tf-idf"].to_dict()
    {'precision@4': 1.0, 'mAP': 1.0}
    """
    searches = (ImageSearch(feature, random_state=random_state) for feature in COUNT_FEATURES)
    scores = [search.fit(counts).evaluate(labels, k) for search in searches]
    return pd.DataFrame(scores, pd.Index(COUNT_FEATURES, name="feature"))


def score_ranking(is_relevant: np.ndarray, k: int) -> tuple[float, float]:
    """Score one query's ranked results.

    Parameters
    ----------
    is_relevant : ndarray of shape (n_results,)
        Whether each result is relevant, in rank order.
    k : int
        The number of results that the precision counts.

    Returns
    -------
    precision : float
        The share of the first ``k`` results that are relevant.
    average_precision : float
        The mean of the precision at each relevant result.
    """
    precisions = is_relevant.cumsum() / np.arange(1, len(is_relevant) + 1)
    return is_relevant[:k].mean(), precisions[is_relevant].mean()


def _is_matrix(images: object) -> bool:
    """Test for a sparse matrix, or a two-dimensional array of numbers."""
    is_table = getattr(images, "ndim", None) == 2
    return sparse.issparse(images) or (is_table and np.asarray(images).dtype.kind in "buif")
