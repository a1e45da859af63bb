"""Compare detection and description with other libraries, on one thread each.

Times are seconds per image, and quality is the mean number of regions described. pycolmap runs with
affine shapes, upright, and without doubling the image first: its fastest setting.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import pycolmap
import pyhesaff
from measuring import make_comparison_row, time_call

import semfeat as sf
from semfeat._utils.threads import limit_threads
from semfeat.files import data_folder


def load_inputs() -> dict[str, list[np.ndarray]]:
    """Load small and large images, none of which was used to tune the parameters."""
    caltech = sf.load_images("caltech4", random_state=77).paths[::16]
    sets = {"50 Caltech images": [sf.read_image(path) for path in caltech]}
    if (directory := data_folder() / "oxford" / "graf").is_dir():
        views = [sf.read_image(directory / f"img{n}.png") for n in (1, 3, 5, 6)]
        sets["800 × 640"] = views[:2]
        sets["1600 × 1280"] = [np.block([views[:2], views[2:]])]
    return sets


def make_colmap_extractor() -> Any:
    options = pycolmap.FeatureExtractionOptions(num_threads=1, use_gpu=False)
    options.sift.estimate_affine_shape = options.sift.upright = True
    options.sift.first_octave = 0
    return pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu)


def time_per_image(describe: Callable[[Any], Any], images: list) -> tuple[float, float]:
    seconds, counts = time_call(lambda: [len(describe(image)) for image in images])
    return seconds / len(images), float(np.mean(counts))


def run() -> list[dict]:
    colmap, grid, sift = make_colmap_extractor(), sf.DenseGrid(), cv2.SIFT_create()
    peers = {
        "pyhesaff": lambda grey: pyhesaff.detect_feats_in_image(grey)[0],
        "pycolmap": lambda grey: colmap.extract_from_uint8_array(grey)[0],
    }

    def describe_harris(grey: np.ndarray) -> np.ndarray:
        return sf.describe(grey, sf.HarrisAffine().detect(grey))

    def make_keypoints(grey: np.ndarray) -> list[cv2.KeyPoint]:
        regions = grid.detect(grey)  # OpenCV's window is 6 sizes wide, and ours is 6 radii
        circles = zip(regions.centres.tolist(), regions.radii.tolist(), strict=True)
        return [cv2.KeyPoint(x, y, radius, 0) for (x, y), radius in circles]

    rows = []
    for name, images in load_inputs().items():
        describe_harris(images[0]), grid.extract(images[0])  # exclude compilation from the timing
        with limit_threads():
            result = time_per_image(describe_harris, images)
            for peer, describe in peers.items():
                peer_result = time_per_image(describe, images)
                rows.append(
                    make_comparison_row(
                        f"Harris-affine + SIFT, {name}", peer, result, peer_result, 4
                    )
                )
            result = time_per_image(lambda grey: grid.extract(grey)[1], images)
            jobs = [(grey, make_keypoints(grey)) for grey in images]
            peer_result = time_per_image(lambda job: sift.compute(*job)[1], jobs)
            rows.append(
                make_comparison_row(f"Dense SIFT, {name}", "OpenCV", result, peer_result, 4)
            )
    return rows
