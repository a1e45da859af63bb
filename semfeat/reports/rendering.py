"""The Jinja environment of ``templates/``."""

from urllib.parse import quote

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("semfeat.reports"),
    autoescape=jinja2.select_autoescape(),  # .html, but not the terminal's .txt
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["number"] = "{:,}".format
TEMPLATES.filters["percent"] = lambda share, decimals=0: f"{share:.{decimals}%}"
TEMPLATES.filters["url"] = lambda path: quote(path, errors="surrogateescape")


def render_lines(name: str, **context: object) -> list[str]:
    """Render a plain-text template of ``templates/text/``.

    Parameters
    ----------
    name : str
        Name of the template, without ".txt".
    **context : dict
        Its variables.

    Returns
    -------
    list of str
        Its paragraphs, each on one line.
    """
    text = TEMPLATES.get_template(f"text/{name}.txt").render(context)
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n") if paragraph.strip()]
