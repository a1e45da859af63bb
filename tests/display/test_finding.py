import shutil

import numpy as np
import pytest

import semfeat as sf
from semfeat.display import finding
from semfeat.estimators.localisation import Location
from tests.controls import move_controls


@pytest.fixture(scope="module")
def images():
    return sf.load_images("sample")[::20]


@pytest.fixture(scope="module")
def words(images):
    return sf.VisualWords(n_words=20).fit(images)


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.slow
def test_search_shows_query_then_neighbours(images, words):
    search = sf.ImageSearch("tf-idf").fit(words.transform(images))
    captions = get_texts(finding.plot_search(search, images, 3, k=2).axes[0])
    neighbours = zip(*search.search(3, 2), strict=True)
    results = [f"{images.names[row]}similarity {s:.2f}" for row, s in neighbours]
    expected = [f"{images.names[3]}the example", *results]
    assert [caption.replace("\n", "") for caption in captions] == expected
    for name in images.names[3], images[3].name:
        assert get_texts(finding.plot_search(search, images, name, k=2).axes[0]) == captions
    with pytest.raises(ValueError, match="0 images are named 'dog.jpg'"):
        finding.explore_search(search, images, "dog.jpg")
    assert move_controls(finding.explore_search(search, images)) == {"query"}


@pytest.mark.parametrize("box", [(100, 200, 1100, 700), None])
def test_location_uses_original_coordinates(box):
    location = Location(np.eye(4), box, 0.25, (0, 2000, 1000, 0))
    left, right, _ = finding.plot_location(np.zeros((1000, 2000), np.uint8), location).axes
    drawn = [tuple(patch.get_bbox().extents + 0.5) for patch in left.patches]
    assert drawn == ([box] if box else [])
    assert right.images[1].get_extent() == [0, 2000, 1000, 0]
    assert right.get_xlim() == (-0.5, 1999.5)


@pytest.mark.slow
def test_location_controls_redraw(images, words):
    plsa = sf.PLSA(4, n_init=1).fit(words.transform(images))
    cp = sf.CPClassifier().fit(plsa.p_z_given_d_, images.labels)
    widget = finding.explore_location(images, words, plsa, cp)
    assert move_controls(widget) == {"row", "label"}


@pytest.mark.slow
def test_class_selector_returns_to_the_predicted_class(images):
    classifier = sf.ImageClassifier().fit(images, images.labels)
    widget = finding.explore_evidence(classifier, images)
    selector, initial_picture = widget.controls["label"], bytes(widget.picture.value)
    assert move_controls(widget) == {"row", "label"}
    selector.index = widget.controls["row"].index = 0
    assert (selector.index, selector.label) == (0, "(predicted)")
    assert bytes(widget.picture.value) == initial_picture
    mixed = finding.explore_evidence(classifier, [sf.read_image(images[0]), str(images[1])])
    assert [name for name, _ in mixed.controls["row"].options] == ["image 0", images[1].name]


@pytest.mark.parametrize("pattern", ["{}/1.jpg", "a" * 50 + "{}" + "z" * 50 + ".jpg"])
def test_different_files_have_different_captions_and_titles(images, tmp_path, pattern):
    paths = [tmp_path / pattern.format(number) for number in range(3)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        shutil.copy(images[0], path)
    search = sf.ImageSearch("tf-idf").fit(np.eye(3) + 1)
    axes = [finding.plot_search(search, sf.ImageSet(paths), row).axes[0] for row in range(3)]
    assert len({caption.rpartition("\n")[0] for caption in get_texts(axes[0])}) == 3
    assert len({ax.get_title() for ax in axes}) == 3
