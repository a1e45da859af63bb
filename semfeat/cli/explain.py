"""``semfeat explain``: write a page that shows the evidence for each image's prediction."""

from argparse import Namespace
from pathlib import Path

from semfeat import ImageError, ImageSearch, ImageSet, ImageTopics, load
from semfeat._utils.atomic import write_atomically
from semfeat._utils.parallel import try_map_images
from semfeat.cli import print_message
from semfeat.cli.batch import list_sources
from semfeat.cli.search import relocate_paths
from semfeat.display.gallery import shorten_paths
from semfeat.estimators.explanation import list_classes
from semfeat.images.tables import read_table
from semfeat.reports.explanations import render_explanation
from semfeat.reports.page import render_template
from semfeat.reports.rendering import TEMPLATES

_TITLE = "Explained predictions"


def run_command(options: Namespace) -> int:
    """Write one self-contained HTML file, with a block for each readable image.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status: 1 if any image or source is unreadable.
    """
    source, output = Path(options.model).expanduser(), Path(options.output).expanduser()
    list_classes(model := load(source))
    paths, errors = list_sources(options.images)
    if output.resolve().suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"-o {output} must name an .html file.")
    if output.resolve() in map(Path.resolve, [source, source / "report.html", *paths]):
        raise ValueError(f"-o {output} would overwrite an input. Choose another name.")
    output.parent.mkdir(parents=True, exist_ok=True)
    topics = load(source / "topics.npz") if (source / "topics.npz").exists() else None
    topics = topics if isinstance(topics, ImageTopics) else None
    index = _load_index(source, "label" if hasattr(model, "classes_") else "predicted")

    names = dict(zip(paths, shorten_paths(paths), strict=True))
    results = try_map_images(lambda p: render_explanation(model, p, names[p], topics, index), names)
    blocks, unreadable = [], []
    for name, result in zip(names.values(), results, strict=True):
        if isinstance(result, ImageError):
            errors.append(str(result))
            unreadable.append(name)
        else:
            blocks.append(result)
    for line in errors:
        print_message(line)
    if blocks:
        body = render_template("explanations", title=_TITLE, blocks=blocks, unreadable=unreadable)
        page = TEMPLATES.get_template("report.html").render(titles=[_TITLE], sections=[body.data])
        with write_atomically(output) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8", errors="backslashreplace")
        print(f"Wrote {output}, which explains {len(blocks)} of {len(names)} images")
    return 1 if errors else 0


def _load_index(directory: Path, column: str) -> tuple[ImageSearch, ImageSet] | None:
    """Load any search of a report, and its images, labelled by ``column`` of images.csv."""
    search_file, table_file = directory / "search.npz", directory / "images.csv"
    if not (search_file.exists() and table_file.exists()):
        return None
    search, (table, _) = load(search_file), read_table(table_file, ["path"], [column])
    if not {"path", column} <= set(table):
        raise ValueError(f"{table_file} must have the columns path and {column}.")
    cells = dict(zip(map(Path, table["path"]), table[column], strict=True))
    labels = [cells.get(path) or None for path in search.paths_]
    paths = relocate_paths(search, search_file)
    return search, ImageSet(paths, labels, shorten_paths(paths))
