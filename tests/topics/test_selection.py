import re

import numpy as np
import pytest

from semfeat import choose_n_topics
from semfeat.topics.selection import topic_agreement


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_completion_selects_true_topic_count_and_fold_in_the_largest(generate_corpus, seed):
    n_topics, table = choose_n_topics(
        generate_corpus(seed=seed)[0], [2, 3, 4, 5, 8, 16, 32], n_init=1
    )
    assert n_topics == table["completion"].idxmin() == 4
    assert table["fold_in"].idxmin() == 32
    assert table.loc[4, "stability"] > 0.9 > table.loc[8, "stability"]


@pytest.mark.parametrize(("candidates", "expected"), [([3, 2], 3), ([4, 16], 4), ([6], 6)])
def test_selection_at_boundary_warns(counts, candidates, expected):
    message = re.escape(
        f"n_topics={expected} is at the boundary of candidates={sorted(candidates)}"
    )
    with pytest.warns(UserWarning, match=f"{message}. Extend candidates"):
        choice = choose_n_topics(counts, candidates, n_init=1)
    n_topics, table = choice
    assert (n_topics, table.index.tolist()) == (expected, sorted(candidates))
    assert choice.is_at_boundary is True


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("expected", "candidates"), [(4, [2, 4, 16]), (1, [1, 8])])
def test_interior_or_single_topic_selection_does_not_warn(generate_corpus, expected, candidates):
    choice = choose_n_topics(generate_corpus(n_topics=expected)[0], candidates, n_init=1)
    assert choice.n_topics == expected
    assert choice.is_at_boundary is False


def test_agreement_is_shared_mass_of_optimal_matching():
    topics = np.array([[1, 0, 0, 0], [0, 0.5, 0.5, 0]])
    assert topic_agreement(topics, topics[::-1]) == 1
    assert topic_agreement(topics, np.array([[0, 0, 0.5, 0.5], [1, 0, 0, 0]])) == 0.75


def test_insufficient_input_raises(counts):
    with pytest.raises(ValueError, match="candidates is empty"):
        choose_n_topics(counts, [])
    with pytest.raises(ValueError, match="n_splits=3 exceeds the 2 non-empty"):
        choose_n_topics([[1, 2], [0, 0], [3, 1]])
