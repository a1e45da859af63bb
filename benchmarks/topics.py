"""PLSA against scikit-learn's KL-NMF, which maximises the same likelihood.

Run ``python benchmarks/topics.py``; it needs collections/fruit. Both use one thread. The peer
takes 200 steps from its default start, in float32, on whichever of dense and sparse input is
faster. Ours is ``PLSA(n_components=Z, n_init=1)``. Quality is log-likelihood in nats per token, and
ours should be no more than 0.005 below the peer's.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from measuring import make_comparison_row, time_call
from scipy import sparse
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

import semfeat as sf
from semfeat._utils.types import Counts
from semfeat.files import data_folder
from semfeat.topics.em import log_likelihood, normalise


def generate_counts(n_documents: int, n_words: int, n_topics: int, length: int) -> sparse.csr_array:
    """Documents of ``length`` tokens, drawn from known topics with some common words."""
    rng = np.random.default_rng(7)
    topics = normalise(rng.dirichlet(np.full(n_words, 0.1), n_topics) / (np.arange(n_words) + 200))
    tokens = rng.multinomial(length, rng.dirichlet(np.full(n_topics, 0.15), n_documents))
    rows = np.concatenate([np.repeat(np.arange(n_documents), n) for n in tokens.T])
    words = [
        rng.choice(n_words, n, p=topic) for n, topic in zip(tokens.sum(0), topics, strict=True)
    ]
    cells = (rows, np.concatenate(words))
    return sparse.csr_array((np.ones(len(rows), np.float32), cells), (n_documents, n_words))


def make_kl_nmf(n_topics: int, steps: int = 200, **options: object) -> NMF:
    return NMF(
        n_topics, solver="mu", beta_loss="kullback-leibler", max_iter=steps, tol=0, **options
    )


def select_peer_input(counts: Counts, n_topics: int) -> Counts:
    """``counts`` in the form, sparse or dense, on which the peer takes its steps sooner."""
    counts = counts.astype(np.float32)
    trial, subset = make_kl_nmf(n_topics, steps=5, init="random", random_state=0), counts[:2000]
    dense = subset.toarray()
    is_dense_faster = (
        time_call(lambda: trial.fit(dense))[0] < time_call(lambda: trial.fit(subset))[0]
    )
    return counts.toarray() if is_dense_faster else counts


def compare_with_peer(
    name: str, counts: Counts, n_topics: int, target: float, fold_in: bool = False
) -> list:
    """A row for fitting, and perhaps one for folding the documents in again."""
    plsa, nmf = sf.PLSA(n_topics, n_init=1, random_state=0), make_kl_nmf(n_topics, random_state=0)
    peer_counts = select_peer_input(counts, n_topics)
    tokens = counts.astype(float).sum()

    def make_row(
        work: str, run_ours: Callable[[], np.ndarray], run_peer: Callable[[], np.ndarray]
    ) -> dict:
        (ours_s, p_z_given_d), (peer_s, weights) = time_call(run_ours), time_call(run_peer)
        factors = nmf.components_.astype(float)
        peer_model = normalise(weights * factors.sum(axis=1)), normalise(factors)
        return make_comparison_row(
            f"{work}, {name}, {n_topics} topics",
            f"scikit-learn KL-NMF, {'sparse' if sparse.issparse(peer_counts) else 'dense'}",
            (ours_s, log_likelihood(counts, p_z_given_d, plsa.components_) / tokens),
            (peer_s, log_likelihood(counts, *peer_model) / tokens),
            target,
        )

    rows = [
        make_row(
            "PLSA", lambda: plsa.fit(counts).p_z_given_d_, lambda: nmf.fit_transform(peer_counts)
        )
    ]
    if fold_in:
        rows += [
            make_row("Fold-in", lambda: plsa.transform(counts), lambda: nmf.transform(peer_counts))
        ]
    return rows


def run() -> list[dict]:
    """One row for each comparison."""
    fruit = sf.VisualWords().fit_transform(sf.load_images(data_folder() / "collections/fruit"))
    large = generate_counts(20_000, 10_000, n_topics=20, length=105)
    sf.PLSA(2).fit_transform(large[:100])  # exclude compilation from the measurement
    with threadpool_limits(1):
        return [
            *(
                row
                for z in (4, 10, 30, 60, 100)
                for row in compare_with_peer("fruit counts", fruit, z, 6)
            ),
            *compare_with_peer("20,000 × 10,000 at 1% density", large, 20, target=10, fold_in=True),
        ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).round(4).to_string(index=False))
