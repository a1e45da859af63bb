"""Reading tables in the forms that users save, and writing CSV that is safe in a spreadsheet."""

import csv
import io
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

import pandas as pd

from semfeat._utils.atomic import write_atomically
from semfeat._utils.types import PathLike
from semfeat.images.reading import SUFFIXES

# Text that is escaped with a leading apostrophe: a formula, unless it is a plain number, and text
# with outer whitespace. Matching past apostrophes makes the escaping reversible.
_NEEDS_ESCAPE = re.compile(r"(?![+-][\d.]+\Z)'*[\s=+\-@＝＋－＠]|.*\s\Z", re.DOTALL)


def write_csv(frame: pd.DataFrame, target: PathLike | TextIO, title: str = "") -> None:
    """Write a table as CSV, without its index, and with formulas escaped by an apostrophe.

    Parameters
    ----------
    frame : DataFrame
        The table.
    target : path-like or text stream
        A file is replaced atomically. It starts with the byte order mark that Excel needs.
    title : str, default=""
        Text to write verbatim above the header.

    Examples
    --------
    >>> import sys
    >>> write_csv(pd.DataFrame({"label": ["cat", "=1+1"]}), sys.stdout)
    label
    cat
    '=1+1
    """
    escaped = frame.rename(columns=_escape_cell)
    for name, column in escaped.select_dtypes(exclude="number").items():
        escaped[name] = pd.Series([*map(_escape_cell, column)], escaped.index, object)
    text = (title and f"{title}\r\n") + escaped.to_csv(index=False, lineterminator="\r\n")
    text = text.encode(errors="backslashreplace").decode()  # a file name may not be valid Unicode
    if isinstance(target, str | os.PathLike):
        with write_atomically(target) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8-sig", newline="")
    else:
        target.write(text.replace("\r\n", "\n"))


def read_table(file: Path, *headers: Collection[str]) -> tuple[pd.DataFrame, str]:
    """Read delimited text, JSON Lines or a workbook's first sheet as a table of strings.

    Parameters
    ----------
    file : Path
        The file.
    *headers : collection of str
        Normalised names of each expected column, the path column first. The header is the line
        that matches the most of them. An error quotes the first name of each.

    Returns
    -------
    table : DataFrame
        Indexed by line number. Unnamed columns are called column_1, column_2 and so on.
    title : str
        Any text above the header.
    """
    lines = io.StringIO(_read_text(file), newline="").readlines()
    if file.suffix.lower() == ".jsonl":
        records = {
            n: _parse_record(file, n, line) for n, line in enumerate(lines, 1) if line.strip()
        }
        return pd.DataFrame([*records.values()], [*records], dtype=object).fillna(""), ""
    start, delimiter = _detect_layout(file, lines, headers)
    if delimiter == " ":  # quote the file name, which may itself contain spaces
        lines = [re.sub(r'^(?!\d+ )([^"]+?\.[A-Za-z]{3,4})(?= )', r'"\1"', line) for line in lines]
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    line_number = start + 1
    try:
        for row in reader:
            width = len(rows.get(start + 1, row))
            if "".join(row[width:]).strip():
                raise csv.Error("the row has more cells than the header")
            rows[line_number] = [*map(_unescape_cell, row[:width])] + [""] * (width - len(row))
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        advice = f"Put double quotes around any cell with {delimiter!r}, and close every quote."
        raise ValueError(f"{file}, line {line_number}: {error}. {advice}") from None
    header = [""] * width if any(map(is_image_name, rows[start + 1])) else rows[start + 1]
    keys = [*map(normalise_header, header)] if any(header) else ["path", "label"]
    rows = {n: row for n, row in rows.items() if any(row) and [*map(normalise_header, row)] != keys}
    names = [name or f"column_{index + 1}" for index, name in enumerate(header)]
    names = [name + "_" * names[:index].count(name) for index, name in enumerate(names)]
    table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
    padding = [name for name in names if width > 2 and name not in header and not any(table[name])]
    return table.drop(columns=padding), "".join(lines[:start]).strip(",;|\t\r\n ")


def normalise_header(name: str) -> str:
    """Remove case, spaces and punctuation from a column's name.

    Parameters
    ----------
    name : str
        The name as written.

    Returns
    -------
    str
        Its letters and digits, in lower case.
    """
    return re.sub(r"[\W_]", "", name).lower()


def is_image_name(name: str) -> bool:
    """Test whether a cell ends with the suffix of an image or a PDF.

    Parameters
    ----------
    name : str
        The cell's text.

    Returns
    -------
    bool
        True for a supported suffix, in any case.
    """
    return name.strip().lower().endswith((*SUFFIXES, ".pdf"))


def _read_text(file: Path) -> str:
    """Return the file's text, or a workbook's first sheet as CSV."""
    try:
        if file.suffix.lower() != ".xlsx":
            return file.read_bytes().decode("utf-8-sig")
        sheet = pd.read_excel(file, header=None, dtype=str, na_filter=False, engine="openpyxl")
        return sheet.to_csv(header=False, index=False)
    except (UnicodeDecodeError, BadZipFile, KeyError):
        raise ValueError(f'{file} is not UTF-8 or .xlsx. Save it again as "CSV UTF-8".') from None


def _parse_record(file: Path, line_number: int, line: str) -> dict[str, str]:
    """Parse a line of JSON Lines, omitting nulls and converting other values to text."""
    try:
        return {key: str(value) for key, value in json.loads(line).items() if value is not None}
    except (ValueError, AttributeError):
        raise ValueError(f"{file}, line {line_number}: expected one JSON object.") from None


def _detect_layout(
    file: Path, lines: list[str], headers: tuple[Collection[str], ...]
) -> tuple[int, str]:
    """Return the index of the table's first line, and its delimiter."""
    scores: dict[tuple[int, str], float] = {}
    last_index: dict[tuple[str, int], int] = {}  # of a line with this delimiter and cell count
    for index, line in enumerate(lines[:1000]):
        head = [line[:10_000]]
        rows = {d: next(csv.reader(head, delimiter=d, skipinitialspace=True)) for d in ",;\t| "}
        for delimiter, row in rows.items():
            keys = set(map(normalise_header, row)) - {""}
            if len(row) > 1 and any(map(is_image_name, row)):  # data, perhaps under unknown headers
                scores.setdefault((last_index.pop((delimiter, len(row)), index), delimiter), 0.5)
            elif len(keys) > 1:
                last_index[delimiter, len(row)] = index
                if not keys.isdisjoint(headers[0]):
                    scores[index, delimiter] = sum(not keys.isdisjoint(names) for names in headers)
        if any(rows[d][1:] and is_image_name(rows[d][0]) for d in ",;\t|"):
            break
    if not scores:
        expected = " and a ".join(f'"{next(iter(names))}"' for names in headers)
        raise ValueError(f"{file} needs a header line that names a {expected} column.")
    return max(scores, key=lambda layout: (layout[1] != " ", scores[layout]))  # prose has spaces


def _escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that matches ``_NEEDS_ESCAPE``."""
    is_text = isinstance(value, str | os.PathLike)
    return f"'{value}" if is_text and _NEEDS_ESCAPE.match(str(value)) else value


def _unescape_cell(cell: str) -> str:
    """Invert ``_escape_cell``, or else strip outer whitespace."""
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.match(cell[1:]) else cell.strip()
