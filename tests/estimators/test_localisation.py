import cv2
import numpy as np
import pytest

import semfeat as sf
from semfeat.estimators.localisation import locate_class, locate_topic
from semfeat.images.datasets import sample_truth

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    images, words, plsa = sf.load_images("sample"), sf.VisualWords(), sf.PLSA(4, random_state=0)
    topics = plsa.fit_transform(words.fit_transform(images))
    return words, plsa, sf.CPClassifier().fit(topics, images.labels)


def compute_iou(a, b):
    intersection = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return intersection / (
        np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - intersection
    )


def test_boxes_match_pasted_objects(model):
    images = sf.load_images("sample")[::8]
    truth = sample_truth(images)[["x0", "y0", "x1", "y1"]].to_numpy()
    boxes = [locate_class(p, *model, c).box for p, c in zip(images, images.labels, strict=True)]
    assert np.mean([compute_iou(a, b) for a, b in zip(boxes, truth, strict=True)]) > 0.6


def test_boxes_are_in_original_coordinates(model):
    images, (words, plsa, cp) = sf.load_images("sample"), model
    pair = np.hstack([sf.read_image(images[83]), sf.read_image(images[124])])
    pair = cv2.resize(pair, None, fx=3, fy=3)
    cat = locate_class(pair, words, plsa, cp, "cat")
    cup = locate_topic(pair, words, plsa, cp.p_c_given_z_[:, 3].argmax())
    assert cat.box[2] <= 720 <= cup.box[0] and cup.box[2] <= 1440
    assert cat.extent == (0, 1440, 540, 0) and cat.heat.shape == (36, 96) and cat.heat.max() == 1
    shares = [locate_topic(pair, words, plsa, topic).share for topic in range(4)]
    assert sum(shares) == pytest.approx(1)


def test_flat_image_has_no_box(model):
    location = locate_class(np.zeros((50, 50), np.uint8), *model, "cat")
    assert location.box is None and location.share == 0 and not location.heat.any()


def test_unknown_class_or_topic_is_refused(model):
    image = sf.load_images("sample")[0]
    with pytest.raises(ValueError, match="'dog' is not a class"):
        locate_class(image, *model, "dog")
    with pytest.raises(ValueError, match="topic"):
        locate_topic(image, *model[:2], 4)
