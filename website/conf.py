"""Sphinx's configuration. ``build.py`` assembles the pages, and then runs Sphinx."""

import re
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

import semfeat

project, release = "semfeat", semfeat.__version__
author = copyright = "The semfeat authors"
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autosummary", "sphinx.ext.viewcode"]
templates_path = [str(Path(__file__).with_name("templates"))]

myst_enable_extensions = ["dollarmath", "html_image"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
nb_execution_mode = "off"  # the lessons show their stored outputs
nb_merge_streams = True

autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_show_class_members = False
smartquotes = False  # they would alter the quotes of parameter values
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_math_renderer = "mathml"
html_title = "semfeat"
html_static_path, html_css_files = ["static"], ["site.css"]
html_sourcelink_suffix = ""  # so that a lesson's source link downloads a notebook
html_sidebars = {"index": [], "explore": []}
html_theme_options = {
    "footer_end": [],
    "footer_start": ["copyright"],
    "navbar_align": "left",
    "secondary_sidebar_items": {"**": ["page-toc", "sourcelink"], "explore": []},
}


def write_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Write a formula as MathML, which browsers draw without a script or a connection."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    # The converter lacks "aligned" and \arg, and puts no space around a function's name.
    latex = node.astext().replace("{aligned}", "{align*}").replace(r"\arg", r"\mathrm{arg}\,")
    mathml = convert(re.sub(r"\\(log|exp)\b", r"\\,\g<0>\\,", latex), display=display)
    if re.search(r"\\|>&<", mathml):
        logging.getLogger(__name__).warning("Cannot convert %s", latex, location=node)
    translator.body.append(mathml)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
