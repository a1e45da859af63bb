"""Learn data/pages/glyphs.npy, the visual words of upright glyphs: ``python data/make_glyphs.py``.

``semfeat.tasks.pose`` selects the rotation whose glyphs are nearest to these words. They come from
the sample lines, and from other alphabets, which might otherwise match better upside down.
"""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from semfeat.features.kmeans import fit_centres
from semfeat.images.reading import read_image
from semfeat.tasks.documents import sample_lines
from semfeat.tasks.pose import describe_glyphs

N_WORDS = 1500
FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
EUROPEAN = ["AZ", "az", "09", "αω", "Ая"]  # the first and last letter of each alphabet
NON_EUROPEAN = ["\u05d0\u05ea", "\u0627\u063a", "\u0561\u0586"]  # Hebrew, Arabic and Armenian
ALPHABETS = {
    "DejaVuSans.ttf": EUROPEAN + NON_EUROPEAN,
    "DejaVuSans-Bold.ttf": EUROPEAN + NON_EUROPEAN,
    "STIXGeneral.ttf": EUROPEAN,
}


def render_alphabet(font: str, first: str, last: str, size: int) -> np.ndarray:
    letters = "".join(map(chr, range(ord(first), ord(last) + 1)))
    line = Image.new("L", (1800, 3 * size), 255)
    ImageDraw.Draw(line).text((size, size), letters, 0, ImageFont.truetype(FONTS / font, size))
    return np.asarray(line)


if __name__ == "__main__":
    sample = sample_lines()
    lines = [read_image(path) for path in sample[np.not_equal(sample.labels, "picture")]]
    # Pad each line to a page's width, which determines the background estimate's window.
    lines = [np.pad(line, ((0, 0), (0, max(0, 1200 - line.shape[1]))), "edge") for line in lines]
    for font, alphabets in ALPHABETS.items():
        lines += [
            render_alphabet(font, *letter_range, size)
            for letter_range in alphabets
            for size in (18, 24, 30, 40)
        ]
    descriptors = np.vstack([describe_glyphs(line)[0] for line in lines])
    words = fit_centres(descriptors, N_WORDS, random_state=0)
    np.save(Path(__file__).parent / "pages" / "glyphs.npy", words.astype(np.float16))
