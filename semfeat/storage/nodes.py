"""Estimators and their state as JSON nodes and arrays, as docs/model-format.md describes."""

import importlib
import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from semfeat.storage.registry import CLASSES, REQUIRED_ATTRIBUTES


class NewerFormatError(Exception):
    """An intact file holds something that this release does not know."""


def pack_node(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Convert a value to JSON, and move its arrays to ``arrays``.

    Parameters
    ----------
    value : object
        An estimator in ``CLASSES``, a pipeline, an array, a scalar, or a list or tuple of those.
    arrays : dict of str to ndarray
        Receives each array, under the name by which the node refers to it.

    Returns
    -------
    JSON value
        The node.
    """
    value_type = type(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": pack_node(value.ravel().tolist(), arrays), "shape": value.shape}
    if isinstance(value, np.ndarray | np.generic):
        entry = f"array_{len(arrays)}"
        arrays[entry] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": entry}
    if value is None or value_type in (bool, int, float, str):
        return value
    if value_type is list:
        return [pack_node(item, arrays) for item in value]
    if value_type is tuple:
        return {"tuple": pack_node(list(value), arrays)}
    if isinstance(value, os.PathLike):
        return {"path": Path(value).as_posix()}
    if value_type is np.random.RandomState:
        return {"random_state": pack_node(value.get_state(), arrays)}
    if value_type is Pipeline:
        return {"pipeline": pack_node(list(value.steps), arrays)}
    if CLASSES.get(value_type.__name__) != value_type.__module__:
        raise TypeError(
            f"Cannot save a {value_type.__name__}: a model file holds no code, so it takes only "
            "semfeat's detectors and estimators, and pipelines of them. Save those separately, or "
            "use joblib.dump for a file that only you will open."
        )
    parameters = value.get_params(deep=False)
    fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
    return {
        "class": value_type.__name__,
        "parameters": {name: pack_node(item, arrays) for name, item in parameters.items()},
        "fitted": {name: pack_node(item, arrays) for name, item in fitted.items()},
    }


def unpack_node(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild the value that :func:`pack_node` converted.

    Parameters
    ----------
    node : JSON value
        The node, in the current format.
    arrays : dict of str to ndarray
        The arrays to which it refers.

    Returns
    -------
    object
        The value.
    """
    match node:
        case list():
            return [unpack_node(item, arrays) for item in node]
        case {"array": entry}:
            return arrays[entry]
        case {"scalar": entry}:
            return arrays[entry][()]
        case {"objects": items, "shape": shape}:
            return np.fromiter(unpack_node(items, arrays), object).reshape(shape)
        case {"tuple": items}:
            return tuple(unpack_node(items, arrays))
        case {"path": path}:
            return Path(path)
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(unpack_node(state, arrays))
            return generator
        case {"pipeline": steps}:
            return Pipeline(unpack_node(steps, arrays))
        case {"class": class_name, "parameters": parameters, "fitted": fitted}:
            return _build_estimator(class_name, parameters, fitted, arrays)
        case dict():
            raise NewerFormatError(f"entries such as {list(node)}")
    return node


def _build_estimator(
    class_name: str, parameters: dict, fitted: dict, arrays: dict[str, np.ndarray]
) -> object:
    """Construct an estimator. A missing parameter or attribute raises, and gets no default."""
    if class_name not in CLASSES:
        raise NewerFormatError(f"the class {class_name!r}")
    estimator_class = getattr(importlib.import_module(CLASSES[class_name]), class_name)
    names = inspect.signature(estimator_class).parameters.keys()
    if unknown := parameters.keys() - names:
        raise NewerFormatError(f"{class_name}'s parameter {min(unknown)!r}")
    if fitted and (missing := set(REQUIRED_ATTRIBUTES.get(class_name, "").split()) - set(fitted)):
        raise KeyError(f"{class_name}.{min(missing)}")
    estimator = estimator_class(**{name: unpack_node(parameters[name], arrays) for name in names})
    for name in filter(_is_fitted_name, fitted):
        vars(estimator)[name] = unpack_node(fitted[name], arrays)
    return estimator


def _is_fitted_name(name: str) -> bool:
    """Test for scikit-learn's naming convention for fitted attributes."""
    return name.endswith("_") and not name.startswith("_")
