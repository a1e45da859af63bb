"""The classic and learned encoders on real collections, beside the usual recipe on DINOv2.

    python benchmarks/encoders.py [ROW ...]

It needs the extra "learned", and under SEMFEAT_DATA what recipes.py needs, with collections/fruit
and collections/weather. docs/recipes.md explains each row.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from recipes import SemfeatRecipe, measure_caltech20, measure_scene15
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat._utils.parallel import map_images
from semfeat.features.picture import Picture
from semfeat.files import data_folder
from semfeat.topics.scoring import matched_accuracy
from semfeat.topics.splits import is_labelled, keep_labels


class ClassTokenRecipe:
    """DINOv2's class token at 224 pixels, then logistic regression, k-means or cosines."""

    def __init__(self, images, seed):
        patches, self.seed = sf.LearnedPatches(), seed
        tokens = map_images(lambda image: patches.compute_outputs(Picture(image))[0], images)
        self.tokens = np.array([*tokens], np.float32)

    def cluster(self, k):
        return KMeans(k, n_init=10, random_state=self.seed).fit_predict(self.tokens)

    def classify(self, labels, train, test):
        train = train[is_labelled(labels[train])]
        model = LogisticRegression(max_iter=1000).fit(self.tokens[train], labels[train])
        return model.predict(self.tokens[test])

    def compute_similarities(self, train, test):
        return normalise_l2(self.tokens[test]) @ normalise_l2(self.tokens[train]).T


def measure_fruit(recipe_class, seed):
    images = sf.load_images(data_folder() / "collections/fruit")
    train, test = (np.flatnonzero(images.splits == side) for side in ("train", "test"))
    recipe, labels = recipe_class(images, seed), images.labels
    few_labels = keep_labels(np.where(images.splits == "train", labels, None), 1, seed)
    nearest = np.argsort(-recipe.compute_similarities(train, test), axis=1)[:, :5]
    return {
        "the given split": np.mean(recipe.classify(labels, train, test) == labels[test]),
        "one label a class": np.mean(recipe.classify(few_labels, train, test) == labels[test]),
        "28 clusters": matched_accuracy(
            labels[train], recipe_class(images[train], seed).cluster(28)
        ),
        "precision@5": np.mean(labels[train][nearest] == labels[test, None]),
    }


def measure_few_labels(source, label_count, recipe_class, seed):
    """Train on ``label_count`` labels a class and the unlabelled images, and score the latter."""
    images = sf.load_images(data_folder() / source)
    few_labels = keep_labels(images.labels, label_count, seed)
    unlabelled = np.flatnonzero(~is_labelled(few_labels))
    predicted = recipe_class(images, seed).classify(
        few_labels, np.arange(len(few_labels)), unlabelled
    )
    return {f"{label_count} a class": np.mean(predicted == images.labels[unlabelled])}


def measure_topics(recipe_class, seed):
    """Fit pLSA with a topic for each class, on the papers' words or on 450 learned ones."""
    if recipe_class is ClassTokenRecipe:
        return {}
    images, learned = sf.load_images("caltech4"), recipe_class.keywords["encoder"] == "learned"
    words = sf.VisualWords([sf.LearnedPatches()], 450) if learned else sf.VisualWords()
    counts = words.set_params(random_state=seed).fit_transform(images)
    topics = sf.PLSA(4, random_state=seed).fit_transform(counts).argmax(axis=1)
    return {"four topics": matched_accuracy(images.labels, topics)}


RECIPES = {"usual": ClassTokenRecipe} | {
    name: partial(SemfeatRecipe, encoder=name) for name in ("classic", "learned")
}
ROWS = {
    "fruit": measure_fruit,
    "weather": partial(measure_few_labels, "collections/weather", 5),
    "scene15": measure_scene15,
    "scene15-few": partial(measure_few_labels, "scene15", 1),
    "caltech20": measure_caltech20,
    "caltech4": measure_topics,
}


def run(rows=tuple(ROWS), seeds=range(3)):
    table = []
    for row in rows:
        runs = [
            pd.DataFrame(
                {name: ROWS[row](recipe_class, s) for name, recipe_class in RECIPES.items()}
            )
            for s in seeds
        ]
        means = sum(runs) / len(runs)
        table += [{"row": row, "figure": figure, **values} for figure, values in means.iterrows()]
    return table


if __name__ == "__main__":
    print(pd.DataFrame(run(sys.argv[1:] or ROWS)).round(3).to_string(index=False, na_rep=""))
