"""Where bands of time may begin and end, from pooled counts."""

import math
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.quantiles import Cells, find_cells
from common.parts import Part
from common.protocol.questions.preparation import OutcomeValues
from common.protocol.questions.survival import TimeCounts
from common.values import Array

_TICKS_TO_THE_HORIZON = 2**15
_ENTRY_BINS = 512


class Clock(NamedTuple):
    tick: float
    """The width of a moment: 1 where all times are whole numbers, and otherwise next to nothing."""

    @classmethod
    def of(cls, federation: Federation, census: TimeCounts) -> Clock:
        short = 2.0 ** (math.frexp(max(federation.study.outcome.horizons))[1] - 1) / _TICKS_TO_THE_HORIZON
        return cls(min(short, 0.5) if census.fractions else 1.0)

    def spans(self, cells: Cells) -> Array:
        """[2, intervals]: from the start of the first moment that each may hold, to the end of the last."""
        low, high = cells.bounds()
        if self.tick == 1:
            low, high = np.ceil(low), np.floor(high)
        return np.array([low - self.tick / 2, high + self.tick / 2])

    def edges(self, cells: Cells, count: int, least: int) -> Array:
        """Between about so many bands of at least so many patients. A moment that many share is a band by itself."""
        if not len(cells.patients):
            return np.zeros(0)
        (low, high), cuts = self.spans(cells), cells.cuts(count, least)
        is_common = (high - low < 1.01 * self.tick) & (cells.patients >= max(least, cells.patients.sum() / count))
        return np.unique([*low[1:][np.diff(cells.groups(cuts)) > 0], *low[is_common], *high[is_common]])

    def start(self, entries: Cells | None, min_cell: int) -> float:
        """When `min_cell` patients have come to be at risk. Nothing can be learned of the time before."""
        if entries is None:
            return -self.tick / 2
        place = min(int(np.searchsorted(np.cumsum(entries.patients), min_cell)), len(entries.patients) - 1)
        return float(self.spans(entries)[1, place])


def entry_cells(
    federation: Federation, parts: tuple[Part, ...], by: int | None, strata: list[int]
) -> list[Cells | None]:
    """For each stratum. None without delayed entry."""
    if not federation.study.outcome.entry:
        return [None] * len(strata)
    series = OutcomeValues(parts=parts, strata=by, groups=[(None, one) for one in strata], of_entry=True)
    return [*find_cells(federation, series, len(strata), _ENTRY_BINS)]
