"""Locations of semfeat's files: bundled resources, data sets, the cache and report manifests."""

import json
import os
from pathlib import Path

import platformdirs

MANIFEST_NAME = ".semfeat-report"  # JSON: the checksum of each file that a report wrote


def bundled(name: str) -> Path:
    """Return a resource directory: inside an installed package, or beside the package in a clone.

    Parameters
    ----------
    name : {"notebooks", "data", "docs"}
        Name of the directory.

    Returns
    -------
    Path
        Absolute path of the directory.

    Examples
    --------
    >>> (bundled("notebooks") / "reports" / "collection.ipynb").is_file()
    True
    """
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name


def data_folder() -> Path:
    """Return the directory in which data sets are looked up, and to which they are downloaded.

    Returns
    -------
    Path
        ``SEMFEAT_DATA``, or else a subdirectory of the user's cache directory.

    Examples
    --------
    >>> (data_folder() / "caltech101").name
    'caltech101'
    """
    return _get_directory("SEMFEAT_DATA", "data")


def get_cache_directory() -> Path:
    """Return the directory of the feature cache.

    Returns
    -------
    Path
        ``SEMFEAT_CACHE``, or else a subdirectory of the user's cache directory.
    """
    return _get_directory("SEMFEAT_CACHE", "features")


def _get_directory(variable: str, name: str) -> Path:
    """Return the path in an environment variable, or else ``name`` in the user's cache."""
    if path := os.environ.get(variable):
        return Path(path).expanduser()
    return platformdirs.user_cache_path("semfeat", appauthor=False) / name


def read_manifest(directory: Path) -> dict[str, str]:
    """Read the list of the files that a report wrote.

    Parameters
    ----------
    directory : Path
        Output directory of a report.

    Returns
    -------
    dict of str to str
        SHA-256 by relative path. Empty if the manifest is missing or corrupt.
    """
    try:
        return dict(json.loads((directory / MANIFEST_NAME).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}
