"""Loading a report's images, under names that reveal no absolute path."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from semfeat import ImageSet, load_images
from semfeat.images.directories import normalise_name
from semfeat.images.layouts import find_common_prefix
from semfeat.reports.parameters import Settings

_OPTIONS = ("path_column", "label_column", "group_column", "na_labels", "class_depth", "exclude")


def load_collection(settings: Settings) -> tuple[ImageSet, list[str]]:
    """Load the collection that a report's parameters describe.

    Parameters
    ----------
    settings : dict
        The result of ``read_parameters``.

    Returns
    -------
    images : ImageSet
        The collection.
    messages : list of str
        The warnings from loading it.
    """
    options = {name: settings[name] for name in _OPTIONS}
    with warnings.catch_warnings(record=True, action="always") as records:
        images = load_images(settings["source"], settings.get("seed", 0), **options)
    if not settings.get("use_split", True):
        images.splits[:] = None
    if (settings.get("n_groups") or 0) > len(images):
        raise ValueError(f"n_groups={settings['n_groups']} must be <= n_images={len(images)}.")
    return shorten_names(images), [str(record.message) for record in records]


def shorten_names(images: ImageSet) -> ImageSet:
    """Replace the names from a label file that are absolute paths, or lead out of its directory.

    Parameters
    ----------
    images : ImageSet
        The collection, which is modified in place.

    Returns
    -------
    ImageSet
        The same set. If any name was such a path, all are now relative to the common ancestor.
    """
    if any(PureWindowsPath(name).anchor or name.startswith("../") for name in images.names):
        start = len(find_common_prefix({path.parent.parts for path in images}))
        images.names = [normalise_name("/".join(path.parts[start:])) for path in images]
    return images


def shorten_messages(messages: Iterable[str], images: Iterable[Path]) -> list[str]:
    """Make the paths in messages relative to the common ancestor of a collection.

    Parameters
    ----------
    messages : iterable of str
        Messages that name files of the collection.
    images : iterable of Path
        The collection.

    Returns
    -------
    list of str
        The messages, for the page.
    """
    root = Path(*find_common_prefix({path.parent.parts for path in images}))
    return [re.sub(rf"(?<![^\s'\"]){re.escape(str(root / '_')[:-1])}", "", m) for m in messages]
