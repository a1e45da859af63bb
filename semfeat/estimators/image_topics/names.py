"""The names file: CSV with the columns ``topic``, ``name`` and, optionally, ``fit``."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from semfeat._utils.types import PathLike
from semfeat.images.tables import normalise_header, read_table, write_csv


def write_names_file(path: PathLike, names: Sequence[str], fingerprint: str) -> None:
    """Write the names of a fit's topics.

    Parameters
    ----------
    path : path-like
        The CSV file, which is replaced.
    names : sequence of str
        The name of each topic.
    fingerprint : str
        The model's ``fingerprint_``, for the column ``fit``.
    """
    table = pd.DataFrame({"topic": range(len(names)), "name": names, "fit": fingerprint})
    write_csv(table, Path(path).expanduser())


def read_names_file(path: PathLike, topic_count: int, fingerprint: str) -> dict[int, str]:
    """Read the names that a file gives to a fit's topics.

    Parameters
    ----------
    path : path-like
        Delimited text or a workbook.
    topic_count : int
        The number of topics in the model.
    fingerprint : str
        The model's ``fingerprint_``.

    Returns
    -------
    dict of int to str
        The name of each listed topic. It may be empty.

    Raises
    ------
    ValueError
        If a row is for another fit, or its topic does not exist or has two names.
    """
    table, _ = read_table(file := Path(path).expanduser(), ["topic"], ["name"])
    table = table.rename(columns=normalise_header)
    if not {"topic", "name"} <= set(table) or not table.columns.is_unique:
        raise ValueError(f'{file} needs one "topic" and one "name" column, but has {list(table)}.')
    names: dict[int, str] = {}
    rows = table.reindex(columns=["topic", "name", "fit"], fill_value="")
    for line, topic, name, fit in rows.itertuples():
        if not (topic or name):  # the row has only a note, in another column
            continue
        if fit.lower() not in ("", fingerprint):
            raise ValueError(
                f"{file} names the topics of {fit}, but this model is {fingerprint}, whose topics "
                "differ. Load the model that was named, or name this one's topics."
            )
        if not re.fullmatch(r"\d+([.,]0+)?", topic):
            raise ValueError(f"{file}, line {line}: topic={topic!r} must be a whole number.")
        if (index := int(float(topic.replace(",", ".")))) >= topic_count:
            raise ValueError(
                f"{file}, line {line}: topic={index} must be < n_topics={topic_count}."
            )
        if names.setdefault(index, name) != name:
            raise ValueError(
                f"{file}, line {line}: topic {index} is named both {names[index]!r} and {name!r}."
            )
    return names
