"""Rows that programs and people put around a table: a rule or units under the header, and a total at the end."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.findings import Findings
from client.data.table import Table, plain, trimmed
from client.data.units import is_unit

RULE = re.compile(r"[-=+|,;\s]*(--|==)[-=+|,;\s]*")
ROW_COUNT = re.compile(r"\s*(\(\d+ rows?(\(s\))?( affected)?\)|\d+ rows? (selected|in set).*|Completion time: .*)\s*")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|summe|gesamt|totaal|totale|合计|总计|合計|平均):?")
_NUMBER = r"^[-+<>]?\s?[.,]?\d[\d.,]*(e[-+]?\d+)?%?$"


def _row(table: Table, place: int) -> dict[int, str]:
    return {at: plain(column[place].as_py() or "") for at, column in table.columns.items()}


def _without(table: Table, rows: slice) -> Table:
    return replace(table, columns={at: column[rows] for at, column in table.columns.items()}, rows=table.rows[rows])


def _numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = trimmed(column)
    return texts.filter(pc.match_substring_regex(texts, _NUMBER))


def _units(table: Table) -> dict[int, str]:
    """The first row's, if it holds no number or date, and names a known unit over a column of numbers."""
    cells = {at: cell.strip("()[] ") for at, cell in _row(table, 0).items()}
    units = {at: cell for at, cell in cells.items() if is_unit(cell) and len(_numbers(table.columns[at][1:1000]))}
    others = (cell for at, cell in cells.items() if at not in units)
    return {} if not units or any(re.fullmatch(_NUMBER + r"|\d{2,4}[-/.]\d.*", cell) for cell in others) else cells


def _sums_up(column: pa.ChunkedArray) -> bool:
    """Whether the last cell is the sum or the mean of those above, to its own rounding."""
    last = (column[-1].as_py() or "").strip().replace(",", ".")
    try:
        values = pc.replace_substring(_numbers(column[:-1]), ",", ".").cast(pa.float64()).to_numpy()
        gaps = np.abs(np.array([values.sum(), values.sum() / max(len(values), 1)]) - float(last))
    except ValueError:
        return False
    return len(values) > 1 and bool(gaps.min() <= 0.5 * 10.0 ** -len(last.partition(".")[2]) + 1e-9 * abs(float(last)))


def _is_total(table: Table, last_row: Sequence[str]) -> bool:
    """A patient's first cell may say "total" too, as of a hip replacement. Then others' do, or nothing adds up."""
    at, word = next(((at, plain(cell)) for at, cell in enumerate(last_row) if cell.strip()), (0, ""))
    if not _TOTAL.fullmatch(word):
        return False
    if at in table.columns and pc.any(pc.equal(trimmed(table.columns[at][:-1]), last_row[at].strip())).as_py():
        return False
    filled = [place for place, cell in _row(table, -1).items() if cell and place != at]
    return not filled or any(_sums_up(table.columns[place]) for place in filled)


def without_trimmings(table: Table, last_row: Sequence[str], findings: Findings) -> Table:
    """For a table of text. `last_row` has the cells of every column, wanted or not."""
    if len(table.rows) > 1 and not table.source.footer_rows and _is_total(table, last_row):
        findings.note(f"{table.label}: rows left out as a total", 1)
        table = _without(table, slice(-1))
    if len(table.rows) and all(cells := _row(table, 0).values()) and RULE.fullmatch(",".join(cells)):
        table = _without(table, slice(1, None))
    if len(table.rows) > 1 and (units := _units(table)):
        findings.note(f"{table.label}: rows read as units", 1)
        table = replace(_without(table, slice(1, None)), units=units)
    return table
