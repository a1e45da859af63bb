"""A parallel map over images, on threads or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

from semfeat._utils.errors import ImageError
from semfeat._utils.progress import track_progress
from semfeat._utils.threads import limit_threads

_MAX_BATCH_SIZE = 32  # images in one task
_MIN_THREADED_SECONDS = 0.0004  # an image. Threads slow down lighter work, such as cache reads.
_MAX_LISTED_NAMES = 20  # in one message

# Freeing one large block raises glibc's thresholds for returning memory to the system (see
# M_MMAP_THRESHOLD in mallopt(3)). Otherwise each image's arrays cause new page faults.
np.empty(30 * 2**20, np.uint8)


def to_image_list[T](images: Iterable[T]) -> list[T]:
    """List the members of a collection, and refuse a single image or path.

    Parameters
    ----------
    images : iterable
        The collection. A table with one column stands for that column.

    Returns
    -------
    list
        The members.
    """
    if isinstance(images, str | os.PathLike):
        raise TypeError(
            f"Expected a collection of images, but got the path {str(images)!r}. "
            "Use load_images(path) for a directory, or [path] for one image."
        )
    if isinstance(images, np.ndarray) and images.dtype.kind in "buif":
        if images.ndim < 3 or (images.ndim == 3 and images.shape[2] in (3, 4)):
            raise TypeError(
                f"Expected a collection of images, but got one array of shape {images.shape}. "
                "Use [image] for one image, or list(array) if its rows are the members."
            )
    elif getattr(images, "shape", ())[1:] == (1,):
        return np.asarray(images).ravel().tolist()
    return list(images)


def try_map_images[T, R](
    function: Callable[[T], R], images: Iterable[T], n_jobs: int | None = -1
) -> Iterator[R | ImageError]:
    """Apply a function to each image in parallel, with a progress bar.

    It runs on threads, or on a cluster inside ``joblib.parallel_config(backend="dask")``.

    Parameters
    ----------
    function : callable
        Takes one member of ``images``.
    images : iterable
        The collection.
    n_jobs : int or None, default=-1
        The number of workers, as in joblib.

    Yields
    ------
    object
        Each result in order, or the ``ImageError`` that the function raised.
    """
    images = to_image_list(images)
    results = chain.from_iterable(_map_batches(function, images, n_jobs))
    yield from track_progress(results, len(images))


def map_images[T, R](
    function: Callable[[T], R], images: Iterable[T], n_jobs: int | None = -1
) -> Iterator[R]:
    """Run :func:`try_map_images`, and raise one ``ImageError`` that names every broken file.

    Parameters
    ----------
    function : callable
        Takes one member of ``images``.
    images : iterable
        The collection.
    n_jobs : int or None, default=-1
        The number of workers, as in joblib.

    Yields
    ------
    object
        Each result in order, up to the first broken file.
    """
    errors = []
    for result in try_map_images(function, images, n_jobs):
        if isinstance(result, ImageError):
            errors.append(result)
        elif not errors:
            yield result
    if errors:
        raise merge_image_errors(errors)


def merge_image_errors(errors: list[ImageError]) -> ImageError:
    """Combine several errors into one.

    Parameters
    ----------
    errors : list of ImageError
        The errors.

    Returns
    -------
    ImageError
        An error with the messages and the paths of them all.
    """
    paths = [path for error in errors for path in error.paths]
    return ImageError(format_truncated_list([*map(str, errors)], "; "), paths)


def format_truncated_list(names: list[str], separator: str = ", ") -> str:
    """Join the first twenty names, and count the remainder.

    Parameters
    ----------
    names : list of str
        The names.
    separator : str, default=", "
        Goes between them.

    Returns
    -------
    str
        Text for a message.
    """
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = [f"and {omitted_count} more"] if omitted_count > 0 else []
    return separator.join(names[:_MAX_LISTED_NAMES] + suffix)


def iterate_chunks(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Split an array along its first axis, with one progress bar for all the chunks.

    Parameters
    ----------
    rows : ndarray
        The array. An empty one is one empty chunk.
    size : int
        The most rows in a chunk.

    Returns
    -------
    iterator of ndarray
        The chunks, in order.
    """
    chunks = np.array_split(rows, len(rows) // size + 1)
    return track_progress(chunks, len(chunks)) if chunks[1:] else iter(chunks)


def _map_batches[T, R](
    function: Callable[[T], R], images: list[T], n_jobs: int | None
) -> Iterator[list[R | ImageError]]:
    """Run batches serially while they are fast, and all later ones in parallel."""
    backend, _ = get_active_backend(prefer="threads")
    position = 0
    is_serial = isinstance(backend, ThreadingBackend) and len(images) > 2 * _MAX_BATCH_SIZE
    while is_serial and (batch := images[position : position + min(position + 1, _MAX_BATCH_SIZE)]):
        start_time, results = time.perf_counter(), _run_batch(function, batch)
        is_serial = time.perf_counter() - start_time < _MIN_THREADED_SECONDS * (len(batch) + 3)
        position += len(batch)
        yield results
    if images[position:]:
        # Dask ignores n_jobs=1, and would make a task of each tile within an image's own task.
        worker_count = 1 if n_jobs == 1 or len(images) == 1 else backend.effective_n_jobs(n_jobs)
        size = min(len(images) // (12 * worker_count) + 1, _MAX_BATCH_SIZE)
        batches = (images[start : start + size] for start in range(position, len(images), size))
        if worker_count == 1:
            yield from (_run_batch(function, batch) for batch in batches)
        else:
            parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
            yield from parallel(delayed(_run_batch)(function, batch) for batch in batches)


@limit_threads()
def _run_batch[T, R](function: Callable[[T], R], batch: list[T]) -> list[R | ImageError]:
    """Apply ``function`` to each image of one task."""
    results: list[R | ImageError] = []
    for image in batch:
        try:
            results.append(function(image))
        except ImageError as error:  # a copy has no traceback, whose frames would retain pixels
            results.append(ImageError(str(error), error.paths))
    return results
