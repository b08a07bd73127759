"""A hospital's export: its tables, read once and linked to its stays."""

from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from client.data.findings import Findings
from client.data.links import Ids, Link
from client.data.mapping import DataMapping, Events, Join, Measurements, Observed, Source, Timed
from client.data.sources import read_table
from client.data.table import Indices, Mask, RawColumn, RawTable, no_column, row_list
from client.data.times import Instants, read_moments, time_cells
from common.errors import DataError
from common.values import FloatArray


class Export:
    """The patient table has a row for each stay or, if it has `time`, for each draw."""

    def __init__(
        self,
        mapping: DataMapping,
        base: Path,
        id_column: str | None,
        names: Collection[str],
        findings: Findings,
        made: Any = None,
    ) -> None:
        """`made` is the patient table, if a warehouse has made it, or a DataFrame that holds it."""
        self.mapping, self.findings = mapping, findings
        self._id_column = mapping.id or id_column
        tables = []
        for source in mapping.tables:
            with findings.gathering():
                tables.append(self._read(source, base, names, made if source is mapping else None))
        if len(tables) < len(mapping.tables):
            findings.raise_problems()
        self.table = tables[0]
        if not len(self.table.rows):
            findings.problems.append(f"{self.table.label} has no rows of patients.")
            findings.raise_problems()

        self.person = self._ids(self._id_column, "id")
        self.stay = self._ids(mapping.stay, "stay")
        self.own = self._link_own_rows()
        self.count = self.own.count
        self.unmatched: Mask = np.zeros(self.count, bool)
        self.links: list[Link] = [self.own]
        joined: list[Join | Measurements | Events] = [*mapping.joins, *mapping.measurements, *mapping.events]
        for table, source in zip(tables[1:], joined, strict=True):
            self.links.append(Link(table, np.arange(0), np.arange(0), self.count))
            with findings.gathering():
                self.links[-1] = self._join(table, source)
        self.links, self.event_links = (
            self.links[: len(tables) - len(mapping.events)],
            self.links[len(tables) - len(mapping.events) :],
        )
        self.worked_out: dict[str, FloatArray] = {}  # by variable, from coded events
        self.admitted: Instants | None = None
        with findings.gathering():
            self.admitted = self.moments(mapping.admitted, "admitted") if mapping.admitted else None

    @property
    def patient_links(self) -> list[Link]:
        return self.links[: 1 + len(self.mapping.joins)]

    def find(self, names: Sequence[str], fix: str) -> tuple[Link, RawColumn]:
        """A column from the first patient table that has it, or failing that has it in another spelling."""
        for loosely, link in product((False, True), self.patient_links):
            if cells := link.table.find(names, loosely=loosely):
                return link, cells
        raise no_column([link.table for link in self.patient_links], names, fix)

    def moments(self, names: Sequence[str], key: str) -> Instants:
        """A time for each stay, from one column or from a date's and a clock time's."""
        link, _ = self.find(names[:1], f"Give its name as `{key}`.")
        cells = time_cells(link.table, names, key)
        return link.moments_per_stay(
            cells, read_moments(cells, self.findings, self.mapping.missing_codes), self.findings
        )

    def unmatched_problems(self) -> None:
        """Apply each join's rule for stays that have no row in it."""
        for join, link in zip(self.mapping.joins, self.patient_links[1:], strict=True):
            alone = ~link.matched
            if join.unmatched == "exclude":
                self.unmatched |= alone
            elif join.unmatched == "keep":
                self.findings.note(f"{link.table.label}: stays kept that have no row here", alone.sum())
            elif alone.any() and (len(link.rows) or not len(link.table.rows)):  # else the join itself failed
                self.findings.problems.append(
                    f"{self.table.label}, {row_list(self.rows[alone])}: no row of {link.table.label} has this id. "
                    "Set the join's `unmatched` to `keep` or `exclude`."
                )

    def _read(self, source: Source, base: Path, names: Collection[str], made: Any) -> RawTable:
        if isinstance(made, RawTable):
            return made
        mapping = self.mapping
        if source.query and not source.database:
            source = source.model_copy(update={"database": mapping.database, "password_env": mapping.password_env})
        keys = [source.id, self._id_column, mapping.stay, *mapping.admitted, *(mapping.order or ()), *source.row_label]
        keys += [mapping.observed.start, mapping.observed.end] if isinstance(mapping.observed, Observed) else []
        if isinstance(source, Events):
            keys, names = [*keys, *source.code, source.system_column, *source.time, *source.recorded], ()
        if isinstance(source, Timed):
            keys += [*source.time, source.name, source.value, source.unit]
        if isinstance(source, Measurements) and source.name:
            names = ()
        if made is not None:
            from client.data.frames import read_frame

            return read_frame(made, source, {*names, *filter(None, keys)})
        return read_table(
            source, base, {*names, *filter(None, keys)}, self.findings, source.id or mapping.stay or self._id_column
        )

    def _ids(self, column: str | None, key: str) -> Ids | None:
        if column is not None:
            with self.findings.gathering():
                return Ids.read(self.table.need(column, key), self.mapping.id_on_first_row, self.findings)
        return None

    def _link_own_rows(self) -> Link:
        rows = np.arange(len(self.table.rows))
        self.rows: Indices = self.table.rows  # [stays] the first row of each
        if not (self.mapping.time or self.mapping.id_on_first_row or self.table.source.row_label):
            return Link(self.table, rows, rows, len(rows), one_to_one=True)
        if (key := self.stay or self.person) is None:
            self.findings.raise_problems()
            raise DataError(f"{self.table.label} has several rows for a patient, so `id` must name the column of ids.")
        first = np.unique(key.codes, return_index=True)[1]  # codes rise in order of first appearance
        self.rows = self.table.rows[first]
        self.person, self.stay = (ids and ids.take(first) for ids in (self.person, self.stay))
        return Link(self.table, rows, key.codes, len(first))

    def _join(self, table: RawTable, source: Join | Measurements | Events) -> Link:
        by_stay = source.per == "stay" and self.mapping.stay
        column, ids = (self.mapping.stay, self.stay) if by_stay else (self._id_column, self.person)
        if column is None or ids is None:
            raise DataError(f"To join {table.label}, the patient table needs a column of ids, named as `id`.")
        return Link.by_id(table.need(source.id or column, "id"), ids, self.findings)
