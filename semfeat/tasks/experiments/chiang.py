"""The experiments of Chiang, Wu and Lee. Without a fixed split, they fit and score all images."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from semfeat import PLSA
from semfeat._utils.types import Counts
from semfeat.tasks.experiments.draws import Draw, Draws, Result, run_experiment
from semfeat.topics.scoring import compute_class_recalls, match_topics, vote_by_neighbours

MARGINS = (0.03, 0.04, 0.05, 0.06, 0.07, 0.08)  # Table 1's h
TOPIC_COUNTS = (10, 20, 30, 40, 50)  # Table 1's Z


def count_regions(draws: Draws) -> Result:
    """Count the mean number of regions per image, for each detector.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.

    Returns
    -------
    Result
        Its ``scores`` has one column per detector.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> count_regions(draws).scores.shape
    (1, 2)
    """

    def score_draw(draw: Draw) -> dict:
        mean_counts = np.ravel(draw.counts.mean(axis=0))[: draw.words.n_words_]
        names = [type(detector).__name__ for detector in draw.words.detectors_]
        word_detectors = np.repeat(names, [len(centres) for centres in draw.words.centres_])
        return pd.Series(mean_counts).groupby(word_detectors).sum().to_dict()

    return run_experiment(draws, score_draw, ["detector"], split=False)


def filtered_share(draws: Draws, n_topics: int = 30, threshold: float = 0.05) -> Result:
    """Compute the fractions of the words and of the tokens that eq. 10 filters out.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    n_topics : int, default=30
        The number of topics of the semantic feature, Z.
    threshold : float, default=0.05
        The minimum margin, h.

    Returns
    -------
    Result
        Its ``scores`` has the columns words and tokens.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> filtered_share(draws, n_topics=4, threshold=0).scores.loc[0].tolist()
    [0.0, 0.0]
    """

    def score_draw(draw: Draw) -> dict:
        model = draw.fit_semantic(n_topics, threshold)
        return {"words": model.words_filtered_, "tokens": model.tokens_filtered_}

    return run_experiment(draws, score_draw, ["filtered"], split=False)


def sweep_settings(
    draws: Draws,
    thresholds: Sequence[float] = MARGINS,
    topic_counts: Sequence[int] = TOPIC_COUNTS,
) -> Result:
    """Reproduce Table 1: the recognition rate of clustering the semantic feature, by h and Z.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    thresholds : sequence of float, default=MARGINS
        The values of h. The default is Table 1's.
    topic_counts : sequence of int, default=TOPIC_COUNTS
        The values of Z. The default is Table 1's.

    Returns
    -------
    Result
        One column per (h, Z): ``scores`` on the scored images, and ``details`` on the fitted
        images, which differ under a fixed split.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> sweep_settings(draws, [0.05], [4, 6]).scores.columns.tolist()
    [(0.05, 4), (0.05, 6)]
    """

    def score_draw(draw: Draw) -> dict:
        rates = {}
        for h, n_topics in product(sorted(thresholds), sorted(topic_counts)):
            feature = draw.fit_semantic(n_topics, h).transform(draw.counts)
            for side, (labels, predicted) in enumerate(_cluster_by_topic(draw, feature)):
                rates[side, h, n_topics] = compute_class_recalls(labels, predicted).mean()
        return rates

    rates, splits, _ = run_experiment(draws, score_draw, ["side", "h", "Z"], split=False)
    return Result(rates[1], splits, rates[0])


def group_images(draws: Draws, n_topics: int = 30, threshold: float = 0.05) -> Result:
    """Reproduce Tables 2 and 3: cluster each feature by pLSA, with one topic per class.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    n_topics : int, default=30
        The number of topics of the semantic feature, Z.
    threshold : float, default=0.05
        The minimum margin, h.

    Returns
    -------
    Result
        Its ``scores`` has each feature's recognition rate, and ``details`` its confusion
        matrix.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> group_images(draws, n_topics=4).scores.columns[:2].tolist()
    ['words', 'semantic']
    """

    def score_draw(draw: Draw) -> dict:
        confusion, features = {}, _compute_features(draw, n_topics, threshold)
        for name, feature in ({"words": draw.counts} | features).items():
            _, (labels, predicted) = _cluster_by_topic(draw, feature)
            for true, other in product(np.unique(labels).tolist(), repeat=2):
                confusion[name, true, other] = np.mean(predicted[labels == true] == other)
        return confusion

    levels = ["feature", "class", "grouped with"]
    confusion, splits, _ = run_experiment(draws, score_draw, levels, split=False)
    diagonal = confusion.loc[:, [true == other for _, true, other in confusion.columns]]
    return Result(diagonal.T.groupby("feature", sort=False).mean().T, splits, confusion)


def leave_one_out(
    draws: Draws, ks: Sequence[int] = (1, 5, 9, 11), n_topics: int = 30, threshold: float = 0.05
) -> Result:
    """Reproduce Table 4: classify each image by its k nearest neighbours outside its group.

    The paper's feature is compared with its controls, including p(z|d) from the same fit.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    ks : sequence of int, default=(1, 5, 9, 11)
        The numbers of neighbours.
    n_topics : int, default=30
        The number of topics of the semantic feature, Z.
    threshold : float, default=0.05
        The minimum margin, h.

    Returns
    -------
    Result
        Its ``scores`` has one column per (feature, k), and ``details`` one per (feature, class,
        k).

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> leave_one_out(draws, [1, 3], n_topics=4).scores["semantic"].columns.tolist()
    [1, 3]
    """

    def score_draw(draw: Draw) -> dict:
        train, test = draw.fit_and_score_rows
        rates = {}
        for name, feature in _compute_features(draw, n_topics, threshold).items():
            votes = vote_by_neighbours(feature, draw.labels, draw.table["group"], ks, train, test)
            for k, predicted in votes.items():
                for label, recall in compute_class_recalls(draw.labels[test], predicted).items():
                    rates[name, label, k] = recall
        return rates

    rates, splits, _ = run_experiment(draws, score_draw, ["feature", "class", "k"], split=False)
    return Result(rates.T.groupby(["feature", "k"], sort=False).mean().T, splits, rates)


def _compute_features(draw: Draw, n_topics: int, threshold: float) -> dict[str, np.ndarray]:
    """Compute the paper's feature and its controls, from one fit."""
    model, counts = draw.fit_semantic(n_topics, threshold), draw.counts
    return {
        "semantic": model.transform(counts),
        "semantic, L1": model.set_params(norm="l1").transform(counts),
        "semantic, h = 0": model.set_params(norm=None, threshold=0).transform(counts),
        "p(z|d)": model.plsa_.transform(counts) if draw.fixed_split else model.plsa_.p_z_given_d_,
    }


def _cluster_by_topic(draw: Draw, feature: Counts) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the true and predicted labels of the fitted rows, and of the scored rows.

    A row's cluster is its most probable topic (eq. 3). Labels only match clusters to classes.
    """
    train, test = draw.fit_and_score_rows
    if feature[train].sum() == 0:  # the filter removed every word, so nothing is predicted
        return [(draw.labels[rows], np.full(len(rows), None)) for rows in (train, test)]
    plsa = PLSA(len(set(draw.labels[train])), random_state=draw.seed).fit(feature[train])
    fitted = plsa.p_z_given_d_.argmax(axis=1)
    scored = plsa.transform(feature[test]).argmax(axis=1) if draw.fixed_split else fitted
    to_class = np.vectorize(match_topics(draw.labels[train], fitted).get, [object])
    return [(draw.labels[train], to_class(fitted)), (draw.labels[test], to_class(scored))]
