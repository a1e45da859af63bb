import pytest
from numpydoc.validate import validate

import semfeat


@pytest.mark.parametrize("name", semfeat.__all__)
def test_public_name_has_examples_and_no_unknown_parameters(name):
    errors = validate(f"semfeat.{name}")["errors"]
    assert [message for code, message in errors if code in ("EX01", "PR02")] == []
