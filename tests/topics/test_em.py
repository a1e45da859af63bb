import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy import sparse

from semfeat.topics import em, fitting

count_matrices = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=7),
    elements=st.sampled_from([0, 0, 0.25, 1, 2, 40]),
)


def run_reference_step(n, p_z_given_d, p_w_given_z, beta=1.0):
    """Yamaguchi and Maruyama's eq. 3 to 5, cell by cell."""
    n_dz, n_zw = np.zeros_like(p_z_given_d), np.zeros_like(p_w_given_z)
    for d, w in np.ndindex(n.shape):
        joint = (p_w_given_z[:, w] * p_z_given_d[d]) ** beta
        n_dz[d] += n[d, w] * joint / joint.sum()
        n_zw[:, w] += n[d, w] * joint / joint.sum()
    return n_dz / n_dz.sum(1, keepdims=True), n_zw / n_zw.sum(1, keepdims=True)


@pytest.fixture
def fractional_counts():
    rng = np.random.default_rng(0)
    return rng.poisson(1.0, (40, 9)) * rng.random((40, 9)) + np.eye(40, 9) + np.eye(9)[0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("beta", [1.0, 0.7])
def test_em_step_matches_reference_equations(fractional_counts, container, beta):
    actual = reference = em.random_start(fractional_counts, 3, seed=1)
    for _ in range(5):
        actual = em.em_step(container(fractional_counts), *actual, beta)
        reference = run_reference_step(fractional_counts, *reference, beta)
    assert_allclose(actual[0], reference[0], rtol=1e-10)
    assert_allclose(actual[1], reference[1], rtol=1e-10)
    expected = np.sum(fractional_counts * np.log(actual[0] @ actual[1]))
    assert em.log_likelihood(container(fractional_counts), *actual) == pytest.approx(expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("beta", [1.0, 0.7])
def test_run_em_matches_reference_equations(fractional_counts, container, beta, monkeypatch):
    monkeypatch.setattr(fitting, "_BLOCK_CELLS", 1)  # two blocks, the second one short
    start = em.random_start(fractional_counts, 3, seed=1)
    result = fitting.run_em(
        container(fractional_counts.astype(np.float32)), *start, beta, tol=0, max_iter=2
    )
    reference = run_reference_step(
        fractional_counts, *run_reference_step(fractional_counts, *start, beta), beta
    )
    assert_allclose(result.theta, reference[0], rtol=1e-5)  # momentum is zero until iteration 3
    assert_allclose(result.phi, reference[1], rtol=1e-5)
    tempered = (
        np.sum(fractional_counts * np.log(reference[0] ** beta @ reference[1] ** beta)) / beta
    )
    assert result.history[-1] == pytest.approx(tempered, rel=1e-5)


def test_transposed_model_is_equivalent(fractional_counts):
    """Chiang, Wu and Lee's eq. 5 and 6 are the same step with documents and words swapped."""

    def transpose(p_z_given_d, p_w_given_z):
        joint = fractional_counts.sum(1)[:, None] * p_z_given_d
        return em.normalise(p_w_given_z.T * joint.sum(0)), em.normalise(joint.T)

    model = em.random_start(fractional_counts, 3, seed=2)
    transposed = transpose(*model)
    for _ in range(5):
        model, transposed = (
            em.em_step(fractional_counts, *model),
            run_reference_step(fractional_counts.T, *transposed),
        )
    assert_allclose(transpose(*model)[0], transposed[0])
    assert_allclose(transpose(*model)[1], transposed[1])


@given(count_matrices, st.integers(1, 9))
def test_em_step_normalises_and_never_decreases_likelihood(counts, n_topics):
    model = em.random_start(counts, n_topics, seed=0)
    history = [em.log_likelihood(counts, *model)]
    for _ in range(10):
        model = em.em_step(counts, *model)
        history.append(em.log_likelihood(counts, *model))
    assert np.diff(history).min() > -1e-9
    assert_allclose(model[0].sum(1), 1)
    assert_allclose(model[1].sum(1), 1)


def test_momentum_outperforms_twice_as_many_plain_iterations(counts):
    plain = start = em.random_start(counts, 8, seed=0)
    for _ in range(80):
        plain = em.em_step(counts, *plain)
    result = fitting.run_em(
        fitting.prepare_counts(sparse.csr_array(counts)), *start, 1.0, 0, max_iter=40
    )
    assert result.history[-1] > em.log_likelihood(counts, *plain) / counts.sum()


def test_long_run_rejects_bad_steps_and_avoids_denormals(counts):
    start = em.random_start(counts, 8, seed=0)
    result = fitting.run_em(
        fitting.prepare_counts(sparse.csr_array(counts)), *start, 1.0, -1, max_iter=600
    )
    assert len(result.history) < result.n_iter
    assert np.diff(result.history).min() > -2e-6
    assert result.theta.min() * result.phi.min() > np.finfo(np.float32).tiny


def test_saddle_point_is_not_reported_as_convergence(generate_corpus):
    counts, p_z_given_d, p_w_given_z = generate_corpus()
    theta, phi = em.random_start(counts, 4, seed=0)
    start = em.normalise(theta + 1e3), em.normalise(phi + 1e3)
    result = fitting.run_em(
        fitting.prepare_counts(sparse.csr_array(counts)), *start, 1.0, 1e-4, 1000
    )
    assert (
        result.history[-1]
        > em.log_likelihood(counts, p_z_given_d, p_w_given_z) / counts.sum() - 0.2
    )


def test_em_step_matches_reference_on_low_density_counts():
    counts = np.eye(30, 40) + 2 * np.eye(30, 40, k=10) + np.eye(30, 40, k=3)
    start = em.random_start(counts, 3, seed=0)
    assert_allclose(em.em_step(counts, *start)[1], run_reference_step(counts, *start)[1])
