"""OMOP's tables, in a folder or in a database: only some columns of some rows are ever held."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from client.data.mapping import DataMapping
from client.data.table import trimmed
from common.errors import DataError


class Selection(NamedTuple):
    rows: pa.Table
    unmapped: int
    """How many rows of the whole table have 0 in the column that was named for that."""


def whole_numbers(column: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """Ids run to 64 bits, which a float does not hold."""
    kind = column.type
    try:
        if pa.types.is_floating(kind) and (pc.max(pc.abs(column)).as_py() or 0) >= 2.0 ** (
            24 if kind.bit_width < 64 else 53
        ):
            raise pa.ArrowInvalid("rounded numbers")
        return column.cast(pa.int64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        if pa.types.is_string(kind):
            # R writes 100000 as 1e+05, and only where that is exact.
            texts = pc.replace_substring_regex(trimmed(column), r"\.0+$", "")
            is_short = pc.match_substring_regex(texts, r"^\d(\.\d)?e\+0\d$")
            if not texts.equals(column) or pc.any(is_short).as_py():
                short = pc.if_else(is_short, texts, None).cast(pa.float64()).cast(pa.int64())
                return pc.coalesce(whole_numbers(pc.if_else(is_short, None, texts), where), short)
        raise DataError(
            f"{where}: OMOP's ids are whole numbers, and these are not ({error}). Export them in full."
        ) from None


class Store(ABC):
    """Names are in lower case, whatever their case is there. A column that ends in `_id` is made a whole number."""

    label: str

    @abstractmethod
    def header(self, table: str) -> Sequence[str] | None:
        """None if there is no such table."""

    @abstractmethod
    def _select(
        self,
        table: str,
        columns: list[str],
        any_of: Mapping[str, Collection[Any]] | None,
        persons: pa.Array | None,
        unmapped: str | None,
    ) -> Selection: ...

    @abstractmethod
    def tally(self, table: str, column: str) -> Counter[Any]: ...

    @abstractmethod
    def has(self, table: str) -> bool:
        """Whether it is there, with some row. An empty one was never filled, and says nothing."""

    def typed(self, table: str, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        if pa.types.is_large_string(column.type) or pa.types.is_null(column.type) or name.endswith(("_code", "_value")):
            column = column.cast(pa.string())
        if name.endswith("_id") and name not in ("vocabulary_id", "domain_id"):
            return whole_numbers(column, f"{self.label}, {table}.{name}")
        return column

    def select(
        self,
        table: str,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        any_of: Mapping[str, Collection[Any]] | None = None,
        persons: pa.Array | None = None,
        unmapped: str | None = None,
    ) -> Selection:
        """The rows in which any of those columns has one of its values. Other people's may be left out."""
        if (header := self.header(table)) is None:
            raise DataError(f"{self.label} has no table {table}.")
        if lacking := [name for name in needed if name not in header]:
            raise DataError(f"{self.label}: {table} has no column {lacking[0]}, which OMOP's CDM 5.3 and 5.4 have.")
        columns = [name for name in dict.fromkeys([*needed, *optional]) if name in header]
        rows, count = self._select(table, columns, any_of, persons, unmapped)
        arrays = {name: self.typed(table, name, rows[name]) for name in columns}
        blank = {
            name: self.typed(table, name, pa.chunked_array([pa.nulls(len(rows))]))
            for name in optional
            if name not in header
        }
        return Selection(pa.table(arrays | blank), count)


@contextmanager
def opened_stores(mapping: DataMapping, base: Path) -> Iterator[tuple[Store, Store]]:
    """The patients' tables, and the vocabulary's."""
    from client.data.warehouses.folder import Folder

    words = base / Path(mapping.vocabulary or "").expanduser()
    if mapping.path(base).is_dir():
        tables = Folder(mapping.path(base), str(mapping.omop))
        yield tables, Folder(words, mapping.vocabulary) if mapping.vocabulary else tables
        return
    from client.data.database import connected
    from client.data.warehouses.schema import Schema

    with connected(mapping.omop, mapping.password_env, base, "Cannot read the OMOP database") as connection:
        schema = Schema(connection, mapping.database_schema)
        if mapping.vocabulary:
            yield (
                schema,
                Folder(words, mapping.vocabulary) if words.is_dir() else Schema(connection, mapping.vocabulary),
            )
        else:
            yield schema, schema
