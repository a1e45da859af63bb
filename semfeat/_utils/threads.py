"""Limits on the thread pools of libraries, so that they do not compete with the parallel map.

``threadpool_limits`` alone is not enough. Overlapping uses from several threads, as in threaded
cross-validation, restore each other's limits, and leave the user's process on one thread.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
import sklearn  # noqa: F401 (it loads BLAS and OpenMP, which the controller must then find)
from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)  # the search takes longer than a small fit
_lock = threading.Lock()
_active_tokens: set[object] = set()
_restore_stack = ExitStack()


@contextmanager
def limit_threads() -> Iterator[None]:  # numpydoc ignore=YD01
    """Limit BLAS, OpenMP and OpenCV to one thread. A generator must not yield inside the block.

    Process-wide limits are set on the first entry and restored on the last exit. Thread-local
    ones are set on every entry. Which are which depends on the platform.
    """
    token = object()
    try:
        with _lock:
            if not _active_tokens:
                _run_on_temporary_thread(_set_process_limits)
            _active_tokens.add(token)
        with _select_unlimited_pools().limit(limits=1):
            yield
    finally:
        with _lock:
            _active_tokens.discard(token)
            if not _active_tokens:
                _run_on_temporary_thread(_restore_stack.close)


def _select_unlimited_pools() -> ThreadpoolController:
    """Select the pools with several threads. The caller that limited the others restores them."""
    paths = [pool.filepath for pool in _get_controller().lib_controllers if pool.num_threads != 1]
    return _get_controller().select(filepath=paths)


def _set_process_limits() -> None:
    """Limit every pool, and register the callbacks that restore them."""
    _restore_stack.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(1)
    _restore_stack.callback(_select_unlimited_pools().limit(limits=1).restore_original_limits)


def _run_on_temporary_thread(function: Callable[[], None]) -> None:
    """Call ``function`` on a new thread, so that only its process-wide effects remain."""
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
