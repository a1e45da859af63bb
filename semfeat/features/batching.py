"""Dynamic batching: arrays that several threads submit are processed in one call."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

_MAX_BATCH_SIZE = 32


class Batcher[R]:
    """Run a function on one thread, on all the arrays of a shape that arrived while it was busy.

    It never waits for a batch to fill, and the callers prepare their next arrays meanwhile.

    Parameters
    ----------
    function : callable
        Takes stacked arrays, and returns a result for each.
    """

    def __init__(self, function: Callable[[np.ndarray], Sequence[R]]) -> None:
        self._function, self._executor = function, ThreadPoolExecutor(1)
        self._queues: dict[tuple, deque[tuple[np.ndarray, Future[R]]]] = {}

    def __call__(self, array: np.ndarray) -> R:
        """Submit an array, and wait for its result.

        Parameters
        ----------
        array : ndarray
            One member of a batch.

        Returns
        -------
        object
            Its result. An exception is raised in every caller of the batch.
        """
        future: Future[R] = Future()
        queue = self._queues.setdefault(array.shape, deque())
        queue.append((array, future))
        self._executor.submit(self._run_batch, queue)
        return future.result()

    def _run_batch(self, queue: deque[tuple[np.ndarray, Future[R]]]) -> None:
        """Process the oldest requests, unless an earlier batch has taken them all."""
        if not queue:
            return
        requests = [queue.popleft() for _ in range(min(len(queue), _MAX_BATCH_SIZE))]
        arrays, futures = zip(*requests, strict=True)
        try:
            results = self._function(np.stack(arrays))
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                future.set_result(result)
