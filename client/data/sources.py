"""Reads one table from wherever the site file says it is: a text file, a workbook, Parquet or a database."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from client.data.findings import Findings
from client.data.mapping import Source
from client.data.table import EVERY_NAME, RawTable, existing, fold


def read_table(source: Source, base: Path, names: Collection[str], findings: Findings) -> RawTable:
    """The columns with these names, as far as the table has them. Relative paths start at `base`."""
    wanted, path = names if names is EVERY_NAME else {fold(name) for name in names}, source.path(base)
    match source.kind(base):
        case "database":
            from client.data.database import read_query

            table = read_query(source, base, wanted)
        case "Parquet":
            from client.data.parquet import read_parquet

            table = read_parquet(path, source, wanted)
        case "workbook":
            from client.data.workbook import read_workbook

            table = read_workbook(existing(path), source, wanted, findings)
        case "text":
            from client.data.delimited import read_delimited

            table = read_delimited(existing(path), source, wanted, findings)
    return replace(table, names=frozenset(names))
