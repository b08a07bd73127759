"""Compiled loops over a hospital's binned rows. They do not check bounds: `BinnedRows` and its callers do.

Indices are unsigned so that numba emits no test for negative ones.
"""

import math

import numpy as np
from numba import njit, uint64

from client.answers.boosting.prefetch import prefetch
from common.compiled import compiled
from common.models.trees import BIN, COLUMN, LEAF, LOSS_BITS, MISSING_LEFT
from common.values import Array

_ROWS, _AHEAD = 512, 16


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
def _rule(split: Array, missing: Array) -> tuple[int, int]:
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
            last[node], exempt[node] = _rule(splits[node], missing)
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


@njit(inline="always")
def _packed(gradient: float, hessian: float, scale: float) -> int:
    return (int(np.rint(gradient * scale)) << 32) + int(np.rint(hessian * scale))


@compiled("i8[::1](f4[:, ::1], i2[::1], i8, i8[:, ::1])", error_model="numpy")
def gradients(margins: Array, outcome: Array, bits: int, packed: Array) -> Array:
    """Nan et al., equations 6 and 7, for the first rows, which train. Returns their loss and that of the rest.

    Each patient's terms are rounded before any sum, so no total depends on who is at which hospital.
    """
    count, training = packed.shape
    scale, losses, powers = 2.0**bits, np.zeros(2, np.int64), np.empty(count)
    for part in range(2):
        total = 0
        for row in range(training if part else 0, len(outcome) if part else training):
            i = uint64(row)
            if count == 1:
                margin = np.float64(margins[0, i])
                sum_ = 1 + math.exp(-max(margin, -80.0))
                loss = math.log(sum_) + (1 - outcome[i]) * margin
                if not part:
                    p = 1 / sum_
                    packed[0, i] = _packed(p - outcome[i], p * (1 - p), scale)
            else:
                top, sum_ = np.float64(margins[0, i]), 0.0
                for k in range(1, count):
                    top = max(top, margins[k, i])
                for k in range(count):
                    powers[k] = math.exp(margins[k, i] - top)
                    sum_ += powers[k]
                loss = math.log(sum_) + top - margins[outcome[i], i]
                if not part:
                    for k in range(count):
                        p = powers[k] / sum_
                        packed[k, i] = _packed(p - (outcome[i] == k), 2 * p * (1 - p), scale)
            total += int(np.rint(min(max(loss, 0.0), 80.0) * 2.0**LOSS_BITS))
        losses[part] = total
    return losses


@compiled("void(u1[:, ::1], i8[::1], i4[:, :, ::1], i8, u4[:, ::1], i8[:, :, ::1], u4[::1])")
def partition(
    by_column: Array, missing: Array, splits: Array, level: int, order: Array, spans: Array, spare: Array
) -> None:
    """Sort each node's rows at this level into its children, keeping their order. A node is a span of `order`."""
    for tree in range(len(splits)):
        for node in range(2**level - 1, 2 ** (level + 1) - 1):
            start, end = spans[tree, node]
            middle = end
            if splits[tree, node, COLUMN] != LEAF:
                codes, rows = by_column[splits[tree, node, COLUMN]], order[tree, start:end]
                last, exempt = _rule(splits[tree, node], missing)
                lefts = rights = uint64(0)
                for i in range(len(rows)):
                    row = rows[i]
                    right = uint64((codes[row] > last) & (codes[row] != exempt))
                    rows[lefts] = spare[rights] = row
                    lefts += uint64(1) - right
                    rights += right
                for j in range(rights):
                    rows[lefts + uint64(j)] = spare[j]
                middle = start + np.int64(lefts)
            spans[tree, 2 * node + 1] = start, middle
            spans[tree, 2 * node + 2] = middle, end


@njit(inline="always")
def _accumulate(codes: Array, rows: Array, packed: Array, columns: Array, offsets: Array, cells: Array) -> None:
    """Four rows at a time, which share each column's look-ups. A deep node's rows lie far apart: fetch early."""
    whole, width = len(rows) - len(rows) % 4, uint64(codes.shape[1])
    first_code, first_packed = uint64(codes.ctypes.data), uint64(packed.ctypes.data)
    for i in range(0, whole, 4):
        for ahead in range(i + _AHEAD, min(i + _AHEAD + 4, len(rows))):
            row = uint64(rows[uint64(ahead)])
            prefetch(first_packed + row * uint64(8))
            for byte in range(0, codes.shape[1], 64):
                prefetch(first_code + row * width + uint64(byte))
            prefetch(first_code + row * width + width - uint64(1))
        a, b, c, d = rows[uint64(i)], rows[uint64(i + 1)], rows[uint64(i + 2)], rows[uint64(i + 3)]
        pa, pb, pc, pd = packed[a], packed[b], packed[c], packed[d]
        for j in range(len(columns)):
            column, offset = columns[j], offsets[j]
            cells[offset + codes[a, column]] += pa
            cells[offset + codes[b, column]] += pb
            cells[offset + codes[c, column]] += pc
            cells[offset + codes[d, column]] += pd
    for last in rows[whole:]:
        for j in range(len(columns)):
            cells[offsets[j] + codes[last, columns[j]]] += packed[last]


@compiled(
    "void(u1[:, ::1], i8[:, ::1], u4[:, ::1], i8[:, :, ::1], i4[:, ::1], u8[::1], u8[::1], i8, i8[:, :, ::1])",
)
def histograms(
    codes: Array,
    packed: Array,
    order: Array,
    spans: Array,
    wanted: Array,
    columns: Array,
    offsets: Array,
    bits: int,
    out: Array,
) -> None:
    """Into zeroed [wanted, cells, lanes]. With two lanes, rows are summed packed while that cannot overflow."""
    most = (2**31 - 1) >> bits
    cells = np.zeros(out.shape[1] if out.shape[2] == 2 else 0, np.int64)
    for place in range(len(wanted)):
        tree, node = wanted[place]
        rows = order[tree, spans[tree, node, 0] : spans[tree, node, 1]]
        if out.shape[2] == 1:
            _accumulate(codes, rows, packed[tree], columns, offsets, out[place].reshape(-1))
            continue
        lanes = out[place].reshape(-1)
        for start in range(0, len(rows), most):
            _accumulate(codes, rows[start : start + most], packed[tree], columns, offsets, cells)
            for cell in range(len(cells)):
                lanes[uint64(2 * cell)] += cells[cell] >> 32
                lanes[uint64(2 * cell + 1)] += cells[cell] & 0xFFFFFFFF
                cells[cell] = 0
