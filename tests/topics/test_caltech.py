"""The papers' three results on their own four categories, with default settings."""

import numpy as np
import pytest
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.topics.scoring import matched_accuracy


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_published_methods_reach_expected_accuracy_on_caltech4(real_data):
    real_data("caltech101")
    images = sf.load_images("caltech4")
    counts, labels = sf.VisualWords(n_words=[300, 150]).fit_transform(images), images.labels

    topics = sf.PLSA(4, random_state=0).fit_transform(counts).argmax(axis=1)
    assert matched_accuracy(labels, topics) >= 0.85

    features = sf.SemanticFeature(random_state=0).fit_transform(counts)
    predicted = KNeighborsClassifier(9).fit(features, labels).predict(None)
    assert np.mean(predicted == labels) >= 0.93

    train, test = train_test_split(np.arange(800), train_size=200, stratify=labels, random_state=0)
    cp = make_pipeline(sf.PLSA(10, random_state=0), sf.CPClassifier())
    assert cp.fit(counts[train], labels[train]).score(counts[test], labels[test]) >= 0.94
