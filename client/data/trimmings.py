"""Rows that programs and people put around a table: a rule or units under the header, and a total at the end."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from client.data.findings import Findings
from client.data.table import RawTable, plain, trimmed
from client.data.units import is_unit

RULE = re.compile(r"[-=+|,;\s]*(--|==)[-=+|,;\s]*")
ROW_COUNT = re.compile(r"\s*(\(\d+ rows?(\(s\))?( affected)?\)|\d+ rows? (selected|in set).*|Completion time: .*)\s*")
_TOTAL = re.compile(
    r"(grand )?(totals?|all|sum|mean|average|summe|gesamt|totaal|totale|合计|总计|合計|平均):?( ?\(.*\))?"
)
_NUMBER = r"^[-+<>]?\s?[.,]?\d[\d.,]*(e[-+]?\d+)?%?$"


def _row(table: RawTable, place: int) -> dict[int, str]:
    return {at: plain(column[place].as_py() or "") for at, column in table.columns.items()}


def _without(table: RawTable, rows: slice) -> RawTable:
    return replace(table, columns={at: column[rows] for at, column in table.columns.items()}, rows=table.rows[rows])


def _numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = trimmed(column)
    return texts.filter(pc.match_substring_regex(texts, _NUMBER))


def _units(table: RawTable) -> dict[int, str]:
    """The first row's, if it holds no number or date, and names a known unit over a column of numbers."""
    cells = {at: cell.strip("()[]- ") for at, cell in _row(table, 0).items()}
    # One letter may as well be a code, such as M or F.
    named = {at: cell for at, cell in cells.items() if is_unit(cell) and not (len(cell) == 1 and cell.isalpha())}
    units = {at: cell for at, cell in named.items() if len(_numbers(table.columns[at][1:1000]))}
    others = (cell for at, cell in cells.items() if at not in units)
    return {} if not units or any(re.fullmatch(_NUMBER + r"|\d{2,4}[-/.]\d.*", cell) for cell in others) else cells


def _adds_up(column: pa.ChunkedArray, has_commas: bool, *, is_mean: bool) -> tuple[bool, bool]:
    """Whether the last cell sums up those above, to its own rounding; and whether no patient's would by chance."""
    mark, group = (",", ".") if has_commas else (".", ",")
    texts = pc.replace_substring(pc.replace_substring(trimmed(column), group, ""), mark, ".")
    try:
        values, last = _numbers(texts[:-1]).cast(pa.float64()).to_numpy(), float(texts[-1].as_py())
    except ValueError:
        return False, False
    rounding = 0.5 * 10.0 ** -len(texts[-1].as_py().partition(".")[2]) + 1e-9 * abs(last)
    if len(values) > 1 and not is_mean and abs(values.sum() - last) <= rounding:
        return True, bool(last > values.max())
    if len(values) > 1 and (is_mean or not last.is_integer()) and abs(values.mean() - last) <= rounding:
        return True, last not in values
    return last == len(texts) - 1, False


def _is_total(table: RawTable, last_row: Sequence[str]) -> bool:
    """A patient's first cell may say "total" too, as of a hip replacement. So all the rest must add up."""
    at, word = next(((at, plain(cell)) for at, cell in enumerate(last_row) if cell.strip()), (0, ""))
    if not _TOTAL.fullmatch(word):
        return False
    filled = [place for place, cell in _row(table, -1).items() if cell and place != at]
    if not filled:
        return at not in table.columns or word not in map(
            plain, pc.unique(table.columns[at][:-1]).drop_null().to_pylist()
        )
    has_commas, is_mean = (table.source.decimal or table.decimal) == "comma", word.startswith(("mean", "aver", "平均"))
    fits, shows = zip(*(_adds_up(table.columns[place], has_commas, is_mean=is_mean) for place in filled), strict=True)
    return all(fits) and any(shows)


def without_trimmings(table: RawTable, last_row: Sequence[str], findings: Findings) -> RawTable:
    """For a table of text. `last_row` has the cells of every column, wanted or not."""
    if len(table.rows) > 1 and not table.source.footer_rows and _is_total(table, last_row):
        findings.note(f"{table.label}: rows left out as a total", 1)
        table = _without(table, slice(-1))
    if len(table.rows) and RULE.fullmatch("".join(_row(table, 0).values())):
        table = _without(table, slice(1, None))
    if len(table.rows) > 1 and (units := _units(table)):
        findings.note(f"{table.label}: rows read as units", 1)
        table = replace(_without(table, slice(1, None)), units=units)
    return table
