"""An image to one vector: ``ImageEncoder`` and its views."""
