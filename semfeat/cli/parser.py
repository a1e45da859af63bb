"""The arguments of every subcommand. This module imports no library."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from semfeat import __version__

COURSE_DIRECTORY = "semfeat-course"
_SOURCES = (
    "a directory, a label file, caltech-mini, fruit-mini, fsa-mini, sample, clutter or caltech4"
)


def parse_arguments(arguments: Sequence[str] | None) -> Namespace:
    """Parse a command line, or exit with status 2.

    Parameters
    ----------
    arguments : sequence of str or None
        The command line, without the program's name.

    Returns
    -------
    Namespace
        The options; ``command``, the name of a module in ``semfeat.cli``; ``unparsed``, the
        arguments that ``lab`` passes on; and ``parser``, for usage errors.
    """
    parser = ArgumentParser("semfeat", description="Learn, and then use, topic models of images.")
    parser.add_argument("--version", action="version", version=f"semfeat {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, details: str = "") -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {details}"
        return commands.add_parser(name, help=summary, description=description)

    lab = add_command("lab", "open the course in JupyterLab", "No notebook is ever overwritten.")
    # Only JupyterLab knows which of its options take a value, so the command extracts DIR itself.
    lab.usage = "%(prog)s [DIR] [options]"
    lab.description = (
        f"{lab.description} The course is copied to DIR (default: {COURSE_DIRECTORY})."
    )
    lab.epilog = "Other options, such as --port 8890 or --browser firefox, go to JupyterLab."
    lab.add_argument("--no-launch", action="store_true", help="only copy the course")
    lab.add_argument("--no-solutions", action="store_true", help="omit the solutions")

    report = add_command("report", "write a report on a collection, with predictions and a model")
    text = f"{_SOURCES} (default: caltech-mini)"
    report.add_argument("source", nargs="?", metavar="SOURCE", help=text)
    text = "default: %(default)s"
    report.add_argument("-o", "--output", default="semfeat-report", metavar="DIR", help=text)
    text = "collection (the default), topics, sweep, pages, or the path of your own notebook"
    report.add_argument("--notebook", default="collection", metavar="NAME", help=text)
    text, pair = "set one of the notebook's parameters, as in -p n_topics 20", ("NAME", "VALUE")
    report.add_argument("-p", "--parameter", nargs=2, action="append", metavar=pair, help=text)

    text = "Writes path,predicted,probability to standard output."
    predict = add_command("predict", "label images with a saved model", text)
    predict.add_argument("model", metavar="MODEL", help="a model.npz, or a report's directory")
    predict.add_argument("images", nargs="+", metavar="IMAGES", help=f"image files, or {_SOURCES}")

    text = "Writes query,rank,path,similarity to standard output."
    search = add_command("search", "find a report's images that are most like others", text)
    search.add_argument("model", metavar="REPORT", help="its directory, or a saved ImageSearch")
    search.add_argument("images", nargs="+", metavar="IMAGES", help="image files, or directories")
    search.add_argument("-k", type=int, default=10, help="results per query (default: %(default)s)")

    text = "Writes an indexed PNG for each image, legend.csv and shares.csv."
    topic_map = add_command("map", "map the topics of images with a saved ImageTopics", text)
    topic_map.add_argument("model", metavar="MODEL", help="the saved ImageTopics")
    topic_map.add_argument("images", nargs="+", metavar="IMAGES", help=f"files, or {_SOURCES}")
    topic_map.add_argument("-o", "--output", required=True, metavar="DIRECTORY")
    text = "a names.csv, from the topic browser or with the columns topic,name"
    topic_map.add_argument("--topic-names", metavar="FILE", help=text)

    text = "Writes one page, with similar training images if MODEL is a report's directory."
    explain = add_command("explain", "show the evidence for a saved model's predictions", text)
    explain.add_argument("model", metavar="MODEL", help="a model.npz, or a report's directory")
    explain.add_argument("images", nargs="+", metavar="IMAGES", help=f"files, or {_SOURCES}")
    explain.add_argument("-o", "--output", required=True, metavar="FILE.html")

    options, unparsed = parser.parse_known_args(arguments)
    if unparsed and options.command != "lab":
        parser.error(f"unrecognised arguments: {' '.join(unparsed)}")
    return Namespace(**vars(options), unparsed=unparsed, parser=parser)
