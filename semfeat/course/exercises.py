"""Checks of answers. Those in lessons print and never raise, so Run All reaches the end."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

CORRECT = "Correct."
UNSOLVED = "Not solved yet: write your code, and make sure that it returns the answer."
DIFFERS = "Your run differs from the text, which expects that"


def check(answer: object, expected: object, hint: str = "", tolerance: float = 1e-4) -> None:
    """Print whether an answer equals the expected value, and if not, how it differs.

    Parameters
    ----------
    answer : number, str, array-like or tuple
        The student's value. It is unsolved if it has only ``...`` or None, which a function without
        ``return`` gives. A list, a matrix of one row and a sparse array are compared as arrays.
    expected : number, str, array-like or tuple
        The correct value. A tuple has an element for each test case, and an inner tuple has one
        for each value that the function returns.
    hint : str, default=""
        Printed after a wrong answer.
    tolerance : float, default=1e-4
        The absolute tolerance, and for floats also the relative one.

    Examples
    --------
    >>> check(0.3333, 1 / 3)
    Correct.
    """
    if _is_unsolved(answer):
        print(UNSOLVED)
    elif mismatch := _describe_mismatch(answer, expected, tolerance):
        print(f"Not yet: {mismatch}.", f"Hint: {hint}" if hint else "")
    else:
        print(CORRECT)


def claim(condition: object, statement: str) -> None:
    """Print a notice if a result contradicts the lesson's text, as it may with other images.

    Parameters
    ----------
    condition : bool
        The condition that the text asserts.
    statement : str
        That condition in words.

    Examples
    --------
    >>> claim(0.6 > 0.8, "the accuracy is high")
    Your run differs from the text, which expects that the accuracy is high.
    """
    if not condition:
        print(f"{DIFFERS} {statement}.")


def call_pure[T](function: Callable[..., T], *arguments: object) -> T:
    """Call a function with copies of the arguments, and assert that it leaves them unchanged.

    Parameters
    ----------
    function : callable
        A student's answer in an assignment.
    *arguments : object
        Its arguments: numbers, arrays, sparse arrays or data frames, or lists or dicts of these.

    Returns
    -------
    object
        The function's result.

    Examples
    --------
    >>> call_pure(list.sort, [2, 1])
    Traceback (most recent call last):
    AssertionError: sort changed its argument 1. Work on a copy.
    """
    copies = deepcopy(arguments)
    result = function(*copies)
    for number, (original, copy) in enumerate(zip(arguments, copies, strict=True), 1):
        try:
            np.testing.assert_equal(_densify(copy), _densify(original))
        except AssertionError:
            message = f"{function.__name__} changed its argument {number}. Work on a copy."
            raise AssertionError(message) from None
    return result


def _densify(value: Any) -> Any:
    """Convert a sparse array to a dense one, and a data frame to a dictionary."""
    value = value.to_dict() if isinstance(value, pd.DataFrame) else value
    return value.toarray() if hasattr(value, "toarray") else value


def _is_unsolved(answer: object) -> bool:
    """Test whether an answer consists only of ``...`` and None."""
    if isinstance(answer, tuple | list) and answer:
        return all(map(_is_unsolved, answer))
    return answer is ... or answer is None


def _describe_mismatch(
    answer: Any, expected: object, tolerance: float, unit: str = "case"
) -> str | None:
    """Describe the first difference, if any. ``unit`` is the name of an element of a tuple."""
    if _is_unsolved(answer):
        return "nothing was returned"
    if isinstance(expected, tuple):
        is_sequence = isinstance(answer, tuple | list) or np.ndim(answer) > 0
        if not is_sequence or len(answer) != len(expected):
            return f"there should be {len(expected)} {unit}s"
        for number, (element, target) in enumerate(zip(answer, expected, strict=True), 1):
            if text := _describe_mismatch(element, target, tolerance, "returned value"):
                return f"{unit} {number} of {len(expected)}, {text}"
        return None

    target = np.asarray(expected)
    is_numeric = target.dtype.kind in "biuf"
    answer = _densify(answer)
    try:
        actual = np.asarray(answer, dtype=float if is_numeric else object)
    except (TypeError, ValueError):
        return f"the answer should be a number or an array of numbers, not {answer!r:.40}"
    if actual.squeeze().shape != target.squeeze().shape:
        return f"its shape is {actual.shape}, and should be {target.shape}"
    if is_numeric and np.isnan(actual).any():
        return "it contains NaN, so look for 0 / 0 or the logarithm of 0"

    actual, rtol = actual.reshape(target.shape), tolerance * (target.dtype.kind == "f")
    is_wrong = ~np.isclose(actual, target, rtol, tolerance) if is_numeric else actual != target
    if not np.any(is_wrong):
        return None
    index = np.argwhere(is_wrong)[0].tolist()
    text = f"{format(actual[*index], '.6g' if is_numeric else '')} is not the right value"
    return f"{text} at {index} (wrong: {np.sum(is_wrong)} of {target.size})" if index else text
