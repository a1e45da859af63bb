"""Example patches of visual words: those nearest to each word's centre (lesson 02)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semfeat._utils.types import ImageLike
from semfeat.features.picture import Picture
from semfeat.features.pyramid import allocate_patch
from semfeat.features.regions import Regions
from semfeat.features.sift import WINDOW, normalised_patches
from semfeat.images.intensity import IntensityRange


def extract_region_patches(
    image: ImageLike,
    regions: Regions,
    size: int = 32,
    colour: bool = True,
    intensity_range: IntensityRange | None = None,
) -> np.ndarray:
    """Extract ``normalised_patches`` from a downscaled copy of an image, optionally in colour.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    regions : Regions
        Regions in the coordinates of the original.
    size : int, default=32
        The side of each patch, in pixels.
    colour : bool, default=True
        Whether to return RGB.
    intensity_range : tuple of float, optional
        The black and white levels of samples deeper than 8 bits.

    Returns
    -------
    ndarray of shape (n_regions, size, size, 3) or (n_regions, size, size), dtype uint8
        The patches.
    """
    picture = Picture(image, intensity_range=intensity_range)
    regions = regions.resized(picture.shape, picture.grey.shape)
    patches = normalised_patches(picture.grey, regions, size)
    if not colour:
        return patches
    # Chroma varies slowly, so nearest-neighbour sampling is sufficient.
    grid = allocate_patch(size, 2 * WINDOW / size)
    points = regions.centres[..., None] + regions.frames @ np.stack([grid.x, grid.y])
    x, y = points.round().astype(int).swapaxes(0, 1)
    indices = np.ravel_multi_index((y, x), picture.grey.shape, "clip")
    chroma = picture.rgb.reshape(-1, 3)[indices].astype(int) - picture.grey.ravel()[indices, None]
    return (patches[..., None] + chroma.reshape(-1, size, size, 3)).clip(0, 255).astype(np.uint8)


def select_examples(tokens: Sequence[pd.DataFrame], max_count: int) -> pd.DataFrame:
    """Select each word's nearest regions, from as many different images as possible.

    Parameters
    ----------
    tokens : sequence of DataFrame
        For each image, the ``word`` of each region and its ``distance`` from the word's centre.
    max_count : int
        The maximum number of regions per word.

    Returns
    -------
    DataFrame
        The selected rows, best first, with their ``image`` and ``region`` indices as columns.
    """
    table = pd.concat(tokens, keys=range(len(tokens)), names=["image", "region"])
    table = table.reset_index().sort_values("distance")
    table["rank"] = table.groupby(["word", "image"]).cumcount()
    table = table.sort_values("rank", kind="stable")
    return table.groupby("word").head(max_count).reset_index(drop=True)
