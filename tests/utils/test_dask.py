import os
import threading
from contextlib import suppress

import joblib
import numpy as np
import pytest

import semfeat as sf
from semfeat._utils.parallel import map_images

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, env={"SEMFEAT_CACHE_GB": "0"}, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("kind", ["paths", "arrays"])
@pytest.mark.slow
def test_counts_are_unchanged_when_dask_worker_dies(client, files, tmp_path, kind):
    images = files * 3 if kind == "paths" else [sf.read_image(path) for path in files * 3]
    crash_flag, parent_pid = tmp_path / "crash_flag", os.getpid()
    crash_flag.touch()

    class CrashingMSER(sf.MSER):
        """Ends the first worker process that uses it, in the middle of a task."""

        def detect(self, grey):
            if os.getpid() != parent_pid:
                with suppress(FileNotFoundError):
                    crash_flag.unlink()
                    os._exit(1)
            return super().detect(grey)

    class UncachedMSER(sf.MSER):
        pass

    expected = sf.VisualWords([sf.HarrisAffine(), UncachedMSER()], 10, n_jobs=1).fit_transform(
        images
    )
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        counts = sf.VisualWords([sf.HarrisAffine(), CrashingMSER()], 10).fit_transform(images)
    assert not crash_flag.exists()
    np.testing.assert_array_equal(counts.toarray(), expected.toarray())


@pytest.mark.slow
def test_serial_map_inside_task_submits_no_nested_task(client):
    def count_threads(_):
        identifiers = map_images(lambda _: (os.getpid(), threading.get_ident()), range(5), 1)
        return len({*identifiers, (os.getpid(), threading.get_ident())})

    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        assert list(map_images(count_threads, range(4))) == [1] * 4
