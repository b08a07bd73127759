"""Boosted trees: on exact histograms, or with differential privacy."""
