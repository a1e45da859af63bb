"""Each feature through each interface, on 50, 500 and 5,000 generated images.

The API's calls share a process, and the commands each have their own. Jobs of one dict share a
cache that starts empty, so only the first of them extracts features.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import time_call, time_command, use_empty_cache
from scale import generate_images

import semfeat as sf


def make_jobs(directory):
    """Yield dicts of functions by name."""
    source, output = directory / "images", directory / "output"
    images, topics, classifier = sf.load_images(source), sf.ImageTopics(), sf.ImageClassifier()
    metadata = pd.DataFrame({"label": images.labels, "year": np.arange(len(images)) % 9})
    yield {
        "ImageTopics.fit": lambda: topics.fit(images),
        "get_examples": lambda: topics.get_examples(0, images),
        "estimate_prevalence": lambda: sf.estimate_prevalence(
            topics.transform(images), metadata, "label", adjust_for="year"
        ),
        "explore_collection": lambda: sf.explore_collection(topics, images),
        "write_browser": lambda: sf.write_browser(topics, images, directory / "topics.html"),
    }
    yield {
        "ImageClassifier.fit": lambda: classifier.fit(images, images.labels),
        "explain_prediction": lambda: sf.explain_prediction(classifier, images[0], topics=topics),
        "ImageClustering.fit": lambda: sf.ImageClustering(4).fit(images),
        "ImageSearch.fit": lambda: sf.ImageSearch().fit(images),
    }
    make_command = partial(partial, time_command, sys.executable, "-m", "semfeat")
    report = "report", source, "-o", output
    yield {
        "semfeat report --notebook topics": make_command(*report, "--notebook", "topics"),
        "the same, with names": make_command(
            *report, "--notebook", "topics", "-p", "topic_names", write_names(directory)
        ),
        "semfeat map": make_command("map", output / "topics.npz", source, "-o", directory / "maps"),
    }
    yield {
        "semfeat report": make_command(*report),
        "semfeat predict": make_command("predict", output, source),
        "semfeat search": make_command("search", output, images[0]),
        "semfeat explain": make_command("explain", output, images[0], "-o", directory / "a.html"),
    }


def write_names(directory):
    (directory / "names.csv").write_text("topic,name\n0,sky\n1,sky\n2,grass\n")
    return directory / "names.csv"


def time_jobs(image_count):
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        generate_images(Path(directory, "images"), image_count)
        for jobs in make_jobs(Path(directory)):
            with use_empty_cache():
                for name, job in jobs.items():
                    seconds[name] = time_call(job, 1e-9)[0]
                    print(f"{image_count} images, {name}: {seconds[name]:.2f} s", flush=True)
    return seconds


def run(sizes=(50, 500, 5000)):
    time_jobs(40)  # imports and compilation
    table = pd.DataFrame({size: time_jobs(size) for size in sizes})
    return table.reset_index(names="work").to_dict("records")
