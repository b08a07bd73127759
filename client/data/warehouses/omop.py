"""OMOP's Common Data Model, 5.3 and 5.4."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.dates import DAY
from client.data.events.history import UNTOLD, Records
from client.data.events.matching import CodeIndex, Systems, account_for_systems, system_here
from client.data.events.tables import possible_systems
from client.data.findings import Findings
from client.data.mapping import DataMapping
from client.data.numbers import read_numbers
from client.data.table import Indices, Mask, RawColumn, RawTable, fold, listing
from client.data.times import read_moments
from client.data.warehouses.stores import Store
from client.data.warehouses.vocabulary import Vocabulary
from client.data.warehouses.warehouse import Found, People, Periods
from common.errors import DataError
from common.study.code_sets import DEATH, OMOP, CodeSet, Domain
from common.values import FloatArray


class _Table(NamedTuple):
    name: str
    start: str
    stop: str | None = None


_TABLES: dict[Domain, _Table] = {
    "condition": _Table("condition_occurrence", "condition_start", "condition_end"),
    "drug": _Table("drug_exposure", "drug_exposure_start", "drug_exposure_end"),
    "procedure": _Table("procedure_occurrence", "procedure"),
    "measurement": _Table("measurement", "measurement"),
    "observation": _Table("observation", "observation"),
    "visit": _Table("visit_occurrence", "visit_start", "visit_end"),
}
_STANDARD = {OMOP, "SNOMED", "RxNorm", "LOINC", "ATC", "CVX"}
_SEXES = {8532: "female", 8507: "male"}
_BOUNDS = {4171756: "<", 4171754: "<=", 4172704: ">", 4171755: ">="}
_OF_VALUES = ("value_as_number", "operator_concept_id", "unit_concept_id", "unit_source_value")


class _Wanted(NamedTuple):
    concepts: set[int]
    source_values: set[str]


def _looked_up(column: pa.ChunkedArray, meanings: Mapping[int, str]) -> pa.ChunkedArray:
    return pa.array(meanings.values(), pa.string()).take(pc.index_in(column, pa.array(meanings, pa.int64())))


class Omop:
    def __init__(
        self, mapping: DataMapping, tables: Store, vocabulary: Store, wanted: Collection[str], findings: Findings
    ) -> None:
        self._mapping, self._store, self._wanted, self._findings = mapping, tables, wanted, findings
        self._vocabulary, self.label, self.has_deaths = (
            Vocabulary(vocabulary, findings),
            tables.label,
            tables.has(DEATH),
        )

    def _cells(self, table: str, rows: pa.Table, name: str) -> RawColumn:
        """Its rows are numbered among those that were selected."""
        raw = RawTable(f"{self.label}, the needed rows of {table}", self._mapping, [], {}, np.arange(0), "point")
        return RawColumn(raw, name, rows[name], np.arange(1, len(rows) + 1))

    def _seconds(self, table: str, rows: pa.Table, name: str) -> FloatArray:
        column = rows[name]
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            if 1e8 < pc.max(pc.abs(column)).as_py() < 3e11:  # as OHDSI's tools write a date in SQLite
                return np.asarray(column.to_numpy(), np.float64)
            rows = pa.table({name: column.cast(pa.int64(), safe=False).cast(pa.string())})
        return read_moments(self._cells(table, rows, name), self._findings, ()).local

    def _time(self, table: str, rows: pa.Table, stem: str) -> tuple[FloatArray, Mask]:
        """And whether it is a date alone. The date is the field that must be right; the time is often filled in."""
        date, time = (self._seconds(table, rows, stem + ending) for ending in ("_date", "_datetime"))
        midnight = np.floor(time / DAY) * DAY
        has_time = (midnight == date) | (np.isnan(date) & ~np.isnan(time))
        return np.where(has_time, time, date), ~has_time | (time == midnight)

    @cached_property
    def people(self) -> People:
        births = ("year_of_birth", "month_of_birth", "day_of_birth")
        more = [name for name in self._store.header("person") or () if fold(name) in self._wanted]
        rows = self._store.select("person", ["person_id", "gender_concept_id", births[0]], [*births[1:], *more]).rows
        ids = rows["person_id"].fill_null(0).to_numpy()
        if (ids[1:] < ids[:-1]).any():
            rows, ids = rows.take(order := np.argsort(ids)), ids[order]
        if rows["person_id"].null_count or (ids[1:] == ids[:-1]).any():
            raise DataError(f"{self.label}: in the table person, a person_id is blank or is there twice.")
        columns = {name: rows[name] for name in ("person_id", *more)} | {
            "sex": _looked_up(rows["gender_concept_id"], _SEXES)
        }
        self._findings.note("people whose gender_concept_id is neither female nor male", columns["sex"].null_count)
        born = np.array([read_numbers(self._cells("person", rows, name), self._findings) for name in births])
        return People({name: one.combine_chunks() for name, one in columns.items()}, np.where(born > 0, born, np.nan))

    @cached_property
    def _by_id(self) -> Indices | None:
        """Each id's place among the people, or -1, if they are numbered closely enough for such a table."""
        ids = self.people.columns["person_id"].to_numpy()
        if not len(ids) or ids[0] < 1 or ids[-1] > 20 * len(ids):
            return None
        places = np.full(ids[-1] + 2, -1, np.int32)
        places[ids] = np.arange(len(ids))
        return places

    def _places(self, ids: pa.ChunkedArray) -> pa.Array:
        if self._by_id is None:
            return pc.index_in(ids, self.people.columns["person_id"])
        places = self._by_id.take(ids.fill_null(0).to_numpy(), mode="clip")
        return pa.array(places, mask=places < 0)

    def _of_people(self, table: str, rows: pa.Table, key: str = "person_id") -> tuple[pa.Table, Indices]:
        who = self._places(rows[key])
        if who.null_count:
            if who.null_count == len(who) > 20:
                raise DataError(f"{self.label}: no {key} of {table} is in the table person. Export the ids alike.")
            self._findings.note(
                f"{table}: needed rows left out, whose person is not in the table person", who.null_count
            )
            rows, who = rows.filter(who.is_valid()), who.drop_null()
        return rows, who.to_numpy()

    def _persons(self, among: Indices | None) -> pa.Array | None:
        return None if among is None else self.people.columns["person_id"].take(among)

    def _by_source_value(self, domain: Domain, sets: Mapping[str, CodeSet], systems: Systems) -> dict[str, set[str]]:
        stated = [system_here(self._mapping, name) for name in self._mapping.source_codes.get(domain, ())]
        values, index, unclear = defaultdict[str, set[str]](set), CodeIndex(sets), list[str]()
        if stated and self._store.has(table := _TABLES[domain].name):
            for text, count in self._store.tally(table, f"{domain}_source_value").items():
                systems[domain, possible := possible_systems(stated, str(text or ""))] += count
                found, is_unclear = index.sets_of_any(possible, str(text))
                unclear += [str(text).strip()] * is_unclear
                for name in found:
                    values[name].add(text)
        if unclear:
            raise DataError(
                f"{self.label}: {listing(unclear, len(unclear))} could be in either system of `source_codes`."
            )
        return values

    def _account_for(self, domain: Domain, sets: Mapping[str, CodeSet], systems: Systems) -> None:
        """For sets with no standard concept, which see a row only by the code that it came with."""
        if domain not in self._mapping.source_codes:
            counts = self._store.tally(_TABLES[domain].name, f"{domain}_source_concept_id")
            known = {one.id: one.system for one in self._vocabulary.concepts({int(id_) for id_ in counts if id_})}
            for id_, count in counts.items():
                systems[domain, frozenset([known[id_]] if id_ in known else [])] += count
        account_for_systems(
            sets, systems, f"{self.label}, by {domain}_source_concept_id or `source_codes`", self._findings
        )

    def _plan(self, sets: Mapping[str, CodeSet]) -> dict[Domain, dict[str, _Wanted]]:
        """A code goes into the table of its concept's domain, which for some diagnoses is not that of conditions."""
        ids, plan = self._vocabulary.ids(sets), dict[Domain, dict[str, _Wanted]]()
        domains = {one.id: one.domain for one in self._vocabulary.concepts(set[int]().union(*ids.values()))}
        for domain, table in _TABLES.items():
            own, systems = {name: one for name, one in sets.items() if one.kind == domain}, Systems()
            values = self._by_source_value(domain, sets, systems)
            strays = [name for name in sets if name in values or any(domains.get(id_) == domain for id_ in ids[name])]
            if not own and not strays:
                continue
            if self._store.has(table.name):
                plan[domain] = {name: _Wanted(ids[name], values.get(name, set())) for name in (*own, *strays)}
                if by_source := {name: one for name, one in own.items() if not (ids[name] and one.systems & _STANDARD)}:
                    self._account_for(domain, by_source, systems)
            elif own:
                needs = listing(list(own), len(own))
                self._findings.problems.append(
                    f"{self.label} has no table {table.name}, for {needs}, or it is empty. Fill it, or say `absent`."
                )
            else:
                self._findings.doubts.append(
                    f"{self.label} has no table {table.name}, where some of {strays[0]} would be."
                )
        return plan

    def _visits_end(self, rows: pa.Table, among: Indices | None) -> FloatArray | float:
        """A diagnosis is coded when its visit ends, though it is often dated to the start."""
        table, key = _TABLES["visit"].name, "visit_occurrence_id"
        if rows[key].null_count == len(rows) or not self._store.has(table):
            return np.nan
        visits = self._store.select(
            table, [key, "visit_end_date"], ["visit_end_datetime"], persons=self._persons(among)
        ).rows
        places = pc.index_in(rows[key], visits[key].combine_chunks(), skip_nulls=True).fill_null(-1).to_numpy()
        ends = np.append(np.nan_to_num(self._time(table, visits, "visit_end")[0], nan=np.inf), UNTOLD)
        return np.where(rows[key].fill_null(0).to_numpy() == 0, np.nan, ends[places])

    def _values(self, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
        value, ids = rows["value_as_number"], rows["unit_concept_id"]
        value = value.cast(pa.string()) if pa.types.is_decimal(value.type) else value
        if (bound := _looked_up(rows["operator_concept_id"], _BOUNDS)).null_count < len(bound):
            value = pc.binary_join_element_wise(bound.fill_null(""), value.cast(pa.string()), "")
        concepts = self._vocabulary.concepts({id_ for id_ in ids.unique().to_pylist() if id_})
        unit = pc.coalesce(_looked_up(ids, {one.id: one.code for one in concepts}), rows["unit_source_value"])
        # A unit that cannot be looked up is no licence to take the study's.
        unnamed = pc.binary_join_element_wise("concept", pc.if_else(pc.equal(ids, 0), None, ids).cast(pa.string()), " ")
        return {"value": value, "unit": pc.coalesce(unit, unnamed)}

    def _scan(
        self, domain: Domain, wanted: Mapping[str, _Wanted], series: Collection[str], among: Indices | None
    ) -> Iterator[tuple[str, Found]]:
        """With no `among`, it is for the index."""
        table, (concept, source, value) = (
            _TABLES[domain],
            (f"{domain}_{end}" for end in ("concept_id", "source_concept_id", "source_value")),
        )
        ids, texts = (set().union(*part) for part in zip(*wanted.values(), strict=True))
        any_of = {
            name: own
            for name, own in {concept: ids, source: ids, value: texts}.items()
            if name in (self._store.header(table.name) or ())
        }
        has_values = bool(wanted.keys() & series)
        more = [f"{table.start}_datetime", source, *[value] * bool(texts), *_OF_VALUES * has_values]
        more += [f"{table.stop}_date", f"{table.stop}_datetime"] * bool(table.stop and among is None)
        more += ["visit_occurrence_id"] * (domain == "condition" and among is not None)
        needed = ["person_id", concept, f"{table.start}_date"]
        rows, unmapped = self._store.select(table.name, needed, more, any_of, self._persons(among), concept)
        self._findings.notes[f"{table.name}: rows with no standard concept, which only a source code can match"] = (
            unmapped
        )
        rows, who = self._of_people(table.name, rows)
        if among is not None:
            is_among = np.zeros(self.people.born.shape[1], bool)
            is_among[among] = True
            rows, who = rows.filter(kept := is_among[who]), who[kept]
        time, is_date = self._time(table.name, rows, table.start)
        recorded = self._visits_end(rows, among) if "visit_occurrence_id" in more else np.nan
        # A code that maps to two concepts makes two rows of one event.
        code = np.where(came_as := rows[source].fill_null(0).to_numpy(), came_as, rows[concept].fill_null(0).to_numpy())
        code ^= (
            pc.index_in(rows[value], pa.array(sorted(texts))).fill_null(0).to_numpy().astype(np.int64) << 32
            if texts
            else 0
        )
        records, extra = Records.at(who, code, time, recorded), dict[str, pa.Array]()
        if among is None:
            extra["stop"] = pa.array(self._time(table.name, rows, table.stop)[0] if table.stop else time + np.nan)
        if has_values:
            extra = {name: one.combine_chunks() for name, one in self._values(rows).items()}
            extra["is_date"] = pa.array(is_date)
        codes = {
            name: rows[name].combine_chunks().dictionary_encode(null_encoding="encode")
            for name in any_of
            if any_of[name]
        }
        for name, own in wanted.items():
            is_in = np.zeros(len(rows), bool)
            for column, coded in codes.items():
                values = pa.array(own.source_values if column == value else own.concepts, coded.dictionary.type)
                is_in |= pc.is_in(coded.dictionary, values).to_numpy(zero_copy_only=False)[coded.indices.to_numpy()]
            places = np.flatnonzero(is_in)
            yield name, Found(records.take(places), {key: one.take(places) for key, one in extra.items()})

    def _dated(self, table: str, rows: pa.Table, stem: str, key: str = "person_id") -> tuple[pa.Table, Records]:
        rows, who = self._of_people(table, rows, key)
        return rows, Records.at(who, np.zeros(len(who), int), self._time(table, rows, stem)[0])

    def index(self, sets: Mapping[str, CodeSet]) -> list[Found]:
        if cohort := self._mapping.cohort:
            needed, any_of = (
                ["subject_id", "cohort_start_date", "cohort_end_date"],
                {"cohort_definition_id": [cohort.id]},
            )
            rows = self._store.select(cohort.table, [*needed, *any_of], ["cohort_start_datetime"], any_of).rows
            rows, records = self._dated(cohort.table, rows, "cohort_start", "subject_id")
            return [Found(records, {"stop": pa.array(self._seconds(cohort.table, rows, "cohort_end_date"))})]
        plan = self._plan(sets)
        return [found for domain, wanted in plan.items() for _, found in self._scan(domain, wanted, (), None)]

    def find(self, sets: Mapping[str, CodeSet], series: Collection[str], among: Indices) -> dict[str, list[Found]]:
        found: dict[str, list[Found]] = {name: [] for name in sets}
        if DEATH in sets and not self.has_deaths:
            raise DataError(f"{self.label} has no table death, or an empty one. Add it, or give deaths under `events`.")
        if DEATH in sets:
            rows = self._store.select(
                DEATH, ["person_id", "death_date"], ["death_datetime"], persons=self._persons(among)
            ).rows
            found[DEATH].append(Found(self._dated(DEATH, rows, DEATH)[1], {}))
        for domain, wanted in self._plan({name: one for name, one in sets.items() if name != DEATH}).items():
            for name, one in self._scan(domain, wanted, series, among):
                found[name].append(one)
        return found

    def periods(self, among: Indices) -> Periods | None:
        if not self._store.has(table := "observation_period"):
            return None
        ends = [f"{table}_start_date", f"{table}_end_date"]
        rows, who = self._of_people(
            table, self._store.select(table, ["person_id", *ends], persons=self._persons(among)).rows
        )
        return Periods(who, *(self._seconds(table, rows, name) for name in ends))
