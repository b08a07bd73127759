"""A Parquet file, or a folder of its parts as Spark and Arrow write them."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from client.data.limits import require_bytes, require_cells
from client.data.mapping import Source, parquet_parts
from client.data.table import RawTable, existing, fold
from client.data.typed import text_array, unreadable_type
from common.errors import DataError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = ("_delta_log", ".hoodie", "metadata/version-hint.text")
_CONTROL = r"[\x00-\x08\x0e-\x1f\x7f]"


def require_plain_parquet(path: Path, label: str) -> None:
    if any((path / name).exists() for name in _VERSIONED):
        raise DataError(f"{label} is a versioned table, whose parts include replaced rows. Export it as plain Parquet.")


def read_parquet(path: Path, source: Source, wanted: Collection[str]) -> RawTable:
    require_plain_parquet(path, label := str(source.file))
    parts = parquet_parts(path) or [existing(path)]
    try:
        _require_sizes(label, parts, wanted)
        read = [_read_part(label, part, _folder_values(part, path), wanted) for part in parts]
        header, first = read[0]
        for part, (_, own) in zip(parts, read, strict=True):
            if own.column_names != first.column_names:
                raise DataError(f"{label}: {part.name} has other columns than {parts[0].name}. Keep one table's parts.")
        places = [at for at, name in enumerate(header) if fold(name) in wanted]
        columns = {
            at: _joined([own.column(place) for _, own in read], source, label, header[at])
            for place, at in enumerate(places)
        }
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"Cannot read {label} as Parquet: {error}") from None
    return RawTable(label, source, header, columns, np.arange(sum(own.num_rows for _, own in read)) + 1, "point")


def _require_sizes(label: str, parts: list[Path], wanted: Collection[str]) -> None:
    footers = [pyarrow.parquet.read_metadata(part) for part in parts]
    packed, rows = sum(part.stat().st_size for part in parts), sum(footer.num_rows for footer in footers)
    require_cells(label, rows, sum(fold(name) in wanted for name in footers[0].schema.names), packed)
    groups = (footer.row_group(at) for footer in footers for at in range(footer.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    needed = (chunk for chunk in chunks if fold(chunk.path_in_schema) in wanted)
    require_bytes(label, sum(chunk.total_uncompressed_size for chunk in needed), packed)


def _folder_values(part: Path, root: Path) -> dict[str, str | None]:
    """A part under `hospital=north/` leaves that column out."""
    pairs = (unquote(folder).partition("=") for folder in part.relative_to(root).parts[:-1])
    return {name: None if value == _NO_VALUE else value for name, equals, value in pairs if equals}


def _read_part(
    label: str, part: Path, more: dict[str, str | None], wanted: Collection[str]
) -> tuple[list[str], pa.Table]:
    """Its whole header, and its wanted columns."""
    schema = pyarrow.parquet.read_schema(part)
    fields = [field for field in schema if fold(field.name) in wanted]
    if nested := [field for field in fields if pa.types.is_nested(field.type)]:
        raise unreadable_type(label, nested[0].name, nested[0].type)
    names = [field.name for field in fields]
    # In nanoseconds, Spark's times would wrap past the year 2262. Texts stay coded until their size is known.
    with pyarrow.parquet.ParquetFile(part, coerce_int96_timestamp_unit="us", read_dictionary=names) as file:
        table = file.read(names)
    coded = [chunk for column in table.columns if pa.types.is_dictionary(column.type) for chunk in column.chunks]
    spelt = (pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0 for chunk in coded)
    require_bytes(label, sum(spelt) // 10, part.stat().st_size)  # Long names repeat far more than in any other file.
    more = {name: value for name, value in more.items() if name not in schema.names}
    for name, value in more.items():
        if fold(name) in wanted:
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), table.num_rows))
    return [*schema.names, *more], table


def _joined(parts: list[pa.ChunkedArray], source: Source, label: str, name: str) -> pa.ChunkedArray:
    """Writers give a part with no value, or with whole numbers only, a type of its own."""
    if len({part.type for part in parts}) == 1:
        parts = [pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)]
    parts = [readable(part, source, label, name) for part in parts]
    if len(parts) == 1:
        return parts[0]
    texts = (
        part.chunks if pa.types.is_string(part.type) else [text_array(part.to_pylist(), source, label, name)]
        for part in parts
    )
    return pa.chunked_array([chunk for chunks in texts for chunk in chunks], pa.string())


def readable(column: pa.ChunkedArray, source: Source, label: str, name: str) -> pa.ChunkedArray:
    """Integers and floats stay as they are, and all else becomes text."""
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    kind, types = column.type, pa.types
    if types.is_integer(kind):
        return column
    if types.is_floating(kind):
        column = column.cast(pa.float32()) if types.is_float16(kind) else column
        return pc.if_else(pc.is_nan(column), None, column)
    if types.is_decimal(kind):
        digits = pc.replace_substring_regex(column.cast(pa.string()), r"^0E-\d+$", "0")
        digits = pc.replace_substring_regex(digits, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
        return pc.replace_substring(digits, ".", ",") if source.decimal == "comma" else digits
    if (types.is_binary(kind) or types.is_large_binary(kind)) and (text := _held_text(column)) is not None:
        return text
    simple = (types.is_string, types.is_large_string, types.is_string_view, types.is_boolean, types.is_null)
    if any(test(kind) for test in (*simple, types.is_timestamp, types.is_date, types.is_time)):
        return column.cast(pa.string())
    return pa.chunked_array(
        [text_array(chunk.to_pylist(), source, label, name) for chunk in column.chunks], pa.string()
    )


def _held_text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Hive and Impala write text as bytes."""
    try:
        text = column.cast(pa.string())
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.match_substring_regex(text, _CONTROL)).as_py() else text
