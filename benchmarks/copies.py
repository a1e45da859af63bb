"""Measure the recall, the false merges, the time and the memory of ``copy_groups``.

The thresholds were chosen on the half of the data that ``list_collections(tuning=True)`` gives.
"""

import io
import os
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

import semfeat as sf
from semfeat.images.copies import copy_groups


def list_collections(tuning: bool = False) -> dict[str, list[Path]]:
    root, half = Path(os.environ["SEMFEAT_DATA"]), slice(0 if tuning else 1, None, 2)
    categories = sorted((root / "caltech101/101_ObjectCategories").iterdir())[half]
    paths = {
        "caltech": [path for directory in categories for path in sf.load_images(directory)],
        "fruit": list(sf.load_images(root / "collections/fruit" / ("train" if tuning else "test"))),
    }
    for name in ("collections/weather", "collections/xrays/images", "documents/lines"):
        paths[name.split("/")[1]] = list(sf.load_images(root / name))[half]
    return paths if tuning else paths | {"scenes": list(sf.load_images(root / "scene15"))}


def crop_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Crop up to 15% from all sides or from random ones, and restore the size half of the time."""
    margins = rng.uniform(0.02, 0.15, 4) * rng.permutation([1, *rng.integers(0, 2, 3)])
    left, top, right, bottom = margins if rng.random() < 0.7 else [margins.max()] * 4
    cropped = image.crop(tuple(np.array([left, top, 1 - right, 1 - bottom]) * (image.size * 2)))
    return cropped.resize(image.size) if rng.random() < 0.5 else cropped


def apply_gamma(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    power = rng.uniform(1.2, 1.7) ** rng.choice([-1, 1])
    return image.point(lambda grey: round(255 * (grey / 255) ** power))


def reencode_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    file, size = io.BytesIO(), np.ceil(np.array(image.size) * rng.uniform(0.5, 1.2)).astype(int)
    image.resize(tuple(size)).save(file, "JPEG", quality=int(rng.integers(40, 95)))
    return Image.open(file)


def reorient_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.transpose(Image.Transpose(rng.integers(7)))


def combine_edits(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image = reorient_image(image, rng) if rng.random() < 7 / 8 else image
    return reencode_image(
        EDITS[rng.choice(["darker", "brighter", "gamma"])](crop_image(image, rng), rng), rng
    )


EDITS = {
    "reoriented": reorient_image,
    "darker": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.5, 0.8)),
    "brighter": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(1.2, 1.4)),
    "gamma": apply_gamma,
    "cropped": crop_image,
    "resaved": reencode_image,
    "combined": combine_edits,
}


def read_edited(path: Path, edit: str, rng: np.random.Generator) -> np.ndarray:
    """Edit in RGB, where the channels saturate independently, and convert to grey."""
    with Image.open(path) as image:
        return np.asarray(EDITS[edit](image.convert("RGB"), rng).convert("L"))


def generate_images(kind: str, n: int) -> Iterator[np.ndarray]:
    """Yield noisy images: image and crop pairs, frames of a fixed camera, or copies of one."""
    rng = np.random.default_rng(0)
    for index in range(n):
        if index == 0 or (kind == "pairs" and index % 2 == 0):
            layers = [cv2.resize(rng.normal(0, 22, (k, k)), (160, 120)) for k in (4, 10, 30)]
            scene = 128 + sum(layers)
        frame = scene[10:, :-14] if kind == "pairs" and index % 2 else scene.copy()
        if kind == "fixed camera":
            y, x = rng.integers(4, (104, 144))
            frame[y : y + 12, x : x + 12] = np.kron(rng.uniform(0, 255, (3, 3)), np.ones((4, 4)))
        yield (frame + rng.integers(-4, 5, frame.shape)).clip(0, 255).astype(np.uint8)


def measure_time(name: str, greys: list[np.ndarray]) -> dict:
    start, groups = time.process_time(), copy_groups(greys)
    milliseconds = 1000 * (time.process_time() - start) / len(greys)
    return {
        "images": name,
        "n": len(greys),
        "groups": len(set(groups)),
        "cpu_ms_each": milliseconds,
    }


def measure_recall(paths: list[Path], greys: list[np.ndarray]) -> dict:
    """Give each image one edited copy. A small collection gets several rounds of edits."""
    rng, n, matches = np.random.default_rng(0), len(paths), []
    for round_index in range(min(len(EDITS), -(-1400 // n))):
        edits = np.resize(np.roll(list(EDITS), round_index), n)
        copies = [read_edited(path, edit, rng) for path, edit in zip(paths, edits, strict=True)]
        groups = copy_groups(greys + copies)
        matches.append(pd.Series(groups[:n] == groups[n:], edits))
    return pd.concat(matches).groupby(level=0).mean().to_dict()


def measure_memory(n: int = 2000) -> dict:
    tracemalloc.start()
    copy_groups(generate_images("pairs", n))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"images": "pairs", "n": n, "kb_each": peak / n / 1000}


def run(sizes: tuple[int, ...] = (800, 8000)) -> list[dict]:
    copy_groups(generate_images("pairs", 2))  # compile
    rows = []
    for name, paths in list_collections().items():
        greys = [sf.read_image(path) for path in paths]
        rows.append(measure_time(name, greys) | measure_recall(paths, greys))
    for kind in ("pairs", "fixed camera", "one image"):
        rows += [measure_time(kind, list(generate_images(kind, n))) for n in sizes]
    return [*rows, measure_memory()]


if __name__ == "__main__":
    print(pd.DataFrame(run()).round(3).to_string(index=False, na_rep=""))
