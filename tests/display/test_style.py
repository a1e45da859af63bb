import io
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import cbook
from matplotlib.colors import to_rgb
from PIL import Image

from semfeat import Regions
from semfeat.display.gallery import plot_regions
from semfeat.display.palette import GREY, topic_colour
from semfeat.display.style import encode_figure, plain, subplots


def test_chart_is_png_and_photograph_is_jpeg():
    figure, ax = subplots(size=(3, 2))
    ax.plot([1, 2])
    assert Image.open(io.BytesIO(figure._repr_mimebundle_()["image/png"])).size == (288, 192)
    ax.imshow(np.zeros((200, 200)))
    assert Image.open(io.BytesIO(figure._repr_mimebundle_()["image/jpeg"])).format == "JPEG"


def test_256_topic_colours_are_distinct():
    assert len({topic_colour(z) for z in range(-1, 256)}) == 257
    assert topic_colour(-1) == GREY


@pytest.mark.parametrize("topic", range(10))
def test_ellipse_is_visible_on_image_of_its_colour(topic):
    colour = np.multiply(to_rgb(topic_colour(topic)), 255).astype(np.uint8)
    figure, ax = subplots(size=(1, 1))
    regions = Regions([20, 20], 10 * np.eye(2))
    plot_regions(np.tile(colour, (41, 41, 1)), regions, [topic], legend=False, ax=ax)
    pixels = np.asarray(Image.open(io.BytesIO(encode_figure(figure)[1])).convert("L"), float)
    middle_row = pixels[len(pixels) // 2, 15:-15]
    assert np.ptp(middle_row) > 70


def test_filled_boxes_get_no_border():
    figure, ax = subplots(size=(1, 1))
    ax.imshow(np.zeros((2, 2)))
    boxes = ax.fill_between([0, 1], [1, 1])
    encode_figure(figure)
    assert not boxes.get_path_effects()


def test_japanese_text_has_glyphs(caplog):
    figure, ax = subplots()
    ax.bar(["猫", "いぬ"], [1, 2], label=plain("手書き"))
    ax.set_title("数式", fontweight="bold")
    ax.legend()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        encode_figure(figure)
    assert not caplog.records


@given(st.text(r"$\_x{^ ", max_size=12))
def test_name_is_never_parsed_as_mathtext(name):
    assert not cbook.is_math_text(plain(name))
    assert plain(name).replace(r"\$", "$").lstrip("\N{ZERO WIDTH SPACE}") == name


def test_leading_underscore_is_kept_in_legend():
    _, ax = subplots()
    ax.plot([1], label=plain("_misc"))
    assert len(ax.legend().get_texts()) == 1


def test_long_name_is_truncated_in_middle():
    assert plain("first" + "-" * 50 + "last", 10) == "firs…-last"


@pytest.mark.slow
def test_global_matplotlib_state_is_unchanged():
    script = (
        "import sys, matplotlib; before = dict(dict.items(matplotlib.rcParams))\n"
        "from semfeat.display.style import encode_figure, subplots\n"
        "encode_figure(subplots()[0])\n"
        "assert dict(dict.items(matplotlib.rcParams)) == before\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
