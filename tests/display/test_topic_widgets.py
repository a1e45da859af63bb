"""The widgets and figures of lessons 04 to 06, on small fitted models."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.base import clone

import semfeat as sf
from semfeat.course.topic_figures import plot_topic_classes
from semfeat.display import explorer, few_labels
from semfeat.display.palette import topic_colour
from semfeat.display.style import encode_figure
from semfeat.topics.scoring import knn_accuracy
from semfeat.topics.splits import keep_labels
from tests.controls import move_controls

CLASS_NAMES = [r"$\nonsense$", "<b>猫</b>", "_cat", "=cup"]


@pytest.fixture(scope="module")
def images():
    return sf.ImageSet(sf.load_images("sample")[::10], np.repeat(CLASS_NAMES, 4).tolist())


@pytest.fixture(scope="module")
def vocabulary(images):
    return sf.VisualWords(n_words=[30, 10]).fit(images)


@pytest.fixture(scope="module")
def counts(images, vocabulary):
    return vocabulary.transform(images)


@pytest.fixture(scope="module")
def plsa(counts):
    return sf.PLSA(4, n_init=1, random_state=0).fit(counts)


@pytest.fixture(scope="module")
def feature(counts):
    return sf.SemanticFeature(5, 0.1, n_init=1, random_state=0).fit(counts)


def count_ellipses(ax):
    return len(ax.collections[0].get_paths())


@pytest.mark.slow
def test_topic_controls_redraw(images, vocabulary, plsa):
    widget = sf.explore_topics(images, vocabulary, plsa)
    assert move_controls(widget) == {"topic", "word", "image"}


@pytest.mark.slow
def test_selected_word_ranks_images_by_tokens(images, vocabulary, counts, plsa):
    summary = explorer.TopicSummary(images, vocabulary, plsa)
    word = plsa.components_[1].argmax()
    shares = [plsa.p_z_given_wd(row, [word])[0, 1] for row in plsa.transform(counts)]
    tokens = counts.toarray()[:, word]
    np.testing.assert_allclose(summary._count_tokens(1, word), tokens * shares)
    patches, overlay, _ = explorer.plot_topic(summary, topic=1, word=1).axes
    assert patches.get_yticklabels()[0].get_text().startswith(f"word {word}:")
    assert count_ellipses(overlay) == tokens[np.argmax(tokens * shares)]


@pytest.mark.slow
def test_topics_accept_arrays_flat_image_pyramid_and_one_topic(images):
    arrays = [sf.read_image(images[0]), np.zeros((20, 90), np.uint8)]
    vocabulary = sf.VisualWords(sf.HarrisAffine(), 3, levels=2).fit(arrays)
    with pytest.warns(UserWarning, match="No regions"):
        widget = sf.explore_topics(arrays, vocabulary, sf.PLSA(1).fit(vocabulary.transform(arrays)))
    assert move_controls(widget) == {"word", "image"}


@pytest.mark.slow
def test_semantic_controls_redraw_without_modifying_model(images, vocabulary, feature):
    widget = sf.explore_semantic(images, vocabulary, feature)
    lengths = vocabulary.count(images).toarray().sum(axis=1)
    assert lengths[widget.controls["image"].value] == np.quantile(lengths, 0.5, method="higher")
    assert move_controls(widget) == {"n_topics", "threshold", "image"}
    assert (feature.n_components, feature.threshold) == (5, 0.1)


@pytest.mark.slow
def test_filter_plot_matches_model(images, vocabulary, counts, feature):
    retained, filtered, curves = (
        sf.explore_semantic(images, vocabulary, feature).plot(5, 0.3, 4).axes
    )
    row = counts.toarray()[4]
    assert retained.get_title().startswith(f"{row[feature.margin_ >= 0.3].sum()} regions vote")
    assert filtered.get_title().startswith(f"{row[feature.margin_ < 0.3].sum()} regions drop out")
    assert filtered.get_title().endswith(f"({count_ellipses(filtered)} drawn)")
    assert count_ellipses(retained) + count_ellipses(filtered) == 40 < row.sum()
    assert [dict(line.get_xydata())[0.1] for line in curves.lines[:2]] == [
        1 - feature.tokens_filtered_,
        knn_accuracy(feature.transform(counts), images.labels),
    ]


@pytest.mark.slow
def test_semantic_widget_accepts_unlabelled_images_and_unfitted_model(images, vocabulary, feature):
    curves = sf.explore_semantic(images.paths, vocabulary, clone(feature)).plot(5, 0, 0).axes[2]
    assert curves.get_legend_handles_labels()[1] == ["tokens kept"]


@pytest.mark.slow
def test_label_controls_redraw(images, vocabulary, plsa):
    widget = sf.explore_labels(images[::2], images[1::2], vocabulary, plsa)
    assert move_controls(widget) == {"per_class", "image", "procedure"}


@pytest.mark.slow
def test_procedures_fit_topics_to_different_images(images, vocabulary, counts, plsa):
    train, test = images[::2], images[1::2]
    study = few_labels.LabelStudy(train, test, vocabulary, plsa)
    labels = keep_labels(train.labels, 1)
    refitted = clone(plsa).fit(counts[::2][labels.astype(bool)])
    for procedure, topics in (("(i)", refitted), ("(ii)", plsa)):
        cp = sf.CPClassifier().fit(topics.transform(counts[::2]), labels)
        np.testing.assert_allclose(study.trials[procedure, 1][0].p_c_given_z_, cp.p_c_given_z_)
        expected = cp.score(topics.transform(counts[1::2]), test.labels)
        assert study.accuracy.loc[1, procedure] == expected


@pytest.mark.slow
def test_trial_plot_lists_misclassified_images(images, vocabulary, plsa):
    test = sf.ImageSet(images[:3], [None, "no such class", None])
    figure = few_labels.plot_trial(few_labels.LabelStudy(images, test, vocabulary, plsa), 1, 0)
    assert figure.axes[2].get_title().endswith("0.00. Wrong on test images: 1")


@pytest.mark.slow
def test_label_widget_accepts_missing_labels(images, vocabulary, plsa):
    train = sf.ImageSet(images[:12], [1, 1, 1, None, 2] + [None] * 7)
    widget = sf.explore_labels(train, sf.ImageSet(images[12:]), vocabulary, plsa)
    assert widget.controls["per_class"].options == (1, 2, 3)
    assert move_controls(widget) == set(widget.controls)


def test_share_bars_are_terms_of_equation_8():
    cp = sf.CPClassifier().fit([[0.8, 0.2], [0.2, 0.8]], CLASS_NAMES[:2])
    (ax,) = few_labels.plot_shares(cp, np.array([0.25, 0.75])).axes
    spans = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(spans, [(0, 0.2), (0.2, 0.15), (0, 0.05), (0.05, 0.6)])
    assert [to_hex(bar.get_facecolor()) for bar in ax.patches] == [*map(topic_colour, [0, 1, 0, 1])]
    assert ax.get_title() == "predicted: <b>猫</b> (0.65)"
    figure = plot_topic_classes(cp)
    encode_figure(figure)
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), cp.p_c_given_z_.T)
