"""Measure whether a report finds foreign images and flipped labels, in collections/weather.

``unusual`` was tuned on the even half of the weather, so the odd half is used here. It needs the
extra "learned", and the other collections under SEMFEAT_DATA.
"""

import numpy as np
import pandas as pd

import semfeat as sf
from semfeat.estimators.screening import screen_images
from semfeat.files import data_folder
from semfeat.reports.held_out import fit_estimators, plan_folds

FOREIGN_COLLECTIONS = [
    "collections/xrays",
    "collections/fruit/test",
    "scene15",
    "caltech101/101_ObjectCategories",
]


def predict_rows(paths, labels, encoder):
    screening = screen_images(sf.ImageSet(paths, labels))
    return fit_estimators(screening, sf.ImageEncoder(encoder), plan_folds(screening, 3), None)[2]


def run():
    weather, rng = sf.load_images(data_folder() / "collections/weather"), np.random.default_rng(14)
    classes, half, table = np.unique(weather.labels), weather[1::2], []
    outliers = {
        name: [*rng.choice(sf.load_images(data_folder() / name).paths, 6, False)]
        for name in FOREIGN_COLLECTIONS
    }
    outliers["a mixture"] = [*rng.choice(sum(outliers.values(), []), 6, False)]
    flipped, labels = rng.choice(len(weather), 20, False), weather.labels.copy()
    labels[flipped] = [rng.choice(classes[classes != label]) for label in labels[flipped]]
    for encoder in "classic", "learned":
        for name, paths in outliers.items():
            label_sets = {"labelled": [*half.labels, *rng.choice(classes, 6)], "unlabelled": None}
            top_rows = {
                kind: predict_rows(half.paths + paths, case_labels, encoder)["unusual"].nlargest(10)
                for kind, case_labels in label_sets.items()
            }
            hit_counts = {kind: top.index.isin(paths).sum() for kind, top in top_rows.items()}
            table.append({"encoder": encoder, "case": f"6 of {name}, in the top 10", **hit_counts})
        top = predict_rows(weather, labels, encoder)["label_probability"].nsmallest(25)
        hit_count = top.index.isin(weather[flipped].paths).sum()
        table.append(
            {"encoder": encoder, "case": "20 flipped, in the top 25", "labelled": hit_count}
        )
    return table


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, na_rep=""))
