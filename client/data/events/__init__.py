"""Coded events, from any source: which rows are in a set, and what a window about the index makes of them."""
