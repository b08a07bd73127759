"""Matrix products in which the right side may be one for all."""

import numpy as np

from common.values import Array


def times(left: Array, right: Array) -> Array:
    """[sets, a, b] times [1 or sets, b, c]. One large product is far quicker than many small ones."""
    if len(right) > 1:
        return np.asarray(left @ right)
    return np.asarray(left.reshape(-1, left.shape[-1]) @ right[0]).reshape(*left.shape[:2], -1)


def summed_against(weights: Array, table: Array) -> Array:
    """[sets, a, columns], from [sets, a, rows] and [1 or sets, columns, rows]."""
    return times(weights, np.swapaxes(table, 1, 2))
