import importlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import semfeat as sf
from semfeat import migration, storage
from semfeat.storage.nodes import pack_node, unpack_node

COUNTS = np.random.default_rng(0).poisson(2, (12, 9))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    sf.save(sf.PLSA(2, random_state=0).fit(COUNTS), path)
    return path


def rewrite_model_file(path, target, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].item())
    change(header, arrays)
    np.savez(target, **arrays | {"header": np.array(json.dumps(header).encode())})
    return target


def test_registry_lists_every_public_estimator():
    for name, module in storage.CLASSES.items():
        assert getattr(importlib.import_module(module), name).__module__ == module
    public = {name for name in sf.__all__ if name[0].isupper()}
    assert {name for name in public if hasattr(getattr(sf, name), "fit")} <= set(storage.CLASSES)


@pytest.mark.slow
def test_image_models_predict_identically_in_new_process(tmp_path):
    images = sf.load_images("sample")[::10]
    words = sf.VisualWords([sf.HarrisAffine(), sf.MSER()], [20, 10], random_state=0)
    models = {
        "pipeline": make_pipeline(words, sf.PLSA(4), sf.CPClassifier()),
        "classifier": sf.ImageClassifier(),
        "clustering": sf.ImageClustering(n_clusters=3),
    }
    for name, model in models.items():
        sf.save(model.fit(images, images.labels), tmp_path / name)
    script = (
        "import sys, numpy, semfeat as sf\n"
        "for name in sys.argv[1:]:\n"
        "    numpy.save(name, sf.load(name).predict_proba(sf.load_images('sample')[1::20]))"
    )
    subprocess.run([sys.executable, "-c", script, *models], cwd=tmp_path, check=True)
    for name, model in models.items():
        expected = model.predict_proba(sf.load_images("sample")[1::20])
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected)


@pytest.mark.parametrize(
    "classes", [("007", "NA"), ("猫", "=1"), (-1, 1), (False, True), (1.0, 2.0)]
)
def test_labels_keep_their_type(classes, tmp_path):
    model = make_pipeline(sf.SemanticFeature(3, random_state=0), sf.CPClassifier())
    sf.save(model.fit(COUNTS, [*classes, None] * 4), tmp_path / "model")
    assert repr(sf.load(tmp_path / "model").predict(COUNTS)) == repr(model.predict(COUNTS))


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
LEAVES |= st.sampled_from([np.float32(0.1), np.arange(3), np.array([["a", None]]), np.str_("b")])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.lists(inner).map(tuple)))
def test_plain_state_round_trips(tmp_path_factory, state):
    model, path = sf.MSER(), tmp_path_factory.getbasetemp() / "state.npz"
    model.state_ = state
    sf.save(model, path)
    assert repr(sf.load(path).state_) == repr(state)


def test_random_state_round_trips(tmp_path):
    model = sf.PLSA(random_state=np.random.RandomState(3))
    sf.save(model, tmp_path / "model")
    assert sf.load(tmp_path / "model").random_state.rand() == model.random_state.rand()


@given(st.floats(0, 0.999))
def test_truncated_file_error_names_path(saved, fraction):
    truncated = saved.with_name("cut.npz")
    truncated.write_bytes(saved.read_bytes()[: int(fraction * saved.stat().st_size)])
    with pytest.raises(ValueError, match="cut.npz is not a semfeat model, or it is damaged"):
        sf.load(truncated)


def test_foreign_files_are_refused_without_unpickling(saved, tmp_path, monkeypatch):
    np.savez(tmp_path / "arrays.npz", a=COUNTS)
    np.save(tmp_path / "array.npy", COUNTS)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(sf.PLSA()))
    rewrite_model_file(
        saved, tmp_path / "objects.npz", lambda _, arrays: arrays.update(array_0=[{}])
    )
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a semfeat model"):
            sf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(version=storage.FORMAT_VERSION + 1),
        lambda header, _: header["model"]["parameters"].update(invented_later=1),
        lambda header, _: header["model"]["fitted"].update(p_z_={"tensor": "array_0"}),
        lambda header, _: header["model"].update({"class": "pathlib.Path"}),
    ],
)
def test_newer_file_asks_for_upgrade(saved, tmp_path, change):
    with pytest.raises(ValueError, match="is from a newer release: .* Upgrade semfeat"):
        sf.load(rewrite_model_file(saved, tmp_path / "newer.npz", change))


def test_missing_parameter_gets_no_default(saved, tmp_path):
    incomplete = rewrite_model_file(
        saved, tmp_path / "m.npz", lambda h, _: h["model"]["parameters"].pop("beta")
    )
    with pytest.raises(ValueError, match="damaged"):
        sf.load(incomplete)


SAVED_MODELS = sorted(Path(__file__).parent.glob("models/raw_scores/version_[23]/*.model.npz"))


@pytest.mark.parametrize("path", SAVED_MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_fitted_attribute_is_required(path):
    arrays = {}
    root = pack_node(sf.load(path), arrays)
    for node in migration._find_estimators(root):
        for name in node["fitted"] if len(node["fitted"]) > 1 else ():
            fitted = {key: value for key, value in node["fitted"].items() if key != name}
            with pytest.raises(KeyError, match=name):
                unpack_node(node | {"fitted": fitted}, arrays)


def test_header_without_fitted_attribute_is_refused(saved, tmp_path):
    path = rewrite_model_file(
        saved, tmp_path / "m.npz", lambda h, _: h["model"]["fitted"].pop("p_z_")
    )
    with pytest.raises(ValueError, match="damaged"):
        sf.load(path)


def test_corrupt_array_header_fails_crc(tmp_path):
    model = sf.MSER()
    model.state_ = np.arange(90_000.0).reshape(300, 300)
    sf.save(model, tmp_path / "model.npz")
    stored = rewrite_model_file(tmp_path / "model.npz", tmp_path / "stored.npz", lambda *_: None)
    # One flipped bit makes the array smaller, so that NumPy stops before the end of the entry.
    stored.write_bytes(stored.read_bytes().replace(b"(300, 300)", b"(300, 100)"))
    with pytest.raises(ValueError, match="damaged"):
        sf.load(stored)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_save_keeps_permissions(tmp_path, mode):
    path = tmp_path / "model.npz"
    path.touch()
    path.chmod(mode)
    sf.save(sf.PLSA(3), path)
    assert (path.stat().st_mode & 0o777, sf.load(path).n_components) == (mode, 3)


class MSER(sf.MSER):
    """A user's own detector, under a name of ours."""


@pytest.mark.parametrize("model", [sf.VisualWords([MSER()]), make_pipeline(sf.PLSA(), SVC())])
def test_foreign_class_is_refused_and_file_is_unchanged(model, saved):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="Cannot save a (MSER|SVC)"):
        sf.save(model, saved)
    assert saved.read_bytes() == before


def test_interrupted_save_leaves_only_old_file(tmp_path, monkeypatch):
    def raise_interrupt(file, _):
        file.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "model.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "save", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        sf.save(sf.PLSA(), tmp_path / "model.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_tilde_expands_and_directory_means_model_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    sf.save(sf.PLSA(7), "~/report/model.npz")
    assert (tmp_path / "home" / "report" / "model.npz").is_file()
    assert sf.load("~/report").n_components == 7
