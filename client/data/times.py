"""Dates, clock times and offsets, all turned into time since admission."""

import calendar
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.findings import Findings
from client.data.mapping import Timed, TimeUnit
from client.data.numbers import read_numbers
from client.data.table import Cells, Floats, Indices, Table, Unreadable, plain
from common.errors import DataError

DAY = 86_400
SECONDS: dict[str, float] = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": DAY, "years": 365.25 * DAY}

_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal()
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = r"(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap])?(?:\.?m\.?)?"
_OFFSET = re.compile(r"(?P<sign>[+-])?(?:(?P<days>\d+) ?d(?:ays?)?,? ?)?" + _CLOCK)
_MOMENT = re.compile(r"(?P<date>.+?)(?:[ t,:]+" + _CLOCK + r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?")
_NO_DATE = "is not a date that can be read. Correct it, list it under `missing`, or give its pattern as `dates`."


@dataclass(frozen=True)
class Moments:
    """Seconds since 1970, or NaN: in UTC if the cells name a zone, and otherwise by the hospital's own clock."""

    seconds: Floats
    zoned: bool

    def since(self, start: "Moments", unit: TimeUnit, where: str) -> Floats:
        """The time from `start` to these. Years are completed years, as in an age."""
        if self.zoned != start.zoned and np.isfinite(self.seconds + start.seconds).any():
            raise DataError(
                f"{where}: of this time and the admission's, only one names a time zone. Export both alike."
            )
        if unit != "years":
            return (self.seconds - start.seconds) / SECONDS[unit]
        return np.trunc((_yyyymmdd(self.seconds) - _yyyymmdd(start.seconds)) / 10_000)

    def take(self, index: Indices) -> "Moments":
        return Moments(self.seconds[index], self.zoned)


def time_cells(table: Table, names: Sequence[str], key: str) -> Cells:
    """One column, or a date's column and a clock time's read as one."""
    first, *rest = (table.need(name, key) for name in names)
    if not rest:
        return first
    day = pc.replace_substring_regex(first.text(), r"[ T]00:00(:00(\.0+)?)?$", "")
    parts = [part.cast(pa.string()) for part in (day, *(cells.text() for cells in rest))]
    return replace(first, name=" + ".join(names), array=pa.chunked_array([pc.binary_join_element_wise(*parts, " ")]))


def read_moments(cells: Cells, findings: Findings, missing: Sequence[str]) -> Moments:
    """Dates, with or without a clock time. A date alone is its midnight."""
    style = cells.table.source.dates
    if style == "excel":
        return Moments(np.round((read_numbers(cells, findings, missing) + _EXCEL_EPOCH - _EPOCH) * DAY), zoned=False)
    if pa.types.is_string(cells.array.type) and not missing and "%" not in (style or ""):
        try:
            return Moments(cells.array.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6, zoned=False)
        except pa.ArrowInvalid:
            pass
    order = style or _order_shown(cells)
    absent, zones, day_of = {plain(text) for text in missing}, set(), cache(_day)

    def read(cell: str) -> float:
        text = plain(cell)
        if text in absent:
            return math.nan
        if order and "%" in order:
            try:
                moment = datetime.strptime(cell, order)
            except (ValueError, re.error):
                raise Unreadable(f"does not fit `dates: {order}`.") from None
            zones.add(moment.tzinfo is not None)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if len(text) > 60 or (match := _MOMENT.fullmatch(text)) is None or int(match["h"] or 0) > 24:
            raise Unreadable(_NO_DATE)
        seconds = day_of(match["date"], order) * DAY + _clock(match)
        zones.add(bool(match["zone"]))
        if match["zone"] and match["zone"][0] in "+-":
            zone = match["zone"].replace(":", "")
            seconds -= int(zone[0] + "1") * (int(zone[1:3]) * 3_600 + int(zone[3:] or 0) * 60)
        return seconds

    seconds = cells.convert(read, findings)
    if len(zones) > 1:
        raise DataError(f"{cells.table.label}, column {cells.name!r}: only some times name a zone. Export all alike.")
    return Moments(seconds, zoned=True in zones)


def read_hours(
    cells: Cells, source: Timed, rows: Indices, admitted: Moments | None, findings: Findings, missing: Sequence[str]
) -> tuple[Floats, bool]:
    """Hours since admission for these rows, given the admission of each; and whether the cells were dates."""
    where = f"{cells.table.label}, column {cells.name!r}"
    if source.times in SECONDS:
        return read_numbers(cells, findings, missing)[rows] * SECONDS[str(source.times)] / 3_600, False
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
        return moments.since(admitted, "hours", where), True

    seconds = cells.convert(lambda text: math.nan if plain(text) in absent else _offset(plain(text)), findings)[rows]
    if source.times == "clock":
        if admitted is None or admitted.zoned or (seconds > DAY).any():
            raise DataError(f"{where}: `times: clock` needs times up to 24:00, and `admitted` with no time zone.")
        seconds = (seconds - admitted.seconds) % DAY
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
    return days + _clock(match) if match["sign"] != "-" else _clock(match) - days if days else -_clock(match)


def _clock(match: re.Match[str]) -> float:
    if match["h"] is None:
        return 0.0
    hour = int(match["h"]) % 12 + 12 * (match["half"] == "p") if match["half"] else int(match["h"])
    return hour * 3_600 + int(match["m"]) * 60 + float((match["s"] or "0").replace(",", "."))


def _order_shown(cells: Cells) -> str | None:
    """Day first or month first, if a number above 12 shows which and no other cell shows the opposite."""
    parts = pc.extract_regex(cells.text(), r"^(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+\d{4}").drop_null()
    first, second = ((pc.max(part.cast(pa.int8())).as_py() or 0) > 12 for part in parts.flatten())
    return None if first == second else "day_first" if first else "month_first"


def _day(text: str, order: str | None) -> int:
    """Days since 1970."""
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    numbers = [part for part in parts if part.isdigit()]
    named = [n for part in parts for n, name in enumerate(_MONTHS, 1) if len(part) > 2 and name.startswith(part)]
    if len(parts) != 3 or len(numbers) + len(named) != 3 or len(named) > 1:
        raise Unreadable(_NO_DATE)
    if named:
        month, (year, day) = named[0], numbers if len(numbers[0]) == 4 else numbers[::-1]
    elif len(numbers[0]) == 4:
        year, month, day = numbers[0], int(numbers[1]), numbers[2]
    else:
        order = order or ("day_first" if "." in text and len(numbers[2]) == 4 else None)
        if order is None and (int(numbers[0]) != int(numbers[1]) or len(numbers[2]) != 4):
            raise Unreadable("could have the day or the month first. Set `dates: day_first` or `dates: month_first`.")
        day, month = (numbers[0], int(numbers[1])) if order == "day_first" else (numbers[1], int(numbers[0]))
        year = numbers[2]
    full_year = int(year) if len(year) != 2 else int(year) + (2000 if int(year) < 69 else 1900)
    if not (
        1800 < full_year <= 9999 and 1 <= month <= 12 and 1 <= int(day) <= calendar.monthrange(full_year, month)[1]
    ):
        raise Unreadable(_NO_DATE)
    return date(full_year, month, int(day)).toordinal() - _EPOCH


def _yyyymmdd(seconds: Floats) -> Floats:
    days = (np.nan_to_num(seconds) // DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    return np.where(np.isnan(seconds), np.nan, year * 10_000 + month * 100 + (days - months).astype(np.int64))
