"""A collection of image files with their labels, splits and groups."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import overload

import numpy as np
import pandas as pd

from semfeat._utils.types import Label, PathLike

type RowSelection = slice | Sequence[int] | np.ndarray | pd.Series


class ImageSet:
    """Image paths and their metadata, which stay aligned under indexing.

    ``images[0]`` is a path. A slice, a boolean mask or a list of row indices gives another set.

    Parameters
    ----------
    paths : iterable of path-like
        Image files, of length n_images.
    labels : iterable, optional
        Class of each image, or None or NaN if it is unlabelled.
    names : iterable of str, optional
        Display name of each image. By default, the file name.
    skipped : iterable of Path, default=()
        Masks and unsupported files that were found beside the images.
    splits : iterable of {"train", "val", "test", None}, optional
        Split of each image.
    groups : iterable, optional
        Group of each image, such as its patient, or None. A group is held out as a whole.

    Attributes
    ----------
    paths, skipped : list of Path
        As given.
    names : list of str
        As given.
    labels : ndarray of shape (n_images,)
        Numeric if every label is a number. Otherwise of dtype object, with None if unlabelled.
    splits, groups : ndarray of shape (n_images,), dtype=object
        None where unknown.
    group_column : str or None
        The label file's column from which ``groups`` was read.
    columns : DataFrame of n_images rows
        The label file's other columns, as text.

    Examples
    --------
    >>> images = ImageSet(["a.jpg", "b.jpg", "c.jpg"], ["cat", "dog", None])
    >>> images
    <ImageSet of 3 images: 1 cat, 1 dog, 1 unlabelled>
    >>> images[images.labels == "dog"].names
    ['b.jpg']
    """

    def __init__(
        self,
        paths: Iterable[PathLike],
        labels: Iterable[Label] | None = None,
        names: Iterable[str] | None = None,
        skipped: Iterable[Path] = (),
        *,
        splits: Iterable[str | None] | None = None,
        groups: Iterable[Hashable] | None = None,
    ) -> None:
        self.paths = [Path(path) for path in paths]
        self.labels = self._to_array(labels, "labels")
        if len(self) and all(isinstance(label, Real | np.bool_) for label in self.labels):
            self.labels = np.array(self.labels.tolist())  # scikit-learn rejects numbers as objects
        names = [path.name for path in self.paths] if names is None else names
        self.names: list[str] = self._to_array(names, "names").tolist()
        self.splits = self._to_array(splits, "splits")
        self.groups = self._to_array(groups, "groups")
        if invalid := set(self.splits) - {"train", "val", "test", None}:
            raise ValueError(f'splits takes "train", "val", "test" or None, not {invalid.pop()!r}.')
        self.skipped = list(skipped)
        self.group_column: str | None = None
        self.columns = pd.DataFrame(index=range(len(self)))

    def to_frame(self) -> pd.DataFrame:
        """Return the paths and the metadata as a table.

        Returns
        -------
        DataFrame of n_images rows
            The columns ``path``, ``label``, ``split`` and ``group``, then those of ``columns``.

        Examples
        --------
        >>> ImageSet(["a.jpg"], ["cat"]).to_frame()
            path label split group
        0  a.jpg   cat  None  None
        """
        core = {"path": self.paths, "label": self.labels, "split": self.splits}
        core["group"] = self.groups
        extra = self.columns.drop(columns=list({self.group_column} & {"group"}), errors="ignore")
        return pd.DataFrame(core).join(extra.rename(columns={c: f"{c}_in_file" for c in core}))

    @property
    def shape(self) -> tuple[int]:
        """Return the shape by which scikit-learn splits the set as it would an array.

        Returns
        -------
        tuple of int
            ``(n_images,)``.
        """
        return (len(self),)

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Path]:
        return iter(self.paths)

    @overload
    def __getitem__(self, key: int | np.integer) -> Path: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: RowSelection) -> "ImageSet": ...
    def __getitem__(self, key: int | np.integer | RowSelection) -> "Path | ImageSet":
        if isinstance(key, int | np.integer):
            return self.paths[key]
        rows = np.arange(len(self))[key]
        paths, names = [self.paths[row] for row in rows], [self.names[row] for row in rows]
        subset = ImageSet(paths, self.labels[rows], names, self.skipped)
        subset.splits, subset.groups = self.splits[rows], self.groups[rows]
        subset.group_column = self.group_column
        subset.columns = self.columns.iloc[rows].reset_index(drop=True)
        return subset

    def __repr__(self) -> str:
        counts = pd.Series(self.labels).fillna("unlabelled").value_counts(sort=False)
        entries = [f"{count} {label}" for label, count in counts.head(8).items()]
        ellipsis = ", ..." if len(counts) > len(entries) else ""
        return f"<ImageSet of {len(self)} images: {', '.join(entries)}{ellipsis}>"

    def _to_array(self, values: Iterable[object] | None, name: str) -> np.ndarray:
        """Convert one value per image to an object array, with None for NaN."""
        array = np.array([None] * len(self) if values is None else list(values), dtype=object)
        if len(array) != len(self):
            raise ValueError(f"Got {len(self)} images, {len(array)} {name}: the counts must match.")
        array[pd.isna(array)] = None
        return array
