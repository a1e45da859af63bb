"""Wall times and peak memory of the commands on large collections.

    python benchmarks/commands.py [small] [large]

Each time is that of a whole process, with the numba kernels compiled, and is the best of its
rounds. The small collection is 800 images of ten Caltech-101 categories, and the large one is 8,000
generated images.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import time_command, use_empty_cache
from recipes import CALTECH20, categories
from scale import generate_images

from semfeat.files import bundled
from semfeat.images.labels import write_labels

ROUNDS = {"small": 3, "large": 1}
SEMFEAT = (sys.executable, "-m", "semfeat")
CLASSIFY_SCRIPT = """
import sys, semfeat as sf
images = sf.load_images(sys.argv[1])
sf.ImageClassifier().fit(images[::2], images.labels[::2]).predict(images[1::2])
"""


def make_small_jobs(work_directory, output_directory):
    """Yield commands by name. The commands of one dict share a cache that starts empty."""
    images, labels = categories(CALTECH20[1::2])[:800], work_directory / "labels.csv"
    write_labels(labels, images, images.labels)
    report = *SEMFEAT, "report", labels, "-o", output_directory
    sweep = "--notebook sweep -p n_topics 4,8,12,20,30 -p n_words 150,450 -p threshold 0,0.05,0.2"
    yield {
        "report, 800 images": report,
        "the same again": report,
        "with another n_topics": (*report, "-p", "n_topics", "15"),
    }
    yield {"predict, 800 images": (*SEMFEAT, "predict", output_directory, labels)}
    topics = *SEMFEAT, "report", labels, "--notebook", "topics", "-o", work_directory / "topics"
    shutil.rmtree(work_directory / "topics", ignore_errors=True)  # or its model would be reused
    (work_directory / "names.csv").write_text("topic,name\n0,sky\n1,grass\n2,sky\n")
    yield {
        "topics report, 800 images": topics,
        "again, with names": (*topics, "-p", "topic_names", work_directory / "names.csv"),
    }
    yield {"fit 400 and predict 400": (sys.executable, "-c", CLASSIFY_SCRIPT, labels)}
    yield {"sweep, 30 settings and 3 seeds": (*report, *sweep.split())}


def make_large_jobs(work_directory, output_directory):
    directory = work_directory / "images"
    generate_images(directory, 8000)
    yield {"report, 8,000 images": (*SEMFEAT, "report", directory, "-o", output_directory)}
    query = next(bundled("data").glob("fruit-mini/*/*/*"))
    yield {"search, one query": (*SEMFEAT, "search", output_directory, query)}


JOB_FACTORIES = {"small": make_small_jobs, "large": make_large_jobs}


def run(sizes=tuple(ROUNDS)):
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        work_directory, output_directory = Path(directory), Path(directory, "report")
        with use_empty_cache():  # compiles the kernels
            time_command(*SEMFEAT, "report", "sample", "-o", output_directory)
        for size in [name for name in sizes for _ in range(ROUNDS[name])]:
            for jobs in JOB_FACTORIES[size](work_directory, output_directory):
                with use_empty_cache():
                    rows += [(name, *time_command(*command)) for name, command in jobs.items()]
    results = pd.DataFrame(rows, columns=["work", "s", "GB"]).groupby("work", sort=False)
    return results.agg({"s": "min", "GB": "max"}).reset_index().to_dict("records")


if __name__ == "__main__":
    print(pd.DataFrame(run(sys.argv[1:] or ROUNDS)).round(2).to_string(index=False))
