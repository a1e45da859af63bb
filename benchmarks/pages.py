"""Page segmentation on real documents. Run it directly for its options, or through run.py.

It needs ``documents`` and ``caltech101`` under SEMFEAT_DATA; docs/pages.md describes them.
"""

import argparse
import time
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from measuring import use_empty_cache
from sklearn.metrics import balanced_accuracy_score

import semfeat as sf
from semfeat.display.pages import plot_page
from semfeat.files import data_folder
from semfeat.tasks.documents import (
    match_boxes,
    real_parts,
    sample_lines,
    sample_pages,
    split_by_group,
)
from semfeat.tasks.pose import Pose, find_pose

PER_CLASS = 100
PAGES = data_folder() / "documents" / "pages"
LINE_KINDS = ("6_headline", "7_caption", "8_textline")
VERTICAL = "scan_kindai_vertical"


def fit_segmenter(parts, method, seed):
    return sf.PageSegmenter(method=method, random_state=seed).fit(parts.path, parts.label)


def fit_without_source(parts, source, method, seed):
    others = parts[parts.source != source].sample(frac=1, random_state=seed)
    return fit_segmenter(others.groupby("label").head(PER_CLASS), method, seed)


def score_by_source(model, parts):
    scored = parts.assign(is_correct=model.predict(parts.path) == parts.label)
    return scored.groupby(["label", "source"]).is_correct.agg(lines="size", accuracy="mean")


def score_grouped_split(parts, method, seed):
    training, test = (parts.iloc[rows] for rows in split_by_group(parts, PER_CLASS, seed))
    return balanced_accuracy_score(
        test.label, fit_segmenter(training, method, seed).predict(test.path)
    )


def score_held_out_sources(parts, method, seed):
    """Return each held-out source's accuracy, and the scores on the annotated pages."""
    tables = []
    for source, subset in parts.groupby("source"):
        if set(subset.label) <= set(parts.label[parts.source != source]):
            model = fit_without_source(parts, source, method, seed)
            tables.append(score_by_source(model, subset))
            if source == "scan_ndl_docl":
                page_scores = score_annotated_pages(model)
    return pd.concat(tables), page_scores


def score_annotated_pages(model):
    """Return the recall of lines at IoU 0.5, and the label accuracy of the matched lines."""
    labels = []
    for annotation_path in sorted(PAGES.glob("*.xml")):
        truth = [
            [int(item.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
            for item in ElementTree.parse(annotation_path).iter("object")
            if item.findtext("name") in LINE_KINDS
        ]
        predicted = model.segment(annotation_path.with_suffix(".jpg"))
        matches = match_boxes(truth, [part.box for part in predicted])
        labels += [predicted[k].label if k >= 0 else None for k in matches]
    labels = pd.Series(labels)
    return labels.notna().mean(), (labels.dropna() == "printed_japanese").mean()


def time_pages(model, overlays):
    """Each page's time, from its file to its parts, and what they were labelled."""
    model.segment(sample_pages()[0][0])  # loads the compiled loops
    for path in sf.load_images(PAGES):
        start, cpu = time.perf_counter(), time.process_time()
        predicted = model.segment(path)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        counts = pd.Series([part.label for part in predicted]).value_counts()
        note = f"{cpu:.2f} s of CPU; " + ", ".join(f"{n} {label}" for label, n in counts.items())
        yield make_row(f"seconds: {path.stem[-24:]}", [seconds], "< 2", note)
        if overlays:
            overlays.mkdir(exist_ok=True)
            figure = plot_page(path, predicted, model.classes_, size=(12, 14))
            figure.savefig(overlays / f"{path.stem}.png")


def check_poses():
    """For each page in each of its eight poses, whether that pose is found."""
    for path in sf.load_images(PAGES):
        page = sf.read_image(path)
        for quarter_turns, negative in product(range(4), (False, True)):
            yield find_pose(Pose(-quarter_turns, negative).correct(page)) == (
                quarter_turns,
                negative,
            )


def make_row(check, values, target="", note=""):
    """A row of the table, from a value for each seed."""
    statistics = {"mean": np.mean(values), "min": np.min(values), "max": np.max(values)}
    return {"check": check, **statistics, "target": target, "note": note}


def make_source_rows(check, tables):
    for (label, source), subset in pd.concat(tables).groupby(level=[0, 1]):
        yield make_row(
            f"{check}: {source}", subset.accuracy, note=f"{subset.lines.iloc[0]} {label}"
        )


def generate_rows(method, seeds, overlays):
    parts, lines = real_parts(), sample_lines()
    sample = pd.DataFrame({"path": lines.paths, "label": lines.labels})
    models = [fit_segmenter(sample, method, seed) for seed in seeds]
    yield from time_pages(models[0], overlays)
    yield make_row("pose accuracy on rotated and inverted pages", list(check_poses()), ">= 0.95")

    tables = [score_by_source(model, parts) for model in models]
    printed = [table.drop(["handwritten_japanese", "picture"]) for table in tables]
    scores = [np.average(table.accuracy, weights=table.lines) for table in printed]
    yield make_row("sample alone: printed lines and formulas", scores, ">= 0.85")
    yield from make_source_rows("sample alone", tables)

    scores = [score_grouped_split(parts, method, seed) for seed in seeds]
    yield make_row("split by group: balanced accuracy", scores, ">= 0.97")

    tables, page_scores = zip(
        *(score_held_out_sources(parts, method, seed) for seed in seeds), strict=True
    )
    large = [table.query("lines >= 100").drop(VERTICAL, level="source") for table in tables]
    scores = [table.accuracy.mean() for table in large]
    yield make_row("held-out: horizontal sources of 100 lines or more", scores, ">= 0.90")
    yield from make_source_rows("held-out", tables)
    recalls, accuracies = zip(*page_scores, strict=True)
    yield make_row("annotated pages: line recall", recalls, ">= 0.90")
    yield make_row("annotated pages: label accuracy", accuracies, ">= 0.90")


def run(method="strokes", seeds=3, overlays=None):
    with use_empty_cache():
        return list(generate_rows(method, range(seeds), overlays))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["strokes", "paper"], default="strokes")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--overlays", type=Path, help="the output directory for each page's overlay"
    )
    print(pd.DataFrame(run(**vars(parser.parse_args()))).round(3).to_string(index=False))
