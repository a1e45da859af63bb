"""Upgrades of model files, one format version at a time.

The values in these modules are those of past releases, so they never change.
"""

from typing import Any

import numpy as np

from semfeat.migration import version_1, version_2

_UPGRADES = {1: version_1.upgrade_estimator, 2: version_2.upgrade_estimator}


def migrate(node: Any, arrays: dict[str, np.ndarray], version: int) -> None:
    """Rewrite the contents of a model file in the current format, in place.

    Parameters
    ----------
    node : JSON value
        The ``model`` entry of the header.
    arrays : dict of str to ndarray
        The arrays of the archive, by entry name.
    version : int
        The format version of the file.
    """
    for source_version in range(version, len(_UPGRADES) + 1):
        for estimator in _find_estimators(node):
            _UPGRADES[source_version](estimator, arrays)


def _find_estimators(node: Any) -> list[version_1.Node]:
    """List the estimator nodes in a JSON value, children before their parents."""
    if isinstance(node, list):
        return [estimator for child in node for estimator in _find_estimators(child)]
    if isinstance(node, dict):
        return _find_estimators(list(node.values())) + ([node] if "class" in node else [])
    return []
