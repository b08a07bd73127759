"""Reads one table from wherever the site file says it is: a text file, a workbook, Parquet or a database."""

import datetime
import os
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.delimited import read_delimited
from client.data.findings import Findings
from client.data.mapping import Source
from client.data.table import HEADER_WITHIN, Table, find_header, fold, no_header
from common.errors import DataError
from common.yamlfile import close_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SQL_BATCH = 50_000


def read_table(source: Source, base: Path, names: Collection[str], findings: Findings) -> Table:
    """The columns with these names, as far as the table has them. Relative paths start at `base`."""
    wanted = {fold(name) for name in names}
    if source.file is None:
        return _read_query(source, base, wanted)
    path = _existing(base / Path(source.file).expanduser())
    if path.suffix.lower() in WORKBOOKS:
        table = _read_workbook(path, source, wanted)
        findings.note(f"{source.file}: cells with a formula's error, such as #N/A, read as blank", _error_cells(path))
        return table
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path, source, wanted)
    return read_delimited(path, source.file, source, wanted, findings)


def _existing(path: Path) -> Path:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name the file in it.")
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*")]
        raise DataError(f"There is no file {path}.{close_name(path.name, beside)}")
    return path


def _read_workbook(path: Path, source: Source, wanted: Collection[str]) -> Table:
    """With no `sheet`, the one whose header names the most of the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if source.sheet is None or fold(name) == fold(source.sheet)]
            if not names:
                raise DataError(f"{source.file} has no sheet {source.sheet!r}, only {', '.join(book.sheet_names)}.")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except (CalamineError, OSError) as error:
        raise DataError(f"Cannot read {source.file} as a workbook: {error}") from None

    sought = {fold(name) for name in source.header} if source.header else wanted
    tops = {
        name: [[_as_text(cell, source) or "" for cell in row] for row in rows[:HEADER_WITHIN]]
        for name, rows in sheets.items()
    }
    found = {name: find_header(top, sought) for name, top in tops.items() if top}
    if not found:
        raise no_header(str(source.file), [], wanted)
    name, *rivals = [name for name in found if found[name][0] == max(found.values())[0]]
    label, (matches, at) = f"{source.file}, sheet {name!r}", found[name]
    header: Sequence[str] = tops[name][at]
    if source.header and 2 * matches <= len(sought):
        header, at = source.header, -1
        if len(header) != len(tops[name][0]):
            raise DataError(f"{label} has {len(tops[name][0])} columns, but `header` lists {len(header)}.")
    elif not matches:
        raise no_header(label, header, wanted)
    if rivals:
        raise DataError(f"{source.file}: the sheets {name!r} and {rivals[0]!r} both fit. Name one as `sheet`.")

    rows = sheets[name]
    filled = [index for index in range(at + 1, len(rows)) if any(str(cell).strip() for cell in rows[index])]
    filled = filled[: max(0, len(filled) - source.footer_rows)]
    columns = {
        column: pa.chunked_array([_text_array([rows[index][column] for index in filled], source)])
        for column, title in enumerate(header)
        if fold(title) in wanted
    }
    return Table(label, source, header, columns, np.array(filled, np.intp) + 1, "point")


def _error_cells(path: Path) -> int:
    """Calamine gives these as blank cells, so they are counted in the workbook's own XML."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return 0
    with zipfile.ZipFile(path) as archive:
        return sum(archive.read(name).count(b' t="e"') for name in archive.namelist() if "worksheets/" in name)


def _read_parquet(path: Path, source: Source, wanted: Collection[str]) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            header = file.schema_arrow.names
            content = file.read([name for name in header if fold(name) in wanted])
            columns = {at: _from_arrow(content[name], source) for at, name in enumerate(header) if fold(name) in wanted}
            return Table(str(source.file), source, header, columns, np.arange(file.metadata.num_rows) + 1, "point")
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"Cannot read {source.file} as Parquet: {error}") from None


def _from_arrow(column: pa.ChunkedArray, source: Source) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        # Through text, a 32-bit 2.13 becomes 2.13 and not 2.1300001, which would cross a cut-off.
        exact = column if column.type == pa.float64() else column.cast(pa.string()).cast(pa.float64())
        return pc.if_else(pc.is_nan(exact), None, exact)
    if pa.types.is_duration(column.type):
        return pa.chunked_array([_text_array(column.to_pylist(), source)])
    return column if pa.types.is_integer(column.type) else column.cast(pa.string())


def _read_query(source: Source, base: Path, wanted: Collection[str]) -> Table:
    """The query goes to the driver as written, and nothing is committed."""
    import sqlalchemy

    label = f"the query {' '.join(str(source.query).split())[:50]!r}"
    try:
        engine = sqlalchemy.create_engine(_database_url(source, base), poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            result = connection.execution_options(no_parameters=True).exec_driver_sql(str(source.query))
            header, count = list(result.keys()), 0
            chunks: dict[int, list[pa.Array]] = {at: [] for at, name in enumerate(header) if fold(name) in wanted}
            for rows in result.partitions(SQL_BATCH):
                count += len(rows)
                for at, column in chunks.items():
                    column.append(_text_array([row[at] for row in rows], source))
    except ImportError as error:
        raise DataError(f"The database's driver is not installed: {error}. Install it with pip.") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise DataError(f"Cannot run {label}: {getattr(error, 'orig', error)}") from None
    columns = {at: pa.chunked_array(column, pa.string()) for at, column in chunks.items()}
    return Table(label, source, header, columns, np.arange(count) + 1, "point")


def _database_url(source: Source, base: Path) -> Any:
    import sqlalchemy

    if source.database is None:
        raise DataError("`query` needs `database`: the path of a SQLite file, or a SQLAlchemy URL.")
    is_url = "://" in source.database
    url = sqlalchemy.make_url(source.database) if is_url else sqlalchemy.URL.create("sqlite", database=source.database)
    if url.get_backend_name() == "sqlite":
        path = _existing(base / Path(url.database or "").expanduser())
        return url.set(database=path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
    if source.password_env and source.password_env not in os.environ:
        raise DataError(f"The environment variable {source.password_env}, which `password_env` names, is not set.")
    return url.set(password=os.environ[source.password_env]) if source.password_env else url


def _text_array(cells: Sequence[Any], source: Source) -> pa.Array:
    return pa.array([_as_text(cell, source) for cell in cells], pa.string())


def _as_text(cell: Any, source: Source) -> str | None:
    """A typed cell as the text that the readers of numbers, codes and times turn back into the same value."""
    if isinstance(cell, str) or cell is None:
        return cell or None
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, bytes):
        return cell.hex()
    if isinstance(cell, datetime.date | datetime.time):
        return str(cell)
    text = str(cell).removesuffix(".0")
    return None if cell != cell else text.replace(".", ",") if source.decimal == "comma" else text
