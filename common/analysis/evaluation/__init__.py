"""Pooled measures of performance, as exact functions of sums. server/publication decides what may be shown."""
