"""The per-seed inputs of an experiment (images, split and vocabulary), and its results."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import check_scalar

from semfeat import SemanticFeature, VisualWords, load_images
from semfeat._utils.parallel import map_images
from semfeat._utils.progress import track_progress
from semfeat._utils.types import ImageLike, ImageSource
from semfeat.features.picture import find_copies
from semfeat.tasks.documents import split_by_group
from semfeat.topics.splits import given_split, join_groups, turns

_MIN_CLASS_SIZE = 6  # a third of a class trains, and cross-validation needs two images


class Result(NamedTuple):
    """The result of an experiment.

    Attributes
    ----------
    scores : DataFrame
        One row per seed.
    splits : DataFrame
        One row per seed and image, with the columns path, label, group and role.
    details : DataFrame or None
        One row per seed. Each experiment describes its columns.
    """

    scores: pd.DataFrame
    splits: pd.DataFrame
    details: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Draw:
    """The images, split and vocabulary of one seed.

    Attributes
    ----------
    seed : int
        The seed of every random choice.
    table : DataFrame
        The path, label and group of each image.
    images : list
        The images, in the order of ``table``, which is random.
    train, test : ndarray
        Row indices of ``table``.
    words : VisualWords
        The vocabulary, which is fitted on first use of :attr:`counts`.
    fixed_split : bool
        Whether every experiment must respect the split, as when the collection defines it.
    """

    seed: int
    table: pd.DataFrame
    images: list[ImageLike]
    train: np.ndarray
    test: np.ndarray
    words: VisualWords
    fixed_split: bool = False
    _fits: dict[int, SemanticFeature] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def labels(self) -> np.ndarray:
        """Get the images' classes.

        Returns
        -------
        ndarray of shape (n_images,)
            The labels.
        """
        return np.array(self.table["label"].tolist())

    @property
    def fit_and_score_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Select the rows for Chiang, Wu and Lee's experiments.

        Returns
        -------
        tuple of ndarray
            The rows to fit and the rows to score: ``train`` and ``test`` with ``fixed_split``,
            and otherwise all rows for both, as in the paper.
        """
        rows = np.arange(len(self.images))
        return (self.train, self.test) if self.fixed_split else (rows, rows)

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """Count the words of every image, with a vocabulary fitted to the rows to fit.

        Returns
        -------
        csr_matrix of shape (n_images, n_words)
            The counts.
        """
        fit_images = [self.images[row] for row in self.fit_and_score_rows[0]]
        return self.words.fit(fit_images).transform(self.images)

    @cached_property
    def train_counts(self) -> sparse.csr_matrix:
        """Count the words of the training images, with :attr:`train_words`.

        Returns
        -------
        csr_matrix of shape (len(train), n_words)
            The counts.
        """
        return self.train_words.count([self.images[row] for row in self.train])

    @cached_property
    def test_counts(self) -> sparse.csr_matrix:
        """Count the words of the test images, with :attr:`train_words`.

        Returns
        -------
        csr_matrix of shape (len(test), n_words)
            The counts.
        """
        return self.train_words.count([self.images[row] for row in self.test])

    @cached_property
    def train_words(self) -> VisualWords:
        """Fit a vocabulary to the training images only.

        Returns
        -------
        VisualWords
            The fitted vocabulary.
        """
        return clone(self.words).fit([self.images[row] for row in self.train])

    def with_words(self, words: VisualWords) -> Self:
        """Copy the draw with another vocabulary.

        Parameters
        ----------
        words : VisualWords
            Cloned, and given the draw's seed.

        Returns
        -------
        Draw
            A draw with the same images and split, and no cached counts.
        """
        return replace(self, words=clone(words).set_params(random_state=self.seed))

    def fit_semantic(self, n_topics: int = 30, threshold: float = 0.05) -> SemanticFeature:
        """Fit the semantic feature to the rows to fit, once for each ``n_topics``.

        Parameters
        ----------
        n_topics : int, default=30
            The number of topics of the semantic feature, Z.
        threshold : float, default=0.05
            The minimum margin, h.

        Returns
        -------
        SemanticFeature
            A shallow copy of the cached model, with that threshold.
        """
        if n_topics not in self._fits:
            model = SemanticFeature(n_topics, random_state=self.seed)
            self._fits[n_topics] = model.fit(self.counts[self.fit_and_score_rows[0]])
        return copy(self._fits[n_topics]).set_params(threshold=threshold)


type Draws = Sequence[Draw]
type _Source = ImageSource | pd.DataFrame


def make_draws(
    source: _Source = "sample",
    words: VisualWords | None = None,
    n_seeds: int = 5,
    *,
    per_class: int | None = 200,
    n_train: int = 50,
    n_test: int = 100,
    prepare: Callable[[ImageLike], np.ndarray] | None = None,
    first_seed: int = 0,
) -> list[Draw]:
    """Sample the labelled images, the split and the vocabulary's seed, once per seed.

    The images and the split depend on neither ``words`` nor ``prepare``, so draws that differ
    only in those are paired. Copies of an image, and images of one group, are on the same side
    of the split. A collection's predefined split is respected, and each seed samples within it.

    Parameters
    ----------
    source : str, path, ImageSet or DataFrame, default="sample"
        An argument of :func:`semfeat.load_images`, or a table with the columns path and label.
        Optional columns are split; group, such as a patient; and source, whose groups are
        divided evenly.
    words : VisualWords, optional
        The vocabulary. The default is ``VisualWords()``.
    n_seeds : int, default=5
        The number of draws.
    per_class : int or None, default=200
        The maximum number of images per class, in each predefined split. None takes all.
    n_train, n_test : int, default=50 and 100
        The maximum numbers of training and test images per class. All classes get equally many
        training images: at most a third of the smallest class, unless the split is predefined.
    prepare : callable, optional
        A function applied to each image first, such as a crop.
    first_seed : int, default=0
        The seed of the first draw.

    Returns
    -------
    list of Draw
        The draws of ``n_seeds`` consecutive seeds.

    Examples
    --------
    >>> [len(draw.train) for draw in make_draws("sample", n_seeds=2, per_class=6)]
    [8, 8]
    """
    for name, value in {"n_seeds": n_seeds, "n_train": n_train, "n_test": n_test}.items():
        check_scalar(value, name, Integral, min_val=1)
    if per_class is not None:
        check_scalar(per_class, "per_class", Integral, min_val=_MIN_CLASS_SIZE)
    words = VisualWords() if words is None else words
    tables = [_sample_table(source, first_seed + i, per_class) for i in range(n_seeds)]
    paths = pd.concat(tables)["path"].unique().tolist()
    copy_ids = dict(zip(paths, find_copies(paths, words.n_jobs), strict=True))
    prepared = map_images(prepare, paths, words.n_jobs) if prepare else paths
    image_by_path = dict(zip(paths, prepared, strict=True))

    draws = []
    for seed, table in enumerate(tables, first_seed):
        table["group"] = join_groups(len(table), table["group"], table["path"].map(copy_ids))
        train, test = given_split(table["label"], table["split"], table["group"])
        if fixed_split := len(test) > 0:
            size = min(n_train, table["label"][train].value_counts().min())
            train = np.flatnonzero(turns(table["label"], train) < size)
        else:
            size = min(n_train, table["label"].value_counts().min() // 3)
            train, test = split_by_group(table, size, seed)
        test = np.flatnonzero(turns(table["label"], test) < n_test)
        images = [image_by_path[path] for path in table["path"]]
        table = table[["path", "label", "group"]]
        draws.append(Draw(seed, table, images, train, test, words, fixed_split).with_words(words))
    return draws


def _sample_table(source: _Source, seed: int, per_class: int | None) -> pd.DataFrame:
    """Sample one seed's shuffled table of path, label, split, group and source."""
    if not isinstance(source, pd.DataFrame):
        source = load_images(source, seed).to_frame()[["path", "label", "split", "group"]]
    if not {"path", "label"} <= set(source.columns):
        raise ValueError(f"source needs the columns path and label, not {list(source.columns)}.")
    table = source.reindex(columns=["path", "label", "split", "group", "source"]).astype(object)
    table["source"] = table["source"].where(table["source"].notna(), table["label"])
    sizes = table["label"].value_counts()
    eligible_classes = sizes.index[sizes >= _MIN_CLASS_SIZE]
    if len(eligible_classes) < 2:
        raise ValueError(
            f"source must have two classes of at least {_MIN_CLASS_SIZE} labelled images. "
            "Pass a directory with a subdirectory for each class, or a path,label CSV."
        )
    if excluded := sizes.index.difference(eligible_classes).tolist():
        message = f"Classes of under {_MIN_CLASS_SIZE} images are excluded: {excluded}."
        warnings.warn(message, stacklevel=2)
    table = table[table["label"].isin(eligible_classes)].sample(frac=1, random_state=seed)
    ranks = table.groupby(["label", "split"], sort=False, dropna=False).cumcount()
    return table[ranks < (per_class or len(table))].reset_index(drop=True)


def run_experiment(
    draws: Draws, run: Callable[[Draw], dict], names: list[str], split: bool = True
) -> Result:
    """Evaluate a function on each draw, and tabulate its results.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    run : callable
        Maps a draw to a dictionary of scores.
    names : list of str
        The names of the levels of that dictionary's keys.
    split : bool, default=True
        Whether ``run`` uses the split. If not, and the split is not fixed, every image's role
        is "all".

    Returns
    -------
    Result
        The scores and the splits.
    """
    # Parameter validation is a large fraction of the time of these many small fits.
    with config_context(transform_output="default", skip_parameter_validation=True):
        rows = [pd.Series(run(draw)) for draw in track_progress(draws, len(draws))]
    scores = pd.DataFrame(rows, pd.Index([draw.seed for draw in draws], name="seed"))
    tables = []
    for draw in draws:
        role = np.full(len(draw.table), "unused", dtype=object)
        role[draw.train], role[draw.test] = "train", "test"
        tables.append(draw.table.assign(role=role if split or draw.fixed_split else "all"))
    splits = pd.concat(tables, keys=scores.index).droplevel(1)
    return Result(scores.rename_axis(columns=names), splits)
