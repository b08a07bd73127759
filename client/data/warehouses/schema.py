"""OMOP's tables in a database, which does the filtering. Every value is a bound parameter."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import batched
from typing import Any

import pyarrow as pa
import sqlalchemy

from client.data.database import BATCH
from client.data.limits import require_cells
from client.data.warehouses.stores import Selection, Store
from common.errors import DataError

_MOST_PARAMETERS = 8_000
"""In one list. Four such are as many as SQLite takes."""


class Schema(Store):
    def __init__(self, connection: sqlalchemy.Connection, name: str | None) -> None:
        self._connection, self._name, self._table = connection, name, cache(self._reflect)
        self.label = f"the OMOP database's schema {name}" if name else "the OMOP database"

    def _reflect(self, table: str) -> tuple[sqlalchemy.TableClause, dict[str, Any]] | None:
        """With its columns by their names in lower case. `results.cohort` is in another schema."""
        schema, _, table = table.rpartition(".")
        inspector, where = sqlalchemy.inspect(self._connection), schema or self._name
        names = [*inspector.get_table_names(where), *inspector.get_view_names(where)]
        if not (name := next((one for one in names if one.lower() == table.lower()), None)):
            return None
        columns: dict[str, Any] = {
            one["name"].lower(): sqlalchemy.column(one["name"]) for one in inspector.get_columns(name, where)
        }
        return sqlalchemy.table(name, *columns.values(), schema=where), columns

    def header(self, table: str) -> Sequence[str] | None:
        return list(found[1]) if (found := self._table(table)) else None

    def has(self, table: str) -> bool:
        found = self._table(table)
        return found is not None and self._connection.execute(found[0].select().limit(1)).first() is not None

    def _columns(self, table: str) -> dict[str, Any]:
        found = self._table(table)
        assert found
        return found[1]

    def _select(
        self,
        table: str,
        columns: list[str],
        any_of: Mapping[str, Collection[Any]] | None,
        persons: pa.Array | None,
        unmapped: str | None,
    ) -> Selection:
        named = self._columns(table)
        query = sqlalchemy.select(*(named[name] for name in columns))
        if persons is not None and len(persons) <= _MOST_PARAMETERS:
            query = query.where(named["person_id"].in_(persons.to_pylist()))
        lists = {
            name: list(batched(sorted(values), _MOST_PARAMETERS, strict=False))
            for name, values in (any_of or {}).items()
        }
        queries = [
            query.where(sqlalchemy.or_(*(named[name].in_(own[turn]) for name, own in lists.items() if turn < len(own))))
            for turn in range(max(map(len, lists.values()), default=0))
        ]
        parts, count = [pa.table(dict.fromkeys(columns, pa.nulls(0)))], 0
        for one in [query] if any_of is None else queries:
            for rows in self._connection.execute(one).partitions(BATCH):
                require_cells(f"{self.label}, {table},", count := count + len(rows), len(columns))
                try:
                    parts.append(pa.table(list(map(pa.array, zip(*rows, strict=True))), columns))
                except (pa.ArrowException, OverflowError) as error:
                    raise DataError(
                        f"{self.label}: a column of {table} has values of several types ({error})."
                    ) from None
        zeros = 0
        if unmapped:
            counting = sqlalchemy.select(sqlalchemy.func.count()).where(
                sqlalchemy.func.coalesce(named[unmapped], 0) == 0
            )
            zeros = self._connection.execute(counting).scalar_one()
        return Selection(pa.concat_tables(parts, promote_options="permissive"), zeros)

    def tally(self, table: str, column: str) -> Counter[Any]:
        named = self._columns(table)[column]
        counting = sqlalchemy.select(named, sqlalchemy.func.count()).group_by(named)
        return Counter(dict(self._connection.execute(counting).all()))
