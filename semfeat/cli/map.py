"""``semfeat map``: write the topic map of each image as an indexed PNG."""

import itertools
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageColor
from PIL.PngImagePlugin import PngInfo
from sklearn.utils.validation import check_is_fitted

from semfeat import ImageError, ImageTopics, load
from semfeat._utils.atomic import write_atomically
from semfeat._utils.cache import hash_content
from semfeat.cli import print_message
from semfeat.cli.batch import list_sources
from semfeat.display.palette import topic_colour
from semfeat.images.decoding import override_pillow_size_limit
from semfeat.images.tables import write_csv

_SOURCE_KEY = "semfeat source"  # in a map's PNG text: a hash of the path of its image


def run_command(options: Namespace) -> int:
    """Write a map for each image, ``legend.csv`` and ``shares.csv``.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status: 1 if any image or source is unreadable.
    """
    model = load(options.model)
    if not isinstance(model, ImageTopics):
        raise ValueError(f"MODEL must be a saved ImageTopics, not a {type(model).__name__}.")
    check_is_fitted(model, msg="This %(name)s was saved before it was fitted. Fit it first.")
    model.set_topic_names(options.topic_names or {})
    paths, errors = list_sources(options.images)
    directory = Path(options.output).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    # Topics of one name all get the lowest of their numbers.
    values = np.array([*map(model.topic_names_.index, model.topic_names_)], np.uint8)
    colours = [topic_colour(value) for value in range(len(values))]
    palette = [level for colour in colours for level in ImageColor.getrgb(colour)]
    names = {value: model.topic_names_[value] for value in np.unique(values).tolist()}

    def predict_values(path: Path) -> np.ndarray | str:
        try:
            return values[model.predict_map(path)]
        except ImageError as error:
            return str(error)

    # The output directory may be inside a source, which then lists the maps of an earlier run.
    outputs = {path for path in paths if path.parent.resolve() == directory.resolve()}
    paths = [p for p in dict.fromkeys(paths) if not (p in outputs and _read_source_hash(p))]
    rows = []
    for path, pixels in zip(paths, model.map_images(predict_values, paths), strict=True):
        if isinstance(pixels, str):
            errors.append(pixels)
            continue
        picture = Image.fromarray(pixels)
        picture.putpalette(palette)
        areas = np.array(picture.histogram())[list(names)] / pixels.size
        rows.append((path, _save_map(picture, path, directory).name, *areas))
    topics = [" ".join(map(str, np.flatnonzero(values == value))) for value in names]
    legend = {"value": list(names), "name": list(names.values()), "topics": topics}
    write_csv(
        pd.DataFrame(legend).assign(colour=[colours[v] for v in names]), directory / "legend.csv"
    )
    header = [f"{name}_share" if name in ("path", "map") else name for name in names.values()]
    write_csv(pd.DataFrame(rows, columns=["path", "map", *header]), directory / "shares.csv")
    for line in errors:
        print_message(line)
    print(f"Wrote {len(rows)} maps, legend.csv and shares.csv in {directory}")
    return 1 if errors else 0


def _save_map(picture: Image.Image, source: Path, directory: Path) -> Path:
    """Save under the image's name, numbered if any file but that image's earlier map has it."""
    source_hash, text = hash_content(np.array(str(source.resolve()))), PngInfo()
    text.add_text(_SOURCE_KEY, source_hash)
    for number in itertools.count(1):
        target = directory / f"{source.stem}{f'-{number}' if number > 1 else ''}.png"
        if not target.exists() or _read_source_hash(target) == source_hash:
            break
    with write_atomically(target) as temporary_path:
        picture.save(temporary_path, "PNG", pnginfo=text, bits=8)
    return target


def _read_source_hash(path: Path) -> str | None:
    """Return the hash that ``_save_map`` recorded in a file, or None if it is not a map."""
    with suppress(OSError, ValueError), override_pillow_size_limit(), Image.open(path) as picture:
        return picture.info.get(_SOURCE_KEY)
    return None
