"""The accuracy of ``ImageTopics`` against true masks, beside k-means and DFF on the same features.

python benchmarks/topic_maps.py [classic|learned|peers|stability ...] [msrc|aerial|pets|fsa ...]

Models are fitted to all of a set's images. The defaults were chosen on every second image in order
of path, starting with the first, so the other half is scored separately.
"""

import sys
from functools import partial
from itertools import combinations

import cv2
import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat._utils.parallel import map_images
from semfeat.features.picture import Picture
from semfeat.features.tiles import read_cells
from semfeat.files import data_folder

TOPIC_COUNTS = {"msrc": (21, 63), "aerial": (5, 15), "pets": (20,)}
CLASS_COUNTS = {"msrc": 21, "aerial": 5, "pets": 2}
SEEDS = range(3)
PEER_SAMPLE_SIZE = 30_000  # patches


def list_images(name):
    directory = "collections/fsa" if name == "fsa" else f"segmentation/{name}"
    return sorted((data_folder() / directory / "images").rglob("*.jpg"))


def count_pixels(predict_map, name, n_topics):
    """Return the pixels of each topic and class, of shape (n_images, n_topics, n_classes)."""

    def count_image(path):
        relative = path.relative_to(data_folder() / "segmentation" / name / "images")
        mask_path = data_folder() / "segmentation" / name / "masks" / relative.with_suffix(".png")
        pairs = predict_map(path).astype(np.int32) * 256 + np.asarray(Image.open(mask_path))
        return np.bincount(pairs.ravel(), minlength=256 * n_topics).reshape(n_topics, 256)

    return np.array([*map_images(count_image, list_images(name))])[..., : CLASS_COUNTS[name]]


def compute_mean_iou(table):
    """Pair topics with classes one to one if they are equally many, and else by majority."""
    n_topics, n_classes = table.shape
    is_square = n_topics == n_classes
    classes = linear_sum_assignment(table, maximize=True)[1] if is_square else table.argmax(axis=1)
    confusion = np.eye(n_classes)[classes].T @ table
    intersection = confusion.diagonal()
    return np.mean(intersection / (confusion.sum(axis=0) + confusion.sum(axis=1) - intersection))


def fit_image_topics(encoder, name, n_topics, seed):
    return sf.ImageTopics(n_topics, encoder, random_state=seed).fit(list_images(name)).predict_map


def fit_peer(method, name, n_topics, seed):
    """Cluster or factorise a sample of the network's patches, and upsample scores bilinearly."""
    network, paths = sf.LearnedPatches(side=None), list_images(name)

    def describe_patches(path):
        rgb, shape = read_cells(path, 448, None)
        grid = network.compute_outputs(Picture(rgb, None))[1].astype(np.float32)
        return (normalise_l2(grid) if method == "k-means" else grid.clip(0)), shape

    rng, quota = np.random.default_rng(seed), PEER_SAMPLE_SIZE // len(paths)
    grids = map_images(lambda path: describe_patches(path)[0], paths)
    sample = np.vstack(
        [rng.permutation(grid.reshape(-1, grid.shape[2]))[:quota].copy() for grid in grids]
    )
    if method == "k-means":
        model = KMeans(n_topics, random_state=seed).fit(sample)
    else:
        model = NMF(n_topics, init="random", tol=1e-2, random_state=seed).fit(sample)

    def predict_map(path):
        grid, shape = describe_patches(path)
        scores = model.transform(grid.reshape(-1, grid.shape[2])).reshape(*grid.shape[:2], -1)
        return cv2.resize(-scores if method == "k-means" else scores, shape[::-1]).argmax(axis=2)

    return predict_map


def print_accuracy(method, fit, name):
    for n_topics in TOPIC_COUNTS.get(name, ()):
        runs = [count_pixels(fit(method, name, n_topics, seed), name, n_topics) for seed in SEEDS]
        scores = [
            f"{part} {np.mean([compute_mean_iou(run[rows].sum(axis=0)) for run in runs]):.3f}"
            for part, rows in {
                "all": np.s_[:],
                "tuning": np.s_[::2],
                "held out": np.s_[1::2],
            }.items()
        ]
        print(f"{name}, {n_topics} topics, {method}:", *scores, sep="  ", flush=True)


def print_stability(name):
    """Correlate the images' shares of paired topics between seeds, at the default 20 topics."""
    models = [sf.ImageTopics(encoder="learned", random_state=seed) for seed in SEEDS]
    shares = [model.fit_transform(list_images(name)) for model in models]
    correlations, estimates = [], []
    for first, second in combinations(SEEDS, 2):
        matrix = np.corrcoef(shares[first].T, shares[second].T)[:20, 20:]
        correlations += list(matrix[linear_sum_assignment(matrix, maximize=True)])
        estimates += list(models[first].stabilities_)
    is_flagged, correlations = np.array(estimates) < 0.9, np.array(correlations)
    is_unstable = correlations < 0.9
    print(
        f"{name}: median correlation between seeds {np.median(correlations):.3f}.",
        f"Below 0.9: {is_unstable[is_flagged].sum()} of {is_flagged.sum()} topics with",
        f"stability < 0.9, and {is_unstable[~is_flagged].sum()} of {np.sum(~is_flagged)} others.",
        flush=True,
    )


def main(arguments=()):
    parts = {
        "classic": [partial(print_accuracy, "classic", fit_image_topics)],
        "learned": [partial(print_accuracy, "learned", fit_image_topics)],
        "peers": [partial(print_accuracy, method, fit_peer) for method in ("k-means", "DFF")],
        "stability": [print_stability],
    }
    for part in [word for word in arguments if word in parts] or parts:
        default_names = ["msrc", "fsa"] if part == "stability" else TOPIC_COUNTS
        for name in [word for word in arguments if word not in parts] or default_names:
            for function in parts[part]:
                function(name)


if __name__ == "__main__":
    main(sys.argv[1:])
