"""CSV and its kin, compressed or not, read by Arrow with every cell kept as text."""

import codecs
import csv
import io
import lzma
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from client.data.findings import Findings
from client.data.mapping import Source
from client.data.table import (
    HEADER_WITHIN,
    Indices,
    Mark,
    Table,
    blank_rows,
    decimal_mark,
    find_header,
    fold,
    no_header,
    row_list,
)
from common.errors import DataError

SEPARATORS = ",;\t|"
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
HEAD_CHARACTERS = 1 << 20
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]  # as wide as the rows of data
    lines_before: int  # above the first row of data
    decimal: Mark | None
    has_rows: bool


def read_delimited(path: Path, label: str, source: Source, wanted: Collection[str], findings: Findings) -> Table:
    """The columns whose folded names are wanted."""
    try:
        layout = _find_layout(path, label, source, wanted)
        return _read(path, label, source, layout, wanted, findings)
    except UnicodeError:  # UTF-16 with no byte-order mark
        raise _wrong_encoding(label, source) from None
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {label}: {error}. Is it cut short, or not what its name says?") from None
    except (pa.ArrowInvalid, csv.Error) as error:
        raise DataError(f"Cannot split {label} into cells: {error}. Is a quotation mark left open?") from None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
            if len(names) != 1:
                raise DataError(f"{path.name} holds {len(names)} files. Unpack it, and name the one to read.")
            with archive.open(names[0]) as file:
                yield file
    else:
        with lzma.open(path) if suffix == ".xz" else pa.input_stream(path, COMPRESSIONS.get(suffix)) as stream:
            yield stream


def _find_layout(path: Path, label: str, source: Source, wanted: Collection[str]) -> _Layout:
    """The header is the row, under whichever separator, that names the most of the wanted columns."""
    with _opened(path) as stream:
        text = io.TextIOWrapper(stream, source.encoding or "utf-8", errors="replace").read(HEAD_CHARACTERS)
    if "\0" in text[:1000]:
        raise _wrong_encoding(label, source)
    lines = list(islice(io.StringIO(text.removeprefix("\ufeff")), 2 * HEADER_WITHIN))
    whole = len(text) < HEAD_CHARACTERS and len(lines) < 2 * HEADER_WITHIN
    if not whole and len(lines) > 1:
        lines.pop()
    splits = {separator: list(_split(lines, separator)) for separator in source.separator or SEPARATORS}
    wanted = {fold(name) for name in source.header} if source.header else wanted

    def merit(separator: str) -> tuple[int, int]:
        rows = [cells for _, cells in splits[separator]]
        return find_header(rows[:HEADER_WITHIN], wanted)[0], sum(map(len, rows))

    separator = max(splits, key=merit)
    rows = [(end, cells) for end, cells in splits[separator] if any(cell.strip() for cell in cells)]
    matches, at = find_header((cells for _, cells in rows[:HEADER_WITHIN]), wanted)
    if source.header and rows and 2 * matches <= len(wanted):
        lines_before, header, data = 0, list(source.header), rows
    elif matches:
        (lines_before, header), data = rows[at], rows[at + 1 :]
    elif "\ufffd" in text:
        raise _wrong_encoding(label, source)
    else:
        raise no_header(label, rows[0][1] if rows else [], wanted)

    # Some programs end each row, or only the header, with one more separator.
    if len(widths := {len(cells) for _, cells in data}) == 1:
        width = widths.pop()
        if not any("".join(cells[min(width, len(header)) :]).strip() for _, cells in [(0, header), *data]):
            header = (header + [""] * width)[:width]
    cells = {cell for _, cells in data for cell in cells}
    commas = decimal_mark(cell for cell in cells if "," in cell)
    decimal = decimal_mark(cells) or (None if commas or separator == ";" else "point")
    return _Layout(separator, header, lines_before, decimal, has_rows=bool(data) or not whole)


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return  # under the wrong separator, a quotation mark can swallow the rest


def _read(
    path: Path, label: str, source: Source, layout: _Layout, wanted: Collection[str], findings: Findings
) -> Table:
    chunks: dict[int, list[pa.Array]] = {at: [] for at, name in enumerate(layout.header) if fold(name) in wanted}
    uneven: dict[int, bool] = {}  # rows with another number of cells: whether each holds anything
    # Reading at once holds the unwanted columns in memory too, so it is for tables that are mostly wanted.
    batches = _at_once(path, source, layout) if 2 * len(chunks) >= len(layout.header) else None

    parsed, swallowing = 0, []
    blanks: list[Indices] = [np.arange(0)]
    for batch in batches or _block_by_block(path, source, layout, uneven):
        arrays = batch.columns
        blanks.append(parsed + blank_rows(arrays))
        swallowing += [parsed + row for array in arrays for row in _swallowing(array, layout)]
        parsed += batch.num_rows
        for at, column in chunks.items():
            column.append(arrays[at])

    first = layout.lines_before + 1
    rows = np.arange(first, first + parsed + len(uneven))
    rows = np.delete(rows, [number - first for number in uneven]) if uneven else rows
    filled = np.ones(parsed, bool)
    filled[np.concatenate(blanks)] = False
    faulty = [number for number, holds in uneven.items() if holds]
    if source.footer_rows:
        footer = sorted([*rows[filled][-source.footer_rows :], *faulty])[-source.footer_rows :]
        filled &= ~np.isin(rows, footer)
        faulty = [number for number in faulty if number not in footer]
    if faulty:
        findings.problems.append(
            f"{label}, {row_list(faulty)}: not the header's {len(layout.header)} cells. Put a cell that holds "
            f"{layout.separator!r} in quotation marks. If these rows close the table, count them in `footer_rows`."
        )
    if swallowing:
        findings.problems.append(f"{label}, {row_list(rows[swallowing])}: an open quotation mark swallows later rows.")

    columns = {}
    for at in list(chunks):
        column = pa.chunked_array(chunks.pop(at), pa.string())
        if not batches and pc.any(pc.match_substring(column, "\ufffd")).as_py():
            raise _wrong_encoding(f"{label}, column {layout.header[at]!r},", source)
        columns[at] = column if filled.all() else column.filter(filled)
    return Table(label, source, layout.header, columns, rows[filled], layout.decimal)


def _at_once(path: Path, source: Source, layout: _Layout) -> list[pa.RecordBatch] | None:
    """The whole table, read on every core; None if it has an uneven row or an invalid byte anywhere."""
    try:
        with _opened(path) as stream:
            return list(pyarrow.csv.read_csv(stream, *_options(layout, source.encoding, None)).to_batches())
    except (pa.ArrowInvalid, UnicodeError):
        return None


def _block_by_block(path: Path, source: Source, layout: _Layout, uneven: dict[int, bool]) -> Iterator[pa.RecordBatch]:
    """On one thread, where Arrow can give the number of each uneven row that it skips. Invalid bytes become U+FFFD."""
    decoder = codecs.getincrementaldecoder(source.encoding or "utf-8")("replace")

    def as_utf8(block: pa.Buffer) -> bytes:
        return decoder.decode(block, final=not len(block)).encode()

    def skip(row: Any) -> str:
        uneven[row.number] = bool(row.text.strip(' \t"\x1a' + layout.separator))
        return "skip"

    if layout.has_rows:
        with _opened(path) as stream:
            text = pa.TransformInputStream(pa.input_stream(stream), as_utf8)
            yield from pyarrow.csv.open_csv(text, *_options(layout, None, skip))


def _options(layout: _Layout, encoding: str | None, skip: Callable[[Any], str] | None) -> tuple[Any, Any, Any]:
    names = [str(at) for at in range(len(layout.header))]
    reading = pyarrow.csv.ReadOptions(
        use_threads=skip is None,
        block_size=BLOCK_BYTES,
        skip_rows=layout.lines_before,
        column_names=names,
        encoding=encoding or "utf-8",
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    return reading, parsing, as_text


def _swallowing(column: pa.Array, layout: _Layout) -> list[int]:
    """Rows where one cell holds a line break and a whole row's worth of separators."""
    content = column.buffers()[2]
    if content is None or b"\n" not in content.to_pybytes():
        return []
    separator, cells = layout.separator.encode(), column.cast(pa.binary()).to_pylist()
    return [
        row
        for row, cell in enumerate(cells)
        if cell and b"\n" in cell and cell.count(separator) >= len(layout.header) - 1
    ]


def _wrong_encoding(what: str, source: Source) -> DataError:
    return DataError(
        f"{what} is not {source.encoding or 'UTF-8'} text. Save it as UTF-8, or give its `encoding`: windows-1252 for "
        'Western Windows, gb18030 for Chinese, utf-16 for Excel\'s "Unicode Text".'
    )
