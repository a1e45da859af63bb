import io
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import ThreadpoolController

import semfeat as sf
from semfeat._utils import parallel, progress
from semfeat._utils.parallel import map_images
from semfeat._utils.threads import _get_controller, limit_threads


def get_limits():
    return {cv2.getNumThreads(), *(pool["num_threads"] for pool in _get_controller().info())}


@pytest.fixture(autouse=True)
def initial_limits():
    """Set them on a temporary thread too: one thread at a time may control OpenBLAS."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with ThreadPoolExecutor(1) as pool:
        shared = pool.submit(ThreadpoolController().limit, limits=3).result()
    with ThreadpoolController().select(user_api="openmp").limit(limits=3):
        yield get_limits()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(shared.restore_original_limits).result()
    cv2.setNumThreads(before)


def test_limits_hold_until_last_overlapping_block_exits(initial_limits):
    entered, exited = threading.Event(), threading.Event()

    def read_limits_later():
        with limit_threads():
            entered.set()
            exited.wait(30)
            return get_limits()

    with ThreadPoolExecutor(1) as pool:
        with limit_threads():
            future = pool.submit(read_limits_later)
            assert entered.wait(30) and get_limits() == {1}
        exited.set()
        assert future.result() == {1}
        assert get_limits() == initial_limits and 3 in initial_limits


@pytest.mark.slow
def test_limits_are_restored_after_threaded_cross_validation(initial_limits):
    images = sf.load_images("sample")[::7]
    model = make_pipeline(sf.VisualWords(sf.MSER(), 8), sf.PLSA(2), sf.CPClassifier())
    with joblib.parallel_config(backend="threading"):
        cross_val_score(model, images, np.arange(len(images)) % 2, cv=4, n_jobs=2)
    assert get_limits() == initial_limits


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_every_worker_is_limited(n_jobs):
    assert list(map_images(lambda _: get_limits(), range(6), n_jobs)) == [{1}] * 6


def test_abandoned_or_failed_map_restores_limits(initial_limits):
    results = map_images(str, range(6), 1)
    assert next(results) == "0" and get_limits() == initial_limits
    with pytest.raises(ZeroDivisionError):
        list(map_images(lambda n: 1 / n, range(6), 1))
    assert get_limits() == initial_limits


@pytest.mark.parametrize("terminal", [True, False])
def test_nested_loops_show_one_bar_only_in_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.01)
    for _ in progress.track_progress(range(2), 2):
        list(parallel.map_images(time.sleep, [0.05] * 3, 1))
    percentages = set(re.findall(r"(\d+)% .*? \d\d:\d\d left", stream.getvalue()))
    assert percentages == ({"50", "100"} if terminal else set())


@pytest.mark.parametrize("fast_count", [0, 40, 200])
def test_threads_start_only_when_work_is_slow(fast_count, monkeypatch):
    clock, caller = threading.local(), threading.get_ident()
    now = SimpleNamespace(perf_counter=lambda: getattr(clock, "seconds", 0))
    monkeypatch.setattr(parallel, "time", now)

    def record_thread(n):
        clock.seconds = now.perf_counter() + (n >= fast_count)
        return n, threading.get_ident() == caller

    numbers, on_main = zip(*parallel.map_images(record_thread, range(200), 2), strict=True)
    assert numbers == tuple(range(200)) and all(on_main[:fast_count])
    assert not any(on_main[fast_count + parallel._MAX_BATCH_SIZE :])
