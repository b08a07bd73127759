"""Quantiles from pooled counts alone, so that they do not depend on who is at which hospital.

float32 values are ordered as the integers that share their bits. Starting from the powers of two, each exchange
cuts the crowded intervals finer.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.models.trees import origin_for
from common.parts import Part
from common.protocol.questions.preparation import ColumnValues, CountBelow, CountedValues
from common.values import Array

_INFINITY, _OCTAVE = 0x7F800000, 1 << 23
_EXCHANGES = 5
_SEARCHES = 3  # Each sees 24 more of the 53 bits of a float64.


def _to_float(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).astype(np.int32).view(np.float32), keys.astype(np.float32)))


class Cells(NamedTuple):
    """The intervals that hold any value, in order. Each is [start, start + width) in integer keys."""

    start: Array
    width: Array
    patients: Array
    origin: float = 0.0
    """What was subtracted from the values. Cuts are counted from it, and all else is in the variable's own terms."""

    def values(self) -> Array:
        """The middle of each interval, or the whole number that it must hold."""
        start, middle = (_to_float(keys).astype(np.float64) for keys in (self.start, self.start + self.width // 2))
        return self.origin + np.where((start % 1 == 0) & (middle - start <= 0.5), start, middle)

    def quantile(self, share: float) -> float:
        return float(self.values()[np.searchsorted(np.cumsum(self.patients), share * self.patients.sum())])

    def cuts_at(self, shares: Array, min_cell: int) -> Array:
        """Near these quantiles, and on both sides of a value that a tenth of the patients share."""
        running = np.cumsum(self.patients)
        common = np.flatnonzero(10 * self.patients > running[-1])
        firsts, done = [], 0
        for last in np.unique([*np.searchsorted(running, shares * running[-1]), *common, *(common - 1).clip(0)]):
            if min(running[last] - done, running[-1] - running[last]) >= min_cell:
                firsts.append(last + 1)
                done = running[last]
        return _to_float(self.start[firsts])

    def bounds(self) -> Array:
        """[2, intervals]: the least and the greatest value that each may hold."""
        return self.origin + _to_float(np.array([self.start, self.start + self.width - 1])).astype(np.float64)

    def groups(self, cuts: Array) -> Array:
        """Of each interval, among those that `cuts` made."""
        return np.searchsorted(cuts, _to_float(self.start), "right")

    def deciles(self) -> Array:
        """The first, fifth and ninth."""
        return self.spread_quantiles(np.array([0.1, 0.5, 0.9]))

    def spread_quantiles(self, shares: Array) -> Array:
        """The commonest value counts for a third at most, so that the others show."""
        weights = self.patients.astype(np.float64)
        if len(weights) > 1:
            weights[weights.argmax()] = min(weights.max(), (weights.sum() - weights.max()) / 2)
        places = np.searchsorted(np.cumsum(weights), shares * weights.sum())
        return np.asarray(self.values()[places])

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


def _ceiling_log2(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(exponent - (fraction == 0.5), np.int64)


def _finer(cells: Cells, max_bins: int, min_cell: int) -> Array:
    """The keys to count below next. An interval too small for two bins is left as it is."""
    enough = 2 * min_cell
    if len(cells.patients) > max_bins:
        enough = max(enough, int(cells.patients.sum()) // (2 * max_bins))
    crowded = (cells.patients >= enough) & (cells.width > 1)
    start, width = cells.start[crowded], cells.width[crowded]
    ways = 2 ** np.clip(_ceiling_log2(2 * cells.patients[crowded] / enough), 4, 8)
    step = 2 ** _ceiling_log2(np.maximum(width / ways, 1))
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


def split_like(counts: Array, cuts: Iterable[Array]) -> list[Array]:
    """An answer to `CountBelow`, series by series."""
    return np.split(counts, np.cumsum([len(some) for some in cuts])[:-1])


def find_cells(federation: Federation, series: CountedValues, count: int, max_bins: int) -> list[Cells]:
    """For each of the `count` series, intervals fine enough to make `max_bins` bins from."""
    min_cell, nothing = federation.settings.min_cell, np.zeros(0, np.int64)
    cells = [Cells(nothing, nothing, nothing)] * count
    keys = [np.arange(-_INFINITY, _INFINITY + 1, _OCTAVE)] * count
    for exchange in range(_EXCHANGES):
        if exchange:
            keys = [_finer(found, max_bins, min_cell) for found in cells]
        if not any(len(some) for some in keys):
            break
        below = federation.total(CountBelow(series=series, cuts=tuple(map(_to_float, keys)))).below
        parts = split_like(below, keys)
        cells = [_refined(*known) if len(known[1]) else known[0] for known in zip(cells, keys, parts, strict=True)]
    return cells


def _better_origin(cells: Cells) -> float:
    low, _, high = (cells.deciles() - cells.origin).tolist()
    lower, upper = (cells.quantile(share) - cells.origin for share in (0.25, 0.75))
    # Where most large values have merged into one, the deciles are those of the few others, such as zeros.
    return cells.origin + (origin_for(low, high) or (origin_for(lower, upper) if abs(lower) > 2**20 else 0))


def column_cells(
    federation: Federation, parts: tuple[Part, ...], columns: Sequence[int], varies: Array, max_bins: int
) -> dict[int, Cells]:
    """By column. One whose values float32 would merge is searched again, from an origin near them."""
    found: dict[int, Cells] = {}
    origins = dict.fromkeys(columns, 0.0)
    for _ in range(_SEARCHES):
        if not origins:
            break
        series = ColumnValues(parts=parts, columns=tuple(origins), origins=tuple(origins.values()))
        searched = zip(origins.items(), find_cells(federation, series, len(origins), max_bins), strict=True)
        origins = {}
        for (place, origin), cells in searched:
            cells = cells._replace(origin=origin)
            if place not in found or len(cells.start) > len(found[place].start):
                found[place] = cells
            if varies[place] and (better := _better_origin(cells)) != origin:
                origins[place] = better
    return found
