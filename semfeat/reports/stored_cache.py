"""The cache entries that a report used, stored in its directory for the next run."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from semfeat._utils.cache import CACHE_VERSION, load_or_compute

_FILE_NAME = ".semfeat-cache.npz"


class StoredCache:
    """A layer over the feature cache, which may be disabled, evicted or on another computer.

    Parameters
    ----------
    directory : Path
        The previous report. A missing or corrupt file in it is an empty cache.
    """

    def __init__(self, directory: Path) -> None:
        self._previous: dict[str, list[np.ndarray]] = {}
        self._used: dict[str, Sequence[np.ndarray]] = {}
        errors = OSError, ValueError, EOFError, BadZipFile
        with suppress(*errors), (directory / _FILE_NAME).open("rb") as file:
            for name, array in dict(np.load(file)).items():
                self._previous.setdefault(name.partition("_")[0], []).append(array)

    def load(self, key: tuple, compute: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        """Read arrays from the previous report, or else call ``load_or_compute``.

        Parameters
        ----------
        key : tuple
            All that determines the arrays.
        compute : callable
            Returns the arrays, on a miss.

        Returns
        -------
        sequence of ndarray
            The arrays.
        """
        name = hashlib.sha256(repr((CACHE_VERSION, key)).encode()).hexdigest()
        self._used[name] = self._previous.get(name) or load_or_compute(key, compute)
        return self._used[name]

    def save(self, directory: Path) -> None:
        """Write the entries that ``load`` has returned.

        Parameters
        ----------
        directory : Path
            The new report.
        """
        entries = self._used.items()
        arrays = {f"{name}_{n}": array for name, entry in entries for n, array in enumerate(entry)}
        np.savez(directory / _FILE_NAME, allow_pickle=False, **arrays)
