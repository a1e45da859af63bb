"""The papers' tasks: their experiments, their baselines and page segmentation."""
