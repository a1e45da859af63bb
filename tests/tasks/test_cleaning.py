import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semfeat.tasks.cleaning import (
    TEXT_SIZE,
    binarise,
    estimate_skew,
    normalise_crop,
    rescale,
    rotate,
)


def draw_ring_line(height=60, count=14):
    """A line of glyphs of a known height."""
    line = np.full((2 * height, (count + 1) * height * 5 // 4), 255, np.uint8)
    for k in range(count):
        centre = ((k + 1) * height * 5 // 4, height)
        cv2.circle(line, centre, height * 9 // 20, 0, height // 10, cv2.LINE_AA)
    return line


def get_ink_shape(image):
    return cv2.boundingRect(np.uint8(image < 128))[:1:-1]


@given(st.floats(0.25, 2), st.integers(120, 255), st.floats(0, 0.6), st.floats(-3, 3))
@pytest.mark.slow
def test_normalisation_removes_scale_illumination_and_skew(scale, paper, ink, angle):
    scan = rotate(rescale(draw_ring_line(), scale), angle, 255)[0] / 255
    illumination = np.linspace(paper, 0.8 * paper, scan.shape[1])
    clean = normalise_crop(np.uint8(illumination * (ink + (1 - ink) * scan)))
    height, width = get_ink_shape(clean)
    assert height == pytest.approx(TEXT_SIZE, rel=0.15)
    assert width == pytest.approx(17.25 * TEXT_SIZE, rel=0.1)
    assert np.median(clean) > 250 and clean.min() < 60


@given(st.floats(-5, 5).filter(lambda angle: abs(angle) > 0.5))
@pytest.mark.slow
def test_skew_is_estimated(angle):
    ink = binarise(rotate(np.tile(draw_ring_line(20, 30), (8, 1)), angle, 255)[0])
    assert estimate_skew(ink, 400) == pytest.approx(-angle, abs=0.3)


def test_vertical_line_is_unstacked_with_upright_glyphs():
    glyph = np.full((50, 50), 255, np.uint8)
    glyph[5:12, 5:45] = glyph[5:45, 22:29] = 0  # a T
    horizontal, vertical = (
        normalise_crop(np.tile(glyph, 10)),
        normalise_crop(np.tile(glyph, (10, 1))),
    )
    assert len(vertical) == len(horizontal)
    np.testing.assert_allclose(
        (vertical < 128).sum(axis=1), (horizontal < 128).sum(axis=1), atol=40
    )


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (50, 2), (400, 20), (3, 40_000), (900, 900)])
def test_output_size_is_bounded_for_any_shape(shape):
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert 0 < normalise_crop(noise).size < 4_000_000


@pytest.mark.parametrize("level", [0, 130, 255])
def test_constant_crop_becomes_white(level):
    assert normalise_crop(np.full((40, 300), level, np.uint8)).min() == 255
