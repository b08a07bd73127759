"""CSV and its kin, compressed or not, read by Arrow with every cell kept as text."""

import codecs
import csv
import io
import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from client.data.findings import Findings
from client.data.limits import require_cells
from client.data.mapping import Source
from client.data.streams import DAMAGED, TextFile, text_files
from client.data.table import (
    HEADER_WITHIN,
    SPACE,
    Indices,
    Mark,
    RawTable,
    blank_rows,
    decimal_mark,
    find_header,
    fold,
    no_header,
    row_list,
)
from client.data.trimmings import ROW_COUNT, RULE, without_trimmings
from common.errors import DataError

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # Bytes that it cannot read get a message of ours.

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 22
BLOCK_BYTES = 1 << 20
MOST_UNEVEN = 200_000


@dataclass(frozen=True)
class _Layout:
    file: TextFile
    encoding: str
    in_doubt: bool
    """Whether the encoding is one that nothing in a file can confirm."""
    matches: int
    separator: str
    header: list[str]  # as wide as the rows of data
    lines_before: int  # above the first row of data
    decimal: Mark | None
    has_rows: bool


def read_delimited(path: Path, source: Source, wanted: Collection[str], findings: Findings) -> RawTable:
    """The columns whose folded names are wanted."""
    label = str(source.file)
    try:
        return _read(source, _best_layout(text_files(path, label, source.member), source, wanted), wanted, findings)
    except UnicodeError:  # UTF-16 with no byte-order mark
        raise _wrong_encoding(label, source.encoding or "UTF-8") from None
    except DAMAGED as error:
        raise DataError(f"Cannot read {label}: {error}. Is it cut short, or not what its name says?") from None
    except NotImplementedError:
        raise DataError(f"{label} is packed by a method that cannot be read. Unpack it, and name the file.") from None
    except (pa.ArrowInvalid, csv.Error) as error:
        raise DataError(f"Cannot split {label} into cells: {error}. Is a quotation mark left open?") from None


def _best_layout(files: list[TextFile], source: Source, wanted: Collection[str]) -> _Layout:
    """Of several files in a zip, the one whose header names the most of the wanted columns."""
    if len(files) == 1:
        return _find_layout(files[0], source, wanted)
    layouts = []
    for file in files:
        with Findings().gathering():
            layouts.append(_find_layout(file, source, wanted))
    best = [layout for layout in layouts if layout.matches == max(one.matches for one in layouts)]
    if len(best) != 1:
        names = ", ".join(str(one.member) for one in [layout.file for layout in best] or files)
        raise DataError(
            f"{source.file}: {'several' if best else 'none'} of these have the columns that are needed, as text: "
            f"{names}. Name the one to read as `member`, or unpack it."
        )
    return best[0]


def _find_layout(file: TextFile, source: Source, wanted: Collection[str]) -> _Layout:
    """The header is the row, under whichever separator, that names the most of the wanted columns."""
    with file.opened() as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise DataError(
            f"{file.label} is no text, but a workbook, zip or Parquet file. Unpack it, or give it its suffix."
        )
    # Cut at a line's end and an even length, so that no character is split.
    sample = head if len(head) < HEAD_BYTES else head[: (max(head.rfind(b"\n"), head.rfind(b"\r")) + 1) // 2 * 2]
    encoding = source.encoding or UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding
    encoding = encoding or "utf-8"
    if in_doubt := not source.encoding and not encoding.startswith("utf"):
        file = file._replace(label=f"{file.label} (read as {encoding}, for want of `encoding`)")
    label, text = file.label, io.TextIOWrapper(io.BytesIO(head), encoding, errors="replace").read(BLOCK_BYTES)
    if 4 * text.count("\0", 0, 1000) > len(text[:1000]):
        raise _wrong_encoding(label, encoding)
    lines = list(islice(io.StringIO(text.removeprefix("\ufeff")), 2 * HEADER_WITHIN))
    whole = len(text) < BLOCK_BYTES and len(lines) < 2 * HEADER_WITHIN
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
        raise _wrong_encoding(label, encoding)
    else:
        raise no_header(label, rows[0][1] if rows else [], wanted)

    # Some programs end each row, or only the header, with one more separator.
    data = [(end, cells) for end, cells in data if not _is_trimming(separator.join(cells))]
    if len(widths := {len(cells) for _, cells in data}) == 1:
        width = widths.pop()
        if not any("".join(cells[min(width, len(header)) :]).strip() for _, cells in [(0, header), *data]):
            header = (header + [""] * width)[:width]
    cells = {cell for _, cells in data for cell in cells}
    commas = decimal_mark(cell for cell in cells if "," in cell)
    decimal = decimal_mark(cells) or (None if commas or separator == ";" else "point")
    return _Layout(
        file, encoding, in_doubt, matches, separator, header, lines_before, decimal, has_rows=bool(data) or not whole
    )


def _is_trimming(line: str) -> bool:
    return bool(RULE.fullmatch(line[:10_000]) or ROW_COUNT.fullmatch(line))


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return  # under the wrong separator, a quotation mark can swallow the rest


def _read(source: Source, layout: _Layout, wanted: Collection[str], findings: Findings) -> RawTable:
    label = layout.file.label
    chunks: dict[int, list[pa.Array]] = {at: [] for at, name in enumerate(layout.header) if fold(name) in wanted}
    uneven: dict[int, str] = {}  # rows with another number of cells, and what they hold
    # Reading at once holds the unwanted columns in memory too, so it is for tables that are mostly wanted.
    batches = _at_once(layout) if 2 * len(chunks) >= len(layout.header) else None

    parsed, swallowing, last_row = 0, [], []
    places: list[Indices] = [np.arange(0)]  # of the filled rows, among those that are even
    for batch in batches or _block_by_block(layout, uneven):
        arrays, filled = batch.columns, np.ones(batch.num_rows, bool)
        filled[blank_rows(arrays)] = False
        if filled.any():
            places.append(parsed + np.flatnonzero(filled))
            swallowing += [parsed + row for array in arrays for row in _swallowing(array, layout)]
            last_row = [array[places[-1][-1] - parsed].as_py() or "" for array in arrays]
            for at, column in chunks.items():
                column.append(arrays[at] if len(places[-1]) == len(filled) else arrays[at].filter(filled))
        parsed += batch.num_rows
        require_cells(label, parsed, len(chunks))

    first = layout.lines_before + 1
    even_before = np.array(list(uneven), np.intp) - first - np.arange(len(uneven))

    def numbered(among_even: Indices) -> Indices:
        return first + among_even + (np.searchsorted(even_before, among_even, "right") if uneven else 0)

    rows, faulty = numbered(np.concatenate(places)), [number for number, text in uneven.items() if text]
    if source.footer_rows and (footer := sorted([*rows[-source.footer_rows :], *faulty])[-source.footer_rows :]):
        rows, faulty = rows[rows < footer[0]], [number for number in faulty if number < footer[0]]
    if faulty := [number for number in faulty if not _is_trimming(uneven[number])]:
        findings.problems.append(_uneven(layout, faulty))
    if swallowing:
        where = row_list(numbered(np.array(swallowing)))
        findings.problems.append(f"{label}, {where}: an open quotation mark swallows later rows.")

    columns = {}
    for at in list(chunks):
        columns[at] = column = pa.chunked_array(chunks.pop(at), pa.string())[: len(rows)]
        if not batches and pc.any(pc.match_substring(column, "\ufffd")).as_py():
            raise _wrong_encoding(f"{label}, column {layout.header[at]!r},", layout.encoding)
    table = RawTable(label, source, layout.header, columns, rows, layout.decimal, encoding_in_doubt=layout.in_doubt)
    return without_trimmings(table, last_row, findings)


def _uneven(layout: _Layout, rows: list[int]) -> str:
    return (
        f"{layout.file.label}, {row_list(rows)}: not the header's {len(layout.header)} cells. Put a cell that holds "
        f"{layout.separator!r} in quotation marks. If these rows close the table, count them in `footer_rows`."
    )


def _at_once(layout: _Layout) -> list[pa.RecordBatch] | None:
    """The whole table, read on every core; None if it has an uneven row or an invalid byte anywhere."""
    try:
        with layout.file.limited(len(layout.header)) as stream:
            return list(pyarrow.csv.read_csv(stream, *_options(layout, layout.encoding, None)).to_batches())
    except pa.ArrowInvalid, UnicodeError:
        return None


def _block_by_block(layout: _Layout, uneven: dict[int, str]) -> Iterator[pa.RecordBatch]:
    """On one thread, where Arrow can give the number of each uneven row that it skips. Invalid bytes become U+FFFD."""
    decoder = codecs.getincrementaldecoder(layout.encoding)("replace")

    def as_utf8(block: pa.Buffer) -> bytes:
        return decoder.decode(block, final=not len(block)).encode()

    def skip(row: Any) -> str:
        uneven[row.number] = row.text.strip(f'{SPACE}"{layout.separator}')[:200]
        return "skip" if len(uneven) < MOST_UNEVEN else "error"

    if layout.has_rows:
        with layout.file.limited(len(layout.header)) as stream:
            try:
                yield from pyarrow.csv.open_csv(pa.TransformInputStream(stream, as_utf8), *_options(layout, None, skip))
            except pa.ArrowInvalid:
                if len(uneven) < MOST_UNEVEN:
                    raise
                raise DataError(_uneven(layout, list(uneven))) from None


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


def _wrong_encoding(what: str, encoding: str) -> DataError:
    return DataError(
        f"{what} is not {encoding.upper()} text. Save it as UTF-8, or give its `encoding`: windows-1252 for Western "
        "Windows, gb18030 for Chinese, or utf-16-le."
    )
