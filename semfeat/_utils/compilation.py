"""Compilation of inner loops with numba.

docs/cache.md promises that a corrupt cache file or a full disk costs only a compilation. With
``cache=True`` numba raises or runs the corrupt machine code, and it has no public hook to prevent
that. So this module subclasses its cache.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from semfeat._utils.checksums import prepend_checksum, strip_checksum

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Without it, a kernel that calls another rounds differently once it is loaded from the cache.
    "forceinline": True,
    "error_model": "numpy",
    # Sums may be reordered, so that they vectorise. NaN and infinity keep their semantics.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and cache the machine code on disk.

    Parameters
    ----------
    function : callable
        A function that numba can compile in nopython mode.

    Returns
    -------
    callable
        The compiled function. It releases the GIL, so threads run it in parallel.
    """
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's directory nor the user's home is writable
        dispatcher._cache = _KernelCache(function)
    return dispatcher


class _KernelCache(FunctionCache):
    """numba's cache, which treats any failure as a miss, and announces the first miss."""

    is_announced = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedCacheFile(
            self.cache_path, self._impl.filename_base, source_stamp
        )

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            overload = super().load_overload(sig, target_context)
        except Exception:  # a corrupt pickle can raise any exception
            overload = None
            with suppress(OSError):
                self.flush()  # writes an empty index, so that the next compilation can be saved
        if overload is None and not _KernelCache.is_announced:
            _KernelCache.is_announced = True
            print("semfeat is compiling its fast loops, once: a few seconds.", file=sys.stderr)
        return overload

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):  # a full disk, or a corrupt index that could not be replaced
            super().save_overload(sig, data)


class _ChecksummedCacheFile(IndexDataCacheFile):
    """Cache files whose checksum covers the machine code and the key."""

    def save(self, key: object, data: object) -> None:
        super().save(key, prepend_checksum(dumps(data), repr((key, self._source_stamp))))

    def load(self, key: object) -> object:
        stored = super().load(key)
        return stored and pickle.loads(strip_checksum(stored, repr((key, self._source_stamp))))
