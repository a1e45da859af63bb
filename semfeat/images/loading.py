"""The entry point for every source of images."""

import os
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from semfeat._utils.types import ImageSource
from semfeat.files import bundled
from semfeat.images.collection import ImageSet
from semfeat.images.datasets import EMBEDDED_DATASETS, load_caltech4
from semfeat.images.directories import label_by_directory, list_directory, read_directory
from semfeat.images.labels import read_labels
from semfeat.images.layouts import infer_directory_splits
from semfeat.images.reading import SUFFIXES

DATASET_NAMES = (*EMBEDDED_DATASETS, "caltech4")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")


def load_images(
    source: ImageSource = "sample",
    random_state: int | None = 0,
    *,
    pdf: bool = False,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | bool | None = None,
    na_labels: str | None = None,
    class_depth: int | None = None,
    exclude: str | Iterable[str] | None = None,
) -> ImageSet:
    """List the images of a source, with their labels, splits and groups.

    No image is decoded, apart from a few that are named as masks.

    Parameters
    ----------
    source : path-like or iterable of path-like, default="sample"
        A directory, whose subdirectories are the classes; a label file; one image or several; or a
        data set: "caltech-mini", "fruit-mini", "fsa-mini", "sample", "clutter" or "caltech4".
    random_state : int or None, default=0
        Seed of the draw of 200 images per class for "caltech4".
    pdf : bool, default=False
        Whether to list PDFs too, for ``read_pages``.
    path_column, label_column : str, optional
        Columns of a label file. By default they are inferred.
    group_column : str or False, optional
        Column of a label file that holds the groups, or False for none. By default it is inferred
        from the columns' names.
    na_labels : {"missing", "class"}, optional
        Whether a label such as ``NA`` or ``NULL`` in a label file means unlabelled, or is a class.
        By default such a label is an error.
    class_depth : int, optional
        Depth of the class directories: 1 is a subdirectory of ``source``. Inferred by default.
    exclude : str or iterable of str, optional
        Glob patterns of files or directories to omit, such as ``"*_thumb.jpg"``.

    Returns
    -------
    ImageSet
        The images, sorted by name or in the label file's order.

    Examples
    --------
    >>> load_images("sample")
    <ImageSet of 160 images: 40 astronaut, 40 cameraman, 40 cat, 40 cup>
    """
    patterns = [exclude] if isinstance(exclude, str) else [*map(str, exclude or ())]
    is_path = isinstance(source, str | os.PathLike) and source not in DATASET_NAMES
    path = Path(source).expanduser().absolute() if is_path else Path()  # type: ignore[arg-type]
    if is_path and (source == "" or not path.exists()):
        raise make_not_found_error(source, [path])
    is_directory = is_path and path.is_dir()
    is_table = is_path and not is_directory and path.suffix.lower() in (*_TABLE_SUFFIXES, ".txt")
    if class_depth is not None and not (is_directory and class_depth in range(1, 100)):
        raise ValueError(f"class_depth={class_depth!r} must be an integer >= 1, for a directory.")
    if na_labels not in (None, "missing", "class"):
        raise ValueError(f'na_labels takes "missing" or "class", not {na_labels!r}.')
    if patterns and not (is_directory or is_table):
        raise ValueError("exclude needs a directory or a label file as source.")
    suffixes = SUFFIXES | {".pdf"} if pdf else SUFFIXES
    images = list_directory(path, suffixes, patterns) if is_directory else ImageSet([])
    metadata_files = [] if class_depth else [*filter(_is_metadata_file, images.skipped)]
    if not (is_table or metadata_files) and (path_column or label_column or group_column):
        raise ValueError("path_column, label_column and group_column need a label file as source.")

    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, ImageSet) else ImageSet(source)
    if source in DATASET_NAMES:
        if Path(source).exists():
            message = f'Using the data set "{source}". For your own directory, write "./{source}".'
            warnings.warn(message, stacklevel=2)
        if source == "fsa-mini":
            return read_labels(bundled("data") / source / "metadata.csv", group_column="shoot")
        if source in EMBEDDED_DATASETS:
            return read_directory(bundled("data") / source)
        return load_caltech4(random_state)

    read = partial(read_labels, path_column=path_column, label_column=label_column)
    read = partial(read, group_column=group_column, exclude=patterns, na_labels=na_labels)
    if metadata_files:
        images = _join_metadata(images, path, metadata_files, read)
    elif is_directory:
        images = label_by_directory(images, path, class_depth)
    elif is_table:
        images = read(path)
    elif path.suffix.lower() in suffixes:
        images = ImageSet([path])
    else:
        advice = 'Unpack an archive first, and save a spreadsheet as .xlsx or "CSV UTF-8".'
        raise ValueError(f"{source} is not a directory, an image or a label file. {advice}")

    if not images:
        detail = f", only other files such as {images.skipped[0].name}" if images.skipped else ""
        raise ValueError(f"There are no images in {source}{detail}.")
    if not any(image.exists() for image in images):
        raise FileNotFoundError(
            f"None of the images in {source} exists; the first would be {images[0]}. "
            "Paths in a label file are relative to its directory."
        )
    return images


def _is_metadata_file(path: Path) -> bool:
    """Test for Hugging Face's convention: metadata.jsonl or metadata.csv, with ``file_name``."""
    is_named = path.name in ("metadata.jsonl", "metadata.csv") and path.is_file()
    return is_named and b"file_name" in path.read_bytes().lstrip().partition(b"\n")[0]


def _join_metadata(
    images: ImageSet, root: Path, files: list[Path], read: Callable[[Path], ImageSet]
) -> ImageSet:
    """Join metadata files to a directory's images. Without labels, subdirectories give them."""
    listings, frames = [*map(read, files)], []
    for file, listing in zip(files, listings, strict=True):
        paths = [file.parent / os.path.relpath(path, file.resolve().parent) for path in listing]
        frames.append(listing.to_frame().set_axis(paths))
    table = pd.concat(frames).groupby(level=0, sort=False).first().reindex(images.paths)
    labels, splits = table["label"], pd.Series(infer_directory_splits(images.paths), table.index)
    labels = labels if labels.count() else label_by_directory(images, root).labels
    splits = table["split"].combine_first(splits)
    skipped = [path for path in images.skipped if path not in files]
    joined = ImageSet(images, labels, images.names, skipped, splits=splits, groups=table["group"])
    joined.columns = table.iloc[:, 4:].fillna("").reset_index(drop=True)
    joined.group_column = listings[0].group_column
    return joined


def make_not_found_error(source: object, paths: Iterable[Path]) -> FileNotFoundError:
    """Build the error for a source that does not exist.

    Parameters
    ----------
    source : object
        The source, as the user gave it.
    paths : iterable of Path
        The paths that were tried.

    Returns
    -------
    FileNotFoundError
        An error that lists the paths and the data set names.
    """
    return FileNotFoundError(
        f'There is no "{source}": looked for {" and ".join(dict.fromkeys(map(str, paths)))}. '
        f"Give a directory, a label file, or one of {', '.join(DATASET_NAMES)}."
    )


def describe_skipped_file(path: Path) -> str:
    """Explain why a file is in ``ImageSet.skipped``.

    Parameters
    ----------
    path : Path
        The skipped file or directory.

    Returns
    -------
    str
        One line, with the reason after the last colon.
    """
    reason = "not a supported image format"
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        reason = "a directory without read permission"
    elif path.suffix.lower() in SUFFIXES:
        reason = "a mask"
    elif path.suffix.lower() in _TABLE_SUFFIXES:
        reason = "if it holds labels, give it as the source in place of the directory"
    return f"Skipped {path}: {reason}"
