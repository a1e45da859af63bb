"""The semantic feature of Chiang, Wu and Lee (eq. 7 to 11). Lesson 05 derives it."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Self

import numpy as np
from sklearn.utils import check_scalar

from semfeat._utils.types import Counts
from semfeat.topics.em import normalise
from semfeat.topics.plsa import PLSA, CountTransformer


@dataclass(eq=False, repr=False)
class SemanticFeature(CountTransformer):
    """The semantic feature: each token adds p(z*|w) to its word's most probable topic z*.

    Words whose two most probable topics are nearly tied are filtered out. The feature is the
    linear map ``counts @ weights_``, so new documents need no fold-in.

    Parameters
    ----------
    n_components : int, default=30
        The number of topics, Z.
    threshold : float, default=0.05
        The minimum margin, h, between a word's two most probable topics.
        ``set_params(threshold=...)`` needs no refit.
    norm : {None, "l1"}, default=None
        None gives the paper's feature, which grows with the document's length. ``"l1"`` scales
        each row to sum to one.
    n_init, beta, tol, max_iter, random_state, n_jobs : optional
        As for :class:`semfeat.PLSA`.

    Attributes
    ----------
    plsa_ : PLSA
        The fitted topic model, which is equivalent to the paper's transposed model.
    p_z_given_w_ : ndarray of shape (n_words, n_components)
        Each word's topic distribution.
    best_topic_ : ndarray of shape (n_words,)
        z* of each word (eq. 7).
    margin_ : ndarray of shape (n_words,)
        s(w), the difference between the two largest p(z|w) (eq. 8 and 9).
    word_counts_ : ndarray of shape (n_words,)
        n(w) in the training counts.

    Examples
    --------
    >>> model = SemanticFeature(2, threshold=0.5, random_state=0).fit([[30, 0, 10], [0, 30, 10]])
    >>> model.kept_.tolist()
    [True, True, False]
    """

    n_components: int = 30
    threshold: float = 0.05
    _: KW_ONLY
    norm: str | None = None

    def fit(self, X: Counts, y: object = None) -> Self:
        """Fit the topics, and compute each word's margin (eq. 7 to 9).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).
        y : object, optional
            Ignored.

        Returns
        -------
        SemanticFeature
            The fitted estimator.
        """
        self._validate_parameters()
        counts = self._validate_counts(X, reset=True)
        em_parameters = {name: getattr(self, name) for name in CountTransformer().get_params()}
        self.plsa_ = PLSA(self.n_components, **em_parameters).fit(counts)
        self.p_z_given_w_ = self.plsa_.p_z_given_w_
        self.best_topic_ = self.p_z_given_w_.argmax(axis=1)
        # The column of zeros is the runner-up when there is only one topic.
        sorted_p = np.sort(np.pad(self.p_z_given_w_, [(0, 0), (0, 1)]), axis=1)
        # Our copy of eq. 9 has z* twice, which may be the transcription's fault, not the authors'.
        self.margin_ = sorted_p[:, -1] - sorted_p[:, -2]  # eq. 9: p(z*|w) less p(z+|w)
        self.word_counts_ = counts.sum(axis=0)
        self.n_iter_ = self.plsa_.n_iter_
        return self

    @property
    def kept_(self) -> np.ndarray:
        """Apply the filter of eq. 10.

        Returns
        -------
        ndarray of bool, shape (n_words,)
            True where the margin reaches ``threshold`` and the word occurred in training.
        """
        return (self.margin_ >= self.threshold) & (self.word_counts_ > 0)

    @property
    def weights_(self) -> np.ndarray:
        """Compute the linear map from counts to the feature (eq. 11).

        Returns
        -------
        ndarray of shape (n_words, n_components)
            The contribution of one token of each word.
        """
        is_best = self.best_topic_[:, None] == np.arange(self._n_features_out)
        return is_best * self.kept_[:, None] * self.p_z_given_w_

    @property
    def words_filtered_(self) -> float:
        """Compute the fraction of the words that ``threshold`` removes.

        Returns
        -------
        float
            A fraction of the words that occurred in training.
        """
        return float(np.average(~self.kept_, weights=self.word_counts_ > 0))

    @property
    def tokens_filtered_(self) -> float:
        """Compute the fraction of the tokens that ``threshold`` removes.

        Returns
        -------
        float
            A fraction of the training tokens.
        """
        return float(np.average(~self.kept_, weights=self.word_counts_))

    def transform(self, X: Counts) -> np.ndarray:
        """Compute the semantic feature (eq. 11).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            The features. A row is zero if all of its words are filtered out.
        """
        self._validate_parameters()
        feature = self._validate_counts(X) @ self.weights_
        return normalise(feature, default=np.zeros(1)) if self.norm else feature

    def _validate_parameters(self) -> None:
        check_scalar(self.threshold, "threshold", Real, min_val=0, max_val=1)
        if self.norm not in (None, "l1"):
            raise ValueError(f"norm must be None or 'l1', not {self.norm!r}.")
