"""Inference of classes and splits from the names of a collection's subdirectories."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path

type Parts = tuple[str, ...]  # a subdirectory's path components, relative to the root
type NameByDirectory = dict[Parts, str | None]

# The spellings of each split, in directory names and in label files alike.
SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing|val)?)|(?P<val>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?)"
    r"|(?P<test>(?:public|private)?test(?:ing)?|h[eo]ld[ _-]?out))(?:set)?(?![a-z])\d*"
)
GENERIC_NAME = re.compile(r"(?<![a-z])(jpeg)?(images?|imgs?)(?![a-z])")  # names no class
_UNLABELLED_NAMES = {"unlabelled", "unlabeled"}
_PLACEHOLDER = "/"  # replaces a split word in a template; no directory name contains it


def infer_layout(
    directories: set[Parts], class_depth: int | None = None
) -> tuple[NameByDirectory, NameByDirectory]:
    """Infer the class and the split of each directory that contains images.

    Parameters
    ----------
    directories : set of tuple of str
        Path components of each directory, relative to the root.
    class_depth : int, optional
        One-based index of the component that is the class. By default it is inferred.

    Returns
    -------
    classes : dict
        Class of each directory, or None.
    splits : dict
        "train", "val", "test" or None for each directory.
    """
    levels = (
        dict.fromkeys(directories, class_depth - 1) if class_depth else _find_levels(directories)
    )
    names = {parts: parts[level] for parts, level in sorted(levels.items()) if parts[level:]}
    # train/Cat and test/cat are one class, unless two sibling directories differ only in case.
    siblings = {(parts[: levels[parts]], name) for parts, name in names.items()}
    is_case_sensitive = len({(parent, name.lower()) for parent, name in siblings}) < len(siblings)
    classes: NameByDirectory = dict.fromkeys(directories)
    spellings: dict[str, str] = {}
    for parts, name in names.items():
        if name.lower() not in _UNLABELLED_NAMES:
            classes[parts] = name if is_case_sensitive else spellings.setdefault(name.lower(), name)

    # Any component but the class may be the split: train/cat, and cat/train too. The common prefix
    # is tried last, since a wrapper may be named like a split: eval/train beside eval/test.
    start, others = len(find_common_prefix(directories)), {}
    for parts in directories:
        indices = [*range(start, len(parts)), *range(start)]
        others[parts] = [parts[index] for index in indices if index != levels.get(parts)]
    paired = _find_paired_names({name for names in others.values() for name in names})
    splits: NameByDirectory = dict.fromkeys(directories)
    for parts, components in others.items():
        if matches := [name for name in components if name in paired or _is_split_name(name)]:
            splits[parts] = [*SPLIT_WORD.finditer(matches[0].lower())][-1].lastgroup
    return classes, splits


def infer_directory_splits(paths: Collection[Path]) -> list[str | None]:
    """Infer each image's split from its directories below the common ancestor of all the images.

    Parameters
    ----------
    paths : collection of Path
        Image files.

    Returns
    -------
    list of {"train", "val", "test", None}
        Split of each image.
    """
    start = len(find_common_prefix({path.parts[:-1] for path in paths}))
    directories = [path.parts[start:-1] for path in paths]
    return [*map(infer_layout(set(directories))[1].get, directories)]


def describe_ambiguities(
    classes: NameByDirectory, splits: NameByDirectory, is_inferred: bool
) -> Iterator[str]:
    """Describe the directories whose names may be classes, but were not used as labels.

    Parameters
    ----------
    classes, splits : dict
        The results of ``infer_layout``.
    is_inferred : bool
        Whether ``class_depth`` was inferred.

    Yields
    ------
    str
        A clause for a warning.
    """
    sizes = Counter(filter(None, classes.values()))
    unused = [p for p in classes if p and not classes[p] and splits[p] not in ("val", "test")]
    names = sorted("/".join(p) for p in unused if _UNLABELLED_NAMES.isdisjoint(map(str.lower, p)))
    if names and sizes:
        yield f"the images of {', '.join(names[:5])}{', ...' * (len(names) > 5)} have no label"
    for name, size in sizes.items():
        is_suspect = len(sizes) == 1 or _is_split_name(name) or _is_generic(name)
        if is_inferred and is_suspect and size > len(set(splits.values())):
            yield f"all the directories in {name} are one class"


def _find_levels(directories: set[Parts]) -> dict[Parts, int]:
    """Return the index of each directory's class: its first component after wrappers and splits."""
    tails = {parts: parts for parts in directories}  # the components not yet stripped
    while True:
        tails = {p: t for p, t in tails.items() if t and t[0].lower() not in _UNLABELLED_NAMES}
        remaining = set(tails.values())
        prefix = find_common_prefix(remaining)
        if splits := _find_split_directories(remaining):
            # Siblings of train/ and test/ are unlabelled, unless they repeat the classes inside.
            children = {tail[:2] for tail in remaining if tail[0] in splits and tail[1:]}
            siblings = {tail[0] for tail in remaining} - splits
            if children and siblings.isdisjoint(name for _, name in children):
                tails = {parts: tail for parts, tail in tails.items() if tail[0] in splits}
            depths, child_counts = Counter(splits), Counter(split for split, _ in children)
            for split, name in children:  # test/images or test/test, as an only child, is a wrapper
                depths[split] += child_counts[split] == 1 and (name == split or _is_generic(name))
            tails = {parts: tail[depths[tail[0]] :] for parts, tail in tails.items()}
        elif prefix and (prefix not in remaining or _is_generic(prefix[0])):  # an unpacked archive
            tails = {parts: tail[1:] for parts, tail in tails.items()}
        else:
            return {parts: len(parts) - len(tail) for parts, tail in tails.items()}


def _find_split_directories(directories: set[Parts]) -> set[str]:
    """Return the top-level names that are splits, given their siblings: "train" may be a class."""
    top_names = {parts[0] for parts in directories}
    splits = _find_paired_names(top_names)
    for name in filter(_is_split_name, top_names - splits):  # a split if it contains the classes
        children = {parts[1] for parts in directories if parts[0] == name and parts[1:]}
        others = [parts for parts in directories if parts[0] != name]
        has_classes = len(children) > 1 and (name,) not in directories
        has_one_sibling = len(others) == 1 and len(others[0]) == 1
        if not others or (has_classes and has_one_sibling) or children & top_names - {name}:
            splits.add(name)
    return splits


def _find_paired_names(names: set[str]) -> set[str]:
    """Return the names that differ from another only in a split word: seg_train and seg_test."""
    templates = {name: SPLIT_WORD.sub(_PLACEHOLDER, name.lower()) for name in names}
    counts = Counter(template for template in templates.values() if _PLACEHOLDER in template)
    return {name for name in names if counts[templates[name]] > 1}


def find_common_prefix(directories: set[Parts]) -> Parts:
    """Find the leading path components that all the directories share.

    Parameters
    ----------
    directories : set of tuple of str
        Path components of each directory.

    Returns
    -------
    tuple of str
        The components. Unlike ``os.path.commonpath``, it is empty for different drives.
    """
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*directories, strict=False))
    return tuple(names[0] for names in levels)


def _is_split_name(name: str) -> bool:
    """Test whether the whole name is a spelling of a split."""
    return bool(SPLIT_WORD.fullmatch(name.lower()))


def _is_generic(name: str) -> bool:
    """Test whether the whole name is "images" or a synonym."""
    return bool(GENERIC_NAME.fullmatch(name.lower()))
