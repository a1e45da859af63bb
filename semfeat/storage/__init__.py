"""Model files: archives of plain arrays and JSON, as docs/model-format.md describes."""

import io
import json
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from sklearn.base import BaseEstimator

from semfeat import __version__
from semfeat._utils.atomic import write_atomically
from semfeat._utils.types import PathLike
from semfeat.migration import migrate
from semfeat.storage.nodes import NewerFormatError, pack_node, unpack_node
from semfeat.storage.registry import CLASSES as CLASSES

FORMAT_VERSION = 3


def save(model: BaseEstimator, path: PathLike) -> None:
    """Write an estimator to a single file, with no pickle.

    An existing file is replaced only once the new one is complete, and its permissions are kept.

    Parameters
    ----------
    model : estimator
        One of semfeat's estimators, or a ``Pipeline`` of them.
    path : str or path-like
        The file to write, by convention with the suffix ``.npz``.

    Examples
    --------
    >>> import tempfile
    >>> import semfeat as sf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sf.save(sf.PLSA(7), f"{directory}/topics.npz")
    ...     sf.load(f"{directory}/topics.npz")
    PLSA(n_components=7)
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save(model, path) takes an estimator first, not {model!r:.40}.")
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format": "semfeat",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": pack_node(model, arrays),
    }
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    # np.savez_compressed has no compression level, and zlib's default one is slow.
    with (
        write_atomically(path) as temporary_path,
        ZipFile(temporary_path, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in {"header": np.array(json.dumps(header).encode()), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def load(path: PathLike) -> Any:
    """Read an estimator that :func:`save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        A model file, or a report's directory, which stands for its ``model.npz``.

    Returns
    -------
    estimator
        The saved estimator. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is corrupt, is not a model, or is from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import semfeat as sf
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     sf.save(sf.CPClassifier("empirical"), f"{directory}/model.npz")
    ...     sf.load(directory).prior
    'empirical'
    """
    path = Path(path).expanduser()
    if path.is_dir():
        path /= "model.npz"
    with path.open("rb") as file:
        try:
            # ZipFile.read checks an entry's CRC. np.load can stop before the end, and so skip it.
            with ZipFile(file) as archive:
                arrays = {
                    name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                    for name in archive.namelist()
                }
            header = json.loads(arrays["header"].item())
            if header["format"] != "semfeat":
                raise ValueError(header["format"])
            if header["version"] > FORMAT_VERSION:
                raise NewerFormatError(f"format {header['version']}")
            migrate(header["model"], arrays, header["version"])
            return unpack_node(header["model"], arrays)
        except NewerFormatError as error:
            message = f"{path} is from a newer release: this one lacks {error}. Upgrade semfeat."
            raise ValueError(message) from None
        except Exception as error:  # zipfile, zlib, NumPy and json each have their own exceptions
            raise ValueError(
                f"{path} is not a semfeat model, or it is damaged or truncated. "
                "Save or copy it again."
            ) from error
