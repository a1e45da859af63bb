import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.features.extraction import NoWordsWarning
from semfeat.features.kmeans import _N_ITERATIONS, fit_centres, nearest


class QuadrantDetector:
    """A user's detector, with a descriptor of its own: the mean grey of each quarter."""

    def extract(self, grey, root):
        height, width = grey.shape
        centres = [[x * width, y * height] for y in (0.25, 0.75) for x in (0.25, 0.75)]
        means = grey.reshape(2, height // 2, 2, width // 2).mean(axis=(1, 3))
        return sf.Regions(centres, [np.eye(2)] * 4), means.reshape(4, 1)


@given(st.integers(0, 3000), st.integers(1, 40))
def test_nearest_matches_brute_force(n, k):
    rng = np.random.default_rng(n)
    points, centres = rng.normal(size=(n, 5)), rng.normal(size=(k, 5))
    np.testing.assert_array_equal(nearest(points, centres), cdist(points, centres).argmin(axis=1))


def test_centres_match_lloyd_for_any_thread_count(monkeypatch):
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0")
    points = np.random.default_rng(0).normal(size=(5000, 4)).astype(np.float32)
    centres = fit_centres(points, 7, 0, n_jobs=1)
    np.testing.assert_array_equal(fit_centres(points, 7, 0, n_jobs=3), centres)
    monkeypatch.setattr("semfeat.features.kmeans._N_ITERATIONS", 0)
    reference = KMeans(
        7, init=fit_centres(points, 7, 0), n_init=1, max_iter=_N_ITERATIONS, tol=0
    ).fit(points)
    np.testing.assert_allclose(centres, reference.cluster_centers_, atol=0.01)


def test_counts_match_located_words(files):
    words = sf.VisualWords(n_words=[20, 10])
    counts = words.fit_transform(files)
    assert counts.format == "csr" and counts.shape == (6, 30)
    regions, word_indices = words.locate(files[2])
    np.testing.assert_array_equal(counts[2].toarray()[0], np.bincount(word_indices, minlength=30))
    grey = sf.read_image(files[2])
    assert np.sum(word_indices < 20) == len(sf.HarrisAffine().detect(grey))
    np.testing.assert_array_equal(
        regions[word_indices >= 20].centres, sf.MSER().detect(grey).centres
    )


def test_result_is_independent_of_n_jobs_cache_and_input_type(files, monkeypatch):
    expected = sf.VisualWords(n_words=20, n_jobs=1).fit_transform(files).toarray()
    arrays = [sf.read_image(path) / 255 for path in files]
    for limit, images in ("4", files), ("0", files), ("0", arrays):
        monkeypatch.setenv("SEMFEAT_CACHE_GB", limit)
        counts = sf.VisualWords(n_words=20, n_jobs=2).fit_transform(images)
        np.testing.assert_array_equal(counts.toarray(), expected)


def test_precomputed_descriptors_count_each_word():
    documents = [np.eye(4)[rows] for rows in ([0, 1, 2, 3], [3, 3], [0])]
    words = sf.VisualWords("precomputed", 4)
    counts = words.fit_transform(documents).toarray()[:, words.centres_[0].argmax(axis=0)]
    assert counts.tolist() == [[1, 1, 1, 1], [0, 0, 0, 2], [1, 0, 0, 0]]


def test_spatial_pyramid_counts_each_cell():
    image = np.zeros((20, 40), np.uint8)
    image[:10, 20:] = 200
    words = sf.VisualWords([QuadrantDetector()], 2, levels=2)
    counts = words.fit_transform([image]).toarray().reshape(5, 2)
    assert counts[:, words.centres_[0].argmax()].tolist() == [1, 0, 1, 0, 0]
    assert counts.sum(axis=1).tolist() == [4, 1, 1, 1, 1]


def test_coordinates_refer_to_the_original_image(scene, tmp_path):
    image = np.full((1500, 2000), 255, np.uint8)
    image[300:500, 1200:1400] = 0
    Image.fromarray(image).save(tmp_path / "large.jpg", quality=95)
    regions, _ = sf.VisualWords(sf.MSER(), 3).fit([scene(0)]).locate(tmp_path / "large.jpg")
    np.testing.assert_allclose(regions.centres, [[1299.5, 399.5]], atol=3)
    np.testing.assert_allclose(regions.radii, 200 / np.sqrt(3), rtol=0.06)


def test_patches_belong_to_their_word(files):
    words = sf.VisualWords(sf.HarrisAffine(), 10).fit(files)
    expected = []
    for path in files:
        regions, word_indices = words.locate(path)
        expected.append(sf.normalised_patches(sf.read_image(path), regions[word_indices == 4]))
    (patches,) = words.patches(files, [4], n=5)
    sources = [
        n
        for p in patches
        for n, candidates in enumerate(expected)
        if (candidates == p).all((1, 2)).any()
    ]
    assert patches.shape == (5, 32, 32) and len(set(sources)) == 5


def test_flat_image_keeps_its_row_and_warns(files):
    Image.new("L", (90, 90), 77).save(files[1])
    with pytest.warns(NoWordsWarning, match="1.png"):
        counts = sf.VisualWords(n_words=5).fit_transform(files)
    assert (counts.getnnz(axis=1) > 0).tolist() == [True, False, True, True, True, True]


def test_one_error_names_every_broken_file(files):
    files[1].write_bytes(files[1].read_bytes()[:300])
    files[4].unlink()
    with pytest.raises(sf.ImageError, match=r"1\.png.*4\.png") as error:
        sf.VisualWords(n_words=5).fit(files)
    assert error.value.paths == [files[1], files[4]]


def test_too_few_descriptors_error_names_both_numbers():
    with pytest.raises(ValueError, match="only 10 .* 50 words"):
        sf.VisualWords("precomputed", 50).fit([np.eye(10)] * 8)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_words": [5]}, "1 n_words for 2 detectors"),
        ({"n_words": 0}, "n_words"),
        ({"detectors": ["sift"]}, "HarrisAffine"),
        ({"detectors": "precomputed", "levels": 2}, "no positions"),
    ],
)
def test_invalid_parameters_are_rejected(files, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sf.VisualWords(**parameters).fit(files)


@pytest.mark.parametrize("image", ["photos", np.zeros((50, 60)), np.zeros((50, 60, 3))])
def test_single_image_is_rejected_as_a_collection(image):
    with pytest.raises(TypeError, match="for one image"):
        sf.VisualWords().fit(image)


def test_single_column_table_is_a_collection(files):
    assert sf.VisualWords(n_words=5).fit_transform(pd.DataFrame({"path": files})).shape == (6, 10)


@pytest.mark.slow
def test_estimators_accept_any_iterable(files):
    def iterate_paths():
        return files[0].parent.glob("*.png")

    for model in sf.VisualWords(n_words=5), sf.ImageEncoder():
        assert model.fit_transform(iterate_paths()).shape[0] == 6
    pipeline = make_pipeline(sf.VisualWords(n_words=5), sf.PLSA(2), sf.CPClassifier())
    for model in pipeline, sf.ImageClassifier(), sf.ImageClustering(2):
        assert len(model.fit(iterate_paths(), list("aaabbb")).predict(iterate_paths())) == 6
    for search in sf.ImageSearch(), sf.ImageSearch("tf-idf", words=sf.VisualWords(n_words=5)):
        assert len(search.fit(iterate_paths()).index_) == 6


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.slow
def test_pandas_output_works_through_the_pipeline(files, is_global):
    labels, words = list("aaabbb"), sf.VisualWords(n_words=5)
    model = make_pipeline(words, sf.PLSA(2, random_state=0), sf.CPClassifier())
    expected = model.fit(files, labels).predict_proba(files)
    with config_context(transform_output="pandas" if is_global else "default"):
        model = model if is_global else model.set_output(transform="pandas")
        np.testing.assert_allclose(model.fit(files, labels).predict_proba(files), expected)
        assert list(words.transform(files)) == [f"visualwords{n}" for n in range(10)]
        assert (
            list(model[:-1].transform(files))
            == list(model[:-1].get_feature_names_out())
            == ["plsa0", "plsa1"]
        )
        assert sf.locate_class(files[0], *model, "a").heat.any()
        assert sf.ImageClassifier().fit(files, labels).score(files, labels) == 1
        for feature in "topics", "semantic", "tf-idf":
            assert sf.ImageSearch(feature, 2, words=words).fit(files).search(files[1])[1][0] > 0.99
        assert (
            sf.ImageEncoder().set_output(transform="pandas").fit_transform(files).columns[0]
            == "imageencoder0"
        )


def test_precomputed_none_is_empty_and_wrong_width_is_rejected():
    rows = np.random.default_rng(0).normal(size=(30, 4))
    words = sf.VisualWords("precomputed", 3)
    with pytest.warns(NoWordsWarning):
        assert words.fit_transform([None, rows, []]).toarray().sum(axis=1).tolist() == [0, 30, 0]
    with pytest.raises(ValueError, match="have 5 features, but .* with 4"):
        words.transform([np.ones((2, 5))])
