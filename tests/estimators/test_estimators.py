import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import semfeat as sf
from semfeat.estimators import base
from semfeat.topics.scoring import matched_accuracy

FLAT = np.full((60, 80), 200, np.uint8)


def draw_stripes(label, seed):
    """Draw noisy stripes whose direction is the class, at a random size."""
    rng = np.random.default_rng([label, seed])
    y, x = np.indices(rng.integers(60, 90, size=2))
    angle = label * np.pi / 3 + rng.normal(0, 0.05)
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) / rng.uniform(1.8, 2.2) + seed)
    return np.clip(128 + 70 * wave + rng.normal(0, 15, wave.shape), 0, 255).astype(np.uint8)


def make_collection(sizes, first_seed=0):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return [draw_stripes(label, first_seed + n) for n, label in enumerate(classes)], classes


TEST_IMAGES, TEST_CLASSES = make_collection([2, 2, 2], first_seed=1000)


@pytest.fixture(autouse=True)
def reduce_patch_sample(monkeypatch):
    monkeypatch.setattr("semfeat.encoders.encoder._MAX_SAMPLE_PATCHES", 4000)


@pytest.mark.slow
def test_classifier_handles_unequal_classes_missing_labels_and_flat_image(tmp_path):
    images, classes = make_collection([14, 4, 3])
    labels = np.array([-1, 1, 7], object)[classes]
    labels[[0, 1, 15, 19, 20]] = None
    model = sf.ImageClassifier(n_jobs=1).fit([*images, FLAT], [*labels, np.nan])
    assert model.classes_.tolist() == [-1, 1, 7]
    assert model.score([*TEST_IMAGES, FLAT], [*model.classes_[TEST_CLASSES], None]) == 1
    with pytest.warns(UserWarning, match=f"image {len(TEST_IMAGES)}:"):
        probabilities = model.predict_proba([*TEST_IMAGES, FLAT])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[-1] == pytest.approx(np.array([12, 3, 1]) / 16, abs=1e-4)  # only the prior
    assert model.predict([]).shape == (0,)

    refitted = clone(model).set_params(n_jobs=2).fit([*images, FLAT], [*labels, None])
    sf.save(refitted, tmp_path / "model.npz")
    loaded = sf.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba([*TEST_IMAGES, FLAT]), probabilities)


@pytest.mark.parametrize("labels", ["a", "ab", "abc", "aab", "aaa", ["a", None, "b"], ["a", None]])
def test_classifier_fits_smallest_collections(labels):
    images, labels = TEST_IMAGES[::2][: len(labels)], list(labels)
    model = sf.ImageClassifier().fit(images, labels)
    assert model.score(images, labels) == 1
    assert np.isfinite(model.predict_proba([FLAT])).all()


def test_flat_images_are_learnt_as_a_class():
    model = sf.ImageClassifier().fit([*TEST_IMAGES[:4], FLAT, FLAT], list("aabbff"))
    assert model.predict([FLAT // 2]).tolist() == ["f"]
    model.fit([FLAT, FLAT], ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([FLAT, TEST_IMAGES[0]]), 0.5, atol=1e-6)


@pytest.mark.slow
def test_collection_larger_than_kernel_is_learnt(monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", 24)
    images, classes = make_collection([26, 26, 1])
    assert sf.ImageClassifier().fit(images, classes).score(TEST_IMAGES, TEST_CLASSES) == 1
    assert matched_accuracy(classes[:52], sf.ImageClustering(2).fit_predict(images[:52])) == 1
    assert sf.ImageSearch().fit(images).evaluate(classes)["precision@10"] > 0.95


@pytest.mark.slow
def test_clustering_finds_clusters_and_their_count(tmp_path):
    images, classes = make_collection([7, 12, 9])
    model = sf.ImageClustering(n_jobs=1).fit(images)
    by_size = np.array([2, 0, 1])
    assert model.n_clusters_ == 3 and model.labels_.tolist() == by_size[classes].tolist()
    sf.save(model, tmp_path / "model.npz")
    loaded = sf.load(tmp_path / "model.npz")
    assert loaded.predict(TEST_IMAGES).tolist() == by_size[TEST_CLASSES].tolist()
    refitted = sf.ImageClustering(n_jobs=2).fit(images)
    np.testing.assert_array_equal(
        refitted.predict_proba(TEST_IMAGES), loaded.predict_proba(TEST_IMAGES)
    )


@pytest.mark.parametrize(
    ("rows", "n_clusters", "expected"),
    [([0], None, 1), ([0, 2, 4], None, 1), ([0, 2, 4], 3, 3), ([0, 1, 2], 2, 2), ([0, 0, 2], 3, 2)],
)
def test_clustering_fits_smallest_collections(rows, n_clusters, expected):
    images = [TEST_IMAGES[row] for row in rows]
    model = sf.ImageClustering(n_clusters).fit(images)
    assert model.n_clusters_ == len(set(model.labels_)) == expected
    assert model.predict(images).tolist() == model.labels_.tolist()


def test_invalid_arguments_raise(tmp_path):
    with pytest.raises(NotFittedError):
        sf.ImageClassifier().predict(TEST_IMAGES)
    with pytest.raises(ValueError, match="6 images but 2 labels"):
        sf.ImageClassifier().fit(TEST_IMAGES, ["a", "b"])
    with pytest.raises(ValueError, match="Label at least one"):
        sf.ImageClassifier().fit(TEST_IMAGES, [None] * 6)
    with pytest.raises(ValueError, match="n_clusters=7 must be <= n_samples=6"):
        sf.ImageClustering(7).fit(TEST_IMAGES)
    with pytest.raises(ValueError, match="no images"):
        sf.ImageClustering().fit([])


def test_broken_files_outside_sample_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", 2)
    broken = [tmp_path / f"{n}.jpg" for n in range(4)]
    for path in broken:
        path.write_bytes(b"not a picture")
    with pytest.raises(sf.ImageError) as error:
        sf.ImageClustering().fit([TEST_IMAGES[0], *broken])
    assert len(error.value.paths) == 4


@pytest.mark.slow
def test_sample_is_classified_from_few_labels():
    images = sf.load_images("sample")[::2]
    few_labels = np.where(np.arange(len(images)) % 5 == 1, images.labels, None)
    assert sf.ImageClassifier().fit(images, few_labels).score(images, images.labels) >= 0.85


@pytest.mark.slow
def test_altered_copies_do_not_inflate_confidence():
    photos = [sf.read_image(path) for path in sf.load_images("clutter")[::7]]
    labels = np.random.default_rng(0).permutation(np.arange(len(photos)) % 2)
    darker = [(0.8 * photo).astype(np.uint8) for photo in photos]
    model = sf.ImageClassifier().fit(photos + darker, [*labels, *labels])
    assert model.predict_proba(sf.load_images("clutter")[3::7]).max(axis=1).mean() < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("kernel_size", [12, 2000])
def test_classifier_with_flat_class_is_independent_of_image_order(kernel_size, monkeypatch):
    monkeypatch.setattr(base, "MAX_KERNEL_SIZE", kernel_size)
    images, classes = make_collection([6, 6])
    images, classes = images + [FLAT - level for level in range(4)], [*classes, 2, 2, 2, 2]
    queries = [*TEST_IMAGES[:4], FLAT // 2]
    probabilities = sf.ImageClassifier().fit(images, classes).predict_proba(queries)
    assert probabilities.argmax(axis=1).tolist() == [0, 0, 1, 1, 2]
    reversed_model = sf.ImageClassifier().fit(images[::-1], classes[::-1])
    np.testing.assert_array_equal(reversed_model.predict_proba(queries), probabilities)
