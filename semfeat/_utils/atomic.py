"""Atomic replacement of a file or a directory."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Provide a temporary path that replaces ``path`` only if the block succeeds.

    A file that is replaced keeps its permissions, and a symbolic link stays a link.

    Parameters
    ----------
    path : str or path-like
        The file or directory to create or replace.

    Yields
    ------
    Path
        Where to write it.
    """
    target = Path(path).resolve() if Path(path).is_symlink() else Path(path)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if is_replacement := target.is_file():
            temporary_path.touch(0o600)  # private until it has the target's permissions
        yield temporary_path
        if is_replacement:
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except BaseException:
        shutil.rmtree(temporary_path, ignore_errors=True)
        temporary_path.unlink(missing_ok=True)
        raise
