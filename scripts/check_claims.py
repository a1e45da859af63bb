"""Run lessons with several values of their parameter random_state, and list the false claims."""

import argparse
import io
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import nbformat
from IPython.display import display

from semfeat.course.exercises import DIFFERS
from semfeat.files import bundled


def find_false_claims(path: Path, seed: int) -> list[str]:
    """Execute a lesson's code in this process, and return its false claims and failed assertion."""
    namespace, stdout, errors = {"display": display}, io.StringIO(), []
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    with tempfile.TemporaryDirectory() as directory, chdir(directory), redirect_stdout(stdout):
        for number, cell in enumerate(cells, 1):
            try:
                exec(cell.source, namespace)
            except AssertionError as error:
                errors.append(f"code cell {number} raises {error!r}")
                break
            if "parameters" in cell.metadata.get("tags", []):
                namespace["random_state"] = seed
    lines = stdout.getvalue().splitlines()
    return [line.removeprefix(f"{DIFFERS} ") for line in lines if DIFFERS in line] + errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=[""], help="name prefixes, such as 03")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5), help="default: 0 to 4")
    arguments, failure_count = parser.parse_args(), 0
    for prefix in arguments.lessons:
        if not (paths := sorted(bundled("notebooks").glob(f"{prefix}*.ipynb"))):
            parser.error(f"no lesson's name starts with {prefix!r}")
        for path in paths:
            is_seeded = '"random_state = ' in path.read_text(encoding="utf-8")
            for seed in arguments.seeds if is_seeded else arguments.seeds[:1]:
                failures = find_false_claims(path, seed)
                failure_count += len(failures)
                run = f"random_state={seed}" if is_seeded else "no random_state"
                print(
                    f"{path.name}, {run}: {len(failures)} false", *failures, sep="\n  ", flush=True
                )
    sys.exit(failure_count > 0)
