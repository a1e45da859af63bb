"""The faithfulness, localisation and cost of explanations, on held-out images.

Needs the extra "learned", and collections/fruit and segmentation/pets under SEMFEAT_DATA.
"""

import time

import cv2
import numpy as np
import pandas as pd
from measuring import use_empty_cache
from PIL import Image
from scipy import special

import semfeat as sf
from semfeat.features.picture import Picture
from semfeat.files import data_folder
from semfeat.topics.splits import turns

TRAIN_IMAGES_PER_CLASS = 10
BLUR_SIGMA = 0.025  # as a fraction of the image's longer side
MARK_SIDE = 0.2  # as a fraction of its shorter side


def load_split(name, test_count):
    """Return each class's first images for training, and about ``test_count`` of the last."""
    paths = ["segmentation/pets/images"] * 2
    if name == "fruit":
        paths = ["collections/fruit/train", "collections/fruit/test"]
    train, test = (sf.load_images(data_folder() / path) for path in paths)
    order = np.argsort(-turns(test.labels), kind="stable")
    return train[turns(train.labels) < TRAIN_IMAGES_PER_CLASS], test[order[:test_count]]


def blur_top_fifth(rgb, values):
    """Blur the fifth of the pixels that have the highest ``values``."""
    blurred = cv2.GaussianBlur(rgb, (0, 0), BLUR_SIGMA * max(rgb.shape))
    return np.where((values >= np.quantile(values, 0.8))[..., None], blurred, rgb)


def measure_drops(classifier, path, rng):
    """Return the fall in the predicted class's log-odds when each kind of fifth is blurred."""
    rgb = Picture(path, None).rgb
    label, evidence, *_ = sf.explain_prediction(classifier, rgb)
    rows, columns = (np.abs(np.linspace(-1, 1, length)) for length in evidence.shape)
    maps = {
        "evidence": evidence,
        "random": np.roll(evidence, rng.integers(evidence.shape), (0, 1)),  # equally smooth
        "central": -np.maximum.outer(rows, columns),
    }
    images = [rgb, *(blur_top_fifth(rgb, values) for values in maps.values())]
    log_odds = special.logit(classifier.predict_proba(images)[:, classifier.classes_ == label])
    drops = dict(zip(maps, (log_odds[0] - log_odds[1:]).ravel(), strict=True))
    if "pets" in path.parts:  # the mask's uncertain outline counts as the animal
        mask_path = path.parents[2] / "masks" / path.parent.name / f"{path.stem}.png"
        drops["on_animal"] = np.asarray(Image.open(mask_path)).flat[evidence.argmax()] != 0
    return drops


def measure_cost(classifier, paths):
    """Return the CPU time of an uncached explanation, relative to an uncached prediction."""
    times = []
    for function in (
        lambda path: classifier.predict([path]),
        lambda path: sf.explain_prediction(classifier, path),
    ):
        with use_empty_cache():
            start_time = time.process_time()
            list(map(function, paths))
            times.append(time.process_time() - start_time)
    return times[1] / times[0]


def plant_mark(path):
    """Return the image with a red square in its top left corner, and the square's mask."""
    rgb = Picture(path, None).rgb
    side, mask = int(MARK_SIDE * min(rgb.shape[:2])), np.zeros(rgb.shape[:2], bool)
    mask[:side, :side] = True
    return np.where(mask[..., None], np.uint8([255, 0, 0]), rgb), mask


def measure_mark(encoder, train, test):
    """Mark one of two random classes, and return the share of peaks that lie on the mark."""
    labels = np.random.default_rng(0).permutation(len(train)) % 2
    images = [plant_mark(p)[0] if label else p for p, label in zip(train, labels, strict=True)]
    classifier = sf.ImageClassifier(encoder=encoder).fit(images, labels)
    hits = [
        mask.flat[sf.explain_prediction(classifier, rgb, 1).evidence.argmax()]
        for rgb, mask in map(plant_mark, test)
    ]
    return np.mean(hits)


def run(encoders=("classic", "learned"), test_count=39):
    rows = []
    for encoder in encoders:
        for name in "fruit", "pets":
            (train, test), rng = load_split(name, test_count), np.random.default_rng(0)
            classifier = sf.ImageClassifier(encoder=encoder).fit(train, train.labels)
            drops = pd.DataFrame([measure_drops(classifier, path, rng) for path in test]).mean()
            row = {"set": name, "encoder": encoder, **drops}
            row["cost"] = measure_cost(classifier, test[:5])
            if name == "pets":
                row["on_mark"] = measure_mark(encoder, train, test)
            rows.append(row)
    return rows


if __name__ == "__main__":
    print(pd.DataFrame(run()).round(2).to_string(index=False))
