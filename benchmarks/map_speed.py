"""The time to fit ``ImageTopics`` and map every image, against the scripts that it replaces.

Needs collections/fsa under SEMFEAT_DATA. The learned rows need the extra "learned", and the classic
row needs the dependency group "peers". A row whose libraries are missing is left out.
"""

from importlib.util import find_spec

import cv2
import numpy as np
from joblib import Parallel, delayed
from measuring import make_comparison_row, time_call, use_empty_cache
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat.features.devices import get_precision
from semfeat.features.picture import Picture
from semfeat.features.tiles import read_cells
from semfeat.features.weights import DEFAULT_MODEL, find_weights
from semfeat.files import data_folder

TOPIC_COUNT, MAX_SIDE, BATCH_SIZE = 20, 448, 16
SAMPLE_SIZE = 100_000  # pixels on which k-means is trained


def map_in_threads(function, *columns):
    calls = (delayed(function)(*row) for row in zip(*columns, strict=True))
    return Parallel(-1, prefer="threads")(calls)


def upsample_scores(scores, grids, paths):
    """Split the rows of ``scores`` among the images, and interpolate each to its full size."""

    def upsample(rows, grid, path):
        with Image.open(path) as image:
            return cv2.resize(rows.reshape(*grid.shape[:2], -1), image.size).argmax(axis=2)

    ends = np.cumsum([grid.shape[0] * grid.shape[1] for grid in grids])
    return map_in_threads(upsample, np.split(scores, ends[:-1]), grids, paths)


def run_semfeat(paths, encoder, seed=0):
    model = sf.ImageTopics(TOPIC_COUNT, encoder, random_state=seed).fit(paths)
    return list(model.map_images(model.predict_map, paths))


def run_dff(grids, paths):
    """Collins et al.'s deep feature factorisation, with scikit-learn's defaults."""
    rows = np.vstack([grid.reshape(-1, grid.shape[2]).astype("f").clip(0) for grid in grids])
    return upsample_scores(NMF(TOPIC_COUNT, random_state=0).fit_transform(rows), grids, paths)


def make_timm_script(model=DEFAULT_MODEL):
    """Return a function that clusters patches. Images of one rounded size share their batches."""
    import timm
    import torch

    name = f"local-dir:{find_weights(model).directory}"
    network = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    mean, std = (np.float32(network.pretrained_cfg[name]) for name in ("mean", "std"))

    def read_input(path):
        image = Image.open(path).convert("RGB")
        size = [14 * round(side * MAX_SIDE / max(image.size) / 14) for side in image.size]
        return torch.from_numpy((np.asarray(image.resize(size), "f") / 255 - mean) / std)

    @torch.inference_mode()
    def run_script(paths):
        inputs, grids = map_in_threads(read_input, paths), {}
        for shape in {pixels.shape for pixels in inputs}:
            indices = [n for n, pixels in enumerate(inputs) if pixels.shape == shape]
            batches = (
                torch.stack([inputs[n] for n in indices]).permute(0, 3, 1, 2).split(BATCH_SIZE)
            )
            maps = [network.forward_intermediates(x, 1, norm=True)[1][0] for x in batches]
            grids.update(zip(indices, torch.cat(maps).permute(0, 2, 3, 1).numpy(), strict=True))
        grids = [grids[n] for n in range(len(paths))]
        rows = normalise_l2(np.vstack([grid.reshape(-1, grid.shape[2]) for grid in grids]))
        scores = -KMeans(TOPIC_COUNT, random_state=0).fit_transform(rows)
        return upsample_scores(scores, grids, paths)

    return run_script


def run_scikit_image(paths):
    """Cluster a sample of the pixels' multiscale features, which are computed once."""
    from skimage.feature import multiscale_basic_features

    def compute_features(path):
        image = Image.open(path).convert("RGB")
        size = image.size
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        return multiscale_basic_features(np.asarray(image), channel_axis=-1, workers=1), size

    results, maps = map_in_threads(compute_features, paths), []
    rows = [features.reshape(-1, features.shape[2]) for features, _ in results]
    sample = np.vstack([part[:: len(part) * len(paths) // SAMPLE_SIZE] for part in rows])
    model = KMeans(TOPIC_COUNT, random_state=0).fit(sample)
    for part, (features, size) in zip(rows, results, strict=True):
        labels = model.predict(part).reshape(features.shape[:2]).astype(np.uint8)
        maps.append(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST))
    return maps


def compare(work, peer, run_ours, run_peer, target):
    results = [(time_call(function, 0.1)[0], None) for function in (run_ours, run_peer)]
    return make_comparison_row(work, peer, *results, target)


def compare_classic(paths):
    with use_empty_cache():  # imports and compilation are excluded from both times
        run_semfeat(paths[:4], "classic"), run_scikit_image(paths[:2])
    with use_empty_cache():
        functions = lambda: run_semfeat(paths, "classic"), lambda: run_scikit_image(paths)
        return [compare(f"{len(paths)} files, classic", "scikit-image", *functions, 2)]


def compare_learned(paths, model=DEFAULT_MODEL):
    patches, run_timm = sf.LearnedPatches(model, None), make_timm_script(model)
    encoder, target = [patches, sf.CellColours()], 2 if get_precision() == "bfloat16" else 1
    with use_empty_cache():
        run_semfeat(paths[:2], encoder), run_timm(paths[:2])
    with use_empty_cache():
        functions = lambda: run_semfeat(paths, encoder), lambda: run_timm(paths)
        rows = [compare(f"{len(paths)} files, learned", "timm, k-means", *functions, target)]
        pictures = [Picture(read_cells(path, MAX_SIDE, None)[0], None) for path in paths]
        grids = [patches.compute_outputs(picture)[1] for picture in pictures]
        # With another seed, the cache has only the working pixels and the network's outputs.
        functions = lambda: run_semfeat(paths, encoder, seed=1), lambda: run_dff(grids, paths)
        return [*rows, compare(f"{len(paths)} images, cached features", "DFF", *functions, 3)]


def run(image_count=100):
    paths = sorted((data_folder() / "collections/fsa/images").glob("*.jpg"))[1::2][:image_count]
    rows = compare_classic(paths) if find_spec("skimage") else []
    return rows + (compare_learned(paths) if find_spec("timm") else [])
