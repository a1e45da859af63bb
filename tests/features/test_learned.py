"""Learned features, with the real networks. Most of these skip without the extra."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from unittest import mock

import joblib
import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.cli import main
from semfeat.encoders.network_view import NetworkView
from semfeat.features import devices, network
from semfeat.features.picture import Picture
from semfeat.features.weights import DEFAULT_MODEL, find_weights
from semfeat.images.labels import write_labels
from semfeat.reports import run_report
from semfeat.topics.scoring import matched_accuracy
from tests.controls import move_controls

needs_extra = pytest.mark.skipif(not find_spec("timm"), reason="needs the extra 'learned'")
RESNET = "resnet18.a1_in1k"
pytestmark = pytest.mark.slow
IMAGES = sf.load_images("sample")[84::6]


def spy_on_batches():
    method = network.Network.compute_features
    return mock.patch.object(network.Network, "compute_features", autospec=True, side_effect=method)


@needs_extra
@pytest.mark.parametrize(("name", "grid_side"), [(DEFAULT_MODEL, 16), (RESNET, 7)])
def test_outputs_match_timm(name, grid_side):
    import timm
    import torch

    options = {} if name == RESNET else {"img_size": 224}
    model = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0, **options)
    config = timm.data.resolve_data_config(
        {"input_size": (3, 224, 224), "crop_pct": 1}, model=model
    )
    rgb = Image.open(IMAGES[0]).convert("RGB").resize((224, 224))
    rgb = Image.fromarray(np.asarray(rgb) // np.uint8([1, 2, 3]))
    with torch.inference_mode():
        batch = timm.data.create_transform(**config)(rgb)[None]
        expected = model.eval()(batch)[0], model.forward_intermediates(batch, 1, norm=True)[1][0][0]
    pooled, grid = sf.LearnedPatches(name, precision="float32").compute_outputs(Picture(rgb))
    np.testing.assert_allclose(pooled, expected[0], atol=0.01, rtol=0.01)
    np.testing.assert_allclose(grid, expected[1].permute(1, 2, 0), atol=0.01, rtol=0.01)
    regions, _ = sf.VisualWords([sf.LearnedPatches(name)], 2).fit([rgb]).locate(rgb)
    np.testing.assert_allclose(regions.centres[1], np.array([1.5, 0.5]) * 224 / grid_side - 0.5)


@needs_extra
def test_estimators_and_widgets_share_one_pass_per_image(cache, tmp_path):
    with spy_on_batches() as passes:
        model = sf.ImageClassifier(encoder="learned")
        assert cross_val_score(model, IMAGES, IMAGES.labels, cv=2).min() == 1
        clusters = sf.ImageClustering(2, encoder="learned").fit_predict(IMAGES)
        search = sf.ImageSearch(encoder="learned").fit(IMAGES)
        words = sf.VisualWords([sf.LearnedPatches()], 20)
        topics = make_pipeline(words, sf.PLSA(4, random_state=0), sf.CPClassifier())
        sf.save(topics.fit(IMAGES, IMAGES.labels), tmp_path / "topics.npz")
        assert sf.load(tmp_path / "topics.npz").score(IMAGES, IMAGES.labels) == 1
        assert move_controls(sf.explore_topics(IMAGES, words, topics[1]))
    assert passes.call_count == len(IMAGES)
    assert (
        matched_accuracy(IMAGES.labels, clusters)
        == 1
        == search.evaluate(IMAGES.labels, 3)["precision@3"]
    )


@needs_extra
def test_bfloat16_is_close_to_float32_and_cached_separately(cache):
    exact, rounded = (
        sf.LearnedPatches(precision=precision).find(Picture(IMAGES[0]), root=True)[1]
        for precision in ("float32", "bfloat16")
    )
    assert 0.999 < np.mean(np.sum(exact * rounded, axis=1)) < 0.99999


@needs_extra
@pytest.mark.parametrize(("precision", "expected"), [("float32", "float32"), ("bfloat16", "auto")])
def test_fit_in_float32_stays_in_float32(precision, expected, monkeypatch):
    monkeypatch.setenv("SEMFEAT_PRECISION", precision)
    assert sf.LearnedPatches(RESNET).pinned().precision == expected


@needs_extra
@pytest.mark.parametrize(("has_bfloat16", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_precision_follows_hardware_unless_set(has_bfloat16, expected, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    monkeypatch.setattr(devices, "_choose_precision", devices._choose_precision.__wrapped__)
    monkeypatch.setattr(os, "environ", {})
    sf.set_config(device="cpu")
    assert devices.get_precision() == expected
    sf.set_config(precision="bfloat16")
    assert (devices.get_precision(), devices.get_precision("float32")) == ("bfloat16", "float32")


@needs_extra
@pytest.mark.parametrize(("name", "value"), [("device", "cuda:99"), ("precision", "int8")])
def test_invalid_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(f"SEMFEAT_{name.upper()}", value)
    with pytest.raises(ValueError, match=f"{name}.*'{value}'"):
        sf.LearnedPatches(RESNET).compute_outputs(Picture(IMAGES[0]))


@needs_extra
def test_batched_outputs_equal_single_outputs():
    rng = np.random.default_rng(0)
    images = [rng.integers(256, size=(28, 28 + 14 * (n % 2), 3), dtype="u1") for n in range(12)]
    single, batched = (
        network.Network(find_weights(DEFAULT_MODEL), None, "float32", device)
        for device in ("cpu", "cpu:0")  # any device but "cpu" is batched
    )
    with spy_on_batches() as batches, ThreadPoolExecutor(len(images)) as pool:
        results = list(pool.map(batched, images))
    assert batches.call_count < len(images)
    for image, outputs in zip(images, results, strict=True):
        for actual, expected in zip(outputs, single(image), strict=True):
            np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.fixture
def weights(tmp_path):
    return shutil.copytree(find_weights(RESNET).directory, tmp_path / "weights")


@needs_extra
def test_edited_weights_are_refused(weights, tmp_path):
    encoder = sf.ImageEncoder("learned", model=weights)
    models = [sf.ImageClassifier(encoder=encoder), sf.VisualWords([sf.LearnedPatches(weights)], 5)]
    for n, model in enumerate(models):
        sf.save(model.fit(IMAGES[::4], IMAGES.labels[::4]), tmp_path / str(n))
        assert (tmp_path / str(n)).stat().st_size < 2e6
        assert find_weights(RESNET).checksum in np.load(tmp_path / str(n))["header"].item().decode()
    with (weights / "model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\0\0\0?")
    for n, method in enumerate(["predict", "transform"]):
        with pytest.raises(ValueError, match="not the one that this model was fitted with"):
            getattr(sf.load(tmp_path / str(n)), method)(IMAGES[:1])
    models[1].fit(IMAGES[:1])  # fitting again accepts them


@needs_extra
def test_edited_config_is_refused(weights):
    words = sf.VisualWords([sf.LearnedPatches(weights)], 5).fit(IMAGES[:1])
    config = json.loads((weights / "config.json").read_bytes())
    config["pretrained_cfg"]["mean"] = [0, 0, 0]
    (weights / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="config.json .* not the one that this model was fitted"):
        words.transform(IMAGES[:1])


@needs_extra
def test_revision_selects_snapshot():
    weights = find_weights(RESNET)
    assert find_weights(f"timm/{RESNET}@{weights.directory.name}") == weights


@needs_extra
@pytest.mark.parametrize(
    ("architecture", "grid_side"),
    [("pit_ti_224", 7), ("test_efficientnet", 7), ("crossvit_tiny_240", 13), ("coat_tiny", 7)],
)
def test_feature_map_has_spatial_layout(architecture, grid_side, tmp_path):
    import timm

    timm.models._hub.save_for_hf(timm.create_model(architecture), tmp_path, safe_serialization=True)
    patches = sf.LearnedPatches(tmp_path)
    assert patches.compute_outputs(Picture(IMAGES[0]))[1].shape[:2] == (grid_side, grid_side)


@needs_extra
def test_transformer_without_feature_map_is_refused(tmp_path, monkeypatch):
    import timm

    model = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    monkeypatch.delattr(type(model), "forward_intermediates")
    with pytest.raises(ValueError, match="no feature map for the network 'test_vit'"):
        sf.LearnedPatches(tmp_path).compute_outputs(Picture(IMAGES[0]))


@needs_extra
def test_side_none_keeps_aspect_ratio():
    picture = Picture(np.zeros((72, 139, 3), np.uint8))
    assert sf.LearnedPatches(side=None).compute_outputs(picture)[1].shape == (5, 10, 384)


@needs_extra
def test_only_safetensors_are_read(weights):
    (weights / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(ValueError, match="timm cannot load"):
        sf.LearnedPatches(weights).compute_outputs(Picture(IMAGES[0]))
    (weights / "model.safetensors").rename(weights / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="model.safetensors"):
        sf.LearnedPatches(weights).pinned()


@needs_extra
def test_report_and_predict_use_network(tmp_path, capsys):
    write_labels(tmp_path / "labels.csv", IMAGES, IMAGES.labels)
    settings = {"encoder": "learned", "network": RESNET, "n_topics": 2, "n_folds": 2}
    assert (
        run_report(tmp_path / "labels.csv", tmp_path / "out", parameters=settings)["accuracy"] > 0.8
    )
    header = json.loads(np.load(tmp_path / "out" / "model.npz")["header"].item())
    assert "NetworkView" in str(header)
    assert main(["predict", str(tmp_path / "out"), str(sf.load_images("sample")[83])]) == 0
    assert ",cat," in capsys.readouterr().out


@needs_extra
def test_dask_gives_equal_vectors():
    distributed = pytest.importorskip("distributed")
    encoder = sf.ImageEncoder([NetworkView(sf.LearnedPatches(RESNET))])
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, env={"SEMFEAT_CACHE_GB": "0"}, **settings) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        remote_vectors = encoder.fit_transform(IMAGES[:4])
    np.testing.assert_allclose(remote_vectors, encoder.transform(IMAGES[:4]), atol=1e-4)


def run_for_error_line(script, **variables):
    script += "; import semfeat as sf, sys\n"
    script += "try: sf.ImageClassifier(encoder='learned').fit(['a.jpg'], ['a'])\n"
    script += "except (ImportError, OSError) as error: sys.exit(str(error))"
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    (line,) = run.stderr.splitlines()
    return line


def test_missing_extra_error_names_install_command():
    assert 'pip install ".[learned]"' in run_for_error_line(
        "import sys; sys.modules['timm'] = None"
    )


@needs_extra
def test_offline_error_names_remedy(tmp_path):
    line = run_for_error_line("pass", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "connect to huggingface.co once, or give a directory" in line
