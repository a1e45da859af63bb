import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import semfeat as sf
from semfeat.display.style import encode_figure
from semfeat.display.tour import plot_pipeline
from tests.controls import move_controls


@pytest.fixture(scope="module")
def fitted_models():
    images = sf.load_images("sample")[::14]
    words = sf.VisualWords(n_words=[20, 10], n_jobs=1)
    return images, words, sf.PLSA(4, random_state=0).fit(words.fit_transform(images))


def get_bar_widths(figure):
    ax = figure.axes[3]
    names = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(names, [bar.get_width() for bar in ax.patches], strict=True))


@pytest.mark.parametrize("classifier_class", [sf.CPClassifier, LogisticRegression])
def test_last_panel_shows_class_probabilities(fitted_models, classifier_class):
    images, words, plsa = fitted_models
    classifier = classifier_class().fit(plsa.p_z_given_d_, images.labels)
    (expected,) = classifier.predict_proba(plsa.transform(words.transform(images[3:4])))
    widths = get_bar_widths(plot_pipeline(images[3], words, plsa, classifier))
    assert widths == pytest.approx(dict(zip(classifier.classes_, expected, strict=True)))


def test_last_panel_shows_topics_without_classifier(fitted_models):
    images, words, plsa = fitted_models
    (shares,) = plsa.transform(words.transform(images[:1]))
    widths = get_bar_widths(plot_pipeline(images[0], words, plsa))
    assert widths[f"topic {shares.argmax()}"] == pytest.approx(shares.max())


@pytest.mark.slow
def test_slider_handles_large_and_flat_images(fitted_models):
    images, words, plsa = fitted_models
    assert move_controls(sf.explore_image(images, words, plsa)) == {"image"}
    large = np.kron(sf.read_image(images[0]), np.ones((5, 5), np.uint8))
    widget = sf.explore_image([large, np.zeros((30, 40), np.uint8)], words, plsa)
    assert move_controls(widget) == {"image"}


def test_names_are_escaped(fitted_models):
    images, words, plsa = fitted_models
    classifier = sf.CPClassifier().fit(plsa.p_z_given_d_, [r"$\nope$", "猫"] * 6)
    figure = plot_pipeline(images[0], words, plsa, classifier, title=r"$\nope$.jpg")
    assert encode_figure(figure)[1]  # mathtext would raise
    assert "猫" in get_bar_widths(figure)


def test_empty_collection_raises(fitted_models):
    with pytest.raises(ValueError, match="no images"):
        sf.explore_image([], *fitted_models[1:])
