"""Modules that only the lessons need: exercises, figures, and copying the course."""
