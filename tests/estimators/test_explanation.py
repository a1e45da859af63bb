from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import special, stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.estimators.explanation import _resize_grid
from semfeat.features.fisher import gradients, project_gradients
from semfeat.features.picture import Picture
from semfeat.features.relevance import attribute_by_attention
from semfeat.images.datasets import sample_truth

pytestmark = pytest.mark.slow
needs_extra = pytest.mark.skipif(not find_spec("timm"), reason="needs the extra 'learned'")
MODELS = Path(__file__).parents[1] / "models"
IMAGES = sf.load_images("sample")[::8]
CAT, CUP = (sf.read_image(sf.load_images("sample")[index]) for index in (83, 124))
PAIR = np.hstack([CAT, CUP])


@pytest.fixture(scope="module")
def classifier():
    return sf.ImageClassifier().fit(IMAGES, IMAGES.labels)


@pytest.fixture(scope="module")
def pipeline():
    steps = sf.VisualWords(n_words=60), sf.PLSA(4, random_state=0), sf.CPClassifier()
    return make_pipeline(*steps).fit(IMAGES, IMAGES.labels)


class RedView(BaseEstimator):
    """A user's view: the mean of red minus green, and a constant."""

    share, width = 1.0, 2

    def draw(self, picture, rng, quota):
        return np.zeros((1, 1))

    def learn(self, sample, seed):
        pass

    def encode(self, picture):
        return np.array([np.mean(picture.rgb @ [1, -1, 0]) / 255, 1])


def find_peak(evidence):
    return np.unravel_index(evidence.argmax(), evidence.shape)


def plant_mark(rgb):
    """Return a copy with a red square of 32 pixels in the top right corner."""
    marked = rgb.copy()
    marked[:32, -32:] = 255, 0, 0
    return marked


def test_projection_equals_the_gradients_of_single_points():
    rng = np.random.default_rng(0)
    points, coef = rng.normal(size=(20, 3)), rng.normal(size=(4, 6))
    mixture = rng.dirichlet(np.ones(4)), rng.normal(size=(4, 3)), rng.uniform(0.2, 2, (4, 3))
    expected = [np.vdot(np.hstack(gradients(x[None], np.ones(1), *mixture)), coef) for x in points]
    np.testing.assert_allclose(project_gradients(points, coef, *mixture), expected, atol=1e-4)


def test_patch_contributions_sum_to_the_score(classifier):
    picture = Picture(CAT)
    for view in classifier.encoder_.views_[:2]:
        coef = np.random.default_rng(0).normal(size=view.width) + 50 * view.encode(picture)
        total = view.attribute_score(picture, coef).sum()
        assert total == pytest.approx(coef @ view.encode(picture), rel=0.01)


def test_binary_evidence_is_antisymmetric_and_follows_the_log_odds():
    images = IMAGES[np.isin(IMAGES.labels, ["cat", "cup"])]
    model = sf.ImageClassifier().fit(images, images.labels)
    cat, cup = (sf.explain_prediction(model, CAT, label).evidence for label in ("cat", "cup"))
    np.testing.assert_allclose(cat, -cup, atol=1e-9)
    probabilities = model.predict_proba(images)[:, 0]
    sums = [sf.explain_prediction(model, path, "cat").evidence.sum() for path in images]
    slope, _, correlation, *_ = stats.linregress(special.logit(probabilities), sums)
    assert 0.6 < slope < 1.1 and correlation > 0.95


@pytest.mark.parametrize("name", ["classifier", "pipeline"])
def test_default_label_is_the_prediction_and_its_peak_is_on_the_object(request, name):
    model, images = request.getfixturevalue(name), sf.load_images("sample")[4::16]
    hits = []
    for path, box in zip(images, sample_truth(images).itertuples(), strict=True):
        explanation = sf.explain_prediction(model, path)
        assert explanation.label == model.predict([path])[0] == explanation.probabilities.index[0]
        assert explanation.by_topic is None
        y, x = find_peak(explanation.evidence)
        hits.append(box.x0 <= x <= box.x1 and box.y0 <= y <= box.y1)
    assert np.mean(hits) >= 0.8


@pytest.mark.parametrize(
    "encoder",
    [
        "classic",
        pytest.param("learned", marks=needs_extra),
        pytest.param(sf.ImageEncoder("learned", model="resnet18.a1_in1k"), marks=needs_extra),
    ],
)
def test_evidence_follows_the_label_between_two_objects(encoder):
    model = sf.ImageClassifier(encoder=encoder).fit(IMAGES, IMAGES.labels)
    cat, cup = (sf.explain_prediction(model, PAIR, label).evidence for label in ("cat", "cup"))
    assert find_peak(cat)[1] < 240 < find_peak(cup)[1]
    assert cat[:, :240].sum() > cup[:, :240].sum() and cat[:, 240:].sum() < cup[:, 240:].sum()


@needs_extra
def test_attention_relevance_equals_the_effect_of_scaling_the_values():
    import torch

    network = sf.LearnedPatches(precision="float32").load_network()
    rgb, block = np.dstack([CAT] * 3), network.module.blocks[-1]
    pixels = torch.tensor(network.resize_image(rgb)[None])
    pooled = network.compute_features(pixels)[0][0].numpy()
    coef = np.random.default_rng(0).normal(size=len(pooled)).astype(np.float32)
    coef -= pooled * (coef @ pooled) / (pooled @ pooled)  # so that normalisation hardly matters
    relevance = attribute_by_attention(network, rgb, coef)
    indices, changes = np.argsort(np.abs(relevance), axis=None)[-4:], []
    for index in indices:
        scale = torch.ones(
            1, 5 + 16 * 16, 3 * 384
        )  # prefix and patch tokens; queries, keys, values
        scale[0, 5 + index, -384:] = 1.1
        with block.attn.qkv.register_forward_hook(lambda _, __, output, s=scale: output * s):
            changes.append((network.compute_features(pixels)[0][0].numpy() - pooled) @ coef)
    np.testing.assert_allclose(relevance.flat[indices], np.array(changes) / 0.1, rtol=0.3)


def test_pipeline_evidence_sums_to_the_probability_minus_the_prior(pipeline):
    explanation = sf.explain_prediction(pipeline, PAIR, "cup")
    expected = pipeline.predict_proba([PAIR])[0, 3] - 0.25
    assert explanation.evidence.sum() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("encoder", ["classic", sf.ImageEncoder([RedView()])])
def test_planted_mark_has_the_strongest_evidence(scene, encoder):
    scenes = [(scene(n, 160, 160)[..., None] * [0.8, 1, 0.9]).astype(np.uint8) for n in range(25)]
    images = [plant_mark(rgb) if n % 2 else rgb for n, rgb in enumerate(scenes[:24])]
    model = sf.ImageClassifier(encoder=encoder).fit(images, np.arange(24) % 2)
    y, x = find_peak(sf.explain_prediction(model, plant_mark(scenes[24]), 1).evidence)
    assert y < 32 and x >= 128


def test_evidence_is_upright_and_at_full_size(classifier, tmp_path):
    upright, exif = Image.fromarray(PAIR).resize((960, 360)), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    evidence = sf.explain_prediction(classifier, tmp_path / "turned.png", "cat").evidence
    assert evidence.shape == (360, 960) and find_peak(evidence)[1] < 480


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (4, 300), (28, 28), (180, 240)])
def test_resized_evidence_keeps_its_sum(shape):
    grid = np.zeros((96, 96))
    grid[20:24, 30:70] = 1
    evidence = _resize_grid(grid, shape)
    assert evidence.shape == shape and evidence.sum() == pytest.approx(160, rel=0.02)


def test_by_topic_sums_the_evidence_under_each_name(classifier):
    topics = sf.ImageTopics(3, max_side=112).fit(IMAGES[::5]).set_topic_names({0: "a", 2: "a"})
    explanation = sf.explain_prediction(classifier, CAT, topics=topics)
    is_named = topics.predict_map(CAT) != 1
    sums = explanation.evidence[is_named].sum(), explanation.evidence[~is_named].sum()
    expected = dict(zip(["a", "topic_1"], sums, strict=True))
    assert explanation.by_topic.to_dict() == pytest.approx(expected, abs=1e-4)
    assert len(sf.plot_evidence(CAT, explanation).axes[2].patches) == np.count_nonzero(sums)


@pytest.mark.filterwarnings("ignore:No regions")
@pytest.mark.parametrize("shape", [(50, 60), (1, 1)])
def test_flat_image_has_no_evidence(classifier, pipeline, shape):
    for model in classifier, pipeline:
        evidence = sf.explain_prediction(model, np.zeros(shape, np.uint8)).evidence
        assert evidence.shape == shape and not evidence.any()


@pytest.mark.parametrize(
    "name",
    [
        "version_1/image_classifier",
        "version_1/image_clustering",
        "version_1/pipeline",
        "raw_scores/version_2/image_classifier",
    ],
)
def test_models_of_earlier_formats_are_explained(name):
    model = sf.load(MODELS / f"{name}.model.npz")
    explanation = sf.explain_prediction(model, CAT)
    assert explanation.label == model.predict([CAT])[0] and explanation.evidence.sum() > 0


def test_unsupported_arguments_are_named(classifier, pipeline):
    precomputed = sf.ImageClassifier(encoder="precomputed").fit(np.eye(2), ["a", "b"])
    with pytest.raises(ValueError, match="precomputed"):
        sf.explain_prediction(precomputed, CAT)
    with pytest.raises(ValueError, match=r"VisualWords \+ PLSA cannot be explained"):
        sf.explain_prediction(pipeline[:2], CAT)
    with pytest.raises(NotFittedError):
        sf.explain_prediction(sf.ImageClassifier(), CAT)
    with pytest.raises(ValueError, match="label='dog' is not a class"):
        sf.explain_prediction(classifier, CAT, "dog")
    with pytest.raises(TypeError, match="topics must be an ImageTopics"):
        sf.explain_prediction(classifier, CAT, topics=pipeline[1])
    with pytest.raises(TypeError, match="call explain_prediction"):
        sf.locate_class(CAT, *pipeline[:2], classifier, "cat")
