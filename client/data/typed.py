"""Cells of a workbook, a database or Parquet, as the text that the readers turn back into exactly the same value."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

from client.data.mapping import Source
from common.errors import DataError

EXACT_BELOW = 1e15
"""A spreadsheet keeps 15 digits. A larger float is written with an exponent, which no id may have."""


class FormattedNumber(str):
    """As a workbook's format shows it, but always with a decimal point."""


def _number(cell: int | float | Decimal) -> str | None:
    if cell != cell:
        return None
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0") if abs(cell) < EXACT_BELOW else f"{cell:.16e}"
    if isinstance(cell, int) or not cell.is_finite():
        return str(cell)
    whole, _, fraction = f"{cell:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")


def as_text(cell: object, source: Source) -> str | None:
    """Raises TypeError for any other type, whose `str` might be anything."""
    if type(cell) is str or cell is None:
        return cell or None
    if isinstance(cell, int | float | Decimal | FormattedNumber):
        text = cell if isinstance(cell, str) else _number(cell)
        return text.replace(".", ",") if text and source.decimal == "comma" else text
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, datetime.date | datetime.time | UUID):
        return str(cell)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, bytes | bytearray | memoryview):
        return cell.hex() or None
    raise TypeError(type(cell).__name__)


def unreadable_type(label: str, column: str, kind: object) -> DataError:
    return DataError(f"{label}, column {column!r}: values of type {kind} cannot be read. Export it as text or numbers.")


def text_array(cells: Iterable[object], source: Source, label: str, column: str) -> pa.Array:
    try:
        return pa.array([as_text(cell, source) for cell in cells], pa.string())
    except TypeError as kind:
        raise unreadable_type(label, column, kind) from None
