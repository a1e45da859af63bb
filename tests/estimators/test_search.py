import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

import semfeat as sf
from semfeat.estimators.search import COUNT_FEATURES, compare_searches

LABELS = np.repeat(np.arange(4), 25)


@pytest.fixture(scope="module")
def counts():
    """Short documents, each from one of four topics, so that two of one topic share few words."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(200, 0.3), 4)
    return sparse.csr_matrix([rng.multinomial(25, topics[label]) for label in LABELS])


def test_tf_idf_scores_equal_scikit_learn(counts):
    vectors = TfidfTransformer().fit_transform(counts.sqrt()).toarray()
    vectors = normalize(vectors - vectors.mean(axis=0))
    labels = np.where(np.arange(100) % 10 == 0, None, LABELS)
    labelled, precisions, average_precisions = np.flatnonzero(np.arange(100) % 10), [], []
    for query in labelled:
        others = labelled[labelled != query]
        similarity = vectors[others] @ vectors[query] - 1e-12 * others  # ties go to the first
        is_relevant = LABELS[others] == LABELS[query]
        precisions.append(is_relevant[np.argsort(-similarity)[:5]].mean())
        average_precisions.append(average_precision_score(is_relevant, similarity))
    expected = {"precision@5": np.mean(precisions), "mAP": np.mean(average_precisions)}
    assert sf.ImageSearch("tf-idf").fit(counts).evaluate(labels, 5) == pytest.approx(expected, 1e-3)


@pytest.mark.slow
def test_topics_beat_tf_idf_on_planted_topics(counts):
    scores = compare_searches(counts, LABELS)["mAP"]
    assert min(scores["topics"], scores["semantic"]) > scores["tf-idf"]


@pytest.mark.parametrize("feature", COUNT_FEATURES)
def test_row_index_and_its_counts_give_same_results(counts, feature):
    search = sf.ImageSearch(feature, 4).fit(sparse.vstack([counts, np.zeros((1, 200))]))
    rows, similarities = search.search(7, k=1000)
    assert len(rows) == 100 and 7 not in rows and (np.diff(similarities) <= 0).all()
    for query in counts[7], counts[7].toarray()[0]:
        np.testing.assert_allclose(search.search(query, 6)[1], [1, *similarities[:5]], atol=1e-5)
    assert not search.search(100)[1].any()  # an image with no words is like no other


@pytest.mark.parametrize("feature", [None, "topics"])
@pytest.mark.slow
def test_saved_search_accepts_image_query(tmp_path, feature):
    images = sf.load_images("sample")[::4]
    sf.save(sf.ImageSearch(feature).fit(images), tmp_path / "search.npz")
    rows, _ = sf.load(tmp_path / "search.npz").search(sf.load_images("sample")[83], k=3)
    assert images.labels[rows].tolist() == ["cat"] * 3


def test_invalid_arguments_raise(counts):
    with pytest.raises(ValueError, match="feature must be"):
        sf.ImageSearch("colour").fit(counts)
    search = sf.ImageSearch("tf-idf").fit(counts)
    with pytest.raises(ValueError, match="fitted to counts"):
        search.search("photo.jpg")
    with pytest.raises(ValueError, match="200 word counts"):
        search.search(np.ones((30, 30)))
    with pytest.raises(ValueError, match="two images with the same label"):
        search.evaluate(np.arange(100))


@pytest.mark.slow
def test_batch_query_equals_single_queries_and_paths_are_saved(tmp_path, counts):
    images = sf.load_images("sample")[::6]
    sf.save(sf.ImageSearch().fit(images), tmp_path / "search.npz")
    search = sf.load(tmp_path / "search.npz")
    assert search.paths_ == images.paths
    encoder_path = tmp_path / "encoder.npz"
    sf.save(search.encoder_, encoder_path)
    index_bytes = (tmp_path / "search.npz").stat().st_size - encoder_path.stat().st_size
    assert index_bytes < 3000 * len(images) + 200_000
    rows, similarities = search.search(images[3:7], k=2)
    assert rows[:, 0].tolist() == [3, 4, 5, 6] and similarities[:, 0].min() > 0.999
    assert rows.tolist() == [search.search(image, 2)[0].tolist() for image in images[3:7]]

    search = sf.ImageSearch("tf-idf").fit(counts)
    assert search.paths_ is None and search.search(counts[5:8], 1)[0].tolist() == [[5], [6], [7]]


@pytest.mark.parametrize(
    ("class_count", "feature_count", "spread"),
    [
        (10, 64, 0.6),
        pytest.param(150, 64, 0.9, marks=pytest.mark.slow),
        pytest.param(400, 384, 0.5, marks=pytest.mark.slow),
        pytest.param(30, 8192, 0.16, marks=pytest.mark.slow),
    ],
)
def test_precision_matches_exact_cosines_with_classes_of_ten(class_count, feature_count, spread):
    rng, labels = np.random.default_rng(1), np.tile(np.arange(class_count), 14)
    vectors = rng.normal(rng.normal(0, spread, (class_count, feature_count))[labels])
    collection, queries = np.split(normalize(vectors), [10 * class_count])
    exact_rows = np.argsort(-queries @ collection.T)[:, :5]
    rows, _ = sf.ImageSearch(encoder="precomputed").fit(collection).search(queries, 5)
    expected = labels[len(collection) :, None]
    assert np.mean(labels[rows] == expected) >= np.mean(labels[exact_rows] == expected) - 0.005


def test_saved_search_of_precomputed_vectors_accepts_a_row(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(4).repeat(10)
    vectors = pd.DataFrame(rng.normal(rng.normal(size=(4, 400))[labels]))
    sf.save(sf.ImageSearch(encoder="precomputed").fit(vectors), tmp_path / "search.npz")
    rows, similarities = sf.load(tmp_path / "search.npz").search(vectors.iloc[25], 10)
    assert rows[0] == 25 and set(labels[rows]) == {2}
    assert similarities[0] == pytest.approx(1, abs=1e-4)  # the index is float16


@pytest.mark.parametrize("row_count", [1, 2, 3, 5])
def test_smallest_collections_return_the_query_first(row_count):
    vectors = np.random.default_rng(0).normal(size=(row_count, 20))
    rows, similarities = sf.ImageSearch(encoder="precomputed").fit(vectors).search(vectors[-1])
    assert rows[0] == row_count - 1 and np.isfinite(similarities).all()
