"""Pytest plugin that excludes stderr and HTML outputs from nbval's comparison.

The first run prints a compilation notice on stderr. The HTML form of a widget's static image is
not stored, and tables are compared as plain text.
"""


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr", "text/html")
