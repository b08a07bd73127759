"""The table in a workbook: which sheet holds it, where its header is, and what its merged cells and formulas mean."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from client.data.findings import Findings
from client.data.mapping import Source
from client.data.sheets import Sheet, SheetRow, read_sheets
from client.data.table import HEADER_WITHIN, RawTable, find_header, fold, no_header, row_list
from client.data.trimmings import without_trimmings
from client.data.typed import as_text, text_array
from common.errors import DataError


def _texts(row: SheetRow, source: Source) -> list[str]:
    return [as_text(cell, source) or "" for cell in row[1]]


def _column(sheet: Sheet, rows: Sequence[SheetRow], column: int) -> list[object]:
    """Merged cells all hold what the first of them does."""
    cells: list[object] = [row[column] if column < len(row) else None for _, row in rows]
    if merged := [(first, last) for first, last in sheet.merged if first[1] <= column <= last[1]]:
        numbers = [at for at, _ in rows]
        for (top, left), (bottom, _) in merged:
            start, end = bisect_left(numbers, top), bisect_right(numbers, bottom)
            if start < end and numbers[start] == top and left < len(rows[start][1]):
                cells[start:end] = [rows[start][1][left]] * (end - start)
    return cells


def _tops(sheet: Sheet, source: Source) -> list[list[str]]:
    """The rows that may be the header. A name that is merged down over two rows of header stands in both."""
    rows = sheet.rows[:HEADER_WITHIN]
    tops, numbers = [_texts(row, source) for row in rows], [at for at, _ in rows]
    for (top, left), (bottom, _) in sheet.merged:
        if top in numbers and left < len(first := tops[numbers.index(top)]):
            for texts in tops[numbers.index(top) : bisect_right(numbers, bottom)]:
                texts += [""] * (left + 1 - len(texts))
                texts[left] = first[left]
    return tops


def read_workbook(path: Path, source: Source, wanted: Collection[str], findings: Findings) -> RawTable:
    """With no `sheet`, the one whose header names the most of the wanted columns."""

    def chosen(names: list[str]) -> list[str]:
        exact = [name for name in names if source.sheet in (None, name)]
        if found := exact or [name for name in names if fold(name) == fold(source.sheet or "")]:
            return found
        raise DataError(f"{source.file} has no sheet {source.sheet!r}, only {', '.join(names)}.")

    sheets = {sheet.name: sheet for sheet in read_sheets(path, str(source.file), chosen) if sheet.rows}
    sought = {fold(name) for name in source.header} if source.header else wanted
    tops = {name: _tops(sheet, source) for name, sheet in sheets.items()}
    found = {name: find_header(top, sought) for name, top in tops.items()}
    if not found:
        raise no_header(str(source.file), [], wanted)
    name, *rivals = [name for name in found if found[name][0] == max(found.values())[0]]
    sheet, label, (matches, at) = sheets[name], f"{source.file}, sheet {name!r}", found[name]
    header: Sequence[str] = tops[name][at]
    if source.header and 2 * matches <= len(sought):
        header, at = source.header, -1
        if len(header) != (width := max(map(len, tops[name]))):
            raise DataError(f"{label} has {width} columns, but `header` lists {len(header)}.")
    elif not matches:
        raise no_header(label, header, wanted)
    if rivals:
        raise DataError(f"{source.file}: the sheets {name!r} and {rivals[0]!r} both fit. Name one as `sheet`.")

    rows = sheet.rows[at + 1 : max(0, len(sheet.rows) - source.footer_rows)]
    columns = {
        column: pa.chunked_array([text_array(_column(sheet, rows, column), source, label, title)])
        for column, title in enumerate(header)
        if fold(title) in wanted
    }
    numbers = np.array([number for number, _ in rows], np.intp) + 1
    table = RawTable(label, source, header, columns, numbers, "point", has_formats=sheet.has_formats)
    table = without_trimmings(table, _texts(rows[-1], source) if rows else [], findings)
    findings.note(f"{source.file}: cells with a formula's error, such as #N/A, read as blank", sheet.errors)
    for column in columns:
        unknown = np.intersect1d([row + 1 for row, place in sheet.uncalculated if place == column], table.rows)
        if len(unknown):
            findings.problems.append(
                f"{label}, column {header[column]!r}, {row_list(unknown)}: formulas with no stored value. "
                "Open the file in Excel or LibreOffice, let it recalculate, and save it."
            )
    return table
