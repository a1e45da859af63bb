"""The CP classifier of Yamaguchi and Maruyama (eq. 8 to 10). Lesson 06 derives it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from semfeat._utils.types import Labels
from semfeat.topics.em import normalise
from semfeat.topics.scoring import SemiSupervisedClassifierMixin
from semfeat.topics.splits import encode_labels


@dataclass(eq=False, repr=False)
class CPClassifier(SemiSupervisedClassifierMixin, BaseEstimator):
    """Classify by conditional probability: p(c|d) = sum over z of p(z|d) p(c|z) (eq. 8).

    It takes p(z|d), as :class:`semfeat.PLSA` gives it; other rows are scaled to sum to one. It
    skips unlabelled rows, so in a pipeline they only help to find the topics.

    Parameters
    ----------
    prior : {"uniform", "empirical"} or array-like of shape (n_classes,), default="uniform"
        The class prior p(c), or a weight for each sorted class. ``"empirical"`` is the paper's
        N_c / N, under which a large class can outweigh a small one in every topic.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    p_c_ : ndarray of shape (n_classes,)
        The prior.
    p_z_given_c_ : ndarray of shape (n_classes, n_topics)
        The mean p(z|d) of each class (eq. 10).
    p_c_given_z_ : ndarray of shape (n_topics, n_classes)
        By Bayes' rule (eq. 9). A topic that no labelled row uses gets p(c).

    Examples
    --------
    >>> import semfeat as sf
    >>> cp = sf.CPClassifier().fit([[0.9, 0.1], [0.1, 0.9]], ["cat", "cup"])
    >>> cp.predict_proba([[0.75, 0.25]]).round(2).tolist()
    [[0.7, 0.3]]
    """

    prior: ArrayLike = "uniform"

    def fit(self, X: ArrayLike, y: Labels) -> Self:
        """Estimate p(z|c) by eq. 10, and p(c|z) by eq. 9.

        Parameters
        ----------
        X : array-like of shape (n_documents, n_topics)
            The topic distributions p(z|d).
        y : array-like of shape (n_documents,)
            The labels, with None or NaN for an unlabelled row.

        Returns
        -------
        CPClassifier
            The fitted estimator.
        """
        p_z_given_d = self._validate_shares(X, reset=True)
        self.classes_, labels = encode_labels(y)
        check_consistent_length(p_z_given_d, labels)
        totals = np.zeros((len(self.classes_), self.n_features_in_))
        np.add.at(totals, labels[labels >= 0], p_z_given_d[labels >= 0])
        self.p_c_ = self._compute_prior(np.bincount(labels[labels >= 0]))
        self.p_z_given_c_ = normalise(totals)  # eq. 10
        self.p_c_given_z_ = normalise(self.p_z_given_c_.T * self.p_c_, default=self.p_c_)  # eq. 9
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute p(c|d) by eq. 8.

        Parameters
        ----------
        X : array-like of shape (n_documents, n_topics)
            The topic distributions p(z|d).

        Returns
        -------
        ndarray of shape (n_documents, n_classes)
            A column for each of ``classes_``. A row of zeros gets p(c).
        """
        check_is_fitted(self)
        return normalise(self._validate_shares(X) @ self.p_c_given_z_, default=self.p_c_)

    def _compute_prior(self, n_c: np.ndarray) -> np.ndarray:
        """Validate ``prior`` against the class sizes, and return p(c)."""
        priors, prior = {"uniform": np.ones(len(n_c)), "empirical": n_c}, self.prior
        weights = np.asarray(priors.get(prior, []) if isinstance(prior, str) else prior)
        if weights.shape != n_c.shape or not np.all(np.isfinite(weights) & (weights > 0)):
            raise ValueError(
                f"prior must be 'uniform', 'empirical' or a positive weight for each of the "
                f"{len(n_c)} classes, not {prior!r}."
            )
        return normalise(weights)

    def _validate_shares(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        """Validate ``X``, and scale its non-zero rows to sum to one."""
        shares = validate_data(self, X, reset=reset, dtype=float, ensure_non_negative=True)
        return normalise(shares, default=np.zeros(1))

    def __sklearn_tags__(self) -> Tags:
        """Declare that the input is non-negative."""
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which are not mixtures
        return tags
