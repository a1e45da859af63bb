"""The estimators keep scikit-learn's conventions.

No check is expected to fail. Two things do not apply:

- ``check_array_api_input`` skips itself: it is for GPU arrays, and needs SCIPY_ARRAY_API set.
- ``check_classifiers_train`` runs without its accuracy test (the ``poor_score`` tag): its blobs
  differ in their distance from the origin, which is lost when rows are read as p(z|d).
"""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from semfeat import PLSA, CPClassifier, LabelledKFold, SemanticFeature


@parametrize_with_checks([PLSA(3, n_init=1), SemanticFeature(3, n_init=1), CPClassifier()])
@pytest.mark.slow
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", [PLSA, SemanticFeature])
@pytest.mark.slow
def test_grid_search_over_pipeline_with_few_labels(generate_corpus, features):
    counts, p_z_given_d, _ = generate_corpus()
    truth = np.array(list("abcd"), dtype=object)[p_z_given_d.argmax(axis=1)]
    labels = np.where(np.arange(len(truth)) < 40, truth, None)
    pipeline = make_pipeline(features(n_init=1, random_state=0), CPClassifier())
    name = f"{pipeline.steps[0][0]}__n_components"
    search = GridSearchCV(pipeline, {name: [2, 4]}, cv=LabelledKFold(3))
    search.fit(counts, labels, groups=np.arange(len(labels)) // 2)
    assert search.best_params_ == {name: 4}
    assert search.score(counts[40:], truth[40:]) > 0.85


@pytest.mark.slow
def test_grid_search_without_labels_scores_by_completion(counts):
    search = GridSearchCV(PLSA(n_init=1, random_state=0), {"n_components": [2, 4, 16]}, cv=2)
    assert search.fit(counts).best_params_ == {"n_components": 4}
