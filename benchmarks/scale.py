"""Time and memory against the number of images, each job in a new process with an empty cache.

The images are generated: caltech-mini's, warped at random onto 300 × 225 pixels.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measuring import time_command, use_empty_cache

import semfeat as sf

JOBS = {
    "words and topics": "sf.PLSA(10).fit(sf.VisualWords().fit_transform(images))",
    "ImageTopics": "sf.ImageTopics().fit(images)",
    "ImageClassifier": "sf.ImageClassifier().fit(images, images.labels)",
}
SCRIPT = """
import contextlib, sys, joblib, semfeat as sf
images = sf.load_images(sys.argv[1])
with contextlib.ExitStack() as stack:
    if sys.argv[2] == "dask":
        from distributed import Client
        stack.enter_context(Client(n_workers=2, threads_per_worker=1, dashboard_address=None))
        stack.enter_context(joblib.parallel_config(backend="dask"))
    {}
"""
MAX_SIZE = 100_000


def generate_images(directory: Path, n: int) -> None:
    photos, rng = sf.load_images("caltech-mini"), np.random.default_rng(0)
    resized = [cv2.resize(cv2.imread(str(path)), (300, 225)) for path in photos]
    for label in set(photos.labels):
        (directory / label).mkdir(parents=True)
    for index in range(n):
        source, warp = rng.integers(len(resized)), np.eye(2) + rng.normal(0, 0.15, (2, 2))
        shift = rng.normal((150, 112), 12) - warp @ (150, 112)
        image = cv2.warpAffine(
            resized[source],
            np.column_stack([warp, shift]),
            (300, 225),
            borderMode=cv2.BORDER_REFLECT,
        )
        cv2.imwrite(str(directory / photos.labels[source] / f"{index}.jpg"), image)


def time_job(job: str, directory: Path, image_count: int, backend: str) -> dict:
    with use_empty_cache():
        command = sys.executable, "-c", SCRIPT.format(JOBS[job]), directory, backend
        seconds, memory = time_command(*command)
    row = {"work": job, "images": image_count, "backend": backend, "s": seconds}
    return row | {"ms_per_image": 1000 * seconds / image_count, "GB": memory}


def run(image_count: int = 10_000, backends: tuple[str, ...] = ("threads", "dask")) -> list[dict]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "images"
        generate_images(directory, image_count)
        return [time_job(job, directory, image_count, name) for name in backends for job in JOBS]
