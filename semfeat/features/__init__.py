"""Pixels to word counts: regions, detectors, descriptors and the vocabulary."""
