"""Reads one table from wherever the site file says it is: a text file, a workbook, a database and so on."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from client.data.findings import Findings
from client.data.mapping import Source
from client.data.table import EVERY_NAME, RawTable, existing, fold


def read_table(
    source: Source, base: Path, names: Collection[str], findings: Findings, id_column: str | None = None
) -> RawTable:
    """The columns with these names, as far as the table has them. Relative paths start at `base`."""
    wanted, path = names if names is EVERY_NAME else {fold(name) for name in names}, source.path(base)
    match source.kind(base):
        case "text" | "workbook" if source.dictionary:
            from client.data.redcap import with_dictionary

            raw = read_table(source.model_copy(update={"dictionary": None}), base, EVERY_NAME, findings)
            table = with_dictionary(raw, read_table(Source(file=source.dictionary), base, EVERY_NAME, findings))
        case "statistics file":
            from client.data.statistics_files import read_statistics_file

            table = read_statistics_file(existing(path), base, source, wanted)
        case "text" if path.is_dir():
            from client.data.folders import read_folder

            table = read_folder(path, source, wanted, id_column, findings)
        case "database":
            from client.data.database import read_query

            table = read_query(source, base, wanted)
        case "Parquet":
            from client.data.parquet import read_parquet

            table = read_parquet(path, source, wanted)
        case "workbook":
            from client.data.workbook import read_workbook

            table = read_workbook(existing(path), source, wanted, findings)
        case _:
            from client.data.delimited import read_delimited

            table = read_delimited(existing(path), source, wanted, findings)
    return replace(table, names=frozenset(names))
