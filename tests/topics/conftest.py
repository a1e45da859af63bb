import numpy as np
import pytest


@pytest.fixture(scope="session")
def generate_corpus():
    """Return a function that samples counts, with the true p(z|d) and p(w|z)."""

    def sample_corpus(n_documents=150, n_words=80, n_topics=4, length=120, seed=0):
        rng = np.random.default_rng(seed)
        p_w_given_z = rng.dirichlet(np.full(n_words, 0.1), n_topics)
        p_z_given_d = rng.dirichlet(np.full(n_topics, 0.2), n_documents)
        return rng.multinomial(length, p_z_given_d @ p_w_given_z), p_z_given_d, p_w_given_z

    return sample_corpus


@pytest.fixture
def counts(generate_corpus):
    return generate_corpus()[0]
