from dataclasses import replace

import numpy as np
import pytest

import semfeat as sf
from semfeat.features.extraction import extract
from semfeat.features.picture import Picture, find_copies

IMAGE = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
DETECTORS = sf.MSER(), sf.HarrisAffine(), sf.DenseGrid(), sf.ColourPatches()
INVALID_VALUES = -5, np.nan, np.inf, "3"


@pytest.mark.parametrize("detector", DETECTORS, ids=repr)
@pytest.mark.parametrize("value", INVALID_VALUES)
def test_every_detector_parameter_is_validated(detector, value):
    for name in vars(detector):
        with pytest.raises((TypeError, ValueError), match=name):
            extract(Picture(IMAGE), replace(detector, **{name: value}))


@pytest.mark.parametrize("view", sf.ImageEncoder().check()[1:], ids=["grid", "colour"])
@pytest.mark.parametrize("value", [*INVALID_VALUES, None])
def test_every_view_parameter_is_validated(view, value):
    for name in vars(view).keys() - {"grid", "colours"}:
        with pytest.raises((TypeError, ValueError), match=name):
            sf.ImageEncoder([replace(view, **{name: value})]).fit([IMAGE])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (sf.VisualWords(sf.MSER(max_regions=0)), "max_regions"),
        (sf.VisualWords(sf.DenseGrid(step=2.5)), "step"),
        (sf.VisualWords(sf.ColourPatches(step=50, side=40)), "step"),
        (sf.ImageEncoder(max_side=-5), "max_side"),
        (sf.ImageEncoder([]), "no encoder"),
    ],
)
def test_fit_rejects_invalid_parameters(estimator, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimator.fit([IMAGE])


def test_file_deleted_after_listing_raises_image_error(files, cache):
    picture = Picture(files[2])
    files[2].unlink()
    for read in lambda: picture.grey, lambda: Picture(files[2]), lambda: find_copies(files):
        with pytest.raises(sf.ImageError, match="no such file") as error_info:
            read()
        assert error_info.value.paths == [files[2]]
