"""Latency of the command line, the first compilation, reports, widgets and lessons."""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import time_call, time_command, use_empty_cache

import semfeat as sf
from semfeat.display.live import Live
from semfeat.files import bundled
from semfeat.tasks.documents import sample_lines

SEMFEAT = (sys.executable, "-m", "semfeat")
COMPILE_SCRIPT = """
import semfeat as sf
images = sf.load_images("sample")[::8]
counts = sf.VisualWords(n_words=20).fit_transform(images)
sf.PLSA(2).fit_transform(counts)
sf.PLSA(2).fit(__import__("scipy").sparse.random(500, 500, 0.01))
sf.ImageClassifier().fit(images, images.labels)
"""


def make_row(work: str, seconds: float, target: float, memory: float = np.nan) -> dict:
    return {"work": work, "s": seconds, "target_s": target, "GB": memory}


def time_commands() -> list[dict]:
    rows = [make_row("semfeat --help", time_call(lambda: time_command(*SEMFEAT, "--help"))[0], 0.3)]
    with tempfile.TemporaryDirectory() as directory:
        code = (sys.executable, "-c", COMPILE_SCRIPT)
        first, second = (
            time_command(*code, NUMBA_CACHE_DIR=directory, SEMFEAT_CACHE_GB="0")[0]
            for _ in range(2)
        )
        rows.append(make_row("first-ever compilation", first - second, 20))
        with use_empty_cache():
            for options in [], ["--notebook", "sweep"], ["--notebook", "pages"]:
                seconds, memory = time_command(*SEMFEAT, "report", *options, "-o", directory)
                rows.append(
                    make_row(" ".join(["semfeat report", *options]), seconds, np.nan, memory)
                )
    return rows


def time_redraw(widget: Live) -> float:
    """The median time to redraw, over moves of every control to up to eight other values."""
    times = []
    for control in widget.controls.values():
        if hasattr(control, "options"):
            name, values = "index", np.arange(len(control.options))
        elif isinstance(control.value, bool):
            name, values = "value", np.array([False, True])
        else:
            name, values = "value", np.arange(control.min, control.max, control.step)
        for value in np.random.default_rng(0).permutation(values)[:8].tolist():
            if value != getattr(control, name):
                start = time.perf_counter()
                setattr(control, name, value)
                times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_widgets() -> list[dict]:
    images, words = sf.load_images("caltech4", random_state=77), sf.VisualWords()
    counts = words.fit_transform(images)
    plsa, feature = sf.PLSA(10, random_state=0).fit(counts), sf.SemanticFeature().fit(counts)
    cp = sf.CPClassifier().fit(plsa.p_z_given_d_, images.labels)
    lines = sample_lines()
    arguments = {
        "explore_image": (images, words, plsa, cp),
        "explore_warp": (images[0],),
        "explore_vocabulary": (images, words),
        "explore_em": (counts,),
        "explore_topics": (images, words, plsa),
        "explore_semantic": (images, words, feature),
        "explore_labels": (images[::2], images[1::2], words, plsa),
        "explore_search": (sf.ImageSearch().fit(counts), images),
        "explore_location": (images, words, plsa, cp),
        "explore_page": (sf.PageSegmenter().fit(lines, lines.labels),),
    }
    return [
        make_row(name, time_redraw(getattr(sf, name)(*widget_arguments)), 0.2)
        for name, widget_arguments in arguments.items()
    ]


def time_lessons() -> list[dict]:
    rows = []
    for lesson in sorted(bundled("notebooks").glob("[01][!8]*.ipynb")):
        seconds, (_, memory) = time_call(partial(run_lesson, lesson), time_budget=40)
        rows.append(make_row(f"lesson {lesson.stem}", seconds, 15, memory))
    return rows


def run_lesson(lesson: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory, use_empty_cache():
        papermill = (sys.executable, "-m", "papermill", "--no-progress-bar", "--cwd", directory)
        save_option = (
            "--no-request-save-on-cell-execute"  # else it writes the file twice for each cell
        )
        return time_command(*papermill, save_option, lesson, Path(directory) / "run.ipynb")


def run() -> list[dict]:
    return time_commands() + time_widgets() + time_lessons()
