"""Run the benchmarks, and print a table for each. Let nothing else run meanwhile.

    uv run --extra learned benchmarks/run.py [NAME ...]

Most need Caltech-101, and some need other data under SEMFEAT_DATA: see docs/performance.md.
"""

import argparse
import importlib

import pandas as pd

DEFAULT_BENCHMARKS = ["topics", "pipeline", "interfaces", "scale", "recipes", "pages"]
DEFAULT_BENCHMARKS += ["commands", "copies", "network", "encoders", "robustness", "outliers"]
DEFAULT_BENCHMARKS += ["explanations"]
DEFAULT_BENCHMARKS += ["map_speed", "sizes", "browser"]
# "features" needs the dependency group "peers", and "huge" needs 12 GB of disk.
OPTIONAL_BENCHMARKS = ["features", "huge"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = f"any of {', '.join(DEFAULT_BENCHMARKS)} (default: all those), "
    names += f"or {' or '.join(OPTIONAL_BENCHMARKS)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    selected = parser.parse_args().names or DEFAULT_BENCHMARKS
    if unknown := set(selected) - {*DEFAULT_BENCHMARKS, *OPTIONAL_BENCHMARKS}:
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for name in selected:
        module = importlib.import_module("scale" if name == "huge" else name)
        rows = module.run(module.MAX_SIZE, ("threads",)) if name == "huge" else module.run()
        table = pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.4g}".format)
        print(f"\n{name}\n{table}", flush=True)


if __name__ == "__main__":
    main()
