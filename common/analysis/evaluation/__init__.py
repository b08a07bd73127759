"""Pooled measures of performance, as exact functions of sums. `publication` decides what may be shown."""
