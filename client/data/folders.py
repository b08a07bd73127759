"""A folder with a text file for each patient, as one table."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from client.data.delimited import read_delimited
from client.data.findings import Findings
from client.data.mapping import Source
from client.data.table import RawTable, fold
from common.errors import DataError

_TEXT = (".csv", ".tsv", ".txt", ".psv", ".dat")


def read_folder(
    path: Path, source: Source, wanted: Collection[str], id_column: str | None, findings: Findings
) -> RawTable:
    """A file with no column of ids is named by its patient's."""
    files = sorted(one for one in path.rglob("[!.~]*") if one.is_file())
    texts = [one for one in files if set(_TEXT) & set(map(str.lower, one.suffixes))]
    if not texts or not id_column or {"person", "patient"} & {one.name.lower().partition(".")[0] for one in files}:
        raise DataError(f"{path} is a folder. Name the file in it; or the folder as `omop` or `fhir`, if it is that.")
    findings.note(f"{source.file}: files left out, which are not {', '.join(_TEXT)}", len(files) - len(texts))
    parts, marks, origins, last = list[dict[str, pa.ChunkedArray]](), set[str | None](), list[tuple[int, str]](), 0
    header, rows = {fold(id_column): id_column}, []
    for file in texts:
        name = str(file.relative_to(path))
        table = read_delimited(file, source.model_copy(update={"file": f"{source.file}/{name}"}), wanted, findings)
        findings.note(f"{source.file}: files with no rows", not len(table.rows))
        if table.units:
            raise DataError(f"{table.label} has a row of units. In a folder, give units under `columns`.")
        own = {fold(table.header[at]): column for at, column in table.columns.items()}
        stem = file.name[: min(place for suffix in _TEXT if (place := file.name.lower().rfind(suffix)) > 0)]
        parts.append({fold(id_column): pa.chunked_array([pa.repeat(stem, len(table.rows))])} | own)
        header |= {fold(table.header[at]): table.header[at] for at in table.columns}
        marks.add(table.decimal)
        origins.append((last, name))
        rows.append(last + table.rows)
        last += int(table.rows.max(initial=0))
    whole = pa.concat_tables(map(pa.table, parts), promote_options="default")
    columns, decimal = {at: whole[key] for at, key in enumerate(header)}, table.decimal if len(marks) == 1 else None
    return replace(
        table,
        label=str(source.file),
        source=source,
        header=list(header.values()),
        columns=columns,
        rows=np.concatenate(rows),
        decimal=decimal,
        origins=origins,
    )
