"""The rows of a query, a batch at a time. The query goes to the driver as written, and nothing is committed."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import sqlalchemy

from client.data.limits import require_cells
from client.data.mapping import Source
from client.data.table import RawTable, existing, fold
from client.data.typed import text_array
from common.errors import DataError

BATCH = 20_000


@contextmanager
def connected(
    database: str | None, password_env: str | None, base: Path, failure: str
) -> Iterator[sqlalchemy.Connection]:
    """Its results are streamed."""
    try:
        engine = sqlalchemy.create_engine(_url(database, password_env, base), poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            yield connection.execution_options(stream_results=True, max_row_buffer=BATCH)
    except ImportError as error:
        raise DataError(f"The database's driver is not installed: {error}. Install it with pip.") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise DataError(f"{failure}: {getattr(error, 'orig', error)}") from None


def read_query(source: Source, base: Path, wanted: Collection[str]) -> RawTable:
    label = f"the query {' '.join(str(source.query).split())[:50]!r}"
    with connected(source.database, source.password_env, base, f"Cannot run {label}") as connection:
        result = connection.execution_options(no_parameters=True).exec_driver_sql(str(source.query))
        header, count = list(result.keys()), 0
        chunks: dict[int, list[pa.Array]] = {at: [] for at, name in enumerate(header) if fold(name) in wanted}
        for rows in result.partitions(BATCH):
            count += len(rows)
            require_cells(label, count, len(chunks))
            for at, column in chunks.items():
                column.append(text_array([row[at] for row in rows], source, label, header[at]))
    columns = {at: pa.chunked_array(column, pa.string()) for at, column in chunks.items()}
    return RawTable(label, source, header, columns, np.arange(count) + 1, "point")


def _url(database: str | None, password_env: str | None, base: Path) -> sqlalchemy.URL:
    if database is None:
        raise DataError("`query` needs `database`: the path of a SQLite file, or a SQLAlchemy URL.")
    url = sqlalchemy.make_url(database) if "://" in database else sqlalchemy.URL.create("sqlite", database=database)
    if url.get_backend_name() == "sqlite":
        path = existing(base / Path(url.database or "").expanduser()).resolve()
        return url.set(database=path.as_uri(), query={"uri": "true", **_sqlite_mode(path)})
    if password_env and password_env not in os.environ:
        raise DataError(f"The environment variable {password_env}, which `password_env` names, is not set.")
    return url.set(password=os.environ[password_env]) if password_env else url


def _sqlite_mode(path: Path) -> dict[str, str]:
    """Even to read a file in WAL mode, SQLite makes two more beside it, unless it is told that nothing will change."""
    with path.open("rb") as file:
        in_wal_mode = file.read(20)[18:] == b"\2\2"
    log, index = (path.with_name(path.name + suffix) for suffix in ("-wal", "-shm"))
    if not in_wal_mode or os.access(path.parent, os.W_OK) or (log.exists() and index.exists()):
        return {"mode": "ro"}
    if log.exists() and log.stat().st_size:
        raise DataError(
            f"{path} is in WAL mode, with changes in {log.name}, and SQLite cannot read those in a folder that is "
            "read-only. Copy both files to a folder that can be written to."
        )
    return {"mode": "ro", "immutable": "1"}
