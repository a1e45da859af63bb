"""Build the site: the lessons, the manual, the API reference and a live topic browser.

uv run --group site website/build.py [--encoder learned] [--output DIRECTORY]

Any warning is an error.
"""

import argparse
import inspect
import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from sphinx.cmd.build import build_main

import semfeat as sf
from semfeat.tasks import experiments
from semfeat.topics import em

WEBSITE = Path(__file__).resolve().parent
ROOT = WEBSITE.parent
PAGE_PATTERNS = ["C*.md", "LICENSE", "docs/*", "notebooks/*.ipynb", "data/**/*.md", "data/*.txt"]
REFERENCE_SECTIONS = {
    "estimators": "Estimators of images",
    "topics": "Topics of counts",
    "images": "Images",
    "features": "Regions and words",
    "encoders": "Encoders",
    "tasks": "Pages",
    "display": "Plots and widgets",
    "storage": "Model files",
    "_utils": "Errors",
}


def format_toctree(pages: list[str], option: str = ":maxdepth: 1") -> str:
    return "\n".join(["", "```{toctree}", option, "", *pages, "```", ""])


def format_reference_section(title: str, module: ModuleType, names: list[str]) -> str:
    lines = [title, "-" * len(title), "", f".. currentmodule:: {module.__name__}", ""]
    lines += [".. autosummary::", "   :toctree: api", "   :signatures: none", ""]
    return "\n".join([*lines, *(f"   {name}" for name in names), "", ""])


def format_reference() -> str:
    """List every public name, by the layer that defines it."""
    names: dict[str, list[str]] = {layer: [] for layer in REFERENCE_SECTIONS}
    for name in sf.__all__:
        names[getattr(sf, name).__module__.split(".")[1]].append(name)
    sections = [(title, sf, names[layer]) for layer, title in REFERENCE_SECTIONS.items()]
    for title, module in [("EM, a step at a time", em), ("The papers' experiments", experiments)]:
        functions = [
            name
            for name, function in inspect.getmembers(module, inspect.isfunction)
            if function.__module__.startswith(module.__name__) and not name.startswith("_")
        ]
        sections.append((title, module, functions))
    header = "Reference\n=========\n\nThe :doc:`conventions <docs/api>` apply to all of these.\n\n"
    return header + "".join(format_reference_section(*section) for section in sections)


def assemble_pages(directory: Path) -> None:
    """Copy the pages in the repository's layout, so that their links hold, and add the indices."""
    for path in (path for pattern in PAGE_PATTERNS for path in ROOT.glob(pattern)):
        target = directory / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    shutil.copy(WEBSITE / "explore.md", directory)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    lessons = sorted(f"notebooks/{path.name}" for path in directory.glob("notebooks/*.ipynb"))
    # The manual is in the order of the README's table, so a page that is missing there is an error.
    manual = re.findall(r"\]\((\S+\.md)\)", readme.partition("\n## Manual\n")[2])
    sections = ["course", "manual", "reference", "explore"]
    pages = {
        "index.md": readme + format_toctree(sections, ":hidden:"),
        "course.md": "# Course\n" + format_toctree(lessons),
        "manual.md": "# Manual\n" + format_toctree(manual),
        "reference.rst": format_reference(),
    }
    for name, text in pages.items():
        (directory / name).write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--encoder", choices=["classic", "learned"], default="classic")
    parser.add_argument("--output", type=Path, default=WEBSITE / "html")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        source, doctrees = (Path(temporary_directory, name) for name in ("source", "doctrees"))
        assemble_pages(source)
        arguments = [
            "-W",
            "-q",
            "-j",
            "auto",
            "-c",
            WEBSITE,
            "-d",
            doctrees,
            source,
            options.output,
        ]
        if status := build_main([*map(str, arguments)]):
            return status
    images = sf.load_images("fsa-mini")
    model = sf.ImageTopics(encoder=options.encoder).fit(images)
    sf.write_browser(model, images, options.output / "_static" / "topics.html")
    print(f"Open {options.output / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
