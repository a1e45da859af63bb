"""``semfeat report``: run a report notebook."""

import sys
from argparse import Namespace
from pathlib import Path

from semfeat import reports
from semfeat.cli import print_message


def run_command(options: Namespace) -> int:
    """Run the report, and print its warnings and its summary.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status.
    """
    names = [name for name, _ in options.parameter or ()]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"The parameter {repeated[0]} is given twice. Write a list as 5,10,20.")
    # Blocks an optional IRI validator that jsonschema imports and nbformat never calls. Building
    # its grammar takes 1 s of CPU, against 6 s for a whole report from a warm cache.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    parameters = dict(options.parameter or ())
    metrics = reports.run_report(options.source, options.output, options.notebook, parameters)
    for line in metrics.get("warnings", []):
        print_message(line)
    print(*metrics.get("summary", []), sep="\n")
    print(f"Open {Path(options.output, 'report.html').expanduser()}")
    return 0
