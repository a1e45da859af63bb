from dataclasses import replace

import numpy as np
import pytest

from semfeat.tasks import experiments as ex


@pytest.mark.slow
def test_only_selection_on_test_images_is_biased(make_draw):
    draws = [make_draw(seed, noise=1) for seed in range(6)]
    scores = ex.held_out_choice(draws, [0, 0.1, 0.2, 0.3], [3, 5]).scores
    means = scores.mean()
    assert means["chosen on test"] > means["mean setting"] + 0.06
    assert abs(means["chosen on training"] - means["mean setting"]) < 0.06
    assert (scores["chosen on test"] >= scores["chosen on training"]).all()


def test_uninformative_setting_is_not_selected(make_draw):
    scores = ex.held_out_choice([make_draw(0)], [0.05], [1, 3]).scores.loc[0]
    assert scores[["words", "chosen on training"]].tolist() == [1, 1]
    assert scores["mean setting"] < 0.7


def test_equal_square_removes_size_signal(make_draw):
    draw = make_draw(0)
    shapes = {"a": (30, 60), "b": (60, 30), "c": (700, 900)}
    blank = [np.zeros(shapes[label], np.uint8) for label in draw.labels]
    squares = [ex.equal_square(image, 20) for image in blank]
    rates = ex.size_alone([replace(draw, images=blank), replace(draw, images=squares)]).scores
    np.testing.assert_allclose(rates["size alone"], [1, 1 / 3])


def test_equal_square_crops_centre_without_distortion():
    image = np.zeros((40, 120), np.uint8)
    image[:, 36:84] = 200
    for oriented in (image, image.T):
        np.testing.assert_array_equal(ex.equal_square(oriented, 20), np.full((20, 20), 200))
