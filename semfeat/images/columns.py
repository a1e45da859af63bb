"""Selection of the columns of a label file that hold the paths, labels, splits and groups."""

import re
import warnings

import pandas as pd

from semfeat.images.layouts import SPLIT_WORD
from semfeat.images.tables import is_image_name, normalise_header

# In order of preference, as ``normalise_header`` spells them.
PATH_HEADERS = ("path", "filepath", "imagepath", "filename", "file", "image", "imagename")
ID_HEADERS = ("imageid", "imgid", "img", "imgname", "fname", "isicid", "idcode", "id", "name")
LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "target")
_GROUP_HEADERS = (
    r"(patient|subject|participant|donor)(no|number|code|name)?|.*(patient|subject|donor)u?id|pid",
    r"(participant|person|individual|writer|specimen|lesion|slide|group)(id|no|number|code|name)?",
    r"(case|study|sample|animal|mouse|video|site)(id|no|number)",
)
# Any other identifier, such as tree_id or WellID, unless it identifies a class, image or split.
_ID_HEADER = r"(?!(?i:.*(class|label|category|image|img|fold|split))).+((?i:[\W_]u?id)|Id|[a-z]ID)"
_TEXT_HEADER = r"text|captions?|description|prompt|title|notes?|comments?"
_BOOLEANS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def get_named_column(table: pd.DataFrame, option: str, name: object) -> str | None:
    """Return the column that an option names, ignoring case and punctuation.

    Parameters
    ----------
    table : DataFrame
        The label file, as text.
    option : str
        Name of the option, for the error message.
    name : str or None
        Value of the option.

    Returns
    -------
    str or None
        The column, or None if ``name`` is None.
    """
    if name is None:
        return None
    matches = [str(name)] if name in table else _match_headers(table, normalise_header(str(name)))
    if len(matches) != 1:
        raise _make_choice_error(table, f"there is no column {name!r}", option)
    return matches[0]


def find_path_column(table: pd.DataFrame) -> str:
    """Find the column that is named as a path, or else holds image names, or else is an id.

    Parameters
    ----------
    table : DataFrame
        The label file, as text.

    Returns
    -------
    str
        The column.
    """
    by_content = [column for column in table if table[column].head(20).map(is_image_name).any()]
    matches = _match_headers(table, *PATH_HEADERS) or by_content
    if len(matches := matches or _match_headers(table, *ID_HEADERS)) != 1:
        raise _make_choice_error(table, "the column of image paths is ambiguous", "path_column")
    return matches[0]


def find_labels(table: pd.DataFrame, reserved: list[str | None]) -> pd.Series:
    """Find the labels: a column named as a label, or else the only other one, or one-hot columns.

    Parameters
    ----------
    table : DataFrame
        The label file, as text.
    reserved : list of str or None
        Columns that have another role.

    Returns
    -------
    Series of str
        Each row's label, or "". It is named after its column, if there is one.
    """
    other_columns = table.drop(columns=reserved, errors="ignore")
    named = _match_headers(other_columns, *LABEL_HEADERS)
    candidates = named or [
        c
        for c in other_columns
        if _rank_group(c) is None and _parse_splits(other_columns[c]) is None
    ]
    if len(candidates) == 1 and re.search(r"[,;\t|]", candidates[0]):
        raise ValueError(f"the header {candidates[0]!r} shows mixed separators. Use only one.")
    if len(candidates) == 1 and (named or not _is_free_text(other_columns[candidates[0]])):
        return other_columns[candidates[0]]
    flags = other_columns[candidates].map(lambda cell: _BOOLEANS.get(cell.lower() or "0"))
    is_binary = len(candidates) > 1 and flags.notna().all(axis=None)
    counts = flags.eq(True).sum(axis=1)  # an all-zero row is unlabelled; many may be a class
    if is_binary and counts.max() == 1 and counts.mean() > 0.75:
        return flags.eq(True).idxmax(axis=1).where(counts == 1, "")
    if named or is_binary or (candidates[1:] and "column_1" in table):  # the last has no header
        raise _make_choice_error(table, "no column clearly gives one label each", "label_column")
    return pd.Series("", table.index)


def find_splits(table: pd.DataFrame) -> pd.Series | None:
    """Find the column of splits, preferring one that has "split" in its name.

    Parameters
    ----------
    table : DataFrame
        The label file, without its path and label columns.

    Returns
    -------
    Series or None
        "train", "val", "test" or NaN for each row, named after the column.
    """
    for column in sorted(table, key=lambda column: "split" not in column.lower()):
        splits = _parse_splits(table[column])
        invalid = table[column] if splits is None else table[column][splits.isna()]
        if any(invalid) and (splits is not None or normalise_header(column) == "split"):
            message = f"In the column {column!r}, {max(invalid)!r} is not train, val or test"
            warnings.warn(f"{message}, so those images are in no split.", stacklevel=4)
        if splits is not None:
            return splits
    return None


def find_group_column(table: pd.DataFrame, labels: pd.Series) -> str | None:
    """Find the column of groups by its name: a patient, a specimen, or any other identifier.

    Parameters
    ----------
    table : DataFrame
        The label file, without its path, label and split columns.
    labels : Series of str
        Each row's label, or "". A column that only restates the labels is not used.

    Returns
    -------
    str or None
        The column. One with repeated values is preferred, and then the earlier kind of name.
    """
    ranks = {}
    for column in table:
        rank, values = _rank_group(column), table[column][table[column] != ""]
        if rank is None and re.fullmatch(_ID_HEADER, column) and not values.is_unique:
            rank = len(_GROUP_HEADERS)
        if rank is not None and (values.is_unique or values.groupby(labels).nunique().max() > 1):
            ranks[column] = values.is_unique, rank
    return min(ranks, key=ranks.__getitem__, default=None)


def _match_headers(table: pd.DataFrame, *headers: str) -> list[str]:
    """Return the columns that match the first of ``headers`` that any column matches."""
    matches = ([column for column in table if normalise_header(column) == h] for h in headers)
    return next(filter(None, matches), [])


def _rank_group(column: str) -> int | None:
    """Return the index of the pattern in ``_GROUP_HEADERS`` that a column's name matches."""
    name = normalise_header(column)
    return next((i for i, regex in enumerate(_GROUP_HEADERS) if re.fullmatch(regex, name)), None)


def _is_free_text(column: pd.Series) -> bool:
    """Test whether a column is named as text, or has too many distinct values to be classes."""
    values, name = column[column != ""], normalise_header(str(column.name))
    return bool(re.fullmatch(_TEXT_HEADER, name)) or values.nunique() > max(5, 0.75 * len(values))


def _parse_splits(column: pd.Series) -> pd.Series | None:
    """Return a column's splits, if most cells name one or if it is a flag such as is_test."""
    name = normalise_header(str(column.name))
    if name.startswith("is") and (split := _parse_split(name[2:])):
        by_flag = {True: split, False: "test" if split == "train" else "train"}
        splits = column.str.lower().map(_BOOLEANS).map(by_flag)
    else:
        splits = column.map({cell: _parse_split(cell) for cell in column.unique()})
    # Two splits are required, since a column of vehicles may be mostly "train".
    is_plausible = splits.count() > column.ne("").sum() / 2 and splits.nunique() > 1
    return splits if is_plausible or ("split" in name and splits.count()) else None


def _parse_split(text: str) -> str | None:
    """Return the split that ``text`` spells, or None."""
    match = SPLIT_WORD.fullmatch(normalise_header(text))
    return match.lastgroup if match else None


def _make_choice_error(table: pd.DataFrame, problem: str, option: str) -> ValueError:
    """Build an error that lists the columns, with sample values, as choices for ``option``."""
    choices = [f"{column!r} ({', '.join(table[column].unique()[:3])[:40]})" for column in table]
    return ValueError(f"{problem}. Give {option} as one of: {'; '.join(choices)}.")
