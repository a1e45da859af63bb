"""Running a command over many image files, so that a bad file fails only its own rows."""

import glob
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from semfeat import ImageError, load_images
from semfeat._utils.parallel import format_truncated_list, try_map_images
from semfeat.cli import print_message
from semfeat.images.loading import describe_skipped_file
from semfeat.images.tables import write_csv


def write_results(
    compute_rows: Callable[[list[Path]], list], sources: list[str], columns: list, pdf: bool = False
) -> int:
    """Write rows for the readable images to standard output, and report the others.

    Parameters
    ----------
    compute_rows : callable
        Maps a list of paths to a list of rows. It is called again without any broken files.
    sources : list of str
        Command-line arguments, as for ``list_sources``.
    columns : list of str
        The CSV header.
    pdf : bool, default=False
        Whether PDFs are images.

    Returns
    -------
    int
        Exit status: 1 if any image or source is unreadable.
    """
    paths, errors = list_sources(sources, pdf)
    try:
        rows = compute_rows(paths)
    except ImageError as error:
        broken = set(error.paths)
        results = try_map_images(lambda path: compute_rows([path]), error.paths, 1)  # one line each
        errors += [str(result) for result in results if isinstance(result, ImageError)]
        readable = [path for path in paths if path not in broken]
        rows = compute_rows(readable) if readable else []
    write_csv(pd.DataFrame(rows, columns=columns).round(4), sys.stdout)
    sys.stdout.flush()
    for line in errors:
        print_message(line)
    return 1 if errors else 0


def list_sources(sources: Iterable[str], pdf: bool = False) -> tuple[list[Path], list[str]]:
    """List the images of command-line arguments, and report skipped files on standard error.

    Parameters
    ----------
    sources : iterable of str
        Sources of ``load_images``, or wildcards, which the Windows shell does not expand.
    pdf : bool, default=False
        Whether PDFs are images.

    Returns
    -------
    paths : list of Path
        The images. They are relative to the working directory if their argument was.
    errors : list of str
        A message for each source that cannot be loaded.
    """
    paths, errors, cwd = [], [], Path.cwd()
    for argument in sources:
        matches = [] if os.path.lexists(argument) else sorted(glob.glob(argument))  # noqa: PTH207
        for source in matches or [argument]:
            try:
                images = load_images(source, pdf=pdf, na_labels="missing")  # labels are unused
            except (OSError, ValueError) as error:
                errors.append(str(error))
                continue
            is_relative = not Path(source).is_absolute()
            paths += [p.relative_to(cwd) if is_relative and cwd in p.parents else p for p in images]
            for path in images.skipped:
                print_message(describe_skipped_file(path))
    if not paths:
        raise ValueError(format_truncated_list(errors, " "))
    return paths, errors
