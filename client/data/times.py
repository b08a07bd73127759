"""Columns of dates, clock times and offsets, all turned into time since admission."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.dates import CLOCK, DAY, DateReader, clock_seconds, is_placeholder
from client.data.findings import Findings
from client.data.mapping import Timed, TimeUnit
from client.data.numbers import read_numbers
from client.data.table import Indices, Mask, RawColumn, RawTable, Unreadable, plain
from common.errors import DataError
from common.values import FloatArray

SECONDS: dict[str, float] = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": DAY, "years": 365.25 * DAY}

_OFFSET = re.compile(r"(?P<sign>[+-])?(?:(?P<days>\d+) ?d(?:ays?)?,? ?)?" + CLOCK)


@dataclass(frozen=True)
class Instants:
    """Each is [n]."""

    local: FloatArray
    """Seconds since 1970 by the clock that the cell was written in, or NaN."""
    offset: FloatArray
    """Seconds from UTC to that clock, or NaN where the cell names no zone."""
    short_year: FloatArray
    """1 where the century was not written."""
    dates_alone: bool
    """Whether the whole column has no time of day but midnight."""

    @property
    def seconds(self) -> FloatArray:
        """For putting the times of one column in order."""
        return self.local - np.nan_to_num(self.offset)

    def map(self, change: Callable[[FloatArray], FloatArray]) -> Instants:
        return Instants(change(self.local), change(self.offset), change(self.short_year), self.dates_alone)

    def take(self, index: Indices) -> Instants:
        return self.map(lambda values: values[index])

    def a_century_earlier(self, where: Mask) -> Instants:
        months = (np.nan_to_num(self.local) // DAY).astype("datetime64[D]").astype("datetime64[M]")
        days = (months.astype("datetime64[D]") - (months - np.timedelta64(100, "Y")).astype("datetime64[D]")).astype(
            np.float64
        )
        return replace(self, local=np.where(where & (self.short_year == 1), self.local - days * DAY, self.local))

    def since(self, start: Instants, unit: TimeUnit, where: str) -> FloatArray:
        """The time from `start` to these. Years are completed years, as in an age, and -1 if these come first.

        Where either is a date alone, days are counted on the calendar. In a column of those, the same day is never
        earlier.
        """
        days, by_date = self.local // DAY - start.local // DAY, self.dates_alone or start.dates_alone
        if unit == "years":
            return np.floor((yyyymmdd(self.local) - yyyymmdd(start.local)) / 10_000)
        on_calendar = ((self.local % DAY == 0) | (start.local % DAY == 0)) & (unit == "days")
        lone_zone = (np.isnan(self.offset) != np.isnan(start.offset)) & ~np.isnan(days) & ~on_calendar
        if lone_zone.any():
            raise DataError(
                f"{where}: of this time and the admission's, only one names a time zone. Export both alike."
            )
        elapsed = self.local - start.local - np.nan_to_num(self.offset - start.offset)
        elapsed = np.where(by_date & (days == 0), np.maximum(elapsed, 0), elapsed)
        return np.where(on_calendar, days, elapsed / SECONDS[unit])

    def is_date_of(self, other: Instants) -> Mask:
        """Where these are the midnight that begins the other's day, as a date among times is stored."""
        return np.asarray(self.local == other.local // DAY * DAY)


def time_cells(table: RawTable, names: Sequence[str], key: str) -> RawColumn:
    """One column, or a date's column and a clock time's read as one."""
    first, *rest = (table.need(name, key) for name in names)
    if not rest:
        return first
    day = pc.replace_substring_regex(first.text(), r"[ T]00:00(:00(\.0+)?)?$", "")
    parts = [part.cast(pa.string()) for part in (day, *(cells.text() for cells in rest))]
    return replace(first, name=" + ".join(names), array=pa.chunked_array([pc.binary_join_element_wise(*parts, " ")]))


def _in_iso_form(cells: RawColumn, missing: Sequence[str]) -> FloatArray | None:
    """Arrow's conversion of a whole column. A typed time keeps the clock of its zone."""
    if pa.types.is_temporal(kind := cells.array.type):
        array = pc.local_timestamp(cells.array) if getattr(kind, "tz", None) else cells.array
        return np.asarray(array.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy() / 1e6)
    if not pa.types.is_string(cells.array.type) or "%" in (cells.table.source.dates or ""):
        return None
    array = pc.if_else(pc.is_in(cells.array, pa.array(missing, pa.string())), None, cells.array)
    try:
        return np.asarray(array.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6)
    except pa.ArrowInvalid:
        return None


def read_moments(cells: RawColumn, findings: Findings, missing: Sequence[str]) -> Instants:
    """Dates, with or without a clock time. One that is listed as missing is so in any spelling, and at any hour."""
    reader, absent = DateReader(cells), {plain(text) for text in missing}
    if (local := _in_iso_form(cells, missing)) is not None:
        offset = short_year = np.broadcast_to(np.nan, len(local))
    else:
        nothing = (math.nan,) * 3
        found = cells.convert_all(lambda text: nothing if plain(text) in absent else reader.read(text), 3, findings)
        local, offset, short_year = found
    days = np.floor(local / DAY)
    is_listed = np.isin(days, reader.days_among(missing))
    placeholder = is_placeholder(days) & ~is_listed
    findings.note(
        f"{cells.name}: placeholder dates, such as 1900-01-01 or 9999-12-31, read as blank", placeholder.sum()
    )
    local = np.where(placeholder | is_listed, np.nan, local)
    known = ~np.isnan(local)
    if 0 < np.count_nonzero(np.isnan(offset[known])) < known.sum():
        raise DataError(f"{cells.table.label}, column {cells.name!r}: only some times name a zone. Export all alike.")
    return Instants(local, offset, short_year, dates_alone=not (known & (days * DAY != local)).any())


def straddling(is_date: Mask, hours: FloatArray, predicted_at: float, findings: Findings) -> Mask:
    """With a date alone, a value from the day of the prediction may be from after it."""
    straddles = is_date & (hours <= predicted_at) & (hours + 24 > predicted_at)
    findings.note("measurements left out, with only a date, which is that of the prediction", straddles.sum())
    return np.asarray(straddles)


def read_hours(
    cells: RawColumn,
    source: Timed,
    rows: Indices,
    admitted: Instants | None,
    findings: Findings,
    missing: Sequence[str],
    predicted_at: float | None = None,
) -> tuple[FloatArray, bool]:
    """Hours since admission for these rows, given the admission of each; and whether the cells were dates."""
    where = f"{cells.table.label}, column {cells.name!r}"
    if source.times in SECONDS:
        own = Findings()
        numbers = read_numbers(cells, own, missing, {label: repr(time) for label, time in source.time_values.items()})
        findings.add(replace(own, problems=[text.replace("`values`", "`time_values`") for text in own.problems]))
        return numbers[rows] * SECONDS[str(source.times)] / 3_600, False
    absent = {plain(text) for text in missing}
    texts = [plain(text or "") for text in cells.array.unique()[:1_000].cast(pa.string()).to_pylist()]
    sample = next((text for text in texts if text and text not in absent), "0:00")

    if source.times is None and not _OFFSET.fullmatch(sample):
        if re.fullmatch(r"[+-]?\d{0,7}([.,]\d+)?", sample) and not source.dates:
            raise DataError(
                f"{where}: {sample!r} has no unit. Set `times: minutes`, `hours` or `days`, or `dates: excel`."
            )
        moments = read_moments(cells, findings, missing).take(rows)
        if admitted is None:
            raise DataError(f"{where} holds dates, so `admitted` must name the column with the time of admission.")
        hours = moments.since(admitted, "hours", where)
        if predicted_at is not None:
            from_midnight = (moments.local - admitted.local) / 3_600
            hours[straddling(moments.local % DAY == 0, from_midnight, predicted_at, findings)] = np.inf
        return hours, True

    seconds = cells.convert(lambda text: math.nan if plain(text) in absent else _offset(plain(text)), findings)[rows]
    if source.times == "clock":
        if admitted is None or not np.isnan(admitted.offset).all() or (seconds > DAY).any():
            raise DataError(f"{where}: `times: clock` needs times up to 24:00, and `admitted` with no time zone.")
        seconds = (seconds - admitted.local) % DAY
    elif source.times is None and np.isfinite(seconds).any() and np.nanmin(seconds) >= 0 and np.nanmax(seconds) < DAY:
        raise DataError(
            f"{where}: {sample!r} could be the time of day, or the time since admission. "
            "Set `times: clock` or `times: elapsed`, or add the date's column: `time: [DATE, TIME]`."
        )
    return seconds / 3_600, False


def _offset(text: str) -> float:
    if len(text) > 60 or (match := _OFFSET.fullmatch(text)) is None:
        raise Unreadable("is not a time such as 36:15. Correct it, or list it under `missing`.")
    days = int(match["days"] or 0) * DAY
    # Python and pandas write a negative span as whole days back and a time forward.
    return (
        days + clock_seconds(match)
        if match["sign"] != "-"
        else clock_seconds(match) - days
        if days
        else -clock_seconds(match)
    )


def yyyymmdd(seconds: FloatArray) -> FloatArray:
    """Each part counts from 0, and the year from 1970."""
    days = np.floor(np.nan_to_num(seconds) / DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    return np.where(np.isnan(seconds), np.nan, year * 10_000 + month * 100 + (days - months).astype(np.int64))
