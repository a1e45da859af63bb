import numpy as np
import pandas as pd
import pytest

import semfeat as sf
from semfeat.tasks.experiments import Draw


@pytest.fixture(scope="session")
def make_draw():
    """``make_draw(seed)`` is a draw of three classes, whose "images" are descriptors.

    Each class has four exclusive words; a fraction ``noise`` of the tokens is uniform over all.
    """

    def build_draw(seed, noise=0.2):
        rng = np.random.default_rng(seed)
        classes = np.tile([0, 1, 2], 20)
        images = []
        for c in classes:
            class_words, noise_words = 4 * c + rng.integers(4, size=40), rng.integers(12, size=40)
            words = np.where(rng.random(40) < noise, noise_words, class_words)
            images.append(np.eye(12)[words] + rng.normal(0, 0.01, (40, 12)))
        table = pd.DataFrame(
            {"path": range(60), "label": np.array(["a", "b", "c"])[classes], "group": range(60)}
        )
        words = sf.VisualWords("precomputed", 24, random_state=seed, n_jobs=1)
        return Draw(seed, table, images, np.arange(30), np.arange(30, 54), words)

    return build_draw
