"""Compiled loops that send rows down trees. They do not check bounds: callers first ask `are_sound`.

Indices are unsigned so that numba emits no test for negative ones.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit, uint64

from common.compiled import compiled
from common.errors import ConsiliumError
from common.models.trees import BIN, COLUMN, LEAF, MISSING_LEFT, Bins, Forest
from common.values import Array

_ROWS = 512


@compiled("void(f4[::1], f4[::1], u1[::1])")
def bin_column(values: Array, cuts: Array, codes: Array) -> None:
    """A binary search with no branch, one step at a time for a block of rows, so that the steps overlap."""
    padded = np.full(256, np.nan, np.float32)
    padded[: len(cuts)] = cuts
    first = 1
    while 2 * first <= len(cuts):
        first *= 2
    found = np.empty(_ROWS, np.uint32)
    for start in range(0, len(values), _ROWS):
        block, out = values[start : start + _ROWS], codes[start : start + _ROWS]
        found[:] = 0
        step = first
        while step:
            for i in range(len(block)):
                found[i] += step * (padded[uint64(found[i] + step - 1)] <= block[i])
            step //= 2
        for i in range(len(block)):
            out[i] = found[i] if block[i] == block[i] else len(cuts) + 1


@compiled("b1(i4[:, :, ::1], i8)")
def are_sound(splits: Array, columns: int) -> bool:
    """Whether every split is on a column that exists, and every path ends in a leaf."""
    for tree in range(len(splits)):
        for node in range(splits.shape[1]):
            if not LEAF <= splits[tree, node, COLUMN] < (columns if node < splits.shape[1] // 2 else 0):
                return False
    return True


@njit(inline="always")
def going_right(split: Array, missing: Array) -> tuple[int, int]:
    """A row goes right if its code is above the first of these, and is not the second."""
    return split[BIN], (missing[split[COLUMN]] if split[MISSING_LEFT] == 1 else -1)


@compiled("void(u1[:, ::1], i8[::1], i4[:, ::1], u4[::1])")
def find_leaves(codes: Array, missing: Array, splits: Array, leaves: Array) -> None:
    """The node at which each row of codes [rows, columns] ends in one tree."""
    nodes = len(splits)
    # A leaf leads to itself, so every row takes the same number of steps.
    column, last, exempt = np.zeros(nodes, np.uint32), np.full(nodes, 255, np.int32), np.full(nodes, -1, np.int32)
    left, depth = np.arange(nodes).astype(np.uint32), 0
    for node in range(nodes):
        if splits[node, COLUMN] != LEAF:
            column[node], left[node] = splits[node, COLUMN], 2 * node + 1
            last[node], exempt[node] = going_right(splits[node], missing)
            while 2**depth <= node + 1:
                depth += 1
    for start in range(0, len(leaves), _ROWS):
        block, at = codes[start : start + _ROWS], leaves[start : start + _ROWS]
        at[:] = 0
        for _ in range(depth):
            for i in range(len(at)):
                here = at[i]
                code = np.int32(block[i, column[here]])
                at[i] = left[here] + ((code > last[here]) & (code != exempt[here]))


@compiled("void(u1[:, ::1], i8[::1], i4[:, :, ::1], f4[:, ::1], f4[:, ::1])")
def add_trees(codes: Array, missing: Array, splits: Array, values: Array, margins: Array) -> None:
    """Tree after tree, in float32 as XGBoost does, so that a rebuild gives the same margins [margins, rows]."""
    leaves = np.empty(len(codes), np.uint32)
    for tree in range(len(splits)):
        find_leaves(codes, missing, splits[tree], leaves)
        margin, value = margins[tree % len(margins)], values[tree]
        for i in range(len(leaves)):
            margin[i] += value[leaves[i]]


def binned(columns: Iterable[Array], bins: Bins, rows: int) -> Array:
    """[columns, rows] codes."""
    codes = np.empty((len(bins.cuts), rows), np.uint8)
    for out, values, cuts in zip(codes, columns, bins.cuts, strict=True):
        bin_column(np.ascontiguousarray(values, np.float32), cuts, out)
    return codes


def forest_margins(forest: Forest, table: Array) -> Array:
    """[rows, margins], as stock XGBoost gives for the exported forest, by the routing that training uses."""
    if len(forest.trees.splits) % len(forest.base) or not are_sound(forest.trees.splits, len(forest.bins.cuts)):
        raise ConsiliumError("The model's trees are damaged.")
    codes = np.ascontiguousarray(binned(table.T, forest.bins, len(table)).T)
    margins = np.repeat(forest.base[:, None], len(table), axis=1)
    add_trees(codes, forest.bins.widths() - 1, forest.trees.splits, forest.trees.values, margins)
    return margins.T
