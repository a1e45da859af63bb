"""Running a report's steps: caching them, and repeating them if an image disappears."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import sklearn

from semfeat import ImageError, ImageSet
from semfeat._utils.cache import hash_content, load_or_compute
from semfeat.storage import pack_node, unpack_node

type Step = Callable[[SimpleNamespace], None]


def make_step_runner(images: ImageSet, results: SimpleNamespace) -> Callable[[Step], None]:
    """Make a decorator that runs a step, and reruns every step if an image becomes unreadable.

    Parameters
    ----------
    images : ImageSet
        The collection. The first step must screen it, which omits unreadable files.
    results : SimpleNamespace
        The argument of each step, in which it stores its results.

    Returns
    -------
    callable
        The decorator.
    """
    steps: list[Step] = []
    unreadable: set[Path] = set()

    def run_step(step: Step) -> None:
        steps.append(step)
        pending = [step]
        while pending:
            try:
                pending.pop(0)(results)
            except (ImageError, OSError) as error:
                paths = {*getattr(error, "paths", ()), *(p for p in images if not p.exists())}
                if paths <= unreadable:
                    raise
                unreadable.update(paths)
                pending = steps.copy()

    return run_step


def run_cached_step[T](key: str, settings: tuple, step: Callable[[], T]) -> T:
    """Return a step's result from the cache, or compute and store it.

    Parameters
    ----------
    key : str
        A hash of the collection.
    settings : tuple
        Everything else that the result depends on.
    step : callable
        Computes the result: any value that a model file can hold.

    Returns
    -------
    object
        The result.
    """

    def pack_result() -> list[np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        header = json.dumps([pack_node(step(), arrays), list(arrays)]).encode()
        return [np.array(header), *map(np.asarray, arrays.values())]

    header, *arrays = load_or_compute((_hash_code(), key, joblib.hash(settings)), pack_result)
    node, names = json.loads(header.item())
    return unpack_node(node, dict(zip(names, arrays, strict=True)))


@cache
def _hash_code() -> list[str]:
    """Identify the package's source and scikit-learn's version: a change invalidates the cache."""
    sources = sorted(
        p for p in Path(__file__).parents[1].rglob("*") if p.suffix in (".py", ".html")
    )
    return [sklearn.__version__, *map(hash_content, sources)]
