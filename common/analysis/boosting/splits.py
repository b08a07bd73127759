"""The best split of every node of a level, from pooled histograms (Nan et al., equations 4 and 5).

Gains, ties and missing values follow XGBoost's `hist` method, so that the trees are the same.
"""

import numpy as np
from numba import njit, uint64

from common.compiled import compiled
from common.models.trees import BIN, COLUMN, MISSING_LEFT
from common.values import Array

_LEAST_GAIN = 1e-6


@njit(inline="always")
def _sums(cells: Array, cell: int, lanes: int) -> tuple[int, int]:
    if lanes == 1:
        return cells[uint64(cell)] >> 32, cells[uint64(cell)] & 0xFFFFFFFF
    return cells[uint64(2 * cell)], cells[uint64(2 * cell + 1)]


@njit(inline="always")
def _gains(g: Array, h: Array, shift: Array, total: Array, rules: Array, own: np.float32, gains: Array) -> np.float32:
    """Of sending the running sums, plus `shift`, to the left. No branch, so it compiles to vector code."""
    penalty, least, best = rules[0], rules[1], np.int32(0)
    shift_g, shift_h, total_g, total_h = shift[0], shift[1], total[0], total[1]
    for i in range(len(gains)):
        left_g, left_h = g[i] + shift_g, h[i] + shift_h
        right_g, right_h = total_g - left_g, total_h - left_h
        gain = (
            np.float32(left_g * left_g) / np.float32(left_h + penalty)
            + np.float32(right_g * right_g) / np.float32(right_h + penalty)
            - own
        )
        gains[i] = gain if (left_h >= least) & (right_h >= least) & (gain > 0) else np.float32(0)
    bits = gains.view(np.int32)  # Floats that are not negative are ordered as their bits are.
    for i in range(len(bits)):
        best = max(best, bits[i])
    return np.int32(best).view(np.float32)


@njit(error_model="numpy")
def _best_split(
    cells: Array, lanes: int, ends: Array, unit: float, rules: Array, total: Array, left: Array, split: Array
) -> np.float32:
    """Returns the gain, and fills in the left child's sums and the split, whose column is a place in `ends`."""
    g, h, gains, shift = np.empty(256), np.empty(256), np.empty(256, np.float32), np.zeros(2)
    own = np.float32(total[0] * total[0]) / np.float32(total[1] + rules[0])
    best, start = np.float32(0), 0
    for column in range(len(ends)):
        bins = ends[column] - start - 1
        sum_g = sum_h = 0
        for b in range(bins):
            cell_g, cell_h = _sums(cells, start + b, lanes)
            sum_g, sum_h = sum_g + cell_g, sum_h + cell_h
            g[uint64(b)], h[uint64(b)] = sum_g * unit, sum_h * unit
        missing_g, missing_h = _sums(cells, start + bins, lanes)
        start = ends[column]
        for missing_left in range(2 if missing_g or missing_h else 1):
            shift[0], shift[1] = missing_left * missing_g * unit, missing_left * missing_h * unit
            gain = _gains(g, h, shift, total, rules, own, gains[: bins - missing_left])
            if gain > best:
                # The first of equal gains wins: scanning up with missing on the right, and down with it on the left.
                b = bins - 2 if missing_left else 0
                while gains[b] != gain:
                    b += -1 if missing_left else 1
                best, left[0], left[1] = gain, g[b] + shift[0], h[b] + shift[1]
                split[COLUMN], split[BIN], split[MISSING_LEFT] = column, b, missing_left
    return best


@compiled(
    "i4[:, ::1](i8[:, :, ::1], i4[:, ::1], i8[:, ::1], i8[:, ::1], i4[::1], i8[::1], i8, f8[::1], "
    "i4[:, :, ::1], f8[:, :, ::1], f4[:, ::1])",
    error_model="numpy",
)
def split_level(
    answered: Array,
    wanted: Array,
    parents: Array,
    kept: Array,
    columns: Array,
    ends: Array,
    bits: int,
    rules: Array,
    splits: Array,
    totals: Array,
    gains: Array,
) -> Array:
    """Split the wanted nodes and their siblings, whose histograms are the parents' less theirs.

    `rules` is (reg_lambda, min_child_weight, gamma). Fills in splits, totals [trees, nodes, (G, H)] and gains.
    Returns the nodes wanted next, each split's lighter child, and leaves their parents' histograms in `kept`.
    """
    lanes, unit = answered.shape[2], 2.0**-bits
    following, count = np.empty((len(kept), 2), np.int32), 0
    left, split = np.empty(2), np.empty(3, np.int32)
    # A child must have some weight, even where min_child_weight is 0.
    rules = np.array([rules[0], max(rules[1], unit), rules[2]])
    for place in range(len(wanted)):
        tree, asked = wanted[place]
        own = answered[place].reshape(-1)
        if asked == 0:
            for cell in range(ends[0]):
                cell_g, cell_h = _sums(own, cell, lanes)
                totals[tree, 0, 0] += cell_g * unit
                totals[tree, 0, 1] += cell_h * unit
        for node in range(asked - (asked + 1) % 2, asked + asked % 2 + 1) if asked else range(1):
            if totals[tree, node, 1] < 2 * rules[1]:
                continue
            cells, parent = kept[count], parents[place]
            for i in range(len(cells)):
                cells[i] = own[i] if node == asked else parent[i] - own[i]
            gain = _best_split(cells, lanes, ends, unit, rules, totals[tree, node], left, split)
            if gain <= _LEAST_GAIN or gain < rules[2]:
                continue
            split[COLUMN] = columns[split[COLUMN]]
            gains[tree, node] = gain
            for field in range(3):
                splits[tree, node, field] = split[field]
            for field in range(2):
                totals[tree, 2 * node + 1, field] = left[field]
                totals[tree, 2 * node + 2, field] = totals[tree, node, field] - left[field]
            right = totals[tree, 2 * node + 2, 1]
            if max(left[1], right) >= 2 * rules[1]:
                following[count, 0], following[count, 1] = tree, 2 * node + (1 if left[1] <= right else 2)
                count += 1
    return following[:count].copy()
