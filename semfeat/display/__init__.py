"""Plots, and the widgets built on them."""
