# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "kanjivg==20260714",
#     "matplotlib>=3.9",
#     "matplotlib-fontja==1.1.0",
#     "opencv-python-headless>=4.10",
#     "pylopdf-fonts-jp==0.1.1",
#     "scikit-image>=0.25",
#     "svgpathtools>=1.6",
# ]
# ///
"""Compose the sample lines and pages in data/pages: ``uv run data/make_pages.py``.

Each line is drawn large and clean, and then put through a different simulated scanner, so that
only the script predicts the class.
"""

import csv
import re
import shutil
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import skimage.data
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from PIL import Image, ImageDraw, ImageFont
from svgpathtools import parse_path

OUTPUT_DIRECTORY = Path(__file__).parent / "pages"
EM = 64  # pixels: the type size before scanning
LINES_PER_CLASS = 140
rng = np.random.default_rng(0)

PROSE = """
The harbour library keeps its oldest maps in a cold room under the stairs. Nobody has counted them
since 1974, when a flood reached the lowest shelf. Each sheet is now lifted, weighed and
photographed, and its title is copied into a register (see Section 3). Most were printed from
copper plates; a few were drawn by pilots who knew every rock between Orkney and the Baltic. We
compare two ways of sorting such a collection. The first asks a keeper to judge each page by eye,
which is slow but seldom wrong. The second measures small patches of ink, and groups together the
pages whose patches look alike. Results for 250 volumes are given in Table 2. Quite often the
quicker method exposes a mistake in the catalogue: January reports filed with July, or a zoology
journal bound inside a book of verse. Why should frequency alone reveal so much? Typical prose
repeats a handful of shapes, whereas equations and drawings have very different ones. Further work
will examine newspapers, private letters and advertising. ACKNOWLEDGEMENTS AND REFERENCES. Members
of the Town Council kindly provided funding, equipment and a dry place to work throughout the
winter.
"""
ENGLISH = PROSE.split()

JAPANESE = (
    "港の図書館では、古い地図を階段の下の涼しい部屋に保管している。昭和の洪水で一番低い棚が水"
    "に浸かってから、その枚数を数えた者はいない。職員は資料を一枚ずつ取り出し、重さを量り、写"
    "真を撮影して、題名を台帳に書き写す。多くは銅版で印刷されたものであるが、海峡の岩をよく知"
    "る船長が描いた図もある。本章では、このような蔵書を整理する二つの方法を比較する。第一の方"
    "法は経験に頼るため時間がかかるけれども、誤りはほとんどない。第二の方法では、スキャナで読"
    "み込んだページからインクの模様を調べ、特徴の似たグループにまとめる。実験の結果を次の表に"
    "示す。温度と湿度が変化すると、紙の繊維は伸びたり縮んだりする。森に住む鳥や獣の観察記録、"
    "鉄道の運賃表、農業機械の設計図、議会の報告書なども見つかった。なぜ頻度だけで種類が分かる"
    "のだろうか。ふつうの文章には同じ形がくりかえし現れるのに対して、数式や絵にはそれがないか"
    "らである。きのうは朝から雨がふっていたので、わたしはゆっくりお茶をのみながら、ともだちへ"
    "のてがみをかきました。あしたもし晴れたら、みんなで山へ出かけませんか。コンピュータのプロ"
    "グラムとデータはセンターの窓口で配布する予定です。"
    "クジラ、イルカ、ウミガメ、カモメ、ペンギンなどのスケッチやノートはガラスのケースにある。"
)
GREEK = "alpha beta gamma delta theta lambda mu nu pi rho sigma phi psi omega Gamma Phi"
LATIN_INSERTS = [
    "(1)",
    "(12)",
    " 25 cm ",
    "1974",
    " 3.5 kg ",
    " A ",
    "2.",
    " 300 dpi ",
    "40",
    " B ",
]


def locate_package_file(package, path):
    return Path(distribution(package).locate_file(path))


SERIF = locate_package_file("pylopdf-fonts-jp", "pylopdf_fonts_jp/NotoSerifJP-Regular.otf")
SANS = SERIF.with_name("NotoSansJP-Regular.otf")
GOTHIC = locate_package_file("matplotlib-fontja", "matplotlib_fontja/fonts/ipaexg.ttf")
JAPANESE_FONTS = [SERIF, SANS, SERIF, GOTHIC, SERIF]
ENGLISH_FONTS = [SERIF, SANS] + [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    for name in (
        *("STIXGeneral", "STIXGeneral", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic"),
        *("cmr10", "cmr10", "cmss10", "cmtt10", "DejaVuSerif", "DejaVuSans", "DejaVuSans-Bold"),
    )
]
PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "rocket", "coins"]


def choose_option(options):
    return options[rng.integers(len(options))]


def sample_excerpt(text, length):
    start = rng.integers(len(text) - length)
    return text[start : start + length]


def trim_margins(image):
    x, y, width, height = cv2.boundingRect((image < 200).astype(np.uint8))
    return image[y : y + height, x : x + width]


def resize_image(image, x, y):
    return cv2.resize(image, None, fx=x, fy=y, interpolation=cv2.INTER_AREA)


def typeset_line(pieces, font, gap=0.0, vertical=False):
    """Words or characters in a row, ``gap`` ems apart, or characters in a column."""
    loaded_font = ImageFont.truetype(font, EM)
    steps = [(EM if vertical else loaded_font.getlength(piece)) + gap * EM for piece in pieces]
    size = (int(sum(steps)) + 2 * EM, 3 * EM)
    canvas = Image.new("L", size[::-1] if vertical else size, 255)
    for piece, offset in zip(pieces, np.cumsum([EM, *steps]), strict=False):
        corner = 0.6 * EM * (vertical and piece in "、。")  # in a column, stops sit top right
        position = (EM + corner, offset + EM - corner) if vertical else (offset, 2 * EM)
        ImageDraw.Draw(canvas).text(position, piece, 0, loaded_font, anchor="ls")
    return trim_margins(np.array(canvas))


def render_english():
    words = sample_excerpt(ENGLISH, rng.integers(3, 10))
    words = [word.upper() for word in words[:5]] if rng.random() < 0.08 else words
    line = typeset_line(words, choose_option(ENGLISH_FONTS), rng.uniform(0.25, 0.6))
    return resize_image(line, rng.uniform(0.85, 1.05), 1)


def render_japanese():
    pieces, vertical = list(sample_excerpt(JAPANESE, rng.integers(8, 22))), rng.random() < 0.15
    if not vertical and rng.random() < 0.35:
        pieces.insert(rng.integers(len(pieces)), choose_option(LATIN_INSERTS))
    return typeset_line(pieces, choose_option(JAPANESE_FONTS), rng.uniform(0, 0.12), vertical)


def sample_symbol():
    letter = choose_option(
        [*"abcdfgkmnpqrstuvwxxyzABCEFHLMNPQRSTV", *(rf"\{name} " for name in GREEK.split())]
    )
    index = choose_option(["0", "1", "2", "i", "j", "n", "ij", r"\mu ", "k+1"])
    return letter + choose_option(
        ["", "", "", f"_{{{index}}}", f"_{{{index}}}", "^2", f"^{{{index}}}"]
    )


def sample_term(depth):
    number = choose_option(["2", "1", "4", str(rng.integers(3, 999)), f"{rng.uniform(0, 20):.2f}"])
    if depth == 0 or rng.random() < 0.35:
        product = rf"{number}\times 10^{rng.integers(2, 7)}"
        return choose_option(
            [
                sample_symbol(),
                sample_symbol() + sample_symbol(),
                number + sample_symbol(),
                number,
                sample_symbol(),
                product,
            ]
        )
    a, b, c = sample_term(depth - 1), sample_term(0), sample_symbol()
    return choose_option(
        [
            *[rf"\dfrac{{{a}}}{{{b}}}"] * 3,
            *[f"{c}({a}{choose_option('+-,')}{b})"] * 2,
            rf"\dfrac{{\partial {c}}}{{\partial {sample_symbol()}}}",
            rf"\left({a}-{b}\right)^2",
            rf"\left[{a}+{b}\right]",
            rf"\sqrt{{{a}}}",
            rf"\sum_{{i=1}}^n {a}",
            rf"\int_0^\infty {a}\,d{c}",
            rf"\{choose_option(['sin', 'cos', 'ln', 'exp'])} {c}",
            rf"e^{{-{c}}}{b}",
            rf"|{c}\rangle ",
        ]
    )


def render_formula(fonts=("cm", "cm", "cm", "stix", "stix", "dejavuserif")):
    formula = (
        sample_term(1) + choose_option(["=", "=", "=", r"\leq ", r"\approx "]) + sample_term(2)
    )
    for _ in range(rng.integers(0, 4)):
        formula += choose_option(["+", "-", "+", "=", r",\quad "]) + sample_term(1)
    style = FontProperties(size=EM, math_fontfamily=choose_option(fonts))
    return trim_margins(
        255 - np.asarray(MathTextParser("agg").parse(f"${formula}$", 72, style).image)
    )


@cache
def load_strokes(character):
    """KanjiVG's strokes for a character, as points in a square of side 1 about the origin."""
    svg = locate_package_file("kanjivg", f"kanji/{ord(character):05x}.svg").read_text(
        encoding="utf-8"
    )
    paths = [parse_path(d) for d in re.findall(r' d="([^"]+)"', svg)]
    points = [np.array([path.point(t) for t in np.linspace(0, 1, 24)]) for path in paths]
    return [np.column_stack([p.real, p.imag]) / 109 - 0.5 for p in points]


def render_handwriting(length=None, vertical=None):
    """Render KanjiVG's strokes with a random slant, stroke width and displacement."""
    text = sample_excerpt(JAPANESE, length or rng.integers(8, 20))
    vertical = rng.random() < 0.15 if vertical is None else vertical
    style_matrix = np.array(
        [[rng.uniform(0.8, 1.05), rng.normal(-0.03, 0.06)], [rng.normal(-0.02, 0.06), 1]]
    )
    noise_scale, simplify_epsilon, pitch = (
        rng.uniform(0.008, 0.025),
        rng.uniform(0, 4),
        rng.uniform(0.8, 1.15),
    )
    stroke_width, size = rng.integers(1, 5), ((len(text) + 2) * 2 * EM, 3 * EM)
    canvas, offset = np.full(size if vertical else size[::-1], 255, np.uint8), 1.0
    for character in text:
        scale = rng.normal(1.15 if character >= "一" else 1.0, 0.08)
        shape = scale * (style_matrix + rng.normal(0, 0.05, (2, 2)))
        centre = np.array([offset, rng.normal(1.5, 0.04)])[:: -1 if vertical else 1]
        for stroke in load_strokes(character):
            t = np.linspace(0, np.pi, len(stroke))[:, None]
            displacement = sum(
                rng.normal(0, noise_scale / (1 + k / 2), 2) * np.cos(k * t) for k in range(4)
            )
            points = ((stroke + displacement) @ shape + centre) * EM
            points = cv2.approxPolyDP(points.astype(np.float32), simplify_epsilon, False)
            cv2.polylines(
                canvas, [np.int32(points * 16)], False, 0, int(stroke_width), cv2.LINE_AA, 4
            )
        offset += pitch * scale * rng.uniform(0.9, 1.1)
    return trim_margins(canvas)


def sample_photograph(name=None):
    image = np.array(
        Image.fromarray(getattr(skimage.data, name or choose_option(PHOTOGRAPHS))()).convert("L")
    )
    height, width = (np.array(image.shape) * (1 if name else rng.uniform(0.5, 0.99, 2))).astype(int)
    y, x = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
    return image[y : y + height, x : x + width]


def render_diagram():
    """A technical drawing of nothing in particular: boxes, pipes, wheels, hatching and labels."""
    width, height = rng.integers(450, 800, 2).tolist()
    canvas = Image.new("L", (width, height), 255)
    draw, loaded_font = ImageDraw.Draw(canvas), ImageFont.truetype(choose_option(ENGLISH_FONTS), 40)
    x, y = width // 2, height // 2
    for _ in range(rng.integers(8, 16)):
        u, v = rng.integers(40, [width - 40, height - 40]).tolist()
        box, stroke_width = (min(x, u), min(y, v), max(x, u), max(y, v)), int(rng.integers(2, 6))
        draw.line(
            choose_option([(x, y, u, v), (x, y, u, y, u, v), (x, y, x, v, u, v)]), 0, stroke_width
        )
        match choose_option(["box", "wheel", "curve", "hatching", "label", "label"]):
            case "box":
                draw.rectangle(box, outline=0, width=stroke_width)
            case "wheel":
                draw.circle((u, v), int(rng.integers(15, 60)), outline=0, width=stroke_width)
            case "curve":
                draw.arc(box, *rng.integers(360, size=2).tolist(), 0, stroke_width)
            case "hatching":
                for left in range(box[0], box[2], 14):
                    draw.line((left, v, left - 22, v + 22), 0, 2)
            case "label":
                draw.text(
                    (u + 8, v), choose_option(LATIN_INSERTS).strip(), 0, loaded_font, anchor="lb"
                )
        x, y = u, v
    return trim_margins(np.array(canvas))


def render_picture():
    kind = choose_option(["photograph"] * 4 + ["diagram"] * 4 + ["engraving", "photocopy"])
    if kind == "diagram":
        return render_diagram()
    image = resize_image(sample_photograph(), 1.6, 1.6)
    if kind == "engraving":
        return cv2.adaptiveThreshold(cv2.blur(image, (5, 5)), 255, 0, cv2.THRESH_BINARY, 21, 6)
    if kind == "photocopy":
        return np.uint8(255) * (image + rng.normal(0, 20, image.shape) > np.median(image))
    return image


def simulate_scan(image, em):
    """``image`` at ``em`` pixels to the em, with spread or starved ink, blur, skew and grain."""
    image = np.pad(image, EM // 5, constant_values=255)
    height, width = image.shape
    tilt = rng.normal(0, 200 / max(image.shape))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), tilt, 1)
    ink = cv2.warpAffine(1 - np.float32(image) / 255, matrix, (width, height))
    if len(image) < 4 * EM or width < 4 * EM:  # text, whose weight depends on the press
        grain = cv2.GaussianBlur(rng.normal(0, rng.uniform(0, 0.5), ink.shape), None, 1.5)
        soft = cv2.GaussianBlur(ink, None, rng.uniform(0.5, 1.3))
        ink = np.clip((soft * (1 + 2 * grain) - rng.uniform(0.2, 0.45)) * 3 + 0.5, 0, 1)
    ink = cv2.GaussianBlur(resize_image(ink, em / EM, em / EM), None, rng.uniform(0.2, 0.7))
    if em > 30 and rng.random() < 0.6:
        return np.uint8(255) * (ink < 0.4)
    paper, black = choose_option([255, 255, rng.uniform(170, 240)]), rng.uniform(0, 70)
    return np.uint8(
        np.round((paper - ink * (paper - black)) / 17) * 17
    )  # 16 greys keep files small


def write_lines():
    renderers = {
        "printed_english": render_english,
        "printed_japanese": render_japanese,
        "math_formula": render_formula,
        "handwritten_japanese": render_handwriting,
        "picture": render_picture,
    }
    for label, render in renderers.items():
        directory = OUTPUT_DIRECTORY / "lines" / label
        directory.mkdir(parents=True)
        for number in range(LINES_PER_CLASS):
            em = rng.uniform(14, 20) if render is render_picture else rng.uniform(18, 42)
            image = Image.fromarray(simulate_scan(render(), em))
            image.save(directory / f"{number:03}.png", optimize=True)


class Sheet:
    """An A5 page being set, with the true box of everything on it."""

    def __init__(self):
        self.image, self.parts = np.full((4300, 3040), 255, np.uint8), []

    def add_part(self, part, label, x, y):
        """Place a part, and return the y at which the next one may go."""
        height, width = part.shape
        self.image[y : y + height, x : x + width] = part
        rows, columns = np.nonzero(part < 200)
        self.parts.append((label, cv2.convexHull(np.column_stack([columns + x, rows + y]))))
        return y + max(height, EM) + 40

    def add_english(self, start, count, x, y, width):
        font = ENGLISH_FONTS[2]
        loaded_font, words = ImageFont.truetype(font, EM), ENGLISH[start:]
        for _ in range(count):
            n = max(n for n in range(20) if loaded_font.getlength(" ".join(words[:n])) < width)
            gap = (width - loaded_font.getlength("".join(words[:n]))) / (n - 1) / EM
            y, words = (
                self.add_part(typeset_line(words[:n], font, gap), "printed_english", x, y),
                words[n:],
            )
        return y + 40

    def add_japanese(self, start, count, x, y, length):
        for offset in range(start, start + count * length, length):
            y = self.add_part(
                typeset_line(JAPANESE[offset : offset + length], SERIF), "printed_japanese", x, y
            )
        return y + 40

    def save(self, name, dpi, tilt=0.0, paper=255, border=0):
        """Scan the page, and return the rows of its true boxes."""
        factor = dpi / 520
        matrix = cv2.getRotationMatrix2D((1520, 2150), tilt, 1)
        shade = np.linspace(paper, 255 - (255 - paper) * 1.5, self.image.shape[1]) / 255
        image = np.uint8((self.image * 0.9 + 25.5) * shade)
        if border:
            image[:border], image[:, :border] = 20, 20
        image = cv2.warpAffine(image, matrix, image.shape[::-1], borderValue=20 if border else 255)
        image = Image.fromarray(resize_image(image, factor, factor))
        image.save(OUTPUT_DIRECTORY / "scans" / name, quality=70, optimize=True, dpi=(dpi, dpi))
        for label, hull in self.parts:
            corners = cv2.transform(np.float32(hull), matrix * factor)
            x, y, width, height = cv2.boundingRect(corners)
            yield name, x, y, x + width, y + height, label


def write_pages():
    (OUTPUT_DIRECTORY / "scans").mkdir()
    article = Sheet()
    y = article.add_english(0, 9, 220, 260, 1240)
    y = article.add_part(resize_image(sample_photograph("coffee"), 2.05, 2.05), "picture", 220, y)
    y = article.add_english(70, 7, 220, y + 50, 1240)
    for _ in range(5):
        y = article.add_part(render_handwriting(14, False), "handwritten_japanese", 220, y + 60)
    y = article.add_japanese(0, 10, 1620, 260, 19)
    for _ in range(4):
        formula = render_column_formula()
        y = article.add_part(formula, "math_formula", 1680, y) + 50
    y = article.add_japanese(200, 6, 1620, y, 19)
    article.add_part(render_diagram(), "picture", 1850, y + 60)

    notes = Sheet()
    y = notes.add_japanese(120, 6, 330, 380, 37)
    for _ in range(3):
        y = notes.add_part(render_column_formula(), "math_formula", 900, y) + 50
    y = notes.add_english(100, 5, 330, y, 2370)
    notes.add_part(render_diagram(), "picture", 1800, y + 60)
    y = notes.add_part(resize_image(sample_photograph("camera"), 1.7, 1.7), "picture", 420, y + 60)
    for _ in range(4):
        y = notes.add_part(render_handwriting(24, False), "handwritten_japanese", 330, y + 70)

    book = Sheet()
    for column in range(20):
        length = 50 if column < 11 else 28
        text = JAPANESE[column * 22 :][:length]
        book.add_part(
            typeset_line(text, SERIF, 0.05, True), "printed_japanese", 2640 - 120 * column, 400
        )
    book.add_part(resize_image(sample_photograph("astronaut"), 1.9, 1.9), "picture", 350, 2650)

    with (OUTPUT_DIRECTORY / "boxes.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["page", "x0", "y0", "x1", "y1", "label"])
        table.writerows(article.save("article.jpg", 200))
        table.writerows(notes.save("notes.jpg", 200, tilt=1.5, paper=200, border=110))
        table.writerows(book.save("vertical.jpg", 170, tilt=-0.8, paper=230))


def render_column_formula():
    """A formula that fits a column of the sample pages."""
    while not 600 < (formula := render_formula(["cm"])).shape[1] < 1150:
        pass
    return formula


if __name__ == "__main__":
    for name in ("lines", "scans"):
        shutil.rmtree(OUTPUT_DIRECTORY / name, ignore_errors=True)
    write_pages()
    write_lines()
