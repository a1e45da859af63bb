"""Measure the recipes on real images, beside the usual OpenCV SIFT + k-means recipe.

    python benchmarks/recipes.py [ROW ...] [--seeds N] [--no-baseline]

SEMFEAT_DATA must hold caltech101/101_ObjectCategories, caltech101/boxes/Faces.csv and scene15.
docs/recipes.md explains each row.
"""

import argparse
import tempfile
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from pipeline import count_opencv_words
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import semfeat as sf
from semfeat.estimators.localisation import locate_class
from semfeat.estimators.search import compare_searches
from semfeat.files import data_folder
from semfeat.images.datasets import fetch_caltech101, load_caltech4
from semfeat.topics.em import normalise
from semfeat.topics.scoring import matched_accuracy

# Fixed by name, so that the rows mean the same when all 101 categories are present.
# The defaults were tuned on every other one, from the first.
CALTECH20 = [
    *("bonsai", "brain", "buddha", "butterfly", "chandelier", "crab", "electric_guitar"),
    *("ewer", "hawksbill", "helicopter", "ibis", "kangaroo", "laptop", "llama", "minaret"),
    *("revolver", "scorpion", "starfish", "trilobite", "umbrella"),
]


class SemfeatRecipe:
    """The clustering, classification and search of one collection, with semfeat's estimators."""

    def __init__(self, images, seed, encoder="classic"):
        self.images, self.parameters = images, {"random_state": seed, "encoder": encoder}

    def cluster(self, k):
        return sf.ImageClustering(k, **self.parameters).fit_predict(self.images)

    def classify(self, labels, train, test):
        model = sf.ImageClassifier(**self.parameters).fit(self.images[train], labels[train])
        return model.predict(self.images[test])

    def compute_similarities(self, train, test):
        search = sf.ImageSearch(**self.parameters).fit(self.images[train])
        return search.describe(self.images[test]) @ search.index_.T


class BaselineRecipe:
    """OpenCV's SIFT, 450 k-means words, standardised histograms, then k-means or an RBF SVM."""

    def __init__(self, images, seed):
        counts = count_opencv_words(images, 450, seed)
        self.histograms, self.seed = StandardScaler().fit_transform(normalise(counts)), seed

    def cluster(self, k):
        return KMeans(k, n_init=10, random_state=self.seed).fit_predict(self.histograms)

    def classify(self, labels, train, test):
        train = train[pd.notna(labels[train])]
        svm = SVC(C=10).fit(self.histograms[train], labels[train])
        return svm.predict(self.histograms[test])


@contextmanager
def crop_to_squares(images):
    """Yield copies of the images, cropped to the central square and resized to 200 × 200."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{index}.png" for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            ImageOps.fit(Image.fromarray(sf.read_image(image, colour=True)), (200, 200)).save(path)
        yield sf.ImageSet(paths, images.labels)


def categories(names):
    paths = [path for name in names for path in sorted((fetch_caltech101() / name).glob("*.jpg"))]
    return sf.ImageSet(paths, [path.parent.name for path in paths])


def split_per_class(labels, count, seed):
    """Draw ``count`` rows of each class, and return them and the other rows."""
    selected = pd.Series(labels).groupby(labels).sample(count, random_state=seed).index.to_numpy()
    return selected, np.setdiff1d(np.arange(len(labels)), selected)


def measure_caltech4(recipe_class, seed, prepare=nullcontext):
    with prepare(load_caltech4(seed)) as images:
        labels, recipe = images.labels, recipe_class(images, seed)
        few_labels, unlabelled = labels.copy(), split_per_class(labels, 1, seed)[1]
        few_labels[unlabelled] = None
        predicted = recipe.classify(few_labels, np.arange(len(labels)), unlabelled)
        train, test = split_per_class(labels, 50, seed)
        return {
            "no labels": matched_accuracy(labels, recipe.cluster(4)),
            "one label a class": np.mean(predicted == labels[unlabelled]),
            "50 labels a class": np.mean(recipe.classify(labels, train, test) == labels[test]),
        }


def measure_caltech20(recipe_class, seed):
    images = categories(CALTECH20)
    train, test = split_per_class(images.labels, 30, seed)
    correct = recipe_class(images, seed).classify(images.labels, train, test) == images.labels[test]
    by_class = pd.Series(correct).groupby(images.labels[test]).mean()
    return {"30 labels a class": by_class.mean(), "untuned half": by_class[CALTECH20[1::2]].mean()}


def measure_scene15(recipe_class, seed):
    images = sf.load_images(data_folder() / "scene15")
    recipe, labels = recipe_class(images, seed), images.labels
    folds = sf.LabelledKFold(5, random_state=seed).split(images, labels)
    correct = [recipe.classify(labels, train, test) == labels[test] for train, test in folds]
    return {"5-fold": np.concatenate(correct).mean()}


def measure_six_categories(recipe_class, seed):
    images = categories(np.random.default_rng(seed).choice(CALTECH20, 6, replace=False))
    return {"no labels": matched_accuracy(images.labels, recipe_class(images, seed).cluster(6))}


def measure_search(seed, prepare=nullcontext):
    with prepare(load_caltech4(seed)) as images:
        counts = sf.ImageSearch(random_state=seed).make_default_words().fit_transform(images)
        default = sf.ImageSearch(random_state=seed).fit(images).evaluate(images.labels)
    scores = compare_searches(counts, images.labels, random_state=seed)
    return pd.concat([scores, pd.DataFrame(default, ["classic"])]).stack()


def compute_iou(a, b):
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    intersection = sides.clip(0).prod(axis=-1)
    return intersection / (
        sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (a, b)) - intersection
    )


def crop_around_box(grey, box, rng, off_centre):
    """Keep the box and a random part of each margin. Off centre, one margin is mostly removed."""
    size = np.tile(grey.shape[::-1], 2)
    box, margin_shares = box.clip(0, size), rng.random(4)
    if off_centre:
        margin_shares[[0, 2]] = rng.permutation([1, margin_shares[0] / 4])
    x0, y0, x1, y1 = (box + margin_shares * (size * [0, 0, 1, 1] - box)).astype(int)
    return grey[y0:y1, x0:x1], box - [x0, y0, x0, y0]


def measure_boxes(seed):
    images, rng, scores = load_caltech4(seed), np.random.default_rng(seed), {}
    words, plsa = sf.VisualWords(random_state=seed), sf.PLSA(10, random_state=seed)
    cp = sf.CPClassifier().fit(plsa.fit_transform(words.fit_transform(images)), images.labels)
    truth = pd.read_csv(data_folder() / "caltech101/boxes/Faces.csv", index_col="file")
    held_out = sorted(set(categories(["Faces"])) - set(images))
    for name, off_centre in {"off centre": True, "any crop": False}.items():
        predicted, true_boxes = [], []
        for path in held_out:
            grey, box = crop_around_box(
                sf.read_image(path), truth.loc[path.name].to_numpy(), rng, off_centre
            )
            size = np.tile(grey.shape[::-1], 2)
            predicted.append(
                (locate_class(grey, words, plsa, cp, "Faces").box or (0, 0, 0, 0)) / size
            )
            true_boxes.append(box / size)
        scores[name] = compute_iou(np.array(predicted), np.array(true_boxes)).mean()
        scores[f"{name}, best constant box"] = fit_constant_box(np.array(true_boxes))
    return scores


def fit_constant_box(true_boxes):
    """Return the highest mean IoU of one box, given in shares of the width and height."""

    def compute_loss(box):
        return -compute_iou(box, true_boxes).mean()

    return -min(
        minimize(compute_loss, start, method="Nelder-Mead").fun for start in true_boxes[:20]
    )


COMPARED_ROWS = {
    "caltech4": measure_caltech4,
    "squares": partial(measure_caltech4, prepare=crop_to_squares),
    "caltech20": measure_caltech20,
    "scene15": measure_scene15,
    "six": measure_six_categories,
}
UNCOMPARED_ROWS = {
    "search": measure_search,
    "search-squares": partial(measure_search, prepare=crop_to_squares),
    "boxes": measure_boxes,
}


def run(rows=(*COMPARED_ROWS, *UNCOMPARED_ROWS), n_seeds=None, baseline=True):
    tables = {}
    for row in rows:
        seeds = range(n_seeds or (10 if row == "six" else 3))
        measure = UNCOMPARED_ROWS.get(row) or partial(COMPARED_ROWS[row], SemfeatRecipe)
        tables[row] = pd.DataFrame(map(measure, seeds)).agg(["mean", "min", "max"]).T
        if row in COMPARED_ROWS and baseline:
            tables[row]["usual"] = pd.DataFrame(
                COMPARED_ROWS[row](BaselineRecipe, s) for s in seeds
            ).mean()
    return [
        {"row": row, "figure": figure, **values}
        for row, table in tables.items()
        for figure, values in table.iterrows()
    ]


if __name__ == "__main__":
    names = [*COMPARED_ROWS, *UNCOMPARED_ROWS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--seeds", dest="n_seeds", type=int, help="use seeds 0 to N - 1")
    parser.add_argument("--no-baseline", dest="baseline", action="store_false")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(pd.DataFrame(run(**vars(options))).round(3).to_string(index=False, na_rep=""))
