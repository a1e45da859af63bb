"""Reading and writing label files: image paths with their labels, splits and groups."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout

from semfeat._utils.types import Label, PathLike
from semfeat.images import columns
from semfeat.images.collection import ImageSet
from semfeat.images.directories import is_excluded, list_directory, normalise_name
from semfeat.images.layouts import infer_directory_splits
from semfeat.images.tables import is_image_name, normalise_header, read_table, write_csv

_PATH_HEADERS = columns.PATH_HEADERS + columns.ID_HEADERS
# How R, Excel, pandas and SQL export a missing value. "None" is more often a class.
_NA_SPELLINGS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]


def write_labels(path: PathLike, images: Iterable[PathLike], labels: Iterable[Label]) -> None:
    """Write a CSV label file atomically, with image paths relative to it.

    An existing ``path,label`` file is replaced. A file with any other columns is updated: only the
    labels of ``images`` change, and a row is appended for each image that it does not list.

    Parameters
    ----------
    path : path-like
        The label file.
    images : iterable of path-like
        Image files.
    labels : iterable
        Label of each image. None or NaN leaves the cell empty.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     file = Path(directory, "labels.csv")
    ...     write_labels(file, [Path(directory, "tom.jpg")], ["cat"])
    ...     file.read_text("utf-8-sig").split()
    ['path,label', 'tom.jpg,cat']
    """
    file = Path(path).expanduser().resolve()
    if file.suffix.lower() in (".xlsx", ".jsonl"):
        raise ValueError(f"Labels are saved as CSV, so name the file {file.stem}.csv.")
    image_set, resolve = ImageSet(images, labels), cache(Path.resolve)
    paths = [resolve(image.parent) / image.name for image in image_set]
    cells = [_format_relative_path(image, file.parent) for image in paths]
    texts = ["" if label is None else str(label) for label in image_set.labels]
    table, label_column = pd.DataFrame({"path": cells, "label": texts}, paths), "label"
    try:
        with get_label_lock(file):
            has_content = file.exists() and file.read_bytes().strip()
            existing, title = _read_label_table(file) if has_content else (table, "")
            if list(existing) != ["path", "label"]:
                table, label_column = _update_table(file, existing, table)
            _merge_spellings(file, table[label_column])  # raises if the file would be unreadable
            write_csv(table, file, title)
    except (PermissionError, Timeout) as error:
        advice = "Close it in Excel or any other program, and try again."
        raise PermissionError(f"{file} is in use or read-only, and unchanged. {advice}") from error


def get_label_lock(file: Path) -> BaseFileLock:
    """Return the reentrant lock that serialises the writers of a label file.

    Parameters
    ----------
    file : Path
        The label file.

    Returns
    -------
    BaseFileLock
        A lock on a hidden file beside it, with a timeout of 10 seconds.
    """
    file = file.resolve()
    return FileLock(file.with_name(f".{file.name}.lock"), 10, mode=0o666, is_singleton=True)


def read_labels(
    path: PathLike,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | bool | None = None,
    exclude: Collection[str] = (),
    na_labels: str | None = "class",
) -> ImageSet:
    """Read the images that a label file lists, in its order.

    Parameters
    ----------
    path : path-like
        The label file.
    path_column, label_column : str, optional
        Names of those columns. By default they are inferred.
    group_column : str or False, optional
        Name of the column of groups, or False for no groups. By default it is inferred.
    exclude : collection of str, default=()
        Glob patterns of the paths to omit.
    na_labels : {"class", "missing", None}, default="class"
        Meaning of a label such as ``NA``. With None, such a label is an error.

    Returns
    -------
    ImageSet
        One row per image, even if its file is missing. Labels are text, or None if empty.
    """
    file = Path(path).expanduser().resolve()
    table, _ = _read_label_table(file, path_column)
    if table.empty:
        return ImageSet([])
    key, labels, group = _select_columns(file, table, path_column, label_column, group_column)
    metadata = table.drop(columns=[key, labels.name], errors="ignore")
    splits = columns.find_splits(metadata)
    names = table[key].map(_normalise_path)
    rows = pd.DataFrame({"name": names, "label": labels.map(normalise_name)})
    rows = rows.loc[[line for line, name in names.items() if not is_excluded(name, exclude)]]
    rows = rows[(rows["name"] != "") | (rows["label"] != "")]
    rows["label"] = _merge_spellings(file, _resolve_na_labels(file, rows["label"], na_labels))
    rows["path"], is_by_id = _locate_images(file, table.loc[rows.index, key], exclude)
    rows = _drop_duplicate_images(file, rows)

    rows["split"] = infer_directory_splits(rows["path"]) if splits is None else splits
    metadata = metadata if splits is None else metadata.drop(columns=splits.name)
    if group_column is None:
        group = columns.find_group_column(metadata.loc[rows.index], rows["label"])
    groups = [cell or None for cell in table.loc[rows.index, group]] if group else None
    classes = [label or None for label in rows["label"]]
    images = ImageSet(rows["path"], classes, rows["name"], splits=rows["split"], groups=groups)
    images.columns = table.loc[rows.index, [key] * is_by_id + list(metadata)].reset_index(drop=True)
    images.group_column = group
    return images


def fold_label(label: str) -> str:
    """Compute the key that a label shares with its variants in case, width and word order.

    Parameters
    ----------
    label : str
        The label.

    Returns
    -------
    str
        Its words in lower case and NFKC form, sorted, without a final full stop.
    """
    text = unicodedata.normalize("NFKC", label).lower().removesuffix(".")
    return " ".join(sorted(re.split(r"[\s,;|]+", text)))


def _read_label_table(file: Path, path_column: str | None = None) -> tuple[pd.DataFrame, str]:
    """Call ``read_table`` with the headers of a label file."""
    extra_headers = [] if path_column is None else [normalise_header(str(path_column))]
    return read_table(file, [*_PATH_HEADERS, *extra_headers], columns.LABEL_HEADERS)


def _select_columns(
    file: Path, table: pd.DataFrame, path: object = None, label: object = None, group: object = None
) -> tuple[str, pd.Series, str | None]:
    """Return the path column, the labels, and the group column if the user named one."""
    try:
        key = columns.get_named_column(table, "path_column", path) or columns.find_path_column(
            table
        )
        group = columns.get_named_column(table, "group_column", group or None)
        label = columns.get_named_column(table, "label_column", label)
        return key, table[label] if label else columns.find_labels(table, [key, group]), group
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _update_table(file: Path, table: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Merge ``new``, which is indexed by path, into ``table``. Also return the label column."""
    key, labels, _ = _select_columns(file, table)
    label_column, resolve = str(labels.name or "label"), cache(Path.resolve)
    paths, is_by_id = _locate_images(file, table.loc[table[key] != "", key], ())
    paths = paths.map(lambda path: resolve(path.parent) / path.name)
    table[label_column] = paths.map(new["label"].to_dict()).combine_first(labels)
    appended = new.drop(paths, errors="ignore").set_axis([key, label_column], axis=1)
    if is_by_id:  # one literal path in the file would turn off the search for the ids
        if any(cell.startswith("../") for cell in appended[key]):
            raise ValueError(f"{file} lists ids, so it can only label images below its directory.")
        appended[key] = [cell.rpartition(".")[0] for cell in appended[key]]
    return pd.concat([table, appended], ignore_index=True), label_column


def _resolve_na_labels(file: Path, labels: pd.Series, na_labels: str | None) -> pd.Series:
    """Apply the ``na_labels`` option, or raise if it is needed and None."""
    is_na = labels.isin(_NA_SPELLINGS)
    if na_labels is None and is_na.any():
        raise ValueError(
            f"{file}, line {is_na.idxmax()}: the label {labels[is_na.idxmax()]!r} may be a missing "
            'value or a class. Give na_labels as "missing" (unlabelled) or "class".'
        )
    return labels.mask(is_na, "") if na_labels == "missing" else labels


def _merge_spellings(file: Path, labels: pd.Series) -> pd.Series:
    """Merge spellings of one integer, such as 1 and 1.0. Raise for ambiguous pairs: Cat and cat."""
    spellings: dict[str, str] = {}
    merged = {}
    for label in sorted(labels.unique(), key=lambda label: (len(label), not label.isascii())):
        is_integer = re.fullmatch(r"[-－]?\d+([.．][0０]+)?", label)
        key = re.sub(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2", fold_label(label))
        merged[label] = spellings.setdefault(key, label) if is_integer or label[1:] else label
        if merged[label] != label and not is_integer:
            raise ValueError(
                f"{file}: the labels {merged[label]!r} and {label!r} differ only in case or width, "
                "word order, trailing zeros or a full stop. Spell them alike, or rename one."
            )
    return labels.map(merged)


def _drop_duplicate_images(file: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep each image's first row, with the label that any of its rows has."""
    first: dict[Path, tuple[str, int]] = {}
    for line, name, path, label in rows[["name", "path", "label"]].itertuples():
        if label and first.setdefault(path, (label, line))[0] != label:
            raise ValueError(
                f"{file}: {name} is {first[path][0]!r} on line {first[path][1]} but "
                f"{label!r} on line {line}. Keep one of the two."
            )
    rows = rows.drop_duplicates("path")
    return rows.assign(label=[first.get(path, [""])[0] for path in rows["path"]])


def _locate_images(
    file: Path, cells: pd.Series, exclude: Collection[str]
) -> tuple[pd.Series, bool]:
    """Return each cell's image path, and whether the cells were matched as ids by a search."""
    list_entries, names = cache(_list_entries), cells.map(_normalise_path)
    paths = [_resolve_cell(file.parent, cell, list_entries) for cell in cells]
    by_suffix = defaultdict(list)  # b/c.jpg has the keys b/c.jpg, b/c, c.jpg and c
    if paths and not any(map(os.path.isfile, paths)):
        candidates = list_directory(file.parent, exclude=exclude)
        for image in (image for image in candidates if image.is_relative_to(file.parent)):
            parts = normalise_name(image.as_posix()).lower().split("/")[len(file.parts) - 1 :]
            for suffix in ("/".join(parts[start:]) for start in range(len(parts))):
                by_suffix[suffix].append(image)
                by_suffix[suffix.rpartition(".")[0]].append(image)
    matches = [by_suffix[name.lower().lstrip("/").removeprefix("./")] for name in names]
    are_ids = any(matches) and not any(map(is_image_name, names))
    for (line, name), path, match in zip(names.items(), paths, matches, strict=True):
        if len(match) > 1:
            raise ValueError(
                f"{file}, line {line}: {name!r} could be {match[0]} or {match[1]}. "
                "Write the paths in full, or omit one directory with exclude."
            )
        if not (match or is_image_name(name) or (are_ids and name) or os.path.isfile(path)):  # noqa: PTH113
            raise ValueError(
                f"{file}, line {line}: the path {name!r} is not an image's name, such as cat.jpg, "
                "nor the id of an image below the label file. Correct that line or remove it."
            )
    located = [(match or [path])[0] for path, match in zip(paths, matches, strict=True)]
    return pd.Series(located, cells.index, object), any(matches)


def _resolve_cell(root: Path, cell: str, list_entries: Callable[[Path], dict]) -> Path:
    """Resolve a path from another system, where case or the encoding of accents may differ."""
    if os.path.lexists(root / cell):
        return Path(os.path.normpath(root / cell))
    # A backslash is a separator, unless it starts write_csv's escape of an undecodable byte.
    for part in Path(re.sub(r"\\(?!udc[0-9a-f]{2})", "/", cell)).parts:
        matches = list_entries(root)[normalise_name(part).lower()]
        root /= matches[0] if len(matches) == 1 else part
    return Path(os.path.normpath(root))


def _list_entries(directory: Path) -> dict[str, list[str]]:
    """Return the names in a directory, keyed by their normalised lower-case form."""
    entries = defaultdict(list)
    with suppress(OSError):
        for entry in directory.iterdir():
            entries[normalise_name(entry.name).lower()].append(entry.name)
    return entries


def _normalise_path(cell: str) -> str:
    """Return a path cell in NFC form, with forward slashes."""
    return normalise_name(cell.replace("\\", "/"))


def _format_relative_path(path: Path, start: Path) -> str:
    """Return a POSIX path relative to ``start``, or an absolute one on another Windows drive."""
    return Path(os.path.relpath(path, start) if path.drive == start.drive else path).as_posix()
