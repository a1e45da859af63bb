"""The topic browser. Python computes, and ``browser.js`` draws. docs/browser.md is its manual.

``content`` describes a collection, with ``pictures`` and ``prevalence``. ``widget`` serves that to
JupyterLab, and ``page`` writes it as HTML. What is slow is cached, under keys that hold no name.
"""
