"""The colours of topics. The browser and ``semfeat map`` use them without loading matplotlib."""

from functools import cache

import numpy as np
from PIL import ImageColor

GREY = "#8c8c8c"  # the colour of "no topic"
# Okabe and Ito's seven colours, then three of Paul Tol's: distinct with any colour blindness.
HUES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"]
HUES += ["#332288", "#882255", "#999933"]
_SHADES = [(0.0, 0.0), (1.0, 0.5), (0.0, 0.4), (0.6, 0.55)]  # a grey level, and its weight
_PALETTE_SIZE = 256


def topic_colour(z: int) -> str:
    """Get the colour that a topic has in every figure.

    The palette has 256 colours, of which the first 40 are ten hues in four shades. They are hard to
    distinguish, so label topics by index too.

    Parameters
    ----------
    z : int
        The topic's index. A negative value means no topic, and is grey.

    Returns
    -------
    str
        The colour, in hexadecimal.

    Examples
    --------
    >>> topic_colour(0), topic_colour(-1)
    ('#0072b2', '#8c8c8c')
    """
    return GREY if z < 0 else _build_palette()[int(z) % _PALETTE_SIZE]


@cache
def _build_palette() -> list[str]:
    """Shade the hues, then repeatedly add the RGB grid point that is farthest from all so far."""
    no_topic, *hues = np.array([*map(ImageColor.getrgb, [GREY, *HUES])]) / 255
    palette = [weight * grey + (1 - weight) * hue for grey, weight in _SHADES for hue in hues]
    grid = (np.indices((9, 9, 9)).reshape(3, -1).T + 1) / 10
    distances = np.linalg.norm(grid[:, None] - [no_topic, *palette], axis=2).min(axis=1)
    while len(palette) < _PALETTE_SIZE:
        palette.append(grid[distances.round(6).argmax()])
        distances = np.minimum(distances, np.linalg.norm(grid - palette[-1], axis=1))
    return [f"#{bytes(round(255 * level) for level in rgb).hex()}" for rgb in palette]
