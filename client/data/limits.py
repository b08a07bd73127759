"""How large a table may be. A small file that would unpack to a huge one is refused before memory is spent on it."""

from common.errors import DataError

MAX_BYTES = 50 * 10**9
MAX_ROWS = 500_000_000
MAX_VALUES = 2 * 10**9
"""Rows times the columns that are read; and patients times features."""
MAX_EMPTY_CELLS = 50_000_000
"""That take memory, but no room in the file."""

UNPACKED_BYTES, EXPANSION = 32_000_000, 200
"""Any file may unpack to the first, or to the second times its own size."""
UNPACKED_CELLS, CELLS_PER_BYTE = 5_000_000, 100


def require_bytes(label: str, unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise DataError(f"{label} holds more than the limit of {MAX_BYTES // 10**9} GB. Export only what is needed.")
    if unpacked > max(UNPACKED_BYTES, EXPANSION * packed):
        raise DataError(
            f"{label} unpacks to over {EXPANSION} times its size, which is the limit. If it really holds that much, "
            "export it as an uncompressed CSV file."
        )


def require_cells(label: str, rows: int, columns: int, packed: int | None = None) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_VALUES:
        raise DataError(
            f"{label} has more than the limit of {MAX_ROWS:,} rows, or of {MAX_VALUES:,} values. "
            "Export only the study's patients."
        )
    if packed is not None and rows * max(columns, 1) > max(UNPACKED_CELLS, CELLS_PER_BYTE * packed):
        raise DataError(
            f"{label} claims {rows:,} rows in {packed:,} bytes, past the limit of {CELLS_PER_BYTE} values a byte. "
            "If it really holds that many, export it as an uncompressed CSV file."
        )
