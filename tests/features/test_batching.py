"""Dynamic batching, with a function that blocks until the test releases it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from semfeat.features.batching import Batcher


def test_waiting_arrays_are_batched_by_shape():
    is_running, is_released, batch_shapes = threading.Event(), threading.Event(), []

    def sum_rows(batch):
        is_running.set()
        is_released.wait(30)
        batch_shapes.append(batch.shape)
        return batch.sum(axis=1)

    batcher, arrays = Batcher(sum_rows), [np.full(1 + (n > 40), n) for n in range(44)]
    with ThreadPoolExecutor(len(arrays)) as pool:
        futures = [pool.submit(batcher, arrays[0])]
        is_running.wait(30)
        futures += [pool.submit(batcher, array) for array in arrays[1:]]
        while sum(map(len, list(batcher._queues.values()))) < len(arrays) - 1:
            time.sleep(0.001)
        is_released.set()
    assert [future.result() for future in futures] == [array.sum() for array in arrays]
    assert sorted(batch_shapes) == [(1, 1), (3, 2), (8, 1), (32, 1)]


def test_error_reaches_caller_and_later_calls_succeed():
    batcher = Batcher(np.linalg.inv)
    with pytest.raises(np.linalg.LinAlgError):
        batcher(np.zeros((2, 2)))
    np.testing.assert_array_equal(batcher(2 * np.eye(2)), np.eye(2) / 2)
