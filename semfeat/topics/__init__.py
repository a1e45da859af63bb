"""Counts to topics: EM, pLSA, the semantic feature and CP. Nothing here knows of images."""
