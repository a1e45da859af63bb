"""``semfeat search``: find the indexed images that are most similar to each query."""

import os
from argparse import Namespace
from itertools import product
from pathlib import Path

from semfeat import ImageSearch, load
from semfeat.cli.batch import write_results

_SAMPLE_SIZE = 20  # indexed files that are tested at each candidate location


def run_command(options: Namespace) -> int:
    """Print k CSV rows per query.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status: 1 if any query is unreadable.
    """
    file = Path(options.model).expanduser()
    if file.is_dir() and not (file := file / "search.npz").exists():
        raise ValueError(f"{file.parent} has no search.npz. Run semfeat report to make one.")
    if getattr(search := load(file), "paths_", None) is None:
        raise ValueError("This is not an ImageSearch of image files. Give a report's directory.")
    paths = relocate_paths(search, file)

    def search_images(queries: list[Path]) -> list[tuple]:
        results = zip(queries, *search.search(queries, options.k), strict=True)
        return [
            (query, rank + 1, paths[index], float(similarities[rank]))
            for query, indices, similarities in results
            for rank, index in enumerate(indices)
        ]

    return write_results(search_images, options.images, ["query", "rank", "path", "similarity"])


def relocate_paths(search: ImageSearch, file: Path) -> list[Path]:
    """Find the images of a saved search, which may have been moved with it.

    Parameters
    ----------
    search : ImageSearch
        A search of image files.
    file : Path
        The file that it was loaded from.

    Returns
    -------
    list of Path
        Its ``paths_``, re-rooted at an ancestor of ``file`` if the images are there instead.
    """
    paths = [Path(os.path.normpath(path)) for path in search.paths_ or ()]
    sample = paths[:: len(paths) // _SAMPLE_SIZE + 1]
    if any(map(os.path.exists, sample)):
        return paths
    common = Path(os.path.commonpath([path.parent for path in paths]))
    for new_root, old_root in product(file.resolve().parents, [common, *common.parents]):
        existing = [*filter(os.path.isfile, (new_root / p.relative_to(old_root) for p in sample))]
        # An unrelated file may have the same name, so the index must recognise its content.
        if existing and search.search(existing[:1], 1)[1][0][0] > 0.99:
            return [new_root / path.relative_to(old_root) for path in paths]
    return paths
