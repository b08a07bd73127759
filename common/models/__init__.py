"""Models as data, and how they score a row."""
