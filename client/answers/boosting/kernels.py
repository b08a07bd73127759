"""Compiled loops that sort a hospital's binned rows into nodes, and sum them.

They do not check bounds: `BinnedRows` and its callers do.
Indices are unsigned so that numba emits no test for negative ones.
"""

import numpy as np
from numba import njit, uint64

from client.answers.boosting.prefetch import prefetch
from common.compiled import compiled
from common.models.tree_kernels import going_right
from common.models.trees import COLUMN, LEAF
from common.values import Array

_AHEAD = 16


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
                last, exempt = going_right(splits[tree, node], missing)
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
