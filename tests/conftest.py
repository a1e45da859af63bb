import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("fast", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("fast")


@pytest.fixture(scope="session")
def real_data():
    """``real_data("oxford/graf")`` returns that directory under SEMFEAT_DATA, or skips the test."""

    def find_directory(name):
        root = os.environ.get("SEMFEAT_DATA")
        if not root or not (Path(root) / name).exists():
            pytest.skip(f"needs {name} under SEMFEAT_DATA")
        return Path(root) / name

    return find_directory


@pytest.fixture
def directory_modes(monkeypatch):
    """Record the mode of each new directory. On Windows, files inherit the ACL that 0o700 sets."""
    modes, mkdir = [], os.mkdir

    def record_mode(path, mode=0o777, **options):
        modes.append(mode)
        mkdir(path, mode, **options)

    monkeypatch.setattr(os, "mkdir", record_mode)
    return modes


@pytest.fixture(scope="session")
def scene():
    """``scene(seed)`` returns an image of random polygons, with many corners and blobs."""

    def draw_scene(seed, height=200, width=260):
        rng = np.random.default_rng(seed)
        image = np.full((height, width), 128, np.uint8)
        for _ in range(height * width // 500):
            centre = rng.uniform(0, (width, height))
            corners = (centre + rng.normal(0, 9, (4, 2))).astype(np.int32)
            cv2.fillConvexPoly(image, cv2.convexHull(corners), int(rng.integers(256)))
        return cv2.GaussianBlur(image, (0, 0), 0.7)

    return draw_scene


@pytest.fixture
def files(scene, tmp_path):
    paths = [tmp_path / f"{seed}.png" for seed in range(6)]
    for seed, path in enumerate(paths):
        Image.fromarray(scene(seed, 120, 150)).save(path)
    return paths


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Return the directory of entries of a new, empty cache."""
    monkeypatch.setenv("SEMFEAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "entries"
