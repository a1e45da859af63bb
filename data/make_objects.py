# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy", "pillow", "scikit-image>=0.25", "scipy"]
# ///
"""Compose the teaching sets "sample" and "clutter": run ``uv run data/make_objects.py``.

Four objects are cut out of photographs that scikit-image ships, then warped, relit and pasted on
one of three textures. The texture is faint and out of focus in sample, and sharp in clutter. It
says nothing about the object: each class meets each texture equally often.
"""

import csv
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import interpolate, ndimage
from skimage import color, data, draw, exposure, transform, util

DATA_DIRECTORY = Path(__file__).parent
HEIGHT, WIDTH = 180, 240
PER_CLASS = 40
TEXTURES = ("brick", "grass", "gravel")


class Style(NamedTuple):
    """What sets one collection apart. A pair is a range that each image draws from."""

    seed: int
    size: tuple[float, float]  # the object's longer side, in pixels
    tilt: float  # the maximum rotation, in degrees
    hard_fraction: float  # of objects that are small, blurred and rotated by up to 90 degrees
    blur: tuple[float, float]  # the background's, in pixels
    contrast: tuple[float, float]  # the background's standard deviation; white is 1


STYLES = {
    "sample": Style(
        seed=0, size=(100, 165), tilt=20, hard_fraction=0.15, blur=(2.5, 5), contrast=(0.015, 0.04)
    ),
    "clutter": Style(
        seed=1, size=(100, 140), tilt=12, hard_fraction=0, blur=(0.5, 0.7), contrast=(0.14, 0.18)
    ),
}

# Each object's photograph, and its outline there as x,y points.
OBJECTS = {
    "astronaut": (
        data.astronaut,
        "235,15 275,28 299,65 298,110 272,140 258,172 285,198 303,240 335,265 354,300 361,350 "
        "345,400 290,445 200,462 100,450 35,410 27,360 42,290 70,245 112,208 122,170 145,152 "
        "180,147 170,122 154,92 158,52 190,28",
    ),
    "cameraman": (
        data.camera,
        "205,64 245,78 268,108 270,138 320,139 324,165 331,190 320,215 304,240 303,275 302,305 "
        "334,298 336,307 312,322 355,405 404,500 392,503 345,410 303,345 299,420 298,486 286,486 "
        "286,420 284,365 264,440 246,505 232,502 254,425 279,335 285,295 250,312 207,295 180,335 "
        "142,382 147,440 148,503 135,505 115,470 100,448 90,503 50,505 8,500 3,400 3,262 30,215 "
        "60,165 100,130 160,105 175,78",
    ),
    "cat": (
        data.chelsea,
        "45,3 120,3 200,6 290,8 350,3 394,3 378,45 358,80 366,125 352,175 325,215 310,255 275,280 "
        "220,280 160,260 100,225 55,175 33,115 35,55",
    ),
    "cup": (
        data.coffee,
        "283,17 345,28 388,60 408,66 422,76 421,102 458,150 477,220 458,295 400,355 290,387 "
        "180,362 105,300 76,215 95,140 135,98 175,76 215,33",
    ),
}


def extract_object(photograph: np.ndarray, outline: str) -> np.ndarray:
    """The object as grey and opacity, (H, W, 2), cropped to a smooth curve through its outline."""
    grey = color.rgb2gray(photograph) if photograph.ndim == 3 else util.img_as_float(photograph)
    points = np.array([point.split(",") for point in outline.split()], dtype=float)
    polygon = np.vstack([points, points[:1]])
    curve = interpolate.Akima1DInterpolator(np.arange(len(polygon)), polygon)
    inside = draw.polygon2mask(grey.shape, curve(np.arange(0, len(points), 0.1))[:, ::-1])
    grey = exposure.rescale_intensity(grey, tuple(np.percentile(grey[inside], [0.5, 99.5])))
    return np.dstack([grey, inside])[ndimage.find_objects(inside.astype(int))[0]]


def warp_object(cutout: np.ndarray, style: Style, rng: np.random.Generator) -> np.ndarray:
    """The cut-out, resized, squeezed, sheared and tilted, somewhere wholly inside the frame."""
    inside = np.argwhere(cutout[..., 1])[:, ::-1]
    is_hard = rng.random() < style.hard_fraction
    shrink, defocus, tilt = (0.55, rng.uniform(0.8, 2), 90) if is_hard else (1, 0.4, style.tilt)
    while True:
        scale = shrink * rng.uniform(*style.size) / max(cutout.shape)
        aspect = rng.uniform(0.88, 1.12)
        warp = transform.AffineTransform(
            scale=(scale * aspect, scale / aspect),
            shear=rng.uniform(-0.12, 0.12),
            rotation=np.radians(rng.uniform(-tilt, tilt)),
        )
        points = warp(inside)
        slack = np.array([WIDTH, HEIGHT]) - np.ptp(points, axis=0) - 4
        if slack.min() > 0:
            break
    warp += transform.AffineTransform(translation=2 + rng.uniform(0, slack) - points.min(axis=0))
    smooth = ndimage.gaussian_filter(cutout, defocus / scale, axes=(0, 1))
    return transform.warp(smooth, warp.inverse, output_shape=(HEIGHT, WIDTH))


def sample_background(texture: np.ndarray, style: Style, rng: np.random.Generator) -> np.ndarray:
    """A random piece of a texture, at the style's sharpness and contrast."""
    zoom = rng.uniform(0.8, 1.1)
    height, width = round(HEIGHT / zoom), round(WIDTH / zoom)
    top, left = rng.integers(np.subtract(texture.shape, (height, width)))
    crop = transform.resize(texture[top : top + height, left : left + width], (HEIGHT, WIDTH))
    crop = ndimage.gaussian_filter(crop, rng.uniform(*style.blur))
    crop = (crop - crop.mean()) / crop.std()
    return rng.uniform(0.45, 0.7) + rng.uniform(*style.contrast) * crop


def apply_lighting(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random illumination gradient, gamma and noise, and convert to uint8."""
    y, x = np.mgrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    illumination = (
        rng.uniform(0.8, 1.1) + rng.uniform(-0.15, 0.15) * x + rng.uniform(-0.15, 0.15) * y
    )
    lit = (scene * illumination).clip(0, 1) ** rng.uniform(0.7, 1.2)
    return util.img_as_ubyte((lit + rng.normal(0, 0.005, lit.shape)).clip(0, 1))


def write_dataset(name: str, style: Style) -> list[list]:
    """Write one set, a directory for each class, and return its rows for objects.csv."""
    rng, rows = np.random.default_rng(style.seed), []
    shutil.rmtree(DATA_DIRECTORY / name, ignore_errors=True)
    for k, (label, (photograph, outline)) in enumerate(OBJECTS.items()):
        (DATA_DIRECTORY / name / label).mkdir(parents=True)
        cutout = extract_object(photograph(), outline)
        for n in range(PER_CLASS):
            texture = TEXTURES[(k + n) % len(TEXTURES)]
            grey, opacity = warp_object(cutout, style, rng).transpose(2, 0, 1)
            background = sample_background(getattr(data, texture)(), style, rng)
            scene = apply_lighting(opacity * grey + (1 - opacity) * background, rng)
            path = f"{name}/{label}/{label}_{n:02}.jpg"
            Image.fromarray(scene).save(DATA_DIRECTORY / path, quality=80, optimize=True)
            ys, xs = np.nonzero(opacity > 0.5)
            rows.append([path, texture, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    return rows


if __name__ == "__main__":
    with (DATA_DIRECTORY / "objects.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["path", "background", "x0", "y0", "x1", "y1"])
        for name, style in STYLES.items():
            table.writerows(write_dataset(name, style))
