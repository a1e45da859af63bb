"""What the lessons rely on in the embedded sets. The margins allow for other CPUs' rounding."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.images.copies import copy_groups
from semfeat.images.datasets import sample_truth


def compute_purity(truth, clusters):
    """Return the share of images that agree with the majority of their cluster."""
    return contingency_matrix(truth, clusters).max(axis=0).sum() / len(truth)


def assign_four_topics(images, seed):
    counts = sf.VisualWords(random_state=seed).fit_transform(images)
    return sf.PLSA(4, random_state=seed).fit_transform(counts).argmax(axis=1)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_plsa_with_cp_classifies_the_sample(seed):
    images = sf.load_images("sample")
    model = make_pipeline(
        sf.VisualWords(random_state=seed), sf.PLSA(10, random_state=seed), sf.CPClassifier()
    )
    folds = sf.LabelledKFold(3, random_state=seed)
    assert cross_val_score(model, images, images.labels, cv=folds).mean() >= 0.90


@pytest.mark.slow
def test_four_topics_cluster_the_sample_by_object():
    images = sf.load_images("sample")
    assert compute_purity(images.labels, assign_four_topics(images, seed=0)) >= 0.85


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_four_topics_cluster_clutter_by_background(seed):
    images = sf.load_images("clutter")
    topics = assign_four_topics(images, seed)
    assert compute_purity(sample_truth(images).background, topics) >= 0.90
    assert compute_purity(images.labels, topics) <= 0.50


@pytest.mark.slow
def test_real_photographs_are_balanced_distinct_and_small():
    caltech, fruit = sf.load_images("caltech-mini"), sf.load_images("fruit-mini")
    assert Counter(caltech.labels) == dict.fromkeys(
        ["airplanes", "bonsai", "Leopards", "Motorbikes"], 60
    )
    assert len(set(copy_groups(caltech))) == len(caltech)
    split_sizes = Counter(zip(fruit.labels, fruit.splits, strict=True))
    assert len(split_sizes) == 10 and set(split_sizes.values()) == {20}
    assert sum(path.stat().st_size for path in [*caltech, *fruit]) < 12e6


def test_fsa_mini_is_small_and_has_grouped_overlapping_photographers():
    images = sf.load_images("fsa-mini")
    table = images.to_frame()
    assert len(images) == 150 and table["label"].isna().all()
    assert sum(path.stat().st_size for path in images[0].parent.iterdir()) < 4e6
    assert images.groups.tolist() == table["shoot"].tolist()
    assert table.groupby("shoot")[["photographer", "place", "date"]].nunique().eq(1).all(axis=None)
    assert table.groupby("photographer")["shoot"].nunique().min() >= 6
    assert table.groupby("photographer")["year"].nunique().min() >= 2
    assert not table["caption"].str.contains(r"&\S+;").any()
    shares = np.full((len(images), 2), 0.5)
    assert sf.estimate_prevalence(shares, images, "photographer", "year")["low"].notna().all()
