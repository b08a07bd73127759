"""A pandas DataFrame as a table, whose cells mean what they would in a Parquet file."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from client.data.mapping import Source
from client.data.parquet import readable
from client.data.table import RawTable, fold
from client.data.typed import text_array
from common.errors import DataError


def _cells(column: Any, source: Source, name: str) -> pa.ChunkedArray:
    label = str(source.file)
    try:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" and column.dtype.itemsize > 2:
            return pa.chunked_array([pa.array(column.to_numpy(), from_pandas=True)])
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Numbers among texts, as a spreadsheet has them.
        cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in column.astype(object))
        array = text_array(
            (None if blank else cell for cell, blank in zip(cells, column.isna(), strict=True)), source, label, name
        )
    return readable(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]), source, label, name)


def read_frame(frame: Any, source: Source, names: Collection[str]) -> RawTable:
    """An index with a name is a column. Rows are numbered from 1."""
    if frame.columns.nlevels > 1:
        raise DataError(f"{source.file} has several levels of column names. Give it one.")
    header, wanted = list(map(str, frame.columns)), set(map(fold, names))
    columns = [column for _, column in frame.items()]
    for name in frame.index.names:
        if name is not None and str(name) not in header:
            header.append(str(name))
            columns.append(frame.index.get_level_values(name))
    cells = {at: _cells(columns[at], source, name) for at, name in enumerate(header) if fold(name) in wanted}
    return RawTable(str(source.file), source, header, cells, np.arange(len(frame)) + 1, "point", frozenset(names))
