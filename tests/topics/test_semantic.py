import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from semfeat import SemanticFeature


def compute_reference_feature(counts, p_z_given_w, h):
    """Chiang, Wu and Lee's eq. 7 to 11, token by token."""
    feature = np.zeros((len(counts), p_z_given_w.shape[1]))
    for d, row in enumerate(counts):
        for w in np.repeat(np.arange(len(row)), row):
            *_, second, best = np.argsort(p_z_given_w[w])
            if p_z_given_w[w, best] - p_z_given_w[w, second] >= h:
                feature[d, best] += p_z_given_w[w, best]
    return feature


def test_threshold_change_matches_reference_without_refit(counts):
    semantic = SemanticFeature(6, random_state=0).fit(counts)
    p_z_given_w = semantic.plsa_.p_z_given_w_
    features = [semantic.set_params(threshold=h).transform(counts[:9]) for h in (0, 0.3, 0.7)]
    for h, feature in zip((0, 0.3, 0.7), features, strict=True):
        assert_allclose(feature, compute_reference_feature(counts[:9], p_z_given_w, h))
    assert features[0].sum() > features[1].sum() > features[2].sum()


def test_ambiguous_and_unseen_words_are_filtered():
    counts = [[30, 0, 10, 0], [0, 30, 10, 0]]
    semantic = SemanticFeature(2, threshold=0.5, random_state=0).fit(counts)
    assert semantic.kept_.tolist() == [True, True, False, False]
    assert semantic.words_filtered_ == pytest.approx(1 / 3)
    assert semantic.tokens_filtered_ == pytest.approx(1 / 4)
    assert not semantic.set_params(threshold=0).transform([[0, 0, 0, 5]]).any()


def test_l1_rows_sum_to_one_unless_empty(counts):
    feature = SemanticFeature(4, norm="l1").fit_transform(np.pad(counts, [(0, 1), (0, 0)]))
    assert_allclose(feature.sum(axis=1), [1] * len(counts) + [0])


def test_single_topic_feature_equals_token_count(counts):
    assert_array_equal(SemanticFeature(1).fit_transform(counts).ravel(), counts.sum(axis=1))


@pytest.mark.parametrize("parameters", [{"threshold": 5}, {"norm": "l2"}])
def test_invalid_parameter_is_named_in_error(counts, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SemanticFeature(**parameters).fit(counts)
