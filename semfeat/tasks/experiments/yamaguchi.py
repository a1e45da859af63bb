"""The experiments of Yamaguchi and Maruyama. Test images are used only for scoring."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone

from semfeat import PLSA, LabelledKFold
from semfeat.tasks.experiments.draws import Draw, Draws, Result, run_experiment
from semfeat.tasks.paper_methods import METHODS, fit_methods, make_method, predict_methods
from semfeat.topics.scoring import compute_class_recalls
from semfeat.topics.splits import turns


def score_methods(
    train: tuple, test: tuple, n_topics: int = 10, names: Sequence[str] = METHODS, seed: int = 0
) -> pd.Series:
    """Fit each method to a training set, and compute its recognition rate on a test set.

    Parameters
    ----------
    train, test : tuple
        Counts of shape (n_images, n_words), and their labels.
    n_topics : int, default=10
        The number of pLSA topics.
    names : sequence of str, default=METHODS
        The methods. The default is the paper's five.
    seed : int, default=0
        The random seed.

    Returns
    -------
    Series
        The mean per-class recall of each method.

    Examples
    --------
    >>> data = np.tile([[9, 0], [0, 9]], (6, 1)), np.tile(["a", "b"], 6)
    >>> score_methods(data, data, n_topics=2, names=["pLSA+CP"]).tolist()
    [1.0]
    """
    predictions = predict_methods(fit_methods(train[0], train[1], names, n_topics, seed), test[0])
    return predictions.apply(lambda column: compute_class_recalls(test[1], column).mean())


def compare_methods(
    draws: Draws, n_topics: int = 10, names: Sequence[str] = METHODS, sizes: Sequence[int] = ()
) -> Result:
    """Compute each method's recognition rate on the test images.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    n_topics : int, default=10
        The number of pLSA topics.
    names : sequence of str, default=METHODS
        The methods. The default is the paper's five.
    sizes : sequence of int, default=()
        Candidate vocabulary sizes, which the paper does not specify. Each method selects one by
        3-fold cross-validation on the training images. By default the draw's is used.

    Returns
    -------
    Result
        One column per method: ``scores`` has the rates, and ``details`` the vocabulary sizes.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> compare_methods(draws, 4, ["pLSA+CP"]).scores.columns.tolist()
    ['pLSA+CP']
    """

    def cv_score(draw: Draw) -> pd.Series:
        counts, labels, rates = draw.train_counts, draw.labels[draw.train], []
        groups = draw.table["group"].to_numpy()[draw.train]
        for inner, outer in LabelledKFold(3).split(counts, labels, groups):
            train, test = ((counts[rows], labels[rows]) for rows in (inner, outer))
            rates.append(score_methods(train, test, n_topics, names, draw.seed))
        return pd.DataFrame(rates).mean()

    def score_draw(draw: Draw) -> dict:
        options = [_resize_vocabulary(draw, size) for size in sizes] or [draw]
        best = pd.DataFrame(map(cv_score, options)).idxmax() if options[1:] else pd.Series(0, names)
        results: dict = {}
        for index, methods in best.groupby(best).groups.items():
            train = options[index].train_counts, draw.labels[draw.train]
            test = options[index].test_counts, draw.labels[draw.test]
            for name, rate in score_methods(train, test, n_topics, methods, draw.seed).items():
                results |= {("rate", name): rate, ("words", name): train[0].shape[1]}
        return results

    table, splits, _ = run_experiment(draws, score_draw, ["kind", "method"])
    return Result(table["rate"][list(names)], splits, table["words"][list(names)].astype(int))


def few_labels(
    draws: Draws, n_labels: Sequence[int] = (1, 2, 5, 10, 20), n_topics: int = 10
) -> Result:
    """Score the pLSA methods as a function of the number of labels per class.

    Procedure "(i)" fits topics to the labelled images only, and "(ii)" to all training images.
    Both use the same labelled images and vocabulary.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    n_labels : sequence of int, default=(1, 2, 5, 10, 20)
        The numbers of labels per class. The size of the training set is always included.
    n_topics : int, default=10
        The number of pLSA topics.

    Returns
    -------
    Result
        Its ``scores`` has one column per (procedure, method, labels). In ``splits``, an image
        is labelled if its ``rank`` is at most the number of labels.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> few_labels(draws, [1], n_topics=4).scores["(i)", "pLSA+CP"].columns.tolist()
    [1, 2]
    """
    if min(n_labels, default=1) < 1:
        raise ValueError(f"n_labels={n_labels} must give each class at least one label.")

    def score_draw(draw: Draw) -> dict:
        labels, ranks = draw.labels[draw.train], _rank_rows(draw)[draw.train]

        @cache
        def embed_draw(max_rank: int) -> tuple[np.ndarray, np.ndarray]:
            """Return training and test p(z|d), with topics fitted up to rank ``max_rank``."""
            plsa = PLSA(n_topics, random_state=draw.seed).fit(draw.train_counts[ranks <= max_rank])
            return plsa.transform(draw.train_counts), plsa.transform(draw.test_counts)

        rates, n_all = {}, int(ranks.max())
        for n, name in product({min(n, n_all) for n in (*n_labels, n_all)}, METHODS[:3]):
            for procedure, max_rank in ("(i)", n), ("(ii)", n_all):
                train, test = embed_draw(max_rank)
                model = make_method(name)["classifier"].fit(train[ranks <= n], labels[ranks <= n])
                recalls = compute_class_recalls(draw.labels[draw.test], model.predict(test))
                rates[procedure, name, n] = recalls.mean()
        return dict(sorted(rates.items()))

    scores, splits, _ = run_experiment(draws, score_draw, ["procedure", "method", "labels"])
    return Result(scores, splits.assign(rank=np.concatenate([_rank_rows(draw) for draw in draws])))


def _resize_vocabulary(draw: Draw, n_words: int) -> Draw:
    """Return the draw with a vocabulary of ``n_words``."""
    if draw.words.n_words == n_words:
        return draw  # reuses its cached counts
    return draw.with_words(clone(draw.words).set_params(n_words=n_words))


def _rank_rows(draw: Draw) -> np.ndarray:
    """Return each training image's rank within its class, from 1, and NaN for other images."""
    return np.nan_to_num(turns(draw.labels, draw.train) + 1, posinf=np.nan)
