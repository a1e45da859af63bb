import numpy as np
import pytest
from ipywidgets import Play
from numpy.testing import assert_allclose
from scipy import sparse

from semfeat import explore_em
from semfeat.display.em import _evaluate_along_step, bar_topics, plot_squares
from semfeat.topics import em
from tests.controls import move_controls

pytestmark = pytest.mark.filterwarnings("error")


def test_bound_equals_jensen_bound():
    counts = np.random.default_rng(0).poisson(2, (6, 5))
    model = em.random_start(counts, 3, seed=0)
    likelihood, bound = _evaluate_along_step(counts, model, np.linspace(-1, 2, 7))

    updated = em.em_step(counts, *model)
    q = em.normalise(model[0][:, None] * model[1].T)
    jensen = np.sum(counts[..., None] * q * np.log(updated[0][:, None] * updated[1].T / q))
    assert_allclose(bound[[2, 4]], [em.log_likelihood(counts, *model), jensen])
    assert likelihood[4] == pytest.approx(em.log_likelihood(counts, *updated))
    assert np.all(bound <= likelihood + 1e-9) and bound.argmax() == 4


def test_topic_is_drawn_in_row_major_order():
    pixels = plot_squares(bar_topics(3)[[1]]).axes[0].images[0].get_array()
    assert (pixels[:3, :3, 0] < 0.5).tolist() == [[False] * 3, [True] * 3, [False] * 3]


@pytest.mark.slow
def test_controls_redraw_and_play_is_linked():
    widget = explore_em(n_steps=10)
    (play,) = [item for item in widget.children[0].children if isinstance(item, Play)]
    play.value = 7
    assert widget.controls["step"].value == 7
    assert move_controls(widget) == {"step", "start"}


@pytest.mark.slow
def test_sparse_counts_with_empty_rows_and_columns():
    counts = np.pad(np.random.default_rng(0).poisson(0.3, (500, 9)), (0, 2))
    assert move_controls(explore_em(sparse.csr_matrix(counts), 2, n_steps=3)) == {"step", "start"}
    with pytest.raises(ValueError, match="counts is all zero"):
        explore_em(np.zeros((2, 2)))
