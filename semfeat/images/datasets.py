"""The named data sets: those that ship with semfeat, and four categories of Caltech-101."""

import os
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from semfeat._utils.atomic import write_atomically
from semfeat._utils.checksums import compute_checksum
from semfeat._utils.types import PathLike
from semfeat.files import bundled, data_folder
from semfeat.images.collection import ImageSet
from semfeat.images.directories import read_directory

EMBEDDED_DATASETS = ("caltech-mini", "fruit-mini", "fsa-mini", "sample", "clutter")
CALTECH4 = ("airplanes", "Faces", "Leopards", "Motorbikes")
_CALTECH_URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip?download=1"
_CALTECH_SHA256 = "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91"
_ARCHIVE_ROOT = "101_ObjectCategories"


def sample_truth(images: Iterable[PathLike]) -> pd.DataFrame:
    """Return the ground truth from which images of "sample" and "clutter" were composed.

    Parameters
    ----------
    images : iterable of path-like
        Images of those two data sets. Any other raises a ValueError.

    Returns
    -------
    DataFrame
        One row per image: ``background``, and the object's box ``x0``, ``y0``, ``x1``, ``y1``.

    Examples
    --------
    >>> from semfeat import load_images
    >>> sample_truth(load_images("sample")[:2]).shape
    (2, 5)
    """
    truth = pd.read_csv(bundled("data") / "objects.csv", index_col="path")
    truth.index = [(bundled("data") / name).resolve() for name in truth.index]
    paths = [Path(image).resolve() for image in images]
    if unknown := [path for path in paths if path not in truth.index]:
        raise ValueError(f'{unknown[0]} is not in "sample" or "clutter", so its box is not known.')
    return truth.loc[paths].reset_index(drop=True)


def load_caltech4(random_state: int | None = 0, per_class: int = 200) -> ImageSet:
    """Draw images from the four categories of Caltech-101 that both papers use.

    Parameters
    ----------
    random_state : int or None, default=0
        Seed of the draw.
    per_class : int, default=200
        Number of images per category.

    Returns
    -------
    ImageSet
        ``4 * per_class`` labelled images.
    """
    root, rng = fetch_caltech101(), np.random.default_rng(random_state)
    paths = []
    for category in CALTECH4:
        files = read_directory(root / category).paths if (root / category).is_dir() else []
        if len(files) < per_class:
            raise FileNotFoundError(
                f"{root / category} has {len(files)} images, and caltech4 needs {per_class}. "
                f"Complete it, or remove {root} to have Caltech-101 downloaded again."
            )
        paths += [files[index] for index in np.sort(rng.permutation(len(files))[:per_class])]
    names = [path.relative_to(root).as_posix() for path in paths]
    return ImageSet(paths, np.repeat(CALTECH4, per_class).tolist(), names)


def fetch_caltech101() -> Path:
    """Download and unpack Caltech-101, unless it is already in the data directory.

    Returns
    -------
    Path
        The directory that has one subdirectory per category.
    """
    root = data_folder().absolute() / "caltech101" / _ARCHIVE_ROOT
    if root.is_dir():
        return root
    archive = root.with_name("caltech-101.zip")
    try:
        if not archive.exists():
            hashes, urls = {archive.name: _CALTECH_SHA256}, {archive.name: _CALTECH_URL}
            source = pooch.create(root.parent, "", registry=hashes, urls=urls, retry_if_failed=2)
            source.fetch(archive.name, progressbar=True)
        elif compute_checksum(archive) != _CALTECH_SHA256:
            raise ValueError(f"{archive} has the wrong checksum")
        _extract_archive(archive, root)
    except (OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile) as error:
        if not root.is_dir():  # otherwise, a concurrent process finished first
            raise OSError(
                f"Could not get Caltech-101. Download {_CALTECH_URL} and save it as {archive}, or "
                f"put its categories in {root}. SEMFEAT_DATA sets that location. Cause: {error}"
            ) from error
    return root


def _extract_archive(archive: Path, root: Path) -> None:
    """Extract the tar inside the zip to ``root`` atomically, which pooch's Untar does not do."""

    def strip_root(member: tarfile.TarInfo, directory: str) -> tarfile.TarInfo:
        name = os.path.relpath(member.name, _ARCHIVE_ROOT)
        return tarfile.data_filter(member.replace(name=name, mode=None), directory)  # type: ignore[arg-type]

    with zipfile.ZipFile(archive) as outer, write_atomically(root.resolve()) as temporary_path:
        (name,) = (n for n in outer.namelist() if Path(n).name == f"{_ARCHIVE_ROOT}.tar.gz")
        with tarfile.open(fileobj=outer.open(name), mode="r:gz") as inner:
            inner.extractall(temporary_path, filter=strip_root)
