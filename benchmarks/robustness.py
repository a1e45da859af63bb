"""The classifier with unequal classes, foreign unlabelled images, few labels and many rows.

    python benchmarks/robustness.py

It uses the Caltech-20 categories that the defaults were not tuned on, under SEMFEAT_DATA, and
Gaussian classes. It encodes the images once, and passes the vectors as "precomputed".
"""

import time
import tracemalloc

import numpy as np
import pandas as pd
from recipes import CALTECH20, categories
from sklearn.linear_model import RidgeClassifier

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat.images.datasets import CALTECH4
from semfeat.topics.scoring import compute_class_recalls
from semfeat.topics.splits import turns

SEEDS = range(10)
CLASS_SHARES = {"even": [0.25] * 4, "uneven": [0.7, 0.2, 0.095, 0.005], "200": [0.005] * 200}


def fit_classifier(vectors, labels):
    return sf.ImageClassifier(encoder="precomputed").fit(vectors, labels)


def draw_classes(labels, seed):
    """Number four random categories 0 to 3 and all others 4, and rank the rows in each category."""
    rng = np.random.default_rng(seed)
    indices = pd.Index(rng.choice(CALTECH20[1::2], 4, replace=False)).get_indexer(labels)
    return np.where(indices < 0, 4, indices), turns(labels, rng.permutation(len(labels))), rng


def measure_mixed_class(vectors, labels, seed, mixed_size, class_size):
    classes, ranks, rng = draw_classes(labels, seed)
    mixed = rng.permutation(np.flatnonzero(classes == 4))[:mixed_size]
    train = np.union1d(np.flatnonzero((classes < 4) & (ranks < class_size)), mixed)
    test = np.setdiff1d(np.arange(len(labels)), train)
    centred = normalise_l2(vectors - vectors[train].mean(axis=0))
    ridge = RidgeClassifier(class_weight="balanced").fit(centred[train], classes[train])
    predictions = {
        "ours": fit_classifier(vectors[train], classes[train]).predict(vectors[test]),
        "ridge": ridge.predict(centred[test]),
    }
    shares = np.bincount(classes[train]) / len(train)
    return {
        f"{name} {metric}": compute_class_recalls(classes[test], predicted) @ weights
        for metric, weights in (("accuracy", shares), ("balanced", [0.2] * 5))
        for name, predicted in predictions.items()
    }


def predict_held_out(vectors, labels, seed, label_count, unlabelled):
    """Return the top probability and its correctness, for held-out images of four classes."""
    classes, ranks, rng = draw_classes(labels, seed)
    labelled, test = (classes < 4) & (ranks < label_count), (classes < 4) & (ranks >= 45)
    extra = {
        "same classes": ~test & (classes < 4),
        "foreign": (classes == 4) & (ranks < 15),
        "one class": ~test & (classes == 0),
    }.get(unlabelled, False)
    rows = np.flatnonzero(labelled | extra)
    if unlabelled == "none, random labels":
        classes[labelled], classes[test] = (rng.permutation(classes[m]) for m in (labelled, test))
    model = fit_classifier(vectors[rows], np.where(labelled, classes, None)[rows])
    probabilities = model.predict_proba(vectors[test])
    correct = probabilities.argmax(axis=1) == classes[test]
    return pd.DataFrame({"confidence": probabilities.max(axis=1), "accuracy": correct})


def measure_calibration(table):
    """Return the accuracy, the mean confidence and the expected calibration error over ten bins."""
    errors = (table["confidence"] - table["accuracy"]).groupby(table["confidence"] // 0.1).sum()
    return {**table.mean(), "error": errors.abs().sum() / len(table)}


def measure_gaussian_classes(shares, row_count, seed):
    """Return the balanced accuracies on classes with centres N(0, 0.13²) and unit noise."""
    rng, classes = np.random.default_rng(seed), np.arange(len(shares))
    centres = rng.normal(0, 0.13, (len(shares), 384))
    train = classes.repeat(np.ceil(np.multiply(shares, row_count)).astype(int))
    test = classes.repeat(8000 // len(shares))
    X, X_test = (rng.normal(centres[labels]) for labels in (train, test))
    return {
        "ours balanced": fit_classifier(X, train).score(X_test, test),
        "ridge balanced": RidgeClassifier(class_weight="balanced")
        .fit(X, train)
        .score(X_test, test),
    }


def measure_cost(class_count, class_size):
    rng, classes = np.random.default_rng(0), np.arange(class_count).repeat(class_size + 1)
    vectors = rng.normal(rng.normal(size=(class_count, 512))[classes], 1.5).astype(np.float32)
    is_test = np.arange(len(classes)) % (class_size + 1) == 0
    X, y = vectors[~is_test], classes[~is_test]
    tracemalloc.start()
    start, model = time.perf_counter(), fit_classifier(X, y)
    cost = {"seconds": time.perf_counter() - start, "GB": tracemalloc.get_traced_memory()[1] / 1e9}
    tracemalloc.stop()
    return cost | {"accuracy": model.score(vectors[is_test], classes[is_test])}


def run():
    images = categories([*CALTECH20, *CALTECH4[:2]])
    images = images[turns(images.labels) < 100]
    vectors, labels, results = sf.ImageEncoder().fit_transform(images), images.labels, {}
    for sizes in (20, 20), (200, 20), (1000, 10):
        runs = [measure_mixed_class(vectors, labels, seed, *sizes) for seed in SEEDS[:5]]
        results["{} others, 4 × {}".format(*sizes)] = pd.DataFrame(runs).mean()
    sources = ["none", "same classes", "foreign", "one class", "none, random labels"]
    for count, source_count in (1, 4), (2, 5), (5, 3), (20, 2):
        for source in sources[:source_count]:
            runs = [predict_held_out(vectors, labels, seed, count, source) for seed in SEEDS]
            table = pd.concat(runs, ignore_index=True)
            results[f"{count} labels; unlabelled: {source}"] = measure_calibration(table)
    for name, shares in CLASS_SHARES.items():
        for count in 1500, 6000, 20_000:
            runs = [measure_gaussian_classes(shares, count, seed) for seed in SEEDS[:3]]
            results[f"{count} rows, {name} classes"] = pd.DataFrame(runs).mean()
    for sizes in (1000, 5), (2000, 5), (20, 5000):
        results["{} classes of {}".format(*sizes)] = measure_cost(*sizes)
    return [{"case": case, **values} for case, values in results.items()]


if __name__ == "__main__":
    print(pd.DataFrame(run()).round(3).to_string(index=False, na_rep=""))
