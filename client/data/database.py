"""The rows of a query, a batch at a time. The query goes to the driver as written, and nothing is committed."""

import os
from collections.abc import Collection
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


def read_query(source: Source, base: Path, wanted: Collection[str]) -> RawTable:
    label = f"the query {' '.join(str(source.query).split())[:50]!r}"
    try:
        engine = sqlalchemy.create_engine(_url(source, base), poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            streaming = connection.execution_options(no_parameters=True, stream_results=True, max_row_buffer=BATCH)
            result = streaming.exec_driver_sql(str(source.query))
            header, count = list(result.keys()), 0
            chunks: dict[int, list[pa.Array]] = {at: [] for at, name in enumerate(header) if fold(name) in wanted}
            for rows in result.partitions(BATCH):
                count += len(rows)
                require_cells(label, count, len(chunks))
                for at, column in chunks.items():
                    column.append(text_array([row[at] for row in rows], source, label, header[at]))
    except ImportError as error:
        raise DataError(f"The database's driver is not installed: {error}. Install it with pip.") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise DataError(f"Cannot run {label}: {getattr(error, 'orig', error)}") from None
    columns = {at: pa.chunked_array(column, pa.string()) for at, column in chunks.items()}
    return RawTable(label, source, header, columns, np.arange(count) + 1, "point")


def _url(source: Source, base: Path) -> sqlalchemy.URL:
    if source.database is None:
        raise DataError("`query` needs `database`: the path of a SQLite file, or a SQLAlchemy URL.")
    is_url = "://" in source.database
    url = sqlalchemy.make_url(source.database) if is_url else sqlalchemy.URL.create("sqlite", database=source.database)
    if url.get_backend_name() == "sqlite":
        path = existing(base / Path(url.database or "").expanduser()).resolve()
        return url.set(database=path.as_uri(), query={"uri": "true", **_sqlite_mode(path)})
    if source.password_env and source.password_env not in os.environ:
        raise DataError(f"The environment variable {source.password_env}, which `password_env` names, is not set.")
    return url.set(password=os.environ[source.password_env]) if source.password_env else url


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
