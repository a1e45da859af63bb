"""The names of topics, and the tables in which ``ImageTopics`` answers."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.parallel import to_image_list
from semfeat._utils.types import ImageLike, PathLike
from semfeat.estimators.image_topics.names import read_names_file
from semfeat.features.tiles import CELL_SIDE
from semfeat.images.collection import ImageSet

_MIN_EXAMPLE_CELLS = 9  # smaller areas are examples only when there are too few others
_WITHIN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
AREA_COLUMNS = ["topic", "smallness", "probability", "x0", "y0", "x1", "y1"]


class TopicTablesMixin:
    """The methods of ``ImageTopics`` that name topics and return data frames."""

    topic_names_: list[str]

    def set_topic_names(self, names: Mapping[int, str | None] | PathLike) -> Self:
        """Name some topics. Topics of one name are summed in shares and merged in exported maps.

        Parameters
        ----------
        names : mapping of int to str or None, or path-like
            A name for each of some topic numbers. None or an empty string removes a name. A path
            is a names file, such as the browser's ``names.csv``, with the columns ``topic`` and
            ``name``. It is refused if its optional column ``fit`` identifies another fit.

        Returns
        -------
        ImageTopics
            The estimator. The names are saved with it, and removed by ``fit``.
        """
        check_is_fitted(self)
        updated = list(self.topic_names_)
        if isinstance(names, str | os.PathLike):
            names = read_names_file(names, len(updated), self.fingerprint_)  # type: ignore[attr-defined]
        if not isinstance(names, Mapping | pd.Series):
            raise TypeError(
                "names must be a mapping such as {0: 'sky'} or the path of a names file, "
                f"not a {type(names).__name__}."
            )
        for topic, name in names.items():
            check_scalar(topic, "topic", Integral, min_val=0, max_val=len(updated) - 1)
            updated[topic] = ("" if pd.isna(name) else str(name).strip()) or f"topic_{topic}"
        self.topic_names_ = updated
        return self

    def get_topic_info(self: Any) -> pd.DataFrame:
        """Describe each topic, as it was measured in the training images.

        Returns
        -------
        DataFrame of n_topics rows
            ``topic``, its number; ``name``; ``share``, its mean share of an image;
            ``image_count``, the images of which it covers at least 1%; and ``stability``, from 0
            to 1, the correlation of its shares with those of its counterpart in refits.
        """
        check_is_fitted(self)
        columns = {"name": self.topic_names_, "share": self.shares_}
        columns |= {"image_count": self.image_counts_, "stability": self.stabilities_}
        return pd.DataFrame(columns).reset_index(names="topic")

    def get_shares(self: Any, images: Iterable[ImageLike]) -> pd.DataFrame:
        """Measure the area of each named topic in each image.

        Parameters
        ----------
        images : iterable of path, ndarray or PIL.Image.Image
            The images. An ``ImageSet`` contributes its metadata.

        Returns
        -------
        DataFrame of n_images rows
            ``path``, a column of shares for each name, and the metadata. Another column that is
            named like a topic gets the suffix ``_metadata``.
        """
        members = to_image_list(images)
        shares = sum_by_name(np.asarray(self.transform(members)), self.topic_names_)
        metadata = pd.DataFrame({"path": [*map(_get_path, members)]})
        if isinstance(images, ImageSet):
            metadata = images.to_frame().dropna(axis=1, how="all")
        return join_metadata(shares, metadata)

    def get_examples(
        self: Any, topic: int | str, images: Iterable[ImageLike], n_examples: int = 8
    ) -> pd.DataFrame:
        """Find the clearest areas of a topic, from as many different images as possible.

        Parameters
        ----------
        topic : int or str
            A topic's number, or a name, which stands for all the topics that have it.
        images : iterable of path, ndarray or PIL.Image.Image
            The images to search.
        n_examples : int, default=8
            The most rows to return.

        Returns
        -------
        DataFrame
            ``path``; the box ``x0``, ``y0``, ``x1``, ``y1`` of a connected area, in the pixels of
            the upright image; and the topic's mean ``probability`` there, highest first. The index
            is the image's position in ``images``.
        """
        check_is_fitted(self)
        check_scalar(n_examples, "n_examples", Integral, min_val=1)
        is_selected = np.array([topic in pair for pair in enumerate(self.topic_names_)])
        if not is_selected.any():
            raise ValueError(
                f"topic must be a number below {len(is_selected)} or a name, not {topic!r}."
            )

        def find_image_areas(image: ImageLike) -> np.ndarray:
            probabilities, shape = self.predict_cells(image)
            return find_areas(probabilities, shape, is_selected[None])

        images = to_image_list(images)
        areas = stack_areas(list(self.map_images(find_image_areas, images)), AREA_COLUMNS)
        best = select_areas(areas, n_examples)
        examples = best[AREA_COLUMNS[3:]].astype(int).assign(probability=best["probability"])
        examples.insert(0, "path", [_get_path(images[index]) for index in best.index])
        return examples


def sum_by_name(shares: np.ndarray, names: list[str]) -> pd.DataFrame:
    """Sum the shares of the topics that have the same name.

    Parameters
    ----------
    shares : ndarray of shape (n_images, n_topics)
        The result of ``transform``.
    names : list of str
        The name of each topic.

    Returns
    -------
    DataFrame
        A column for each distinct name, in the order of their first topics.
    """
    return pd.DataFrame(shares.T).groupby(np.array(names), sort=False).sum().T


def join_metadata(shares: pd.DataFrame, metadata: pd.DataFrame) -> pd.DataFrame:
    """Insert the shares after the first column of the metadata, which is the path.

    Parameters
    ----------
    shares, metadata : DataFrame of n_images rows
        The tables. A column of both gets the suffix ``_metadata`` in the second.

    Returns
    -------
    DataFrame
        The table of ``get_shares``.
    """
    metadata = metadata.rename(columns={name: f"{name}_metadata" for name in shares})
    return pd.concat([metadata.iloc[:, :1], shares, metadata.iloc[:, 1:]], axis=1)


def find_areas(
    probabilities: np.ndarray, shape: tuple[int, int], is_selected: np.ndarray
) -> np.ndarray:
    """Find the connected areas of an image in which a selected topic is the most probable.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_columns, n_topics)
        The result of ``predict_cells``.
    shape : tuple of int
        The height and width of the image.
    is_selected : ndarray of shape (n_sets, n_topics), dtype bool
        Sets of topics, each of which is treated as one topic.

    Returns
    -------
    ndarray of shape (n_areas, 7)
        The ``AREA_COLUMNS``: the index of its set, how many of two size tests it fails (in cells,
        and in pixels), its mean probability and its box in pixels.
    """
    masks = is_selected[:, probabilities.argmax(axis=2)]
    components, _ = ndimage.label(masks, _WITHIN_PLANE)
    sets, rows, columns = masks.nonzero()
    cell_probabilities = np.vecdot(probabilities[rows, columns], is_selected[sets])
    cell_counts, sums = (np.bincount(components[masks], w)[1:] for w in (None, cell_probabilities))
    slices = ndimage.find_objects(components)
    boxes = [(x.start, y.start, x.stop, y.stop) for _, y, x in slices]
    corners = np.reshape(boxes, (-1, 2, 2)) * np.divide(shape, masks.shape[1:])[::-1]
    box_columns = np.floor(corners[:, 0]), np.ceil(corners[:, 1].round(6))
    # A tiny image is enlarged, so its areas have many cells but no detail. They count as small.
    is_narrow = np.ptp(corners, axis=1).min(axis=1) < CELL_SIDE
    smallness = (cell_counts < _MIN_EXAMPLE_CELLS).astype(int) + is_narrow
    set_indices = [planes.start for planes, _, _ in slices]
    return np.column_stack([set_indices, smallness, sums / cell_counts, *box_columns])


def stack_areas(areas: list[np.ndarray], columns: list[str]) -> pd.DataFrame:
    """Join the areas of several images in one table.

    Parameters
    ----------
    areas : list of ndarray of shape (n_areas, n_columns)
        The areas of each image.
    columns : list of str
        The names of the columns.

    Returns
    -------
    DataFrame
        A row for each area, indexed by the position of its image.
    """
    image_indices = np.repeat(np.arange(len(areas)), [*map(len, areas)] or 0)
    return pd.DataFrame(np.vstack([np.empty((0, len(columns))), *areas]), image_indices, columns)


def select_areas(areas: pd.DataFrame, count: int, ascending: bool = False) -> pd.DataFrame:
    """Select large areas before small ones, and each image's best before any image's second.

    Parameters
    ----------
    areas : DataFrame
        The result of :func:`stack_areas`.
    count : int
        The most rows to return.
    ascending : bool, default=False
        Whether the best areas are the least probable ones.

    Returns
    -------
    DataFrame
        The selected rows, best first.
    """
    areas = areas.sort_values(["smallness", "probability"], ascending=[True, ascending])
    order = np.lexsort([areas.groupby(level=0).cumcount(), areas["smallness"]])
    return areas.iloc[order[:count]].sort_values("probability", ascending=ascending, kind="stable")


def _get_path(image: ImageLike) -> PathLike | None:
    """Return an image's path, or None if it is in memory."""
    return image if isinstance(image, str) or hasattr(image, "__fspath__") else None
