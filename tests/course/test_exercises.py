import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from semfeat.course.exercises import CORRECT, UNSOLVED, call_pure, check, claim


@pytest.mark.parametrize(
    ("answer", "expected", "message"),
    [
        (..., 1, UNSOLVED),
        (None, np.ones(2), UNSOLVED),
        ((1, None), (1, 2), "case 2 of 2, nothing was returned"),
        ([(None, ...)], ((1, 2),), UNSOLVED),
        (0.3333, 1 / 3, CORRECT),
        (np.array([1, 2.5]), (1, 2.5), CORRECT),
        (sparse.csr_matrix([[3, 4]]).sum(axis=1)[0], 7, CORRECT),
        (sparse.csr_matrix([[3, 4]]), [3, 4], CORRECT),
        (100_001, 100_000, "100001 is not the right value"),
        (0.1 + 0.2, 0.3, CORRECT),
        ([[1, 2]], np.array([[1.0, 2.0]]), CORRECT),
        ("cat", "cat", CORRECT),
        ((1, ["a", "b"]), (1, np.array(["a", "b"])), CORRECT),
        (0.31, 0.3, "0.31 is not the right value"),
        ("dog", "cat", "dog is not the right value"),
        (np.ones((2, 3)), np.ones((3, 2)), "its shape is (2, 3), and should be (3, 2)"),
        ([1, np.nan], [1, 2], "NaN"),
        ([1, 5, 6], [1, 2, 3], "5 is not the right value at [1] (wrong: 2 of 3)"),
        (print, 1, "should be a number"),
        (1, (1, 2), "should be 2 cases"),
        ((1, 3), (1, 2), "case 2 of 2, 3 is not"),
        (((1, 2, 4), 5), ((1, 2, 3), 5), "case 1 of 2, returned value 3 of 3, 4 is not"),
        ((1, 5), ((1, 2), 5), "case 1 of 2, there should be 2 returned values"),
    ],
)
def test_check_describes_mismatch_without_raising(answer, expected, message, capsys):
    check(answer, expected, hint="look again")
    output = capsys.readouterr().out
    assert message in output
    assert ("look again" in output) == (message not in (CORRECT, UNSOLVED))


def test_function_without_return_is_told_to_return(capsys):
    def double(x):
        x *= 2

    check((double(1), double(2)), (2, 4))
    output = capsys.readouterr().out
    assert "returns" in output and "..." not in output


@pytest.mark.parametrize(
    ("argument", "mutate"),
    [
        (np.ones(2), lambda array: array.fill(0)),
        (sparse.eye_array(2, format="csr"), lambda matrix: matrix.data.fill(0)),
        (pd.DataFrame({"a": [1.0], "b": [np.nan]}), lambda frame: frame.pop("a")),
        ({"a": np.ones(2)}, lambda arrays: arrays["a"].fill(0)),
        ([np.ones((2, 2)), np.ones(3)], lambda images: images[1].fill(0)),
    ],
)
def test_call_pure_rejects_mutation_and_protects_argument(argument, mutate):
    before = str(argument)
    assert call_pure(lambda _, value: type(value), 1, argument) is type(argument)
    with pytest.raises(AssertionError, match="changed its argument 2"):
        call_pure(lambda _, value: mutate(value), 1, argument)
    assert str(argument) == before


def test_claim_prints_only_when_false(capsys):
    claim(True, "the accuracy is high")
    assert capsys.readouterr().out == ""
    claim(np.False_, "the accuracy is low")
    assert "expects that the accuracy is low." in capsys.readouterr().out
