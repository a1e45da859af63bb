"""A version 1 file of each estimator, which every later release must open, with the same answers.

Never make one again. New files are added by test_raw_scores.py.
"""

from pathlib import Path

import numpy as np
import pytest

import semfeat as sf
from semfeat.storage import CLASSES

DIRECTORY = Path(__file__).parent
MODEL_PATHS = sorted(DIRECTORY.glob("version_*/*.model.npz"))


def compute_outputs(model, inputs):
    """What a model makes of the inputs, as an array of numbers."""
    if isinstance(model, sf.ImageSearch):
        return np.array([model.search(image, k=3)[1] for image in inputs])
    if isinstance(model, sf.VisualWords):
        counts = model.transform(inputs).toarray()
        return counts / counts.sum(axis=1, keepdims=True)
    return model.predict_proba(inputs) if hasattr(model, "predict") else model.transform(inputs)


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.slow
def test_saved_model_reproduces_outputs(path):
    model = sf.load(path)
    with np.load(path.with_name(path.name.replace(".model", ".expected"))) as expected:
        inputs = expected["inputs"]
        inputs = list(inputs) if inputs.ndim == 3 else inputs
        # Another processor rounds differently, which can move a region to another word.
        np.testing.assert_allclose(
            compute_outputs(model, inputs), expected["answer"], rtol=1e-4, atol=0.03
        )
        if "predicted" in expected:
            assert model.predict(inputs).tolist() == expected["predicted"].tolist()


@pytest.mark.slow
def test_every_registered_class_has_fixture(tmp_path):
    for number, path in enumerate(DIRECTORY.rglob("*.model.npz")):
        sf.save(sf.load(path), tmp_path / str(number))
    headers = "".join(np.load(path)["header"].item().decode() for path in tmp_path.iterdir())
    assert [name for name in CLASSES if f'"class": "{name}"' not in headers] == []
