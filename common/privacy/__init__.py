"""Masks, noise and its accounting."""
