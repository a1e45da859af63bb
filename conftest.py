"""Fixtures for both the tests and the package's doctests."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMFEAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
