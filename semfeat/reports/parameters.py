"""A report notebook's parameters, converted to the types of their defaults.

papermill alone only warns of an unknown name, passes "false" as a true string and turns "007" into
7, whereas docs/reports.md promises typed values and an error before any work. papermill's help
omits a name annotated ``int | None``, so the bundled notebooks write ``int or None``.
"""

import ast
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from semfeat.files import bundled

type Settings = dict[str, Any]  # literals, by parameter name

_SCALARS = (bool, int, float, str)
_TYPES = {cls.__name__: cls for cls in (*_SCALARS, list, tuple, dict, set)}
_EXPECTED = {bool: "true or false", int: "an integer", float: "a finite number"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_RANGES = {"n_topics": (1, 100), "n_words": (0, 100_000), "threshold": (0, 1), "n_folds": (2, 1000)}
_RANGES |= {"max_side": (16, 100_000), "topic_side": (56, 100_000), "n_groups": (1, 2000)}
_RANGES |= {"seed": (0, 2**32 - 1), "seeds": (0, 2**32 - 1)}


def read_parameters(report: str, variables: Settings, **ranges: tuple[int, int]) -> Settings:
    """Convert and validate a bundled notebook's parameters in place, whichever command set them.

    Parameters
    ----------
    report : str
        Name of the notebook.
    variables : dict
        Its ``globals()``.
    **ranges : tuple of int
        Minimum and maximum of any parameter whose range differs in this notebook.

    Returns
    -------
    dict
        The parameters that affect the results.
    """
    notebook = json.loads((bundled("notebooks") / "reports" / f"{report}.ipynb").read_bytes())
    values = convert_parameters(
        notebook, {name: variables[name] for name in get_defaults(notebook)}
    )
    for name, (low, high) in (_RANGES | ranges).items():
        value = values.get(name)
        numbers = [] if value is None else value if isinstance(value, list) else [value]
        if value == [] or not all(low <= number <= high for number in numbers):
            raise ValueError(f"The parameter {name} takes {low} to {high:,}, not {value}.")
    if values["n_jobs"] == 0:
        raise ValueError("The parameter n_jobs takes a number of threads, or -1 for all; not 0.")
    variables.update(values)
    ignored = "output", "previous_output", "n_jobs"
    return {name: value for name, value in values.items() if name not in ignored}


def get_defaults(notebook: Mapping) -> dict[str, tuple[object, str]]:
    """Read the assignments in a notebook's ``parameters`` cell.

    Parameters
    ----------
    notebook : mapping
        A notebook, as JSON or as a NotebookNode.

    Returns
    -------
    dict
        The default and the annotation, or "", of each parameter.
    """
    cells = [cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", [])]
    defaults = {}
    for statement in ast.parse("\n".join("".join(cell["source"]) for cell in cells)).body:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                defaults[name] = ast.literal_eval(value), ""
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                defaults[name] = ast.literal_eval(value), ast.unparse(annotation)
    return defaults


def convert_parameters(notebook: Mapping, parameters: Mapping[str, object]) -> Settings:
    """Convert values to the types that a notebook declares, or raise a ValueError.

    Parameters
    ----------
    notebook : mapping
        A notebook, as JSON or as a NotebookNode.
    parameters : mapping
        Values by name: Python objects, or text from a command line.

    Returns
    -------
    dict
        The converted values.
    """
    defaults, values = get_defaults(notebook), {}
    for name, value in parameters.items():
        if name not in defaults:
            choices = ", ".join(other for other in defaults if other not in ("source", "output"))
            raise ValueError(f"This notebook has no parameter {name!r}. It has: {choices}.")
        (default, annotation), text = defaults[name], str(value)
        cls = _TYPES.get(re.split(r"\W", annotation)[0], str if default is None else type(default))
        keywords: Settings = {"false": False} if "bool" in annotation else {}  # as in str | bool
        keywords |= {"none": None} if default is None or "None" in annotation else {}
        try:
            is_keyword = text.lower() in keywords
            values[name] = keywords[text.lower()] if is_keyword else _convert(value, cls, default)
        except (KeyError, SyntaxError, TypeError, ValueError):
            expected = _EXPECTED.get(cls, f"a {cls.__name__} like {default}")
            raise ValueError(f"The parameter {name} takes {expected}, not {text!r}.") from None
    return values


def _convert(value: object, cls: type, default: Any = None) -> object:
    """Convert one value to ``cls``. A flat sequence takes the type of its default's items."""
    text = str(value)
    if cls is float and not math.isfinite(float(text)):
        raise ValueError(text)
    if cls in _SCALARS:
        return _BOOLEANS[text.lower()] if cls is bool else cls(text)
    item_type, *other_types = {type(item) for item in default or [""]}
    if cls is dict or other_types or item_type not in _SCALARS:
        return cls(ast.literal_eval(text))
    if not isinstance(value, list | tuple | set):  # brackets inside an item stay: "[ab]*.jpg"
        items = re.sub(r"^\s*[\[(]([^])]*)[])]\s*$", r"\1", text).split(",")
        value = [item.strip("'\" ") for item in items if item.strip()]
    return cls(_convert(item, item_type) for item in value)
