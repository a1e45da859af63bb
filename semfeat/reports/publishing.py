"""Transactional replacement of a report's files in the output directory."""

import itertools
import json
import os
import shutil
import sys
import uuid
from collections.abc import Container
from pathlib import Path

from filelock import FileLock

from semfeat._utils.checksums import compute_checksum
from semfeat.files import MANIFEST_NAME, read_manifest

_LOCK_TIMEOUT = 60  # seconds to wait for another report that is publishing to the same directory


def publish_report(staging: Path, directory: Path, user_files: Container[str] = ()) -> None:
    """Replace all of the previous report's files or none, and preserve the user's files.

    A file that is replaced keeps its permissions.

    Parameters
    ----------
    staging : Path
        Directory that holds the new report.
    directory : Path
        Output directory. A user's file that is in the way is renamed to ``NAME.kept-N``,
        unless the new file has the same content.
    user_files : container of str, default=()
        New files that hold the user's own input. The manifest omits them, so no run deletes them.
    """
    files = sorted(p for p in staging.rglob("*") if p.is_file() and p.name != MANIFEST_NAME)
    checksums = {path.relative_to(staging).as_posix(): compute_checksum(path) for path in files}
    manifest = {name: checksum for name, checksum in checksums.items() if name not in user_files}
    (staging / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / f"{MANIFEST_NAME}.lock", _LOCK_TIMEOUT, mode=0o666):
        # Not mkdtemp: on Windows, files moved out of such a directory keep its private ACL.
        temporary = directory / f"{MANIFEST_NAME}.{uuid.uuid4().hex[:8]}.tmp"
        started_moves: list[tuple[Path, Path]] = []
        try:
            temporary.mkdir()
            # Copy first, since a full disk can fail it. Only renames follow.
            incoming = {}
            names = [MANIFEST_NAME, *sorted(checksums, key="report.html".__eq__)]
            for index, name in enumerate(names):
                target = directory / name
                incoming[target] = temporary / f"new-{index}"
                if is_replacement := target.is_file():
                    incoming[target].touch(0o600)  # private until it has the target's permissions
                shutil.copyfile(staging / name, incoming[target])
                if is_replacement:
                    shutil.copymode(target, incoming[target])
                target.parent.mkdir(parents=True, exist_ok=True)
            # All old files move out before any new one moves in, so a kill cannot mix reports.
            outgoing = _plan_removals(directory, temporary, list(incoming), checksums)
            for source, target in [*outgoing.items(), *((incoming[p], p) for p in incoming)]:
                started_moves.append((source, target))
                _move_file(source, target, target if source.parent == temporary else source)
        except BaseException:
            for source, target in reversed(started_moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)
            shutil.rmtree(temporary, ignore_errors=True)
            raise
        for leftover in directory.glob(f"{MANIFEST_NAME}.*.tmp"):  # including a killed run's
            shutil.rmtree(leftover, ignore_errors=True)
    for path, backup in outgoing.items():
        if backup.parent != temporary:
            print(f"{path} is yours, or was edited: it is kept as {backup.name}.", file=sys.stderr)


def _plan_removals(
    directory: Path, temporary: Path, targets: list[Path], checksums: dict[str, str]
) -> dict[Path, Path]:
    """Map each old file to its destination: a backup name if it is the user's, or ``temporary``."""
    unmodified = {
        directory / name
        for name, checksum in [*read_manifest(directory).items(), *checksums.items()]
        if (directory / name).resolve().is_relative_to(directory.resolve())
        and (directory / name).is_file()
        and compute_checksum(directory / name) == checksum
    }
    # The page is removed first and the manifest last, reversing the order of installation.
    order = dict.fromkeys([*targets[:0:-1], *unmodified, directory / MANIFEST_NAME])
    replaceable = unmodified | {directory / MANIFEST_NAME}
    return {
        path: temporary / f"old-{index}" if path in replaceable else find_backup_path(path)
        for index, path in enumerate(filter(os.path.lexists, order))
    }


def _move_file(source: Path, target: Path, reported_path: Path) -> None:
    """Rename a file, or raise an error that names ``reported_path``."""
    try:
        source.replace(target)
    except OSError as error:
        advice = "If it is open in Excel or another program, close it"
        raise OSError(f"{reported_path} cannot be replaced: {error.strerror}. {advice}") from error


def find_backup_path(path: Path) -> Path:
    """Return the first unused path of the form ``NAME.kept-N.SUFFIX``.

    Parameters
    ----------
    path : Path
        The file to keep.

    Returns
    -------
    Path
        A path in the same directory.
    """
    names = (path.with_stem(f"{path.stem}.kept-{n}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
