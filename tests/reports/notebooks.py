"""Running a report notebook's cells in this process, which spares a test the start of a kernel."""

import json
import re

import nbformat

from semfeat.files import bundled


def execute_cells(report, parameters, draw=True, before_cell=None):
    """Return the notebook's variables, and the HTML that it displays."""
    displayed, variables = [], {}
    for cell in nbformat.read(bundled("notebooks") / "reports" / f"{report}.ipynb", 4).cells:
        if cell.cell_type == "code" and (draw or "display(" not in cell.source):
            if before_cell:
                before_cell(cell.source)
            exec(cell.source, variables)
            variables["display"] = lambda *items: displayed.extend(items)
            variables |= parameters if "parameters" in cell.metadata.get("tags", []) else {}
    return variables, "".join(item.data for item in displayed)


def parse_browser(html):
    """Return the content, the naming and the pictures of a page's topic browser."""
    (content, naming), pictures = json.loads(re.search(r'id="topics-data">(.*?)</script>', html)[1])
    return content, naming, pictures
