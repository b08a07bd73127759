"""Hydra configuration groups, and the bundled studies as plain data."""
