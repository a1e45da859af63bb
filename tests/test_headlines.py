"""The accuracy that the default settings must keep on the papers' four Caltech categories."""

import pytest

from semfeat.tasks import experiments as ex


@pytest.fixture(scope="module")
def draws(real_data):
    real_data("caltech101")
    return ex.make_draws("caltech4", n_seeds=3)


@pytest.mark.slow
def test_four_topics_match_four_categories(draws):
    assert ex.group_images(draws).scores["words"].mean() >= 0.85


@pytest.mark.slow
def test_knn_on_semantic_feature_reaches_target_accuracy(draws):
    assert ex.leave_one_out(draws, ks=[9]).scores["semantic", 9].mean() >= 0.93


@pytest.mark.slow
def test_cp_reaches_target_held_out_accuracy(draws):
    assert ex.compare_methods(draws, names=["pLSA+CP"]).scores["pLSA+CP"].mean() >= 0.94
