"""Loading and cleaning a collection for a lesson, with a notice for each excluded file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semfeat import PLSA, ImageSet, VisualWords, load_images
from semfeat._utils.parallel import format_truncated_list
from semfeat._utils.types import ImageSource, Seed
from semfeat.estimators.screening import Screening, screen_images
from semfeat.features.picture import find_broken_files, find_copies
from semfeat.images.loading import DATASET_NAMES, make_not_found_error
from semfeat.topics.splits import given_split, is_labelled, join_groups


def find_dataset(dataset: ImageSource) -> ImageSource:
    """Resolve a relative path against the working directory, and then against its parent.

    Parameters
    ----------
    dataset : path-like or iterable of path-like
        A path. A data set name or a collection is returned unchanged.

    Returns
    -------
    path-like or iterable of path-like
        The argument for ``load_images``.

    Examples
    --------
    >>> find_dataset("sample"), find_dataset(".") == Path.cwd()
    ('sample', True)
    """
    if not isinstance(dataset, str | os.PathLike) or dataset in ("", *DATASET_NAMES):
        return dataset
    candidates = [root / Path(dataset).expanduser() for root in (Path.cwd(), Path.cwd().parent)]
    if path := next(filter(Path.exists, candidates), None):
        return path
    raise make_not_found_error(dataset, candidates)


def readable_images(images: ImageSet) -> ImageSet:
    """Exclude the images that cannot be decoded, and print their names.

    Parameters
    ----------
    images : ImageSet
        The images.

    Returns
    -------
    ImageSet
        The other images.

    Examples
    --------
    >>> len(readable_images(load_images("sample")[:2]))
    2
    """
    errors = find_broken_files(images)
    is_readable = np.array([path not in errors for path in images])
    if not is_readable.any():
        raise ValueError(f"None of the {len(images)} images can be read. {errors[images[0]]}")
    _print_excluded("unreadable", images[~is_readable].names)
    return images[is_readable]


def screen_folder(
    dataset: ImageSource, max_images: int | None = None, keep_flat: bool = True, **settings: Any
) -> Screening:
    """Load and screen a collection, and print the names of the excluded files.

    Parameters
    ----------
    dataset : path-like or iterable of path-like
        A data set name, or a path relative to the working directory or to its parent.
    max_images : int, optional
        The size of a random sample to screen. By default, all images are screened.
    keep_flat : bool, default=True
        Whether labelled flat images are kept, since a class may consist of blank frames.
    **settings : dict
        Passed to ``screen_images``.

    Returns
    -------
    Screening
        The usable images, and what was excluded.

    Examples
    --------
    >>> len(screen_folder("sample", max_images=2).images)
    2
    """
    images = load_images(find_dataset(dataset))
    indices = np.random.default_rng(0).permutation(len(images))[:max_images]
    screening = screen_images(images[np.sort(indices)], keep_flat=keep_flat, **settings)
    _print_excluded("unreadable", [path.name for path in screening.broken])
    _print_excluded("flat", screening.flat[~(is_labelled(screening.flat.labels) & keep_flat)].names)
    _print_excluded("masks, or files of other kinds", [path.name for path in images.skipped])
    return screening


def _print_excluded(reason: str, names: list[str]) -> None:
    """Print a truncated list of excluded files, unless it is empty."""
    if names:
        print(f"Left out as {reason}: {format_truncated_list(names)}")


def images_and_words(
    dataset: ImageSource, n_words: Sequence[int] = (300, 150), random_state: Seed = 0
) -> tuple[ImageSet, VisualWords]:
    """Load a collection, and fit a vocabulary to its training split.

    Broken images, flat images and copies are excluded, and their names are printed. A copy could
    leak a training image into the test set.

    Parameters
    ----------
    dataset : path-like or iterable of path-like
        A data set name, or a path relative to the working directory or to its parent.
    n_words : sequence of int, default=(300, 150)
        The number of words for each detector. It is reduced for a small collection.
    random_state : int, RandomState or None, default=0
        The seed of the vocabulary.

    Returns
    -------
    tuple of (ImageSet, VisualWords)
        The images and the fitted vocabulary.

    Examples
    --------
    >>> images, words = images_and_words(load_images("sample")[::60], n_words=(2, 2))
    >>> len(images), words.n_words_
    (3, 4)
    """
    screening = screen_folder(dataset, keep_flat=False, n_words=n_words, random_state=random_state)
    labelled_first = np.argsort(~is_labelled(screening.images.labels), kind="stable")
    rows = np.sort(labelled_first[np.unique_all(screening.copies[labelled_first]).indices])
    _print_excluded("copies", np.delete(screening.images.names, rows).tolist())
    if len(rows) < 3:
        message = f"This lesson needs 3 different images, but dataset has {len(rows)}."
        raise ValueError(f'{message} Add images, or use "caltech-mini".')
    images = screening.images[rows]
    images.groups = screening.groups[rows]
    train, _ = given_split(images.labels, images.splits, images.groups)
    return images, screening.fit_words(rows[train])


def whole_groups(images: ImageSet) -> np.ndarray:
    """Merge a collection's groups with its sets of copies.

    Parameters
    ----------
    images : ImageSet
        The images.

    Returns
    -------
    ndarray of shape (n_images,)
        An integer that is equal for images that must be held out together.

    Examples
    --------
    >>> whole_groups(load_images("sample")[[0, 80, 0]]).tolist()
    [0, 1, 0]
    """
    return join_groups(len(images), images.groups, find_copies(images))


def train_and_test(images: ImageSet, every: int) -> tuple[ImageSet, ImageSet]:
    """Split a collection by its predefined split, or else by whole groups, stratified by class.

    Parameters
    ----------
    images : ImageSet
        The images.
    every : int
        Without a predefined split, one group in ``every`` is held out.

    Returns
    -------
    tuple of ImageSet
        The training images and the test images.

    Examples
    --------
    >>> [len(side) for side in train_and_test(load_images("sample")[::60], every=3)]
    [2, 1]
    """
    groups = whole_groups(images)
    train, test = given_split(images.labels, images.splits, groups)
    if not len(test):
        classes = pd.factorize(images.labels[np.unique(groups, return_index=True)[1]])[0]
        is_held_out = classes.argsort(kind="stable").argsort()[groups[train]] % every == 1
        train, test = train[~is_held_out], train[is_held_out]
    if not len(train) or not len(test):
        raise ValueError("A held-out split needs images from at least two groups. Add images.")
    return images[train], images[test]


def with_classes(images: ImageSet, vocabulary: VisualWords) -> ImageSet:
    """Substitute pseudo-labels, unless at least two classes have two labels each.

    Parameters
    ----------
    images : ImageSet
        The images.
    vocabulary : VisualWords
        A fitted vocabulary.

    Returns
    -------
    ImageSet
        ``images``, or a copy labelled by a median split of the shares of a two-topic pLSA.

    Examples
    --------
    >>> images = load_images("sample")
    >>> with_classes(images, VisualWords()) is images
    True
    """
    if np.sum(pd.Series(images.labels).value_counts() >= 2) >= 2:
        return images
    print(
        "These images do not have two classes with two labels each, so a two-topic pLSA splits\n"
        "them into 'cluster A' and 'cluster B'. The accuracies below show only how well a\n"
        "method finds that split again. For real classes, give each a subdirectory."
    )
    share = PLSA(2, random_state=0).fit_transform(vocabulary.count(images))[:, 0]
    labels = np.where(
        share.argsort().argsort() >= len(images) // 2, "cluster A", "cluster B"
    ).tolist()
    return ImageSet(images, labels, images.names, splits=images.splits, groups=images.groups)
