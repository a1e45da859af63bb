import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from semfeat import PLSA
from semfeat.topics import em, initialisation
from semfeat.topics.selection import topic_agreement
from semfeat.topics.splits import split_tokens

pytestmark = pytest.mark.filterwarnings("error")

extreme_counts = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=9),
    elements=st.sampled_from([0, 0, 0, 1e-9, 0.5, 1, 3, 1e9]),
)


@pytest.fixture
def plsa(counts):
    return PLSA(4, random_state=0).fit(counts)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_words", [200, 1500], ids=["dense", "sparse"])
def test_single_initialisation_recovers_true_topics(generate_corpus, n_words, seed):
    counts, p_z_given_d, p_w_given_z = generate_corpus(
        900, n_words, n_topics=12, length=150, seed=seed
    )
    plsa = PLSA(12, n_init=1, random_state=seed).fit(counts)
    assert topic_agreement(plsa.components_, p_w_given_z) > 0.86  # one missed topic costs 0.07
    assert plsa.log_likelihood_ > em.log_likelihood(counts, p_z_given_d, p_w_given_z)


def test_subsampled_initialisation_fits_all_documents(generate_corpus, monkeypatch):
    monkeypatch.setattr(initialisation, "_MAX_DOCUMENTS", 60)
    counts, p_z_given_d, p_w_given_z = generate_corpus()
    plsa = PLSA(4, n_init=1, random_state=0).fit(counts)
    assert plsa.log_likelihood_ > em.log_likelihood(counts, p_z_given_d, p_w_given_z)


def test_fitted_distributions_satisfy_bayes_rule(counts):
    counts = counts * np.arange(1, len(counts) + 1)[:, None]  # so that p(d) matters
    plsa = PLSA(4, random_state=0).fit(counts)
    p_d = counts.sum(1) / counts.sum()
    joint = np.einsum("d,dz,zw->dzw", p_d, plsa.p_z_given_d_, plsa.components_)
    is_observed = counts.any(axis=0)
    assert_allclose(plsa.p_z_, joint.sum((0, 2)))
    assert_allclose(plsa.p_z_given_w_[is_observed], em.normalise(joint.sum(0).T)[is_observed])
    assert_allclose(plsa.p_d_given_z_, em.normalise(joint.sum(2).T))
    words = np.flatnonzero(is_observed)[[3, 3, 0]]
    assert_allclose(plsa.p_z_given_wd(plsa.p_z_given_d_[5], words), em.normalise(joint[5].T)[words])
    assert np.all(np.diff(plsa.p_z_) <= 0)


@pytest.mark.parametrize("beta", [1.0, 0.8])
def test_history_increases_to_em_fixed_point(counts, beta):
    plsa = PLSA(4, beta=beta, tol=1e-7, random_state=0).fit(counts)
    model = plsa.p_z_given_d_, plsa.components_
    assert plsa.log_likelihood_ == pytest.approx(em.log_likelihood(counts, *model), rel=1e-6)
    assert np.diff(plsa.history_).min() > -2e-6 * counts.sum()
    assert_allclose(em.em_step(counts, *model, beta)[0], model[0], atol=1e-3)
    assert_allclose(plsa.transform(counts), model[0], atol=0.02)


def test_initialisation_with_highest_likelihood_is_selected(counts):
    fits = [PLSA(9, n_init=n, random_state=1).fit(counts).log_likelihood_ for n in range(1, 7)]
    assert fits == sorted(fits) and fits[0] < fits[-1]


def test_tempering_reduces_overfitting(generate_corpus):
    counts = generate_corpus(200, 200, length=30)[0]
    plain, tempered = (PLSA(16, beta=b, random_state=0).fit(counts[:100]) for b in (1, 0.8))
    assert tempered.log_likelihood_ < plain.log_likelihood_
    assert tempered.perplexity(counts[100:]) < plain.perplexity(counts[100:])


def test_max_iter_issues_convergence_warning(counts):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        plsa = PLSA(4, max_iter=3).fit(counts)
    assert plsa.n_iter_ == 3 and not plsa.converged_


@pytest.mark.slow
def test_fold_in_matches_converged_reference(counts):
    plsa = PLSA(7, random_state=0).fit(counts[:100])
    is_observed = counts[:100].any(axis=0)
    new_rows, phi = counts[100:, is_observed], plsa.components_[:, is_observed]
    theta = np.full((50, 7), 1 / 7)
    for _ in range(1500):
        posterior = em.normalise(theta[:, None, :] * phi.T)  # eq. 6
        theta = em.normalise((new_rows[:, :, None] * posterior).sum(1))  # eq. 7
    actual = plsa.transform(counts[100:])
    likelihood_gap = (new_rows * np.log((theta @ phi) / (actual @ phi))).sum(1) / new_rows.sum(1)
    assert likelihood_gap.max() < 1e-3
    assert np.abs(actual - theta).mean() < 2e-3


def test_transform_is_batch_independent(plsa, counts):
    batch = plsa.transform(counts)
    assert_array_equal(PLSA(4, random_state=0).fit_transform(counts), batch)
    assert_array_equal(np.vstack([plsa.transform([row]) for row in counts[:20]]), batch[:20])


@pytest.mark.parametrize("method", ["completion", "fold-in"])
def test_perplexity_is_invariant_to_repetition_and_order(plsa, counts, method):
    repeated = sparse.csr_matrix(np.tile(counts[:5], (10, 1))[::-1])
    assert plsa.perplexity(repeated, method) == pytest.approx(plsa.perplexity(counts[:5], method))


@pytest.mark.parametrize("method", ["completion", "fold-in"])
def test_uniform_perplexity_equals_vocabulary_size(method):
    plsa = PLSA(1).fit([[5, 5, 5, 0]])
    assert plsa.perplexity([[9, 1, 4, 7]], method) == pytest.approx(3)


def test_split_tokens_is_binomial():
    counts = sparse.csr_array(np.tile([2, 0.5], (1, 4000)))
    observed, held_out = (half.toarray().ravel() for half in split_tokens(counts))
    assert_array_equal(observed + held_out, counts.toarray().ravel())
    assert_allclose(np.bincount(observed[::2].astype(int)) / 4000, [0.25, 0.5, 0.25], atol=0.03)
    assert np.mean(observed[1::2] == 0.5) == pytest.approx(0.5, abs=0.03)


@given(extreme_counts, st.integers(1, 20), st.sampled_from([1.0, 0.6]))
@pytest.mark.slow
def test_extreme_counts_give_finite_distributions(counts, n_topics, beta):
    assume(counts.any())
    counts = np.pad(counts, (0, 1))  # an empty document and an unused word
    plsa = PLSA(n_topics, n_init=1, beta=beta, random_state=0).fit(counts)
    new_rows = plsa.transform(np.vstack([counts, np.eye(counts.shape[1])]))
    fitted = [plsa.components_, plsa.p_z_given_d_, plsa.p_z_given_w_, plsa.p_d_given_z_]
    for distributions in [*fitted, new_rows, plsa.p_z_given_wd(new_rows[0])]:
        assert distributions.min() >= 0
        assert_allclose(distributions.sum(axis=1), 1)
    assert plsa.p_z_.min() > 0


def test_unseen_words_are_ignored_and_empty_document_gets_prior(counts):
    plsa = PLSA(4, random_state=0).fit(np.pad(counts, (0, 1)))
    known, mixed, unknown = plsa.transform([[*counts[0], 0], [*counts[0], 99], [0] * 80 + [99]])
    assert_array_equal(mixed, known)
    assert_array_equal(unknown, plsa.p_z_)
    assert_array_equal(plsa.p_z_given_d_[-1], plsa.p_z_)


def test_result_is_independent_of_n_jobs(plsa, counts):
    assert_array_equal(PLSA(4, random_state=0, n_jobs=2).fit(counts).components_, plsa.components_)


@pytest.mark.parametrize("scale", [1e-50, 0.37, 1e50])
def test_result_is_invariant_to_count_scale(plsa, counts, scale):
    scaled = PLSA(4, random_state=0).fit_transform(counts * scale)
    assert_allclose(scaled, plsa.transform(counts), atol=1e-2)


def test_non_canonical_csr_is_accepted_and_not_modified():
    data, words = np.array([200, 0, 200, 7, 9], np.uint8), [2, 1, 2, 0, 1]
    non_canonical = sparse.csr_matrix((data, words, [0, 4, 5]), shape=(2, 3))
    expected = PLSA(2, random_state=0).fit([[7, 0, 400], [0, 9, 0]]).components_
    assert_array_equal(PLSA(2, random_state=0).fit(non_canonical).components_, expected)
    assert non_canonical.indices.tolist() == words


@pytest.mark.slow
def test_memory_scales_with_nonzero_count():
    counts = sparse.random_array((10_000, 5_000), density=1e-3, format="csr", random_state=0)
    PLSA(2).fit_transform(counts[:50])  # exclude compilation from the measurement
    tracemalloc.start()
    PLSA(5, n_init=1, tol=1e-2).fit_transform(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the dense matrix would take 200 MB


@pytest.mark.parametrize(
    "parameters", [{"n_components": 0}, {"n_init": 0}, {"beta": 0}, {"beta": 1.5}, {"tol": -1}]
)
def test_invalid_parameter_is_named_in_error(counts, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        PLSA(**parameters).fit(counts)


def test_invalid_input_raises(plsa):
    with pytest.raises(ValueError, match="Every count in X is zero"):
        PLSA().fit(np.zeros((3, 4)))
    with pytest.raises(ValueError, match="too few known words"):
        plsa.perplexity(np.zeros((1, 80)))
    with pytest.raises(ValueError, match="completion"):
        plsa.perplexity(np.ones((1, 80)), method="other")


@pytest.mark.parametrize("density", [1.0, 0.1])
@pytest.mark.parametrize(("alpha", "eta"), [(3.0, 1.0), (1.0, 1.5), (1.5, 2.0)])
def test_priors_reach_map_em_fixed_point(alpha, eta, density):
    rng = np.random.default_rng(0)
    counts = rng.poisson(9 * rng.gamma(0.3, size=(30, 3)) @ rng.gamma(0.3, size=(3, 40)))
    counts = counts * (rng.random(counts.shape) < density) + np.eye(30, 40, dtype=int)
    model = PLSA(3, doc_topic_prior=alpha, topic_word_prior=eta, tol=1e-7, random_state=0)
    theta, phi = model.fit(counts).p_z_given_d_, model.components_
    joint = theta[:, :, None] * phi
    tokens = counts[:, None] * joint / (joint.sum(axis=1, keepdims=True) + 1e-300)
    for actual, expected in (theta, tokens.sum(2) + alpha - 1), (phi, tokens.sum(0) + eta - 1):
        assert actual == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=2e-3)
    assert model.transform(counts) == pytest.approx(theta, abs=0.02)
    likelihood = np.sum(counts * np.log(theta @ phi + 1e-300))
    prior = (alpha - 1) * np.log(theta).sum() + (eta - 1) * np.log(phi + 1e-300).sum()
    assert model.log_likelihood_ == pytest.approx(likelihood, rel=1e-4)
    assert model.history_[-1] == pytest.approx(likelihood + prior, rel=1e-4)


def test_topic_word_prior_smooths_unseen_words_and_is_validated():
    counts = np.array([[5, 1, 0], [1, 5, 0]])
    assert PLSA(1).fit(counts).components_[0] == pytest.approx([0.5, 0.5, 0])
    smoothed = PLSA(1, topic_word_prior=2).fit(counts).components_[0]
    assert smoothed == pytest.approx(np.array([7, 7, 1]) / 15, abs=1e-5)
    with pytest.raises(ValueError, match="doc_topic_prior=0.1 must be finite and >= 1"):
        PLSA(doc_topic_prior=0.1).fit(counts)
