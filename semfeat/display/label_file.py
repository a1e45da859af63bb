"""A label file that overrides the labels of an image set."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from semfeat._utils.types import PathLike
from semfeat.images.collection import ImageSet
from semfeat.images.directories import normalise_name
from semfeat.images.labels import fold_label, get_label_lock, read_labels, write_labels

type LabelsByIndex = Mapping[int, str | None]


class LabelFile:
    """The labels of an image set: the file's where it has a row, and otherwise the set's.

    Each update rereads the file under a lock, so external edits and the rows of other images are
    preserved. A row is added only for an image whose label is updated.

    Parameters
    ----------
    images : ImageSet
        The images, with their original labels.
    path : path-like
        The CSV file, which the first update creates if necessary.

    Attributes
    ----------
    original_labels : list of str or None
        The labels of ``images``, as text.
    """

    def __init__(self, images: ImageSet, path: PathLike) -> None:
        self.path = Path(path).expanduser().absolute()
        self.original_labels = [None if label is None else str(label) for label in images.labels]
        self._resolve_directory = cache(Path.resolve)
        self._keys = [self._get_key(image) for image in images]

    def read(self) -> list[str | None]:
        """Read the current labels.

        Returns
        -------
        list of str or None
            The label of each image.
        """
        return list(map(self._read_rows().get, self._keys, self.original_labels))

    def normalise_label(self, label: str) -> str:
        """Match a label to an existing spelling: "cat" to "Cat", but never "a" to "A".

        Parameters
        ----------
        label : str
            A class name as typed.

        Returns
        -------
        str
            The existing spelling if there is one, otherwise ``label`` without outer spaces.
        """
        label = normalise_name(label.strip())
        classes = dict.fromkeys(filter(None, [*self._read_rows().values(), *self.original_labels]))
        if label in classes or len(label) == 1:
            return label
        return next((name for name in classes if fold_label(name) == fold_label(label)), label)

    def missing(self) -> list[Path]:
        """List the labelled images that do not exist, as after a directory is renamed.

        Returns
        -------
        list of Path
            Their paths.

        Examples
        --------
        >>> LabelFile(ImageSet(["a.png"]), "no-such-labels.csv").missing()
        []
        """
        return [image for image, label in self._read_rows().items() if label and not image.exists()]

    def update(self, labels: LabelsByIndex, expected: LabelsByIndex | None = None) -> LabelsByIndex:
        """Save new labels, with an optional compare-and-set.

        Parameters
        ----------
        labels : mapping of int to str or None
            The new label for each image index. None removes the label.
        expected : mapping of int to str or None, optional
            An image that is listed here is updated only if this is its current label.

        Returns
        -------
        mapping of int to str or None
            The labels that were saved, normalised.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with get_label_lock(self.path):
            rows, normalise = self._read_rows(), cache(self.normalise_label)
            current = list(map(rows.get, self._keys, self.original_labels))
            stale = {index for index, label in (expected or {}).items() if current[index] != label}
            saved = {i: label and normalise(label) for i, label in labels.items() if i not in stale}
            rows |= {self._keys[index]: label for index, label in saved.items()}
            write_labels(self.path, rows, rows.values())
        return saved

    def _read_rows(self) -> dict[Path, str | None]:
        """Read the file's labels by key. Of two rows with one key, a labelled one has priority."""
        rows: dict[Path, str | None] = {}
        images = read_labels(self.path, group_column=False) if self.path.exists() else ImageSet([])
        for key, label in zip(map(self._get_key, images), images.labels, strict=True):
            rows[key] = label or rows.get(key)
        return rows

    def _get_key(self, image: Path) -> Path:
        """Return the image's path with its directory resolved."""
        return self._resolve_directory(image.parent) / image.name
