"""A report's ``ImageTopics``: fitting or reusing it, and preserving its names."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from semfeat import CellColours, ImageEncoder, ImageSet, ImageTopics, LearnedPatches, load
from semfeat._utils.cache import hash_content
from semfeat.estimators.image_topics.names import read_names_file, write_names_file
from semfeat.images.tables import read_table
from semfeat.reports.parameters import Settings
from semfeat.reports.publishing import find_backup_path
from semfeat.reports.steps import run_cached_step

_FIT_SETTINGS = "encoder", "network", "n_topics", "max_side", "seed"


def fit_image_topics(images: ImageSet, settings: Settings, n_jobs: int) -> ImageTopics:
    """Fit topics with a report's encoder, or read them from the cache.

    Parameters
    ----------
    images : ImageSet
        The readable images.
    settings : dict
        ``encoder``, ``network``, ``n_topics``, ``max_side`` and ``seed``.
    n_jobs : int
        Number of threads.

    Returns
    -------
    ImageTopics
        The fitted model.
    """
    encoder, network, n_topics, max_side, seed = (settings[name] for name in _FIT_SETTINGS)
    views = ImageEncoder(encoder, model=network).check()  # they record the network's checksums
    sources = [LearnedPatches(network, side=None), CellColours()] if network else encoder
    model = ImageTopics(n_topics, sources, max_side, seed, n_jobs=n_jobs)
    model = run_cached_step(hash_fit_inputs(images, settings), (views,), lambda: model.fit(images))
    return model.set_params(n_jobs=n_jobs)


def hash_fit_inputs(images: ImageSet, settings: Settings) -> str:
    """Hash what determines the topics, which excludes the images' paths and metadata.

    Parameters
    ----------
    images : ImageSet
        The readable images.
    settings : dict
        The report's parameters.

    Returns
    -------
    str
        The ``fit_inputs`` of metrics.json.
    """
    values = [*map(hash_content, images), *(settings[name] for name in _FIT_SETTINGS)]
    return hash_content(np.array(ascii(values).encode()))


def load_or_fit_topics(
    images: ImageSet, settings: Settings, directory: Path, n_jobs: int
) -> ImageTopics:
    """Reuse a report's topics and names if their inputs are unchanged, and apply ``topic_names``.

    Parameters
    ----------
    images : ImageSet
        The readable images.
    settings : dict
        The report's parameters.
    directory : Path
        The previous report, if there is one.
    n_jobs : int
        Number of threads.

    Returns
    -------
    ImageTopics
        The named model.
    """
    names_file, previous, previous_inputs = settings["topic_names"], None, None
    with suppress(OSError, ValueError, KeyError, TypeError):  # no report, or one of another kind
        metrics = json.loads((directory / "metrics.json").read_bytes())
        previous_inputs, model = metrics["fit_inputs"], load(directory / "topics.npz")
        previous = model if getattr(model, "fingerprint_", "") == metrics["fit"] else None
    if previous and previous_inputs == hash_fit_inputs(images, settings):
        if not names_file and (directory / "names.csv").is_file():
            names_file = directory / "names.csv"
        return previous.set_params(n_jobs=n_jobs).set_topic_names(names_file or {})
    if previous and check_names_file(settings) == previous.fingerprint_:
        raise ValueError(
            f"{names_file} names the topics of {directory / 'topics.npz'}, which were fitted to "
            f"other images or with other values of {', '.join(_FIT_SETTINGS)}. Restore those, or "
            "omit topic_names to fit new topics."
        )
    return fit_image_topics(images, settings, n_jobs).set_topic_names(names_file or {})


def check_names_file(settings: Settings) -> str | None:
    """Validate any ``topic_names`` file, as far as that is possible before the model is fitted.

    Parameters
    ----------
    settings : dict
        The report's parameters.

    Returns
    -------
    str or None
        The fingerprint of the fit that it names, if it gives one.
    """
    if not settings["topic_names"]:
        return None
    if not (file := Path(settings["topic_names"]).expanduser()).is_file():
        raise FileNotFoundError(f"topic_names={settings['topic_names']!r} is not a file.")
    cells = map(str.lower, read_table(file, ["topic"], ["name"])[0].to_numpy().flat)
    fingerprint = next((cell for cell in cells if re.fullmatch("fit-[0-9a-f]{12}", cell)), None)
    read_names_file(file, settings["n_topics"], fingerprint or "a new fit")
    return fingerprint


def write_names(model: ImageTopics, path: Path) -> list[str]:
    """Write names.csv, and rename a different file with the user's names to ``names.kept-N.csv``.

    Parameters
    ----------
    model : ImageTopics
        The named model.
    path : Path
        The file. It can exist only under plain papermill, which does not stage a report.

    Returns
    -------
    list of str
        The ``user_files`` of metrics.json: the file's name, if any topic is named.
    """
    backup = path.rename(find_backup_path(path)) if path.exists() else None
    write_names_file(path, model.topic_names_, model.fingerprint_)
    if backup:
        _, *rows = (content := backup.read_bytes()).splitlines()
        is_unnamed = all(re.fullmatch(rb"(\d+),topic_\1,fit-\w+", row) for row in rows)
        if rows and is_unnamed or content == path.read_bytes():
            backup.unlink()
    is_named = any(name != f"topic_{topic}" for topic, name in enumerate(model.topic_names_))
    return [path.name] if is_named else []
