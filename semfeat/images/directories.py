"""Listing the images in a directory tree."""

import os
import unicodedata
import warnings
from collections import deque
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from semfeat.files import MANIFEST_NAME, read_manifest
from semfeat.images.collection import ImageSet
from semfeat.images.layouts import Parts, describe_ambiguities, infer_layout
from semfeat.images.masks import find_masks
from semfeat.images.reading import SUFFIXES

_IGNORED_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_IGNORED_NAMES |= {"icon\r"}
_REPORT_FILES = {"report.html", "metrics.json"}


def read_directory(root: Path) -> ImageSet:
    """List the images below a directory, labelled by subdirectory.

    Parameters
    ----------
    root : Path
        The directory.

    Returns
    -------
    ImageSet
        The images, sorted by name.
    """
    return label_by_directory(list_directory(root), root)


def list_directory(
    root: Path, suffixes: Collection[str] = SUFFIXES, exclude: Collection[str] = ()
) -> ImageSet:
    """List the images below a directory, without labels.

    Parameters
    ----------
    root : Path
        The directory.
    suffixes : collection of str, default=SUFFIXES
        Lower-case suffixes of the files to list.
    exclude : collection of str, default=()
        Glob patterns, as for ``is_excluded``.

    Returns
    -------
    ImageSet
        The images, sorted by name. Masks and other files are in ``skipped``.
    """
    files = [("/".join(parts), path) for parts, path in sorted(_walk_files(root))]
    files = [(name, path) for name, path in files if not is_excluded(name, exclude)]
    masks = find_masks({name: path for name, path in files if path.suffix.lower() in suffixes})
    names = {p: name for name, p in files if p.suffix.lower() in suffixes and name not in masks}
    return ImageSet(names, None, names.values(), [path for _, path in files if path not in names])


def label_by_directory(images: ImageSet, root: Path, class_depth: int | None = None) -> ImageSet:
    """Assign classes and splits from the subdirectories, and warn if the layout is ambiguous.

    Parameters
    ----------
    images : ImageSet
        The result of ``list_directory``.
    root : Path
        The directory that was listed, for messages.
    class_depth : int, optional
        Depth of the class directories below ``root``. By default it is inferred.

    Returns
    -------
    ImageSet
        The same images, with labels and splits.
    """
    parents = [tuple(name.split("/")[:-1]) for name in images.names]
    classes, splits = infer_layout(set(parents), class_depth)
    if images and class_depth and not any(classes.values()):
        raise ValueError(f"class_depth={class_depth} exceeds the depth of every image in {root}.")
    for clause in describe_ambiguities(classes, splits, is_inferred=not class_depth):
        warnings.warn(f"In {root}, {clause}. If that is wrong, give class_depth.", stacklevel=3)
    labels = map(classes.get, parents)
    return ImageSet(images, labels, images.names, images.skipped, splits=map(splits.get, parents))


def is_excluded(name: str, patterns: Collection[str]) -> bool:
    """Test whether a pattern matches a file or any of its parent directories, ignoring case.

    Parameters
    ----------
    name : str
        Relative POSIX path of the file.
    patterns : collection of str
        Glob patterns.

    Returns
    -------
    bool
        True if any pattern matches.
    """
    return any(fnmatchcase(f"/{name}/".lower(), f"*/{p.strip('/')}/*".lower()) for p in patterns)


def normalise_name(name: str) -> str:
    """Convert a name to valid Unicode in NFC form, since macOS decomposes accented letters.

    Parameters
    ----------
    name : str
        File name or label. It may contain surrogate escapes.

    Returns
    -------
    str
        The name, with undecodable bytes as backslash escapes.
    """
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def _walk_files(root: Path) -> Iterator[tuple[Parts, Path]]:
    """Yield each user file with its relative components, visiting each directory once."""
    visited = set(root.resolve().parents)  # a link to an ancestor is a cycle too
    report_files: set[Path] = set()
    queue: deque[tuple[Parts, Path]] = deque([((), root)])
    while queue:
        parts, directory = queue.popleft()
        if directory.resolve() in visited:
            continue
        visited.add(directory.resolve())
        try:
            names = set(os.listdir(directory))  # noqa: PTH208
        except PermissionError:
            if not parts:
                raise
            yield parts, directory  # it is listed in ImageSet.skipped
            continue
        if MANIFEST_NAME in names:
            report_files |= {directory / name for name in read_manifest(directory)}
        elif parts and names >= _REPORT_FILES:  # a report that was copied without its manifest
            continue
        for name in sorted(names):
            path = directory / name
            if name.startswith(".") or name.lower() in _IGNORED_NAMES or path in report_files:
                continue
            entry = ((*parts, normalise_name(name)), path)
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if access is denied)
                yield entry
            elif path.is_symlink():
                queue.append(entry)  # last, so that a directory is listed under its real name
            else:
                queue.appendleft(entry)
