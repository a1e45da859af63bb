import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from semfeat.cli import main
from semfeat.files import bundled
from semfeat.reports.parameters import convert_parameters, get_defaults

CELL = """
name = "x"  # a comment with = in it
flag = True
count = 3
share = 0.5
sizes = [300, 150]
groups: int | None = None
column: str | bool | None = None
shape = (224, 224)
pair = ("a", 1)
weights = {"cat": 1.0}
patterns: list[str] | None = None
"""
NOTEBOOK = new_notebook(cells=[new_code_cell(CELL, metadata={"tags": ["parameters"]})])


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("name", "007", "007"),
        ("name", "None", "None"),
        ("flag", "false", False),
        ("flag", "True", True),
        ("count", "007", 7),
        ("share", "1", 1.0),
        ("sizes", "[1,2]", [1, 2]),
        ("sizes", "1, 2", [1, 2]),
        ("sizes", (1, 2), [1, 2]),
        ("shape", "64,32", (64, 32)),
        ("shape", [64, 32], (64, 32)),
        ("shape", (64,), (64,)),
        ("pair", "('b', 2)", ("b", 2)),
        ("weights", '{"dog": 2}', {"dog": 2}),
        ("weights", {1: (2,)}, {1: (2,)}),
        ("groups", "4", 4),
        ("groups", "none", None),
        ("name", "false", "false"),
        ("column", "false", False),
        ("column", "1", "1"),
        ("patterns", "[ab]*.jpg, * (2)", ["[ab]*.jpg", "* (2)"]),
        ("patterns", ["a,b"], ["a,b"]),
    ],
)
def test_value_is_converted_to_the_default_type(name, given, value):
    assert repr(convert_parameters(NOTEBOOK, {name: given})[name]) == repr(value)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("flag", "maybe"),
        ("count", 2.5),
        ("count", "None"),
        ("share", "nan"),
        ("sizes", "[1,a]"),
        ("weights", "dog"),
        ("weights", "3"),
    ],
)
def test_invalid_value_error_names_the_parameter(name, given):
    with pytest.raises(ValueError, match=f"parameter {name} takes"):
        convert_parameters(NOTEBOOK, {name: given})


def test_unknown_name_error_lists_the_parameters():
    with pytest.raises(ValueError, match="no parameter 'cuont'. It has: name, flag, count"):
        convert_parameters(NOTEBOOK, {"cuont": 1})


@pytest.mark.parametrize(
    "path", sorted(bundled("notebooks").glob("reports/*.ipynb")), ids=lambda path: path.stem
)
def test_papermill_help_lists_every_parameter(path):
    assert list(papermill.inspect_notebook(path)) == list(get_defaults(nbformat.read(path, 4)))


def test_repeated_parameter_is_an_error(capsys):
    assert main(["report", "-p", "n_topics", "5", "-p", "n_topics", "9"]) == 1
    assert "n_topics is given twice" in capsys.readouterr().err
