"""All that the browser shows of a collection, for both the widget and the file."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from semfeat._utils.cache import load_or_compute
from semfeat._utils.errors import ImageError
from semfeat._utils.parallel import to_image_list
from semfeat._utils.types import ImageLike, ImageSource
from semfeat.display.browser.pictures import choose_detail, encode_picture
from semfeat.display.browser.prevalence import Loader, describe_prevalence, list_comparable_columns
from semfeat.display.palette import topic_colour
from semfeat.estimators.image_topics import tables
from semfeat.estimators.image_topics.estimator import ImageTopics
from semfeat.features.picture import Picture
from semfeat.images.collection import ImageSet
from semfeat.images.loading import load_images

type Collection = ImageSource | Iterable[ImageLike]

_CROP_COUNT, _TOP_COUNT = 8, 12  # of each topic: typical or borderline crops, and whole images
_CROP_MARGIN, _MIN_CROP_FRACTION = 1.2, 0.3  # of the area's box, and of the image's shorter side
_PICTURE_BYTES = 13.2e6  # shared by all the images, to choose their detail
_CROP_COLUMNS = ["probability", "left", "top", "width", "height"]
_DIRECTORY = re.compile(r"^(file:|[A-Za-z]:|~|\.\.)?[/\\].*[/\\](?=.)")  # of a non-local path


class BrowserContent:
    """The shares, crops and metadata of a collection, and its pictures on demand.

    Parameters
    ----------
    model : ImageTopics
        The fitted model.
    images : path-like or iterable of path, ndarray or PIL.Image.Image
        The collection, or a source for ``load_images``.
    columns : DataFrame of n_images rows, optional
        More values to show and filter by, matched by position. They get no prevalence.
    load : callable, default=load_or_compute
        The cache of the shares, areas, pictures and estimates.

    Attributes
    ----------
    data : dict
        The ``Content`` of browser.js. It does not depend on the topics' names.
    shares : ndarray of shape (n_readable, n_topics)
        The shares of the readable images.
    comparable_columns : list of str
        The columns of metadata that get a prevalence.
    crops : list of DataFrame
        The typical crops of each topic, indexed by image.
    detail : int
        The level of detail that suits this number of images.
    """

    def __init__(
        self,
        model: ImageTopics,
        images: Collection,
        columns: pd.DataFrame | None = None,
        load: Loader = load_or_compute,
    ) -> None:
        if not isinstance(model, ImageTopics):
            raise TypeError(f"model must be an ImageTopics, not a {type(model).__name__}.")
        check_is_fitted(model)
        self.model = copy.copy(model)  # the original may be fitted again
        images = load_images(images) if isinstance(images, str | PathLike) else images
        self.images: list[ImageLike] = to_image_list(images)
        if not self.images:
            raise ValueError("images is empty. Give at least one image.")
        if columns is not None and len(columns) != len(self.images):
            raise ValueError(f"columns has {len(columns)} rows for {len(self.images)} images.")
        self.detail = choose_detail(_PICTURE_BYTES / len(self.images))
        self._fit_key = model.fingerprint_, model.max_side
        self._load = load

        areas = self._find_readable_areas()
        readable_images = [self.images[index] for index in self._readable]
        key = "shares", [*map(self._get_key, readable_images)]
        self.shares = load(key, lambda: [np.asarray(model.transform(readable_images))])[0]
        self.crops, self._borderline_crops = _select_crops(areas, self.shares.shape[1])

        image_set = images if isinstance(images, ImageSet) else ImageSet([""] * len(self.images))
        metadata = _get_metadata(image_set)
        group_column = _format_cell(image_set.group_column or "group")
        # Paths lose their directories, after which different values may be equal.
        paths = [n for n, c in image_set.columns.items() if any(map(_DIRECTORY.match, map(str, c)))]
        self._metadata = metadata.drop(columns=[group_column, *paths], errors="ignore")
        self._metadata = self._metadata.iloc[self._readable]
        self.comparable_columns = list_comparable_columns(self._metadata)
        group_indices = pd.factorize(image_set.groups[self._readable])[0]
        self._groups = np.where(group_indices < 0, np.nan, group_indices)
        rows = dict(zip(self._readable, self.shares.round(6).tolist(), strict=True))
        all_columns = chain(metadata.items(), () if columns is None else columns.items())
        self.data = {
            "fingerprint": model.fingerprint_,
            "files": _name_images(images if images is image_set else self.images),
            "shares": [rows.get(index) for index in range(len(self.images))],
            "columns": [(_format_cell(name), [*map(_format_cell, c)]) for name, c in all_columns],
            "groupColumn": group_column if group_column in metadata else "",
            "topics": self._describe_topics(),
        }

    def describe_names(self, names: Sequence[str]) -> dict[str, object]:
        """Compute what depends on the names: the prevalence of each topic, and of each name.

        Parameters
        ----------
        names : sequence of str
            The name of each topic.

        Returns
        -------
        dict
            The ``Naming`` of browser.js.
        """
        partitions = _list_partitions(names)
        prevalence = [
            describe_prevalence(
                self.shares, self._metadata[name], self._groups, partitions, self._load
            )
            for name in self.comparable_columns
        ]
        return {"names": list(names), "prevalence": prevalence}

    def encode_picture(self, index: int, detail: int = 0) -> str:
        """Encode an image and its map.

        Parameters
        ----------
        index : int
            The position of the image.
        detail : int, default=0
            The least level of detail.

        Returns
        -------
        str
            A ``Picture`` of browser.js, as JSON.
        """
        image, detail = self.images[index], max(detail, self.detail)
        key = "picture", self._get_key(image), detail
        entry = self._load(
            key, lambda: [np.array(encode_picture(self.model, image, detail).encode())]
        )
        return entry[0].item().decode()

    def rank_images(self, required: Iterable[int] = ()) -> list[int]:
        """Order the readable images by how much the browser needs their pictures.

        Parameters
        ----------
        required : iterable of int, default=()
            The positions of the images that come first.

        Returns
        -------
        list of int
            Those, then each topic's examples in turn, then all the others in a random order.
        """
        sets = chain(*_list_partitions(self.model.topic_names_))
        orders = [np.argsort(-self.shares[:, s].sum(axis=1).round(6), stable=True) for s in sets]
        examples = [crops.index for crops in self.crops + self._borderline_crops]
        examples += [np.take(self._readable, order[:_TOP_COUNT]) for order in orders]
        remainder = np.random.default_rng(0).permutation(self._readable)
        ranking = dict.fromkeys(chain(required, *zip_longest(*examples), remainder))
        readable = set(self._readable)
        return [int(index) for index in ranking if index in readable]

    def _get_key(self, image: ImageLike) -> tuple:
        """Return a cache key for the fit and the image's content."""
        return *self._fit_key, Picture(image, None, self.model.intensity_range_).key

    def _find_readable_areas(self) -> pd.DataFrame:
        """Set ``_readable``, and return the areas of every topic in those images."""

        def load_areas(image: ImageLike) -> np.ndarray | str:
            try:
                key = "areas", self._get_key(image)
                return self._load(key, lambda: [_find_topic_areas(self.model, image)])[0]
            except ImageError as error:
                return str(error)

        results = list(self.model.map_images(load_areas, self.images))
        areas = {i: result for i, result in enumerate(results) if not isinstance(result, str)}
        if not areas:
            raise ValueError(f"None of the {len(results)} images is readable. {results[0]}")
        self._readable = list(areas)
        table = tables.stack_areas([*areas.values()], ["topic", "smallness", *_CROP_COLUMNS])
        return table.set_axis(np.take(self._readable, table.index))

    def _describe_topics(self) -> list[dict[str, object]]:
        """Describe each topic. Similarity is the Bhattacharyya coefficient of two p(w|z)."""
        roots = np.sqrt(self.model.components_.astype(float))
        order = [0]
        if len(roots) > 1:
            order = hierarchy.leaves_list(
                hierarchy.linkage(roots, "average", optimal_ordering=True)
            )
        return [
            {
                "colour": topic_colour(topic),
                "stability": float(np.nan_to_num(self.model.stabilities_[topic])),
                "similarities": (roots @ roots[topic]).round(3).tolist(),
                "position": list(order).index(topic),
                "typical": _serialise_crops(self.crops[topic]),
                "borderline": _serialise_crops(self._borderline_crops[topic]),
            }
            for topic in range(len(roots))
        ]


def _find_topic_areas(model: ImageTopics, image: ImageLike) -> np.ndarray:
    """Return each area's topic, smallness, probability and square crop, in image fractions."""
    probabilities, shape = model.predict_cells(image)
    areas = tables.find_areas(probabilities, shape, np.eye(probabilities.shape[2], dtype=bool))
    scores, starts, stops = np.hsplit(areas, [3, 5])
    sides = _CROP_MARGIN * (stops - starts).max(axis=1, keepdims=True)
    sides, size = sides.clip(_MIN_CROP_FRACTION * min(shape), min(shape)), np.array(shape[::-1])
    corners = ((starts + stops - sides) / 2).clip(0, size - sides)
    return np.column_stack([scores, corners / size, sides / size])


def _select_crops(areas: pd.DataFrame, topic_count: int) -> tuple[list[pd.DataFrame], ...]:
    """Select each topic's most probable areas, and then the least probable in other images."""
    typical, borderline = [], []
    for topic in range(topic_count):
        rows = areas[areas["topic"] == topic]
        typical.append(best := tables.select_areas(rows, _CROP_COUNT))
        rows = rows[rows["probability"] < best["probability"].min()]
        other_rows = rows.drop(best.index, errors="ignore")
        borderline.append(
            tables.select_areas(other_rows if len(other_rows) else rows, _CROP_COUNT, True)
        )
    return typical, borderline


def _serialise_crops(crops: pd.DataFrame) -> list[list[float]]:
    """Return each crop's image index and ``_CROP_COLUMNS``."""
    return crops[_CROP_COLUMNS].round(4).reset_index().to_numpy().tolist()


def _list_partitions(names: Sequence[str]) -> list[list[list[int]]]:
    """List the topics singly and then, if any share a name, by name."""
    singles = [[topic] for topic in range(len(names))]
    by_name = [[z for z, other in enumerate(names) if other == n] for n in dict.fromkeys(names)]
    return [singles] if by_name == singles else [singles, by_name]


def _get_metadata(images: ImageSet) -> pd.DataFrame:
    """Return the non-empty columns as text, without the path or a second copy of the groups."""
    table = images.to_frame().drop(columns="path")
    if images.group_column != "group" and images.group_column in table:
        table = table.drop(columns="group")
    table = table.map(_format_cell).rename(columns=_format_cell)
    return table.astype({"label": "category"}).loc[:, table.ne("").any()]


def _name_images(images: ImageSet | list[ImageLike]) -> list[str]:
    """Name each image without an absolute path. A repeated name gains its directory's name."""
    paths = [
        Path(image if isinstance(image, str | PathLike) else f"image {index}")
        for index, image in enumerate(images)
    ]
    names = images.names if isinstance(images, ImageSet) else [path.name for path in paths]
    counts = Counter(names := [*map(_format_cell, names)])
    return [
        name if counts[name] == 1 else _format_cell(Path(path.parent.name, path.name).as_posix())
        for name, path in zip(names, paths, strict=True)
    ]


def _format_cell(value: object) -> str:
    """Convert a value to valid Unicode text, in which an absolute path loses its directories."""
    if pd.isna(value) is True:
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value).strip()
    return _DIRECTORY.sub("", text).encode(errors="backslashreplace").decode()
