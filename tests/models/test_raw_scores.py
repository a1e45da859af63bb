"""Saved models give the raw scores that their release gave, on hard images that they never saw.

A probability near one hides nearly any change in the features; a log-probability does not.
Never make a file again. To add a format's files, run this as a script with that format's code.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.encoders.fisher_views import GridView
from semfeat.encoders.network_view import NetworkView
from semfeat.storage import FORMAT_VERSION
from semfeat.tasks.documents import sample_lines, sample_pages

pytestmark = pytest.mark.slow
DIRECTORY = Path(__file__).parent
MODEL_PATHS = sorted(DIRECTORY.glob("raw_scores/version_*/*.model.npz"))
MODEL_PATHS = [
    path for path in MODEL_PATHS if find_spec("timm") or not path.name.startswith("learned")
]
UNSEEN_IMAGES = sorted(DIRECTORY.glob("unseen/*"))
# As a share of the scores' spread. Another processor may round a region into another word, but the
# estimators have no such steps.
TOLERANCES = {"image_classifier": 0.001, "image_clustering": 0.001}


def compute_raw_scores(model):
    if isinstance(model, sf.PageSegmenter):
        pages, boxes = sample_pages()
        page, boxes = sf.read_image(pages[0]), boxes[boxes["page"] == pages.names[0]]
        return model.transform([page[b.y0 : b.y1, b.x0 : b.x1] for b in boxes[::4].itertuples()])
    if isinstance(model, sf.ImageSearch):
        results = [model.search(image, k=len(model.index_)) for image in UNSEEN_IMAGES]
        return np.array([similarities[np.argsort(rows)] for rows, similarities in results])
    if not hasattr(model, "predict_proba"):
        return sparse.csr_array(model.transform(UNSEEN_IMAGES)).toarray()
    log_p = np.log(model.predict_proba(UNSEEN_IMAGES))
    return log_p - log_p.mean(axis=1, keepdims=True)


def measure_drift(model, path):
    """The root mean square of the change in the scores, as a multiple of what is allowed."""
    expected = np.load(path.with_name(path.name.replace(".model.npz", ".npy")))
    allowed = TOLERANCES.get(path.name.split(".")[0], 0.01) * expected.std()
    return np.sqrt(np.mean((compute_raw_scores(model) - expected) ** 2)) / allowed


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_saved_model_reproduces_raw_scores(path):
    assert measure_drift(sf.load(path), path) < 1


@pytest.mark.parametrize("name", ["image_classifier", "image_clustering"])
@pytest.mark.parametrize(
    ("view", "change"),
    [(0, {"power": 0.5}), (1, {"power": 0.5}), (0, {"side": 128}), (1, {"side": 64})]
    + [(1, {"focus": 4.5}), (2, {"detectors": [sf.HarrisAffine(4), sf.MSER()]})],
)
def test_feature_change_exceeds_tolerance(name, view, change):
    path = DIRECTORY / "raw_scores" / "version_1" / f"{name}.model.npz"
    model = sf.load(path)
    model.encoder_.views_[view].set_params(**change)
    assert measure_drift(model, path) > 1


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_new_defaults_do_not_affect_saved_model(path, monkeypatch, tmp_path):
    monkeypatch.setattr("semfeat._utils.cache.CACHE_VERSION", 99)
    monkeypatch.setattr(sf.HarrisAffine.__init__, "__defaults__", (9.0, 5, 0))
    monkeypatch.setitem(GridView.__init__.__kwdefaults__, "power", 1.0)
    sf.save(sf.load(path), tmp_path / "again.npz")
    assert measure_drift(sf.load(tmp_path / "again.npz"), path) < 1


def fit_example_models():
    images, lines = sf.load_images("sample")[::3], sample_lines()[::10]
    partial_labels = np.where(np.arange(len(images)) % 4, images.labels, None)
    topics = make_pipeline(sf.VisualWords(n_words=[40, 20], levels=2), sf.PLSA(6, random_state=0))
    words = sf.VisualWords([sf.HarrisAffine(), sf.MSER(), sf.DenseGrid(step=12)], 20, root=False)
    tints = np.random.default_rng(0).uniform(0.5, 1, (len(images), 3))
    photos = [
        (sf.read_image(p, True) * t).astype(np.uint8) for p, t in zip(images, tints, strict=True)
    ]
    yield "image_classifier", sf.ImageClassifier().fit(photos, partial_labels)
    yield "image_clustering", sf.ImageClustering(3).fit(photos)
    yield "search_by_vectors", sf.ImageSearch().fit(photos[::2])
    yield "colour_words", sf.VisualWords([sf.ColourPatches()], 12).fit(photos)
    yield "learned", sf.ImageEncoder([NetworkView(sf.LearnedPatches())]).fit(images[:1])
    yield "image_search", sf.ImageSearch(n_topics=[3, 5], words=words).fit(images)
    yield "search_by_tf_idf", sf.ImageSearch("tf-idf", words=words).fit(images)
    yield "topics", topics.fit(images)
    yield "image_topics", sf.ImageTopics(6).fit(photos).set_topic_names({0: "a", 1: "a"})
    yield "page_segmenter", sf.PageSegmenter(10, n_words=60).fit(lines, lines.labels)


if __name__ == "__main__":
    directory = DIRECTORY / "raw_scores" / f"version_{FORMAT_VERSION}"
    for name, model in fit_example_models():
        if not (directory / f"{name}.model.npz").exists():
            sf.save(model, directory / f"{name}.model.npz")
            np.save(directory / f"{name}.npy", compute_raw_scores(model))
