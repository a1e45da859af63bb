"""Control experiments that the papers lack. ``leave_one_out`` includes another, plain p(z|d)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps
from sklearn.neighbors import KNeighborsClassifier

from semfeat._utils.types import ImageLike
from semfeat.features.picture import Picture
from semfeat.tasks.experiments.chiang import MARGINS, TOPIC_COUNTS, group_images, sweep_settings
from semfeat.tasks.experiments.draws import Draw, Draws, Result, run_experiment
from semfeat.topics.scoring import compute_class_recalls


def held_out_choice(
    draws: Draws,
    thresholds: Sequence[float] = MARGINS,
    topic_counts: Sequence[int] = TOPIC_COUNTS,
) -> Result:
    """Repeat Table 1's search for h and Z, fitting on training images and scoring on test images.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.
    thresholds : sequence of float, default=MARGINS
        The values of h. The default is Table 1's.
    topic_counts : sequence of int, default=TOPIC_COUNTS
        The values of Z. The default is Table 1's.

    Returns
    -------
    Result
        Its ``scores`` has the test recognition rate of "words", and of the semantic feature at
        the "mean setting", the setting "chosen on training" images, and the setting "chosen on
        test" images, as in the paper.

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> held_out_choice(draws, [0.05], [4]).scores.columns.tolist()
    ['words', 'mean setting', 'chosen on training', 'chosen on test']
    """

    split_draws = [replace(draw, fixed_split=True) for draw in draws]
    test_rates, splits, train_rates = sweep_settings(split_draws, thresholds, topic_counts)
    selected = test_rates.to_numpy()[range(len(draws)), np.asarray(train_rates).argmax(axis=1)]
    rates = {"mean setting": test_rates.mean(axis=1), "chosen on training": selected}
    rates["chosen on test"] = test_rates.max(axis=1)
    return Result(group_images(split_draws).scores[["words"]].assign(**rates), splits)


def size_alone(draws: Draws) -> Result:
    """Score a nearest-neighbour classifier that sees only each image's height and width.

    Parameters
    ----------
    draws : sequence of Draw
        As from :func:`make_draws`.

    Returns
    -------
    Result
        Its ``scores`` has the recognition rate, in the column "size alone".

    Examples
    --------
    >>> from semfeat.tasks.experiments import make_draws
    >>> draws = make_draws("sample", n_seeds=1, per_class=6)
    >>> size_alone(draws).scores.columns.tolist()
    ['size alone']
    """

    def score_draw(draw: Draw) -> dict:
        sizes = np.array([Picture(image).shape for image in draw.images])
        model = KNeighborsClassifier(1).fit(sizes[draw.train], draw.labels[draw.train])
        rates = compute_class_recalls(draw.labels[draw.test], model.predict(sizes[draw.test]))
        return {"size alone": rates.mean()}

    return run_experiment(draws, score_draw, ["method"])


def equal_square(image: ImageLike, side: int = 200) -> np.ndarray:
    """Crop the largest central square of an image, and resize it.

    Parameters
    ----------
    image : path, ndarray or PIL image
        The image.
    side : int, default=200
        The output's height and width, in pixels.

    Returns
    -------
    ndarray of uint8, shape (side, side)
        The grey crop, as ``make_draws(prepare=...)`` expects.

    Examples
    --------
    >>> equal_square(np.zeros((40, 120), np.uint8), side=20).shape
    (20, 20)
    """
    return np.asarray(ImageOps.fit(Image.fromarray(Picture(image).grey), (side, side)))
