"""A table as it was written: cells that are still text, and the row and column that each came from."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from client.data.findings import Findings
from client.data.mapping import NO_VALUE, Source
from common.errors import DataError
from common.values import FloatArray
from common.yamlfile import close_name

Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Mark = Literal["point", "comma"]

HEADER_WITHIN = 100  # rows from the top
SHOWN = 5  # values or rows in one message

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
SPACE = "".join(map(chr, [*range(33), 127, *_INVISIBLE])) + "\u00a0\u202f\u3000"
"""Control characters count, such as the NUL that pads a field and the Ctrl-Z that ends an old file."""


def plain(text: str) -> str:
    """Text without what does not change its meaning: letter case, stray spaces and full-width forms."""
    return " ".join(unicodedata.normalize("NFKC", text.strip(SPACE)).translate(_INVISIBLE).casefold().split())


@lru_cache(maxsize=1 << 14)
def fold(name: str) -> str:
    """A column's name as it is matched. Each underscore is a space, so `age_` is not `age`, nor `a__b` `a_b`."""
    return plain(name).replace("_", " ")


def existing(path: Path) -> Path:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name the file in it.")
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*")]
        raise DataError(f"There is no file {path}.{close_name(path.name, beside)}")
    return path


class Unreadable(ValueError):
    """One cell's fault, with its likely fix. Cells with the same fault are reported together."""


@dataclass(frozen=True)
class RawTable:
    """Only the columns that were asked for are held."""

    label: str
    source: Source
    header: Sequence[str]
    columns: dict[int, pa.ChunkedArray]  # by position in the header; text, unless the source has typed numbers
    rows: Indices  # [n] each row's number as a spreadsheet shows it
    decimal: Mark | None  # the decimal mark that the table as a whole points to
    names: frozenset[str] = frozenset()  # all that were asked for, as they were spelt
    units: dict[int, str] = field(default_factory=dict)  # from a row of units under the header
    encoding_in_doubt: bool = False
    has_formats: bool = True  # False where a cell that shows 55% arrives as 0.55
    labels: dict[int, dict[str, str]] = field(default_factory=dict)  # what a column's codes mean
    origins: Sequence[tuple[int, str]] = ()  # in a folder: how many rows come before each file, and its name

    def row_list(self, rows: Indices) -> str:
        if not self.origins:
            return row_list(rows)
        files = (self.origins[bisect_left(self.origins, (row, "")) - 1] for row in rows)
        return listing(
            [f"row {row - before} of {name}" for row, (before, name) in zip(rows[:SHOWN], files, strict=False)],
            len(rows),
        )

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at in self.columns:
            places.setdefault(fold(self.header[at]), []).append(at)
        return places

    def find(self, names: Sequence[str], *, loosely: bool = True) -> RawColumn | None:
        """The column with one of these names. An exact spelling wins over a loose one, even another variable's."""
        loose = sorted({at for name in names for at in self._by_name.get(fold(name), ())})
        found = [at for at in loose if self.header[at].strip(SPACE) in names]
        if loosely and not found:
            found = [at for at in loose if self.header[at].strip(SPACE) not in self.names]
        if len(found) > 1 and not all(self.columns[at].equals(self.columns[found[0]]) for at in found):
            both = " and ".join(f"{self.header[at]!r} (column {at + 1})" for at in found)
            raise DataError(f"{self.label}: {both} could each be {names[0]!r}. Keep one, or rename the other.")
        if not found:
            return None
        at = found[0]
        return RawColumn(
            self,
            self.header[at].strip(SPACE),
            self.columns[at],
            self.rows,
            self.units.get(at, ""),
            self.labels.get(at, {}),
        )

    def need(self, name: str, key: str) -> RawColumn:
        """The column that a key of the site file names."""
        if cells := self.find([name]):
            return cells
        raise no_column([self], [name], f"Give its name as `{key}`.")


def no_column(tables: Sequence[RawTable], names: Sequence[str], fix: str) -> DataError:
    headers = [name.strip() for table in tables for name in table.header]
    hint = next(filter(None, (close_name(name, headers) for name in names)), "")
    if any("\ufffd" in name for name in headers) and not all(name.isascii() for name in names):
        hint += (
            " The header has bytes that are not in the file's `encoding`; set that, to windows-1252 or gb18030, say."
        )
    where = " or ".join(dict.fromkeys(table.label for table in tables))
    return DataError(f"{where}: no column {' or '.join(map(repr, names))}.{hint} {fix}")


class _EveryName(frozenset[str]):
    def __contains__(self, name: object) -> bool:
        return bool(name)


EVERY_NAME = _EveryName()
"""To want every column, whatever it is called."""


def find_header(rows: Iterable[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The first row that holds the most of these folded names: how many it holds, and its index."""
    if wanted is EVERY_NAME:  # The first that is about as full as any, which a title is not.
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        return next(((count, at) for at, count in enumerate(filled) if count > 0.6 * max(filled)), (0, 0))
    matches = [len({fold(cell) for cell in row if len(cell) < 1000}.intersection(wanted)) for row in rows]
    return (max(matches), matches.index(max(matches))) if matches else (0, 0)


def no_header(label: str, first_row: Sequence[str], wanted: Collection[str]) -> DataError:
    if not first_row:
        return DataError(f"{label} is empty.")
    start = ", ".join(repr(cell[:30]) for cell in first_row[:8])
    return DataError(
        f"{label}: no header row names any column that is needed, such as {', '.join(sorted(wanted)[:SHOWN])}. "
        f"The first row has {start}. If those are names, map them under `columns`; "
        "if the file has no header, list its columns under `header`."
    )


def decimal_mark(texts: Iterable[str]) -> Mark | None:
    """The mark that these cells show beyond doubt, if they show only one. 1.234 and 1,234 show neither."""
    marks = {match[1] for text in texts if (match := _SHOWS_ITS_MARK.fullmatch(text))}
    return None if len(marks) != 1 else "point" if "." in marks else "comma"


_SHOWS_ITS_MARK = re.compile(r"\s*[-+<>]?(?![1-9]\d{0,2}[.,]\d{3}\s*$)\d*([.,])\d+\s*")


@dataclass(frozen=True)
class RawColumn:
    """One column, or some rows of it. A blank cell is null."""

    table: RawTable
    name: str
    array: pa.ChunkedArray
    rows: Indices
    unit: str = ""
    """As the table's row of units gives it."""
    labels: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __bool__(self) -> bool:
        """A column with no rows is still there."""
        return True

    def whole(self) -> RawColumn:
        """The same cells in one block of memory, from which rows are quick to take."""
        return replace(self, array=pa.chunked_array([self.array.combine_chunks()]))

    def take(self, index: Indices, about: str = "") -> RawColumn:
        """Some rows. In a long table, `about` tells messages which measurement they hold."""
        name = f"{self.name} of {about}" if about else self.name
        return RawColumn(self.table, name, self.array.take(index), self.rows[index], self.unit, self.labels)

    def text(self) -> pa.Array:
        """The cells without the spaces around them."""
        return trimmed(self.array.cast(pa.large_string()).combine_chunks())

    def is_blank(self) -> bool:
        """Whether no cell holds more than a word for "no value"."""
        return all(
            (part.among(NO_VALUE) | part.text().is_null().to_numpy(zero_copy_only=False)).all()
            for part in (self.take(np.arange(min(len(self), 50))), self)
        )

    def among(self, texts: Collection[str]) -> Mask:
        return np.asarray(pc.is_in(self.text(), pa.array(texts, pa.large_string())).to_numpy(zero_copy_only=False))

    def coded(self) -> tuple[list[str], Indices]:
        """The distinct texts, trimmed, and each cell's index among them. A blank cell's text is empty."""
        encoded = pc.dictionary_encode(self.array, null_encoding="encode").combine_chunks()
        texts = encoded.dictionary.cast(pa.large_string()).to_pylist()
        return [(text or "").strip(SPACE) for text in texts], encoded.indices.to_numpy()

    def convert(self, read: Callable[[str], float], findings: Findings) -> FloatArray:
        """Read each distinct text once. Blank cells are NaN, as are those reported as unreadable."""
        return self.convert_all(read, 1, findings)[0]

    def convert_all(self, read: Callable[[str], Any], count: int, findings: Findings) -> list[FloatArray]:
        """The same, where each text gives several numbers."""
        texts, codes = self.coded()
        values = np.full((len(texts), count), np.nan)
        faults: dict[str, list[int]] = {}
        for code, text in enumerate(texts):
            try:
                values[code] = read(text) if text else np.nan
            except Unreadable as fault:
                faults.setdefault(str(fault), []).append(code)
        for message, faulty in faults.items():
            findings.problems.append(self.describe(np.flatnonzero(np.isin(codes, faulty)), message))
        return [column.take(codes) for column in values.T]

    def describe(self, index: Indices, fault: str) -> str:
        """A message about these cells, which quotes the first few different ones."""
        texts = pc.unique(self.take(index).text().drop_null())
        quoted = listing([repr(text[:40]) for text in texts[:SHOWN].to_pylist()], len(texts))
        rows = self.table.row_list(self.rows[index])
        return f"{self.table.label}, column {self.name!r}, {rows}: {quoted or 'blank'} {fault}"


def trimmed(texts: pa.Array) -> pa.Array:
    """Without the spaces around each text, and null where nothing else is left."""
    texts = pc.utf8_trim(texts, SPACE)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def listing(first: Sequence[str], count: int) -> str:
    """The first few of a number of things."""
    return ", ".join(first[:SHOWN]) + (f" and {count - SHOWN:,} more" if count > SHOWN else "")


def row_list(rows: Sequence[int] | Indices) -> str:
    return ("rows " if len(rows) > 1 else "row ") + listing([str(row) for row in rows[:SHOWN]], len(rows))


def blank_rows(columns: Sequence[pa.Array]) -> Indices:
    """The rows with nothing but spaces in any column."""
    rows: Indices | None = None
    for column in columns:
        cells = column if rows is None else column.take(rows)
        blank = np.flatnonzero(trimmed(cells).is_null().to_numpy(zero_copy_only=False))
        rows = blank if rows is None else rows[blank]
        if not len(rows):
            break
    return np.arange(0) if rows is None else rows
