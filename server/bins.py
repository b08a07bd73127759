"""Quantiles from pooled counts alone, so that they do not depend on who is at which hospital.

float32 values are ordered as the integers that share their bits. Starting from the powers of two, each exchange
cuts the crowded intervals finer.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from common.questions.preparation import ColumnValues, CountBelow, ScoreValues
from common.values import Array
from server.federation import Federation

_INFINITY, _OCTAVE = 0x7F800000, 1 << 23
_EXCHANGES = 5


def _to_float(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).astype(np.int32).view(np.float32), keys.astype(np.float32)))


class Cells(NamedTuple):
    """The intervals that hold any value, in order. Each is [start, start + width) in integer keys."""

    start: Array
    width: Array
    patients: Array

    def quantile(self, share: float) -> float:
        place = np.searchsorted(np.cumsum(self.patients), share * self.patients.sum())
        start, middle = _to_float(self.start[place] + np.array([0, self.width[place] // 2])).tolist()
        return float(start if start.is_integer() and middle - start <= 0.5 else middle)

    def cuts(self, max_bins: int, min_cell: int) -> Array:
        """Bins of about equal size, none below `min_cell`. With few enough distinct values, each has its own."""
        running = np.cumsum(self.patients).tolist()
        firsts: list[int] = []
        done, total = 0, running[-1] if running else 0
        while len(firsts) < max_bins - 1:
            even = (total - done) / (max_bins - len(firsts)) if len(running) > max_bins else 0
            last = bisect_left(running, done + max(even, min_cell))
            if last >= len(running) or total - running[last] < min_cell:
                break
            firsts.append(last + 1)
            done = running[last]
        return _to_float(self.start[firsts])


def _finer(cells: Cells, max_bins: int, min_cell: int) -> Array:
    """The keys to count below next. An interval too small for two bins is left as it is."""
    enough = 2 * min_cell
    if len(cells.patients) > max_bins:
        enough = max(enough, int(cells.patients.sum()) // (2 * max_bins))
    crowded = (cells.patients >= enough) & (cells.width > 1)
    start, width = cells.start[crowded], cells.width[crowded]
    ways = 2 ** np.clip(np.ceil(np.log2(2 * cells.patients[crowded] / enough)), 4, 8).astype(np.int64)
    step = 2 ** np.ceil(np.log2(np.maximum(width / ways, 1))).astype(np.int64)
    ways = -(-width // step)
    within = np.arange(ways.sum()) - np.repeat(np.cumsum(ways) - ways, ways)
    inner = np.repeat(start // step * step, ways) + np.repeat(step, ways) * (within + 1)
    # Whole numbers fall on these round keys, so the key just above a start sets them apart at once.
    return np.unique(np.concatenate([inner, start + 1]))


def _refined(cells: Cells, keys: Array, below: Array) -> Cells:
    """Merge new counts with what the earlier ones said."""
    running = np.cumsum(cells.patients)
    edges = np.concatenate([keys, cells.start, cells.start + cells.width])
    edges, first = np.unique(edges, return_index=True)
    count = np.diff(np.concatenate([below, running - cells.patients, running])[first])
    start, width = edges[:-1][count > 0], np.diff(edges)[count > 0]
    return Cells(start, width, count[count > 0])


def find_cells(federation: Federation, series: ColumnValues | ScoreValues, count: int, max_bins: int) -> list[Cells]:
    """For each of the `count` series, intervals fine enough to make `max_bins` bins from."""
    min_cell, nothing = federation.plan.settings.min_cell, np.zeros(0, np.int64)
    cells = [Cells(nothing, nothing, nothing)] * count
    keys = [np.arange(-_INFINITY, _INFINITY + 1, _OCTAVE)] * count
    for exchange in range(_EXCHANGES):
        if exchange:
            keys = [_finer(found, max_bins, min_cell) for found in cells]
        if not any(len(some) for some in keys):
            break
        below = federation.total(CountBelow(series=series, cuts=tuple(map(_to_float, keys)))).below
        parts = np.split(below, np.cumsum([len(some) for some in keys])[:-1])
        cells = [_refined(*known) if len(known[1]) else known[0] for known in zip(cells, keys, parts, strict=True)]
    return cells
