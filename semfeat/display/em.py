"""Plots of the steps of EM: its topics, its lower bound and its likelihood (lesson 03)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from ipywidgets import IntSlider, Play, link
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import sparse
from scipy.special import softmax, xlogy
from sklearn.utils import check_array

from semfeat._utils.arrays import subsample_evenly
from semfeat._utils.types import Counts
from semfeat.display.gallery import draw_pixels
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import create_fixed_axes, get_figure_and_axes
from semfeat.topics.em import Model, em_step, log_likelihood, random_start

_MAX_DOCUMENTS = 200  # explore_em stores the model of every step


def bar_topics(side: int = 5) -> np.ndarray:
    """Build the bars of Griffiths and Steyvers (2004): a topic for each row and column of a square.

    Parameters
    ----------
    side : int, default=5
        The side of the square, whose pixels are the words.

    Returns
    -------
    ndarray of shape (2 * side, side ** 2)
        The topics p(w|z).

    Examples
    --------
    >>> bar_topics(2)[0]
    array([0.5, 0.5, 0. , 0. ])
    """
    identity, ones = np.eye(side), np.ones(side)
    return np.vstack([np.kron(identity, ones), np.kron(ones, identity)]) / side


def plot_squares(
    rows: np.ndarray,
    title: str = "",
    topics: bool = True,
    columns: int = 10,
    ax: Axes | None = None,
) -> Figure:
    """Plot each row of a matrix as a square image with a pixel for each word. Darker is larger.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_words)
        Non-negative values.
    title : str, default=""
        The title.
    topics : bool, default=True
        Whether the rows are topics, drawn in their colours, or documents, drawn in grey.
    columns : int, default=10
        The maximum number of squares side by side.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> len(plot_squares(bar_topics(2)).axes[0].texts)
    4
    """
    side, columns = int(np.ceil(np.sqrt(rows.shape[1]))), min(columns, len(rows))
    row_count = -(-len(rows) // columns)
    figure, ax = get_figure_and_axes(ax, (0.8 * columns + 0.2, row_count + 0.3))
    x_step, y_step = round(1.2 * side) + 1, round(1.6 * side) + 1
    mosaic = np.ones((row_count * y_step, columns * x_step, 3))
    for i, row in enumerate(rows):
        y, x = i // columns * y_step, i % columns * x_step
        opacity = np.pad(0.1 + 0.9 * row / (row.max() or 1), (0, side**2 - len(row)))
        colour = np.array(to_rgb(topic_colour(i) if topics else "black"))
        mosaic[y : y + side, x : x + side] -= opacity.reshape(side, side, 1) * (1 - colour)
        name = f"{'z' if topics else 'd'} = {i}"
        ax.text(x + (side - 1) / 2, y + 1.08 * side - 0.5, name, ha="center", va="top", fontsize=8)
    draw_pixels(ax, mosaic.clip(0, 1), title, interpolation="nearest")
    return figure


def plot_bound(counts: Counts, model: Model, ax: Axes | None = None) -> Figure:
    """Plot the log-likelihood and the E-step's lower bound, along the direction of one EM step.

    Parameters
    ----------
    counts : ndarray or sparse matrix of shape (n_documents, n_words)
        The counts n(d, w).
    model : tuple of ndarray
        The parameters p(z|d) and p(w|z) before the step.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Figure
        The figure.

    Examples
    --------
    >>> counts = np.array([[3, 1], [0, 4]])
    >>> figure = plot_bound(counts, random_start(counts, 2))
    >>> [line.get_label() for line in figure.axes[0].lines]
    ['likelihood', 'bound']
    """
    figure, ax = get_figure_and_axes(ax, (5.5, 3.2))
    steps = np.linspace(-0.5, 2, 11)
    likelihood, bound = _evaluate_along_step(counts, model, steps) / counts.sum()
    ax.plot(steps, likelihood, "o-k", markevery=np.isin(steps, [0, 1]), label="likelihood")
    ax.plot(steps, bound, "s--", color="#d55e00", markevery=steps == 1, label="bound")
    ax.set_xticks([0, 1], ["now", "after the M-step"])
    ax.set(xlabel="parameters, along the step", ylabel="nats a token")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.locator_params(axis="y", nbins=4)
    ax.legend(loc="lower right", fontsize=8)
    return figure


def _evaluate_along_step(counts: Counts, model: Model, steps: np.ndarray) -> np.ndarray:
    """Return rows of log-likelihoods and bounds. In ``steps``, 0 is ``model`` and 1 its update."""
    model = model[0] + 1e-30, model[1] + 1e-30  # so that every logarithm is finite
    updated = em_step(counts, *model)
    n_dz = counts.sum(axis=1)[:, None] * updated[0]
    n_zw = n_dz.sum(axis=0)[:, None] * updated[1]
    before, after = ([np.log(p + 1e-30) for p in pair] for pair in (model, updated))

    def evaluate_at(t: float) -> tuple[float, float]:
        theta, phi = (softmax(a + t * (b - a), axis=1) for a, b in zip(before, after, strict=True))
        return log_likelihood(counts, theta, phi), xlogy(n_dz, theta).sum() + xlogy(n_zw, phi).sum()

    # The bound's constant term, the entropy of q, makes it equal to the log-likelihood at 0.
    return np.transpose([evaluate_at(t) for t in steps]) + [[0], [np.subtract(*evaluate_at(0))]]


def plot_em(counts: Counts, models: Sequence[Model], history: Sequence[float], step: int) -> Figure:
    """Plot one step of a run of EM: its topics, its log-likelihood and its lower bound.

    Parameters
    ----------
    counts : ndarray or sparse matrix of shape (n_documents, n_words)
        The counts n(d, w).
    models : sequence of tuple of ndarray
        The parameters p(z|d) and p(w|z) at each step.
    history : sequence of float
        The log-likelihood at each step.
    step : int
        The index of the step.

    Returns
    -------
    Figure
        The figure.
    """
    boxes = (0.09, 0.11, 0.38, 0.47), (0.6, 0.11, 0.38, 0.47), (0.02, 0.66, 0.96, 0.28)
    figure, (left, right, top) = create_fixed_axes((9, 4.4), *boxes)
    topics, per_token = models[step][1], np.divide(history, counts.sum())
    columns = max(10, int(np.ceil(np.sqrt(8 * len(topics)))))
    plot_squares(topics, f"The topics p(w|z) at step {step}", columns=columns, ax=top)
    left.plot(per_token, color="#cccccc")
    left.plot(per_token[: step + 1], "o-", color="black", markevery=[step])
    left.set(xlabel="step", ylabel="log-likelihood (nats a token)")
    left.set_title(f"The whole run: now at {per_token[step]:.4f}", fontsize=10)
    left.locator_params(nbins=4)
    right.set_title("The next step, close up", fontsize=10)
    plot_bound(counts, models[step], ax=right)
    return figure


def explore_em(counts: Counts | None = None, n_topics: int = 10, n_steps: int = 100) -> Live:
    """Create a widget that plays or steps through plain EM, from one of ten random starts.

    Parameters
    ----------
    counts : ndarray or sparse matrix of shape (n_documents, n_words), optional
        The counts n(d, w), of which at most 200 evenly spaced documents are used. By default, a
        sample from :func:`bar_topics`.
    n_topics : int, default=10
        The number of topics.
    n_steps : int, default=100
        The number of EM steps.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> list(explore_em(np.eye(4), n_topics=2, n_steps=2).controls)
    ['step', 'start']
    """
    if counts is None:
        rng = np.random.default_rng(0)
        counts = rng.multinomial(100, rng.dirichlet([0.3] * 10, _MAX_DOCUMENTS) @ bar_topics())
    matrix = sparse.csr_array(check_array(counts, accept_sparse="csr", ensure_non_negative=True))
    sample = matrix[subsample_evenly(np.flatnonzero(matrix.sum(axis=1)), _MAX_DOCUMENTS)].tocoo()
    if not sample.nnz:
        raise ValueError("counts is all zero, but EM needs at least one non-empty document.")

    @lru_cache(maxsize=3)
    def run_em(seed: int) -> tuple[list[Model], list[float]]:
        models = [random_start(sample, n_topics, seed=seed)]
        for _ in range(n_steps):
            models.append(em_step(sample, *models[-1]))
        return models, [log_likelihood(sample, *model) for model in models]

    def plot_selection(step: int, start: int) -> Figure:
        return plot_em(sample, *run_em(start), step)

    step = IntSlider(n_steps // 5, min=0, max=n_steps, description="step")
    seed = IntSlider(0, min=0, max=9, description="random start", continuous_update=False)
    play = Play(min=0, max=n_steps, interval=250)
    link((step, "value"), (play, "value"))
    return Live(plot_selection, play, step=step, start=seed)
