"""``semfeat lab``: copy the course, and open it in JupyterLab."""

from argparse import Namespace
from pathlib import Path

from semfeat.cli import print_message
from semfeat.cli.parser import COURSE_DIRECTORY
from semfeat.course import handout
from semfeat.course.kernel import use_current_interpreter


@use_current_interpreter()  # first, since JupyterLab reads Jupyter's directories on import
def run_command(options: Namespace) -> int:
    """Copy the notebooks that are missing from the directory, and start JupyterLab there.

    Parameters
    ----------
    options : Namespace
        The result of ``parse_arguments``.

    Returns
    -------
    int
        Exit status.
    """
    directories, lab_options = handout.split_arguments(options.unparsed)
    if unused := directories[1:] + (lab_options if options.no_launch else []):
        options.parser.error(f"unrecognised arguments: {' '.join(unused)}")
    directory = Path(directories[0] if directories else COURSE_DIRECTORY).expanduser()
    copied, existing = handout.copy_course(directory, not options.no_solutions)
    suffix = f", and left the {len(existing)} already there as they are" if existing else ""
    print(f"Copied {len(copied)} notebooks to {directory}{suffix}.", flush=True)
    if outdated := [path.name for path in existing if handout.is_older_edition(path, directory)]:
        print_message(
            f"These notebooks in {directory} are of an older edition, and will not run: "
            f"{', '.join(outdated)}. "
            f'For new ones beside them, run: semfeat lab "{directory / "new"}"'
        )
    if not options.no_launch:
        handout.open_lab(directory, lab_options)
    return 0
