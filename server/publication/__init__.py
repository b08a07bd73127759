"""From exact pooled sums to what may be published under `min_cell`."""
