"""Events in calendar time, and the same as each stay sees them from its index."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from client.data.dates import DAY
from client.data.table import Indices, Mask
from client.data.times import Instants
from common.values import Array, FloatArray

MOMENT_S = 1e-3
UNTOLD = -np.inf
"""For `recorded`, where the source should say and does not. From the index's day on, that may be too late."""


class Parallel:
    """A dataclass of arrays of one length."""

    def take(self, index: Indices | Mask) -> Self:
        return type(self)(*(values[index] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        fields: Any = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))


@dataclass(frozen=True)
class Occurrences(Parallel):
    stays: Indices
    first_day: FloatArray
    last_day: FloatArray
    """Calendar days from the index. They differ where the date is rough or lacking."""
    known_h: FloatArray
    """Hours from the index until it was in the records. NaN is not known."""
    identity: Array
    """The same for a stay's rows with one code and time."""


@dataclass(frozen=True)
class Records(Parallel):
    """Times are seconds since 1970 by the clock that they were written in."""

    who: Indices
    code: Array
    start: FloatArray
    end: FloatArray
    """It began between the two. With no date they are -inf and inf; both are -inf for some time before the index."""
    recorded: FloatArray
    """When it came into the records, if that may be later. Otherwise NaN."""
    offset: FloatArray
    """From UTC, or NaN."""

    @classmethod
    def at(cls, who: Indices, code: Array, time: FloatArray, recorded: Any = np.nan, offset: Any = np.nan) -> Records:
        """A time of NaN is no date."""
        is_undated = np.isnan(time)
        start, end = (np.where(is_undated, edge, time) if is_undated.any() else time for edge in (-np.inf, np.inf))
        return cls(who, code, start, end, np.broadcast_to(recorded, len(who)), np.broadcast_to(offset, len(who)))

    def hours_from(self, index: Instants, stays: Indices, time: FloatArray) -> FloatArray:
        hours = (time - index.local[stays]) / 3600
        return (
            hours if np.isnan(index.offset).all() else hours - np.nan_to_num(self.offset - index.offset[stays]) / 3600
        )

    def seen_from(self, index: Instants, stays: Indices) -> Occurrences:
        """`stays` has one for each record. What has a date alone is known when that day ends."""
        day = np.floor(index.local / DAY)[stays]
        first, last = np.floor(self.start / DAY) - day, np.floor(self.end / DAY) - day
        if not np.isnan(index.offset).all():  # A time is on the day that the index's zone gives it.
            has_time = (self.start == self.end) & ((first + day) * DAY != self.start)
            shifted = np.floor((self.start - np.nan_to_num(self.offset - index.offset[stays])) / DAY) - day
            first, last = np.where(has_time, shifted, first), np.where(has_time, shifted, last)
        known = np.fmax(np.where((self.start == self.end) & (self.end > -np.inf), self.end, np.nan), self.recorded)
        known += (np.floor(known / DAY) * DAY == known) * (DAY - MOMENT_S)
        known[(self.recorded == UNTOLD) & (first >= 0)] = np.inf
        known[known == UNTOLD] = np.nan
        first[np.isnan(first)], last[np.isnan(last)], last[self.end == -np.inf] = -np.inf, np.inf, -1
        mixed = np.ascontiguousarray(self.start).view(np.uint64) ^ (
            self.code.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        )
        return Occurrences(stays, first, last, self.hours_from(index, stays, known), mixed)


class Observation(NamedTuple):
    """For each stay, the days from its index between which an event would be in the records. NaN is never."""

    first_day: FloatArray
    last_day: FloatArray


History = dict[str, list[Occurrences]]
"""By code set, from each table that could hold it."""
