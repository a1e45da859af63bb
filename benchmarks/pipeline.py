"""From 800 files to four topics over 450 words, on all cores and with nothing cached.

Quality is the share of images whose strongest topic matches their category.
"""

import os
import tempfile

import cv2
import numpy as np
from joblib import Parallel, delayed
from measuring import make_comparison_row, time_call, use_empty_cache
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import NMF

import semfeat as sf
from semfeat._utils.threads import limit_threads
from semfeat.topics.scoring import matched_accuracy


def run_semfeat(paths: list) -> np.ndarray:
    os.environ["SEMFEAT_CACHE"] = tempfile.mkdtemp(dir=os.environ["SEMFEAT_CACHE"])  # empty again
    return sf.PLSA(4, random_state=0).fit_transform(sf.VisualWords().fit_transform(paths))


def count_opencv_words(paths: list, n_words: int, seed: int) -> np.ndarray:
    """The standard bag of words: OpenCV's SIFT in threads, and MiniBatchKMeans."""

    def extract_sift(path: str) -> np.ndarray:
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        descriptors = cv2.SIFT_create().detectAndCompute(grey, None)[1]
        return np.empty((0, 128), np.float32) if descriptors is None else descriptors

    with limit_threads():
        image_descriptors = Parallel(-1, prefer="threads")(
            delayed(extract_sift)(path) for path in paths
        )
    words = (
        MiniBatchKMeans(n_words, random_state=seed).fit(np.concatenate(image_descriptors)).labels_
    )
    by_image = np.split(words, np.cumsum([len(rows) for rows in image_descriptors])[:-1])
    return np.array([np.bincount(row, minlength=n_words) for row in by_image], np.float32)


def run_peer(paths: list) -> np.ndarray:
    nmf = NMF(4, solver="mu", beta_loss="kullback-leibler", random_state=0)
    return nmf.fit_transform(count_opencv_words(paths, 450, 0)) * nmf.components_.sum(axis=1)


@use_empty_cache()
def run() -> list[dict]:
    images = sf.load_images("caltech4", random_state=77)
    run_semfeat(images.paths[::20])  # exclude compilation from the measurement
    results = []
    for pipeline in run_semfeat, run_peer:
        seconds, topics = time_call(
            lambda pipeline=pipeline: pipeline(images.paths), time_budget=20
        )
        results.append((seconds, matched_accuracy(images.labels, topics.argmax(axis=1))))
    peer = "OpenCV SIFT + MiniBatchKMeans + KL-NMF"
    return [make_comparison_row("Directory to topics, caltech4", peer, *results, target=3)]
