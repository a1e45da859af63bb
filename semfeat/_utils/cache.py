"""A disk cache of arrays, keyed by a hash of all that determines them.

Entries are written atomically, so processes can share the directory, and a killed one leaves no
partial entry. A failure to read or write the cache is never an error.
"""

import hashlib
import json
import math
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from semfeat._utils.atomic import write_atomically
from semfeat._utils.checksums import compute_checksum, prepend_checksum, strip_checksum
from semfeat.files import get_cache_directory

CACHE_VERSION = 5  # incrementing it invalidates every entry. It does not affect saved models.
_DEFAULT_LIMIT_GB = 4.0
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.bin|\.[0-9a-f]{32}\.tmp")  # no other file is deleted
_lock = threading.Lock()
_bytes_until_eviction: dict[Path, float] = {}  # for this process, by directory


def hash_content(content: np.ndarray | str | os.PathLike[str]) -> str:
    """Hash an array, or the bytes of a file.

    Parameters
    ----------
    content : ndarray, str or path-like
        The array or the file.

    Returns
    -------
    str
        The SHA-256, in hexadecimal.
    """
    if isinstance(content, np.ndarray):
        hasher = hashlib.sha256(f"{content.dtype}{content.shape}".encode())
        hasher.update(np.ascontiguousarray(content).data)
        return hasher.hexdigest()
    stat = Path(content).stat()
    # Any edit changes these, unless it is within one tick of the file system's clock.
    signature = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    is_recent = time.time() - max(stat.st_mtime, stat.st_ctime) <= 3
    return _hash_file(os.fspath(content), object() if is_recent else signature)


def get_cache_limit() -> float:
    """Read the size limit from ``SEMFEAT_CACHE_GB``.

    Returns
    -------
    float
        The limit in bytes. 0 means that the cache is disabled.
    """
    return max(float(os.environ.get("SEMFEAT_CACHE_GB") or _DEFAULT_LIMIT_GB) * 1e9, 0)


def load_or_compute(
    key: tuple, compute: Callable[[], Sequence[np.ndarray]], min_seconds: float = 0
) -> Sequence[np.ndarray]:
    """Read arrays from the cache, or compute and store them.

    Parameters
    ----------
    key : tuple
        All that determines the arrays. Its ``repr`` is hashed.
    compute : callable
        Returns the arrays, on a miss.
    min_seconds : float, default=0
        Arrays that are computed in less time are not stored.

    Returns
    -------
    sequence of ndarray
        The arrays.
    """
    if not (limit := get_cache_limit()):
        return compute()
    name = hashlib.sha256(repr((CACHE_VERSION, key)).encode()).hexdigest()
    path = get_cache_directory().joinpath("entries", f"{name}.bin")
    with suppress(OSError, ValueError, TypeError):
        return _read_entry(path)
    start_time, arrays = time.perf_counter(), compute()
    if time.perf_counter() - start_time >= min_seconds:
        with suppress(OSError):
            _write_entry(path, arrays, limit)
    return arrays


@lru_cache(maxsize=50_000)
def _hash_file(path: str, signature: object) -> str:
    """Memoise a file's checksum, for as long as its ``signature`` is unchanged."""
    return compute_checksum(path)


def _read_entry(path: Path) -> list[np.ndarray]:
    """Parse a checksum, a line of JSON with each array's dtype and shape, and the arrays' bytes.

    Parsing an .npz file would take longer than counting an image's words.
    """
    header, content = strip_checksum(path.read_bytes(), path.name).split(b"\n", 1)
    arrays, offset = [], 0
    for dtype, shape in json.loads(header):
        arrays.append(np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape).copy())
        offset += arrays[-1].nbytes
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return arrays


def _write_entry(path: Path, arrays: Sequence[np.ndarray], limit: float) -> None:
    """Store an entry, and evict old ones each time that a tenth of ``limit`` has been written."""
    header = json.dumps([(array.dtype.str, array.shape) for array in arrays]).encode()
    content = b"".join([header, b"\n", *(array.tobytes() for array in arrays)])
    directory = path.parent
    if not directory.is_dir():
        # Private, because entries include reduced copies of the user's images.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        size = temporary_path.write_bytes(prepend_checksum(content, path.name))
    with _lock:
        _bytes_until_eviction[directory] = _bytes_until_eviction.get(directory, 0) - size
        if _bytes_until_eviction[directory] < 0:
            _evict_entries(directory, 0.9 * limit)
            _bytes_until_eviction[directory] = 0.1 * limit


def _evict_entries(directory: Path, limit: float) -> None:
    """Delete the least recently used entries, until the others take at most ``limit`` bytes."""
    entries = []
    for entry in os.scandir(directory):
        with suppress(OSError):  # another process may be evicting too
            if _ENTRY_NAME.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                Path(path).unlink()
