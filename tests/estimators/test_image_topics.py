"""``ImageTopics``, on images whose materials are planted at known positions."""

import copy

import cv2
import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.cli import main
from semfeat.estimators.image_topics import estimator
from semfeat.estimators.image_topics.fitting import Corpus, fit_topics, measure_stability
from semfeat.estimators.image_topics.segments import infer_cell_topics, segment_tile
from semfeat.estimators.image_topics.soft_words import SoftVocabulary
from semfeat.estimators.image_topics.tables import find_areas
from semfeat.estimators.image_topics.upsampling import upsample_topics
from semfeat.features.picture import Picture
from semfeat.features.regions import Regions
from semfeat.features.tiles import CELL_SIDE, split_into_tiles
from semfeat.topics.folding import fold_in
from semfeat.topics.scoring import matched_accuracy

COLOURS = np.array([[60, 140, 60], [90, 130, 220], [200, 90, 60]])


def draw_image(seed, shape=(120, 168)):
    """Return RGB pixels and their materials: a background, a band at the top and a disc."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    materials = (y < rng.uniform(0.25, 0.45) * shape[0] + 0.1 * x).astype(np.uint8)
    centre = rng.uniform(0.35, 0.65, 2) * shape
    materials[np.hypot(y - centre[0], x - centre[1]) < 0.27 * min(shape)] = 2
    noise = rng.normal(0, 1, shape) * np.array([12, 2, 6])[materials]
    return (COLOURS[materials] + noise[..., None]).clip(0, 255).astype(np.uint8), materials


IMAGES = [draw_image(seed)[0] for seed in range(6)]


@pytest.fixture(scope="module")
def fitted():
    return sf.ImageTopics(3, n_jobs=1).fit(IMAGES)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / name for name in ("a/photo.png", "b/photo.png", "b/photo.bmp")]
    for path, image in zip(paths, IMAGES, strict=False):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


@pytest.mark.parametrize("shape", [(120, 168), (170, 130), (600, 900)])
def test_map_recovers_planted_materials_in_order_of_area(model, shape):
    image, materials = (
        cv2.resize(x, shape[::-1], interpolation=cv2.INTER_NEAREST) for x in draw_image(10)
    )
    assert np.mean(model.predict_map(image) == materials) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("image_count", [2, 12, 40])
def test_materials_are_recovered_at_any_collection_size(image_count):
    images, materials = zip(*map(draw_image, range(30, 30 + image_count)), strict=True)
    topic_map = sf.ImageTopics(3).fit(images).predict_map(images[0])
    assert matched_accuracy(materials[0].ravel(), topic_map.ravel()) > 0.97


def test_shares_are_map_areas_and_independent_of_batch(model):
    expected = [np.bincount(model.predict_map(x).ravel()) / x[..., 0].size for x in IMAGES[:2]]
    np.testing.assert_allclose(model.transform(IMAGES[:2]), expected)
    assert model.transform([]).shape == (0, 3)


@pytest.mark.slow
def test_fit_transform_equals_transform_for_any_n_jobs(model):
    shares = sf.ImageTopics(3, n_jobs=2).fit_transform(iter(IMAGES))
    np.testing.assert_allclose(shares, model.transform(IMAGES), atol=1e-4)
    info = model.get_topic_info()
    assert list(info) == ["topic", "name", "share", "image_count", "stability"]
    np.testing.assert_allclose(info["share"], shares.mean(axis=0), atol=1e-4)
    assert info["image_count"].tolist() == [6, 6, 6] and info["stability"].min() > 0.9


def test_map_follows_exif_orientation(model, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGES[0])).save(tmp_path / "rotated.png", exif=exif)
    assert np.array_equal(model.predict_map(tmp_path / "rotated.png"), model.predict_map(IMAGES[0]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (20, 400, 3), (3000, 5, 3), (30, 30, 4)])
@pytest.mark.parametrize("contrast", [0, 255])
def test_tiny_strip_grey_and_flat_images_are_mapped(model, shape, contrast):
    image = (np.random.default_rng(0).random(shape) * contrast).astype(np.uint8)
    assert model.predict_map(image).shape == shape[:2]
    assert model.transform([image]).sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("images", [[np.zeros((40, 60), np.uint8)] * 3, IMAGES[:1]])
def test_degenerate_collection_fits_default_topic_count(images):
    model = sf.ImageTopics().fit(images)
    assert np.isfinite(model.get_topic_info()[["share", "stability"]]).all(axis=None)
    assert model.shares_.sum() == pytest.approx(1)


@pytest.mark.slow
def test_material_of_single_image_gets_own_topic():
    rng = np.random.default_rng(0)
    images = [(c + rng.normal(0, 5, (100, 100, 3))).clip(0, 255).astype(np.uint8) for c in COLOURS]
    shares = sf.ImageTopics(3).fit_transform(images)
    np.testing.assert_allclose(shares[:, shares.argmax(axis=1)], np.eye(3), atol=0.01)


@pytest.mark.slow
def test_tiled_map_has_no_seams():
    image, materials = draw_image(0, (1100, 1500))
    model = sf.ImageTopics(3, max_side=None).fit([image])
    topic_map = model.predict_map(image)
    is_interior = cv2.morphologyEx(materials, cv2.MORPH_GRADIENT, np.ones((15, 15))) == 0
    assert matched_accuracy(materials[is_interior][::7], topic_map[is_interior][::7]) > 0.995


@given(st.integers(1, 150), st.integers(1, 150))
def test_tiles_cover_every_cell_and_have_bounded_size(row_count, column_count):
    rgb = np.broadcast_to(np.uint8(0), (row_count * CELL_SIDE, column_count * CELL_SIDE, 3))
    coverage = np.zeros((row_count, column_count), int)
    for window, tile in split_into_tiles(rgb):
        coverage[window] += 1
        assert tile.shape[:2] == tuple(CELL_SIDE * n for n in coverage[window].shape)
        assert max(tile.shape) <= 448
    assert coverage.min() >= 1


def test_upsampling_puts_boundary_on_colour_edge_inside_cell():
    y, x = np.indices((140, 140))
    is_right = x > 50 + 0.3 * y
    fractions = cv2.resize(is_right.astype("f"), (10, 10), interpolation=cv2.INTER_AREA)
    probabilities = np.eye(2, dtype="f")[(fractions > 0.5).astype(int)]
    rgb = COLOURS[2 * is_right].astype(np.uint8)
    assert np.mean(upsample_topics(probabilities, rgb) == is_right) > 0.995


def test_cell_topics_match_naive_posterior(model):
    tile = segment_tile(IMAGES[0][:112], model.vocabularies_, 4)
    phi = model.components_
    priors = np.sqrt(fold_in(sparse.csr_array(tile.counts), phi) + 0.05)
    expected = np.zeros((tile.segment_indices.size, 3))
    for cell, segment in enumerate(tile.segment_indices.ravel()):
        for word, count in enumerate(tile.cell_counts[cell]):
            joint = priors[segment] * phi[:, word]
            expected[cell] += count * joint / joint.sum()
    np.testing.assert_allclose(infer_cell_topics(tile, phi).reshape(-1, 3), expected, atol=1e-4)


@given(st.integers(0, 100), st.integers(1, 12))
def test_sparse_regions_are_pooled_as_in_naive_equations(seed, region_count):
    rng = np.random.default_rng(seed)
    columns, rows = rng.integers(5, size=region_count), rng.normal(size=(region_count, 4))

    class Source:
        def extract(self, grey, root):
            centres = np.column_stack([columns * CELL_SIDE + 3, columns * 0 + 3])
            return Regions(centres, np.tile(np.eye(2), (region_count, 1, 1))), rows

    vocabulary = SoftVocabulary(Source(), 0.5, 0.2).fit(rng.normal(size=(60, 4)).astype("f"), 0, 1)
    counts, means = vocabulary.describe_cells(Picture(np.zeros((14, 70), np.uint8)))
    scaled = (rows - vocabulary.mean_) / vocabulary.variance_**0.5
    shares = softmax(-cdist(scaled, vocabulary.centres_, "sqeuclidean") / (2 * 0.2), axis=1)
    for cell in range(5):
        distances = np.abs(columns - cell)
        if len(set(columns[is_nearest := distances == distances.min()])) == 1:
            np.testing.assert_allclose(counts[cell], 0.5 * shares[is_nearest].mean(0), atol=1e-5)
            np.testing.assert_allclose(
                means[cell], 0.5**0.5 * scaled[is_nearest].mean(0), atol=1e-5
            )


def test_areas_of_adjacent_topics_are_separate():
    topics = np.array([[0, 0, 1, 0], [2, 2, 1, 0]])
    areas = find_areas(0.6 * np.eye(4)[topics] + 0.1, (20, 40), np.eye(4, dtype=bool))
    expected = [[0, 0, 0, 20, 10], [0, 30, 0, 40, 20], [1, 20, 0, 30, 20], [2, 0, 10, 20, 20]]
    np.testing.assert_array_equal(areas[:, [0, 3, 4, 5, 6]], expected)
    np.testing.assert_allclose(areas[:, 2], 0.7)


def test_stability_flags_arbitrary_division_of_one_cluster():
    rng = np.random.RandomState(0)
    clusters = np.repeat([0, 1, 2], [100, 100, 400])
    counts = np.array([rng.dirichlet(0.5 + 20 * (np.arange(60) % 3 == c)) for c in clusters], "f")
    corpus = Corpus(counts, counts, rng.permutation(600) // 10)
    topics = fit_topics(corpus, 5, rng)
    stabilities = measure_stability(corpus, topics, rng, n_jobs=2)
    is_divided = topics.reshape(5, 20, 3).sum(axis=1).argmax(axis=1) == 2
    assert is_divided.sum() == 3
    assert stabilities[~is_divided].min() > 0.95 and stabilities[is_divided].max() < 0.9


def test_names_merge_shares_and_survive_saving(model, paths, tmp_path):
    shares = model.transform(paths)
    sf.save(model.set_topic_names({0: "=land", 2: " =land ", 1: "label"}), tmp_path / "model.npz")
    table = sf.load(tmp_path / "model.npz").get_shares(sf.ImageSet(paths, ["x", "y", "y"]))
    assert list(table) == ["path", "=land", "label", "label_metadata"]
    np.testing.assert_allclose(table["=land"], shares[:, 0] + shares[:, 2])
    assert table["label_metadata"].tolist() == ["x", "y", "y"] and table["path"].tolist() == paths
    assert model.set_topic_names({2: None}).topic_names_ == ["=land", "label", "topic_2"]


def test_invalid_topic_changes_no_name(model):
    with pytest.raises(ValueError, match="topic == 3"):
        model.set_topic_names({0: "land", 3: "sky"})
    assert model.topic_names_[0] == "topic_0"


def test_examples_enclose_planted_discs_in_different_images(model):
    examples = model.get_examples(2, IMAGES, n_examples=4)
    assert list(examples) == ["path", "x0", "y0", "x1", "y1", "probability"]
    assert len(set(examples.index)) == 4 and examples["probability"].is_monotonic_decreasing
    for index, *box in examples[["x0", "y0", "x1", "y1"]].itertuples():
        y, x = np.nonzero(draw_image(index)[1] == 2)
        np.testing.assert_allclose(box, [x.min(), y.min(), x.max(), y.max()], atol=7)
    with pytest.raises(ValueError, match="topic must be a number below 3 or a name, not 'sky'"):
        model.get_examples("sky", IMAGES)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_topics": 0}, "n_topics"),
        ({"n_topics": 257}, "n_topics"),
        ({"max_side": 10}, "max_side"),
        ({"encoder": "deep"}, "encoder must be"),
        ({"encoder": []}, "encoder must be"),
        ({"encoder": [sf.CellColours(blur=-1)]}, "blur"),
        ({"n_topics": 200, "max_side": 56}, "n_topics=200 must be <="),
    ],
)
def test_invalid_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        sf.ImageTopics(**parameters).fit(IMAGES[:1])


def test_failed_fit_names_every_broken_file_and_keeps_model(model, paths):
    expected = model.components_
    paths[0].write_bytes(b"broken")
    paths[2].unlink()
    with pytest.raises(sf.ImageError) as caught:
        model.fit(paths)
    assert set(caught.value.paths) == {paths[0], paths[2]} and model.components_ is expected
    with pytest.raises(NotFittedError):
        clone(model).transform(IMAGES)


@pytest.mark.slow
def test_fit_describes_bounded_sample(monkeypatch):
    corpus_sizes = []

    def record_size(corpus, *arguments):
        corpus_sizes.append(len(set(corpus.tile_indices)))
        return fit_topics(corpus, *arguments)

    monkeypatch.setattr(estimator, "fit_topics", record_size)
    monkeypatch.setattr(estimator, "_MAX_FIT_TILES", 4)
    assert sf.ImageTopics(3).fit(IMAGES * 2).image_counts_.max() == 12
    assert corpus_sizes == [4]


@pytest.mark.slow
def test_pipeline_with_pandas_output_and_other_sources():
    sources = [sf.CellColours(), sf.ColourPatches(), sf.DenseGrid(step=14)]
    pipeline = make_pipeline(sf.ImageTopics(3, sources), LinearRegression())
    areas = [np.mean(draw_image(seed)[1] == 1) for seed in range(6)]
    assert pipeline.set_output(transform="pandas").fit(IMAGES, areas).score(IMAGES, areas) > 0.9
    assert isinstance(pipeline[0].transform(IMAGES[:1]), pd.DataFrame)
    assert pipeline[0].predict_map(np.zeros((50, 50), np.uint8)).shape == (50, 50)


@pytest.mark.slow
def test_sixteen_bit_images_share_one_scale(tmp_path):
    rng = np.random.default_rng(0)
    images = [rng.normal(level, 20, (60, 60)).astype(np.uint16) for level in (900, 3600) * 3]
    sf.save(sf.ImageTopics(2).fit(images), tmp_path / "model.npz")
    dim, bright = (sf.load(tmp_path / "model.npz").transform([x])[0] for x in images[:2])
    assert dim @ bright < 0.01


@pytest.mark.slow
def test_dask_gives_equal_shares(model):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, **settings) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        shares = sf.ImageTopics(3).fit_transform(IMAGES)
    np.testing.assert_allclose(shares, model.transform(IMAGES), atol=1e-4)


@pytest.mark.slow
def test_learned_topics_separate_pets_from_backgrounds(real_data):
    pytest.importorskip("timm")
    root = real_data("segmentation/pets")
    paths = sorted(root.glob("images/*/*.jpg"))[1::40]
    model, table = sf.ImageTopics(6, "learned").fit(paths), np.zeros((6, 256))
    for path in paths:
        mask = Image.open(root / "masks" / path.parent.name / f"{path.stem}.png")
        np.add.at(table, (model.predict_map(path), np.asarray(mask)), 1)
    assert table[:, :2].max(axis=1).sum() / table[:, :2].sum() > 0.93


@pytest.mark.slow
def test_map_command_writes_indexed_pngs_without_overwriting(model, paths, tmp_path, capsys):
    sf.save(model.set_topic_names({1: "=cover", 2: "=cover"}), tmp_path / "model.npz")
    original, broken = paths[0].read_bytes(), tmp_path / "broken.jpg"
    broken.write_bytes(b"broken")
    directory = paths[0].parent  # it holds an input whose name the first map would take
    arguments = ["map", tmp_path / "model.npz", *paths, broken, "-o", directory]
    for _ in range(2):
        assert main([*map(str, arguments)]) == 1
    assert "broken.jpg" in capsys.readouterr().err and paths[0].read_bytes() == original
    table = pd.read_csv(directory / "shares.csv")
    assert table["map"].tolist() == ["photo-2.png", "photo-3.png", "photo-4.png"]
    for path, name, share in zip(paths, table["map"], table["'=cover"], strict=True):
        with Image.open(directory / name) as picture:
            assert picture.mode == "P" and np.mean(picture) == pytest.approx(share)
            assert np.array_equal(picture, model.predict_map(path).clip(0, 1))
    legend = pd.read_csv(directory / "legend.csv")
    assert legend[["value", "name", "topics"]].values.tolist() == [
        [0, "topic_0", "0"],
        [1, "'=cover", "1 2"],
    ]


def test_map_command_refuses_other_models(tmp_path, capsys):
    sf.save(sf.PLSA(), tmp_path / "model.npz")
    assert main(["map", str(tmp_path / "model.npz"), "sample", "-o", str(tmp_path / "maps")]) == 1
    assert "must be a saved ImageTopics, not a PLSA" in capsys.readouterr().err


def test_maps_reuse_inference_of_fit_and_equal_uncached_maps(files, cache, monkeypatch):
    model = sf.ImageTopics(3, max_side=112).fit(files)
    with monkeypatch.context() as patch:
        patch.setattr("semfeat.estimators.image_topics.maps.segment_tile", None)
        patch.setattr("semfeat.estimators.image_topics.maps.upsample_topics", None)
        cached = model.transform(files), model.predict_map(files[0])
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0")
    np.testing.assert_array_equal(model.transform(files), cached[0])
    np.testing.assert_array_equal(model.predict_map(files[0]), cached[1])


def test_refit_reuses_working_pixels_of_equal_size_only(files, cache, monkeypatch):
    monkeypatch.setattr(estimator, "MIN_CACHED_SECONDS", 0)
    sf.ImageTopics(2, max_side=112).fit(files)
    with monkeypatch.context() as patch:
        patch.setattr("semfeat.estimators.image_topics.maps.read_cells", None)
        cached = sf.ImageTopics(3, max_side=112).fit_transform(files)
    assert max(sf.ImageTopics(3, max_side=56).fit(files).predict_cells(files[0])[0].shape) == 4
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0")
    np.testing.assert_array_equal(sf.ImageTopics(3, max_side=112).fit_transform(files), cached)


def test_fits_with_equal_topics_but_other_words_have_different_fingerprints():
    flag = np.zeros((56, 56, 3), np.uint8)
    first, second = (sf.ImageTopics(1, [sf.CellColours()]).fit([flag + n]) for n in (0, 200))
    np.testing.assert_array_equal(first.components_, second.components_)
    assert first.fingerprint_ != second.fingerprint_
