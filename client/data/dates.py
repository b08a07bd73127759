"""One date or time, in any of the ways that people and programs write it."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.table import Mask, RawColumn, Unreadable, plain
from common.values import FloatArray

DAY = 86_400
CLOCK = r"(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap])?(?:\.?m\.?)?"

_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal() - _EPOCH
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MOMENT = re.compile(r"(?P<date>.+?)(?:[ t,:]+" + CLOCK + r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?")
_NO_DATE = "is not a date that can be read. Correct it, list it under `missing`, or give its pattern as `dates`."
_DAY_FIRST_IF_DOTTED = "dotted"
_ZERO_DATE = re.compile(r"0+([-/. ]0+){2}( 00:00(:00(\.0+)?)?)?|00000000")
_PLACEHOLDERS = [
    date(*day).toordinal() - _EPOCH
    for day in (
        *((year, 1, 1) for year in (1, 1753, 1800, 1900, 2999, 3000, 4000, 9999)),
        *((year, 12, 31) for year in (1840, 1899, 2999, 4712, 9999)),
        (1899, 12, 30),
        (9999, 9, 9),
    )
]


class Moment(NamedTuple):
    local: float
    offset: float = np.nan
    short_year: float = 0


def day_named(text: str | None) -> int | None:
    """Days since 1970, if it is a date such as 2025-12-31."""
    with suppress(ValueError):
        return date.fromisoformat(text or "").toordinal() - _EPOCH
    return None


def is_placeholder(days: FloatArray) -> Mask:
    """The first and last days that databases and spreadsheets can hold, which they write for "no date"."""
    first, last = np.fmin.reduce(days, initial=np.inf), np.fmax.reduce(days, initial=-np.inf)
    return np.asarray(np.isin(days, [day for day in _PLACEHOLDERS if first <= day <= last]))


def clock_seconds(match: re.Match[str]) -> float:
    if match["h"] is None:
        return 0.0
    hour = int(match["h"])
    if match["half"] == "a" and hour > 12:
        raise Unreadable("has an hour past 12 in the morning. Correct it.")
    hour = hour % 12 + 12 * (match["half"] == "p") if match["half"] else hour
    return hour * 3_600 + int(match["m"]) * 60 + float((match["s"] or "0").replace(",", "."))


def _has(column: pa.ChunkedArray, pattern: str) -> bool:
    return pa.types.is_string(column.type) and bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())


class DateReader:
    """For one column. A table's `dates` is for the cells that need it: one column may have times, and another none."""

    def __init__(self, cells: RawColumn) -> None:
        self._cells, self._style, self._day = cells, cells.table.source.dates or "", cache(_day)
        # strptime ignores %p beside %H, and would put the afternoon in the morning.
        pattern = self._style.replace("%H", "%I") if "%p" in self._style else self._style
        date_only = re.sub(r"[\sT,:]*%[HI][^dmYybBj]*$|^%[HI][^dmYybBj]*(?=%[dmYybB])", "", pattern)
        self._patterns = list(dict.fromkeys([pattern, date_only])) if "%" in pattern else []

    @cached_property
    def _order(self) -> str | None:
        """Day first or month first: as stated, or as a number above 12 shows where no cell shows the opposite."""
        if self._style in ("day_first", "month_first"):
            return self._style
        if stated := re.match(r"[^YyjbB]*?%([dm])[^Yy]*%[dm]", self._style):
            return "day_first" if stated[1] == "d" else "month_first"
        parts = pc.extract_regex(self._cells.text(), r"^(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+\d{4}").drop_null()
        first, second = ((pc.max(part.cast(pa.int8())).as_py() or 0) > 12 for part in parts.flatten())
        if first != second:
            return "day_first" if first else "month_first"
        dated = (one for one in self._cells.table.columns.values() if _has(one[:100], r"^\s*\d\d?\.\d\d?\.\d{4}"))
        return None if any(_has(one, r"^\s*\d\d?\.(1[3-9]|[23]\d)\.\d{4}") for one in dated) else _DAY_FIRST_IF_DOTTED

    def read(self, cell: str) -> Moment:
        text = plain(cell)
        if self._style == "excel" and re.fullmatch(r"\d{1,7}([.,]\d+)?", text):
            return Moment(round((float(text.replace(",", ".")) + _EXCEL_EPOCH) * DAY))
        for pattern in self._patterns:
            with suppress(ValueError, re.error):
                found = datetime.strptime(cell, pattern)
                local = (found.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
                offset = found.utcoffset()
                return Moment(local, np.nan if offset is None else offset.total_seconds(), "%y" in pattern)
        try:
            return self._by_its_look(text)
        except Unreadable:
            if self._patterns:
                raise Unreadable(f"does not fit `dates: {self._style}`.") from None
            raise

    def _by_its_look(self, text: str) -> Moment:
        if _ZERO_DATE.fullmatch(text):
            return Moment(_EXCEL_EPOCH * DAY)
        if len(text) > 60 or (match := _MOMENT.fullmatch(text)) is None or int(match["h"] or 0) > 24:
            raise Unreadable(_NO_DATE)
        # Beside a pattern with no separators, eight digits could be in its order or in the usual one.
        if re.search(r"%[dm]%[dm]%|%Y%d", self._style) and match["date"].isdigit():
            raise Unreadable(_NO_DATE)
        day, short_year = self._day(match["date"], self._order)
        zone, offset = (match["zone"] or "").replace(":", ""), 0.0 if match["zone"] else np.nan
        if zone[:1] in ("+", "-"):
            offset = int(zone[0] + "1") * (int(zone[1:3]) * 3_600 + int(zone[3:] or 0) * 60)
        return Moment(day * DAY + clock_seconds(match), offset, short_year)

    def days_among(self, codes: Iterable[str]) -> list[float]:
        """The days that codes for a missing value name."""
        days = []
        for code in codes:
            with suppress(Unreadable):
                days.append(self.read(code).local // DAY)
        return days


def _day(text: str, order: str | None) -> tuple[int, bool]:
    """Days since 1970, and whether the year has two digits."""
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
        if order == _DAY_FIRST_IF_DOTTED:
            order = "day_first" if "." in text and len(numbers[2]) == 4 else None
        if order is None and (int(numbers[0]) != int(numbers[1]) or len(numbers[2]) != 4):
            raise Unreadable("could have the day or the month first. Set `dates: day_first` or `dates: month_first`.")
        day, month = (numbers[0], int(numbers[1])) if order == "day_first" else (numbers[1], int(numbers[0]))
        year = numbers[2]
    full_year = int(year) if len(year) != 2 else int(year) + (2000 if int(year) < 69 else 1900)
    is_year = len(year) in (2, 4) and (full_year > 1752 or (full_year, month, int(day)) == (1, 1, 1))
    if not (is_year and 1 <= month <= 12 and 1 <= int(day) <= calendar.monthrange(full_year, month)[1]):
        raise Unreadable(_NO_DATE)
    return date(full_year, month, int(day)).toordinal() - _EPOCH, len(year) == 2
