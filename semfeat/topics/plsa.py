"""Probabilistic latent semantic analysis, as a scikit-learn estimator."""

import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from semfeat._utils.threads import limit_threads
from semfeat._utils.types import Counts, Seed
from semfeat.topics.em import log_likelihood, normalise
from semfeat.topics.fitting import EMResult, prepare_counts, run_em
from semfeat.topics.folding import fold_in
from semfeat.topics.initialisation import initialise_spectrally
from semfeat.topics.splits import split_tokens


@dataclass(eq=False, repr=False, kw_only=True)
class CountTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base class of the estimators that map word counts to one value per topic.

    Its fields are the EM parameters described in :class:`semfeat.PLSA`.
    """

    n_init: int = 4
    beta: float = 1.0
    tol: float = 1e-4
    max_iter: int = 1000
    random_state: Seed = None
    n_jobs: int | None = None

    def _validate_counts(self, X: Counts, reset: bool = False) -> sparse.csr_array:
        """Validate ``X``, and copy it to a canonical float CSR array."""
        if not reset:
            check_is_fitted(self)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_non_negative=True)
        counts = sparse.csr_array(X, dtype=float, copy=True)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        return counts

    @property
    def _n_features_out(self) -> int:
        """The number of topics, from the ``p_z_given_w_`` that each subclass fits."""
        return self.p_z_given_w_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        """Declare that the input is non-negative and may be sparse."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


@dataclass(eq=False, repr=False)
class PLSA(CountTransformer):
    """Probabilistic latent semantic analysis: p(w|d) = sum over z of p(w|z) p(z|d).

    Counts may be dense or sparse, integer or fractional. Lessons 03 and 04 derive the model,
    and :mod:`semfeat.topics.em` has the reference implementation of EM.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics, Z. :func:`semfeat.choose_n_topics` suggests one.
    doc_topic_prior, topic_word_prior : float, default=1.0
        The concentrations of symmetric Dirichlet priors on p(z|d) and p(w|z). 1 is maximum
        likelihood. Above 1, MAP-EM adds ``prior - 1`` to every expected count, in fold-in too
        (lesson 10).
    n_init : int, default=4
        The number of initialisations. The result with the highest objective is used.
    beta : float, default=1.0
        The inverse temperature, in (0, 1]. Below 1, EM and fold-in are tempered, which smooths
        p(z|w,d) and reduces overfitting.
    tol : float, default=1e-4
        EM stops when an iteration gains less than this many nats per token. For over ten topics
        it is multiplied by (Z / 10)^¾, since their late gains only fit noise.
    max_iter : int, default=1000
        The maximum number of iterations per initialisation. Reaching it issues a
        ``ConvergenceWarning``.
    random_state : int, RandomState or None, default=None
        The seed of the initialisations.
    n_jobs : int, optional
        The number of initialisations run in parallel. It does not change the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_words)
        p(w|z), sorted by decreasing p(z).
    p_z_ : ndarray of shape (n_components,)
        Each topic's fraction of the training tokens.
    p_z_given_d_ : ndarray of shape (n_documents, n_components)
        EM's estimate for the training documents; p(z) for an empty one.
    p_z_given_w_ : ndarray of shape (n_words, n_components)
        Each word's topic distribution; p(z) for a word absent from training.
    p_d_given_z_ : ndarray of shape (n_components, n_documents)
        The topics of the transposed model of Chiang, Wu and Lee.
    log_likelihood_ : float
        The sum of n(w,d) log p(w|d) over the training counts.
    history_ : ndarray
        The objective at each iteration of the best run: the log-likelihood, or with tempering
        the sum of n(w,d) log(sum over z of (p(w|z) p(z|d))^beta) / beta. The log-density of the
        priors is added, less its constant.
    n_iter_ : int
        The number of iterations of the best run.
    converged_ : bool
        Whether that run met ``tol``.

    Examples
    --------
    >>> plsa = PLSA(2, random_state=0).fit([[9, 9, 0], [0, 0, 6]])
    >>> plsa.components_.round(2).tolist()
    [[0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    >>> plsa.transform([[2, 1, 1]]).round(2).tolist()
    [[0.75, 0.25]]
    """

    n_components: int = 10
    _: KW_ONLY
    doc_topic_prior: float = 1.0
    topic_word_prior: float = 1.0

    def fit(self, X: Counts, y: object = None) -> Self:
        """Fit the topics by EM (Yamaguchi and Maruyama, eq. 3 to 5).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).
        y : object, optional
            Ignored.

        Returns
        -------
        PLSA
            The fitted estimator.
        """
        for name in ("n_components", "n_init", "max_iter"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.beta, "beta", Real, min_val=0, max_val=1, include_boundaries="right")
        check_scalar(self.tol, "tol", Real, min_val=0)
        for name in ("doc_topic_prior", "topic_word_prior"):
            if not 1 <= check_scalar(getattr(self, name), name, Real) < np.inf:
                raise ValueError(
                    f"{name}={getattr(self, name)} must be finite and >= 1, or MAP-EM has no mode "
                    "to find. Add 1 to it, or use scikit-learn's LatentDirichletAllocation."
                )
        counts = self._validate_counts(X, reset=True)
        if counts.nnz == 0:
            raise ValueError("Every count in X is zero: pLSA needs a non-empty document.")
        prepared, n_tokens = prepare_counts(counts), float(counts.sum())
        # The prepared counts sum to one, so the pseudo-counts are scaled likewise.
        alpha, eta = float(self.doc_topic_prior - 1), float(self.topic_word_prior - 1)
        priors = alpha / n_tokens, eta / n_tokens

        def run_from_seed(seed: int) -> EMResult:
            theta, phi = initialise_spectrally(prepared, self.n_components, seed)
            return run_em(prepared, theta, phi, self.beta, self.tol, self.max_iter, priors)

        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_init)
        with limit_threads():
            results = Parallel(self.n_jobs, require="sharedmem")(map(delayed(run_from_seed), seeds))
        self._store_result(max(results, key=lambda result: result.history[-1]), counts)
        if not self.converged_:
            message = f"EM did not converge in max_iter={self.max_iter}. Increase max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _store_result(self, result: EMResult, counts: sparse.csr_array) -> None:
        """Set the fitted attributes, with the topics sorted by decreasing p(z)."""
        n_d, n_w = counts.sum(axis=1), counts.sum(axis=0)
        theta = normalise(result.theta.astype(float))
        p_z = normalise(n_d @ theta)
        order = np.argsort(-p_z, kind="stable")
        self.p_z_ = p_z[order]
        has_support = (n_w > 0) | (self.topic_word_prior > 1)
        self.components_ = normalise(result.phi[order].astype(float) * has_support)
        self.p_z_given_d_ = np.where(n_d[:, None] > 0, theta[:, order], self.p_z_)
        self.p_z_given_w_ = normalise(self.components_.T * self.p_z_, default=self.p_z_)
        self.p_d_given_z_ = normalise(self.p_z_given_d_.T * n_d)
        self.history_ = result.history * n_d.sum()
        self.log_likelihood_ = float(self.history_[-1])
        if not self.beta == self.doc_topic_prior == self.topic_word_prior == 1:
            self.log_likelihood_ = log_likelihood(counts, self.p_z_given_d_, self.components_)
        self.n_iter_, self.converged_ = result.n_iter, result.converged

    def transform(self, X: Counts) -> np.ndarray:
        """Compute :meth:`shares`, in the container that ``set_output`` selects.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            The topic distributions p(z|d).
        """
        return self.shares(X)

    def shares(self, X: Counts) -> np.ndarray:
        """Estimate p(z|d) by fold-in (eq. 6 and 7), always as an array.

        Rows are independent. Words absent from training are ignored unless ``topic_word_prior``
        exceeds 1, and a document with no known word gets p(z).

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            The topic distributions p(z|d).
        """
        return self._fold_in(self._validate_counts(X))

    def _fold_in(self, counts: sparse.csr_array) -> np.ndarray:
        """Estimate p(z|d) from validated counts."""
        theta = fold_in(counts, self.components_, self.beta, self.doc_topic_prior - 1)
        return normalise(theta, default=self.p_z_)

    def p_z_given_wd(self, p_z_given_d: np.ndarray, words: ArrayLike | None = None) -> np.ndarray:
        """Compute the posterior p(z|w,d) in one document (Yamaguchi and Maruyama, eq. 3).

        Parameters
        ----------
        p_z_given_d : ndarray of shape (n_components,)
            The document's row of :meth:`transform`.
        words : array-like of int, optional
            Word indices, which may repeat. The default is the whole vocabulary.

        Returns
        -------
        ndarray of shape (len(words), n_components)
            The posteriors. A word absent from training gets p(z|d).
        """
        check_is_fitted(self)
        theta = np.reshape(p_z_given_d, len(self.components_))
        phi = self.components_ if words is None else self.components_[:, np.asarray(words, int)]
        return normalise((phi.T * theta) ** self.beta, default=theta)

    def score(self, X: Counts, y: object = None) -> float:
        """Compute the held-out log-likelihood per token, by document completion.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).
        y : object, optional
            Ignored.

        Returns
        -------
        float
            The negative logarithm of :meth:`perplexity`. Higher is better.
        """
        return -float(np.log(self.perplexity(X)))

    def perplexity(self, X: Counts, method: str = "completion") -> float:
        """Compute the perplexity, ignoring words absent from training.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Non-negative counts n(w,d).
        method : {"completion", "fold-in"}, default="completion"
            ``"completion"`` folds in a random half of each document's tokens and predicts the
            other half. ``"fold-in"`` predicts the tokens that it folded in, so it is biased
            towards models with many topics.

        Returns
        -------
        float
            The exponential of the negative log-likelihood per token. Lower is better.
        """
        if method not in ("completion", "fold-in"):
            raise ValueError(f"method must be 'completion' or 'fold-in', not {method!r}.")
        counts = self._validate_counts(X)
        observed, held_out = split_tokens(counts) if method == "completion" else (counts, counts)
        theta = self._fold_in(observed)
        if method == "completion":
            # One pseudo-token of p(z), so that no topic has zero probability.
            theta = normalise(theta * observed.sum(axis=1)[:, None] + self.p_z_)
        held_out = held_out.multiply(self.components_.any(axis=0))
        if held_out.sum() == 0:
            raise ValueError("X has too few known words to hold out. Pass more documents.")
        return float(np.exp(-log_likelihood(held_out, theta, self.components_) / held_out.sum()))
