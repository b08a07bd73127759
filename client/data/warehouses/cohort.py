"""From a warehouse to what a plain export has: a row for each stay, and its measurements and events."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.columns import Spelling
from client.data.dates import DAY, day_named
from client.data.events.history import History, Observation, Records
from client.data.events.matching import sets_here
from client.data.findings import Findings
from client.data.links import Link, paired
from client.data.mapping import DataMapping, Measurements, Observed
from client.data.series import OUTSIDE_THE_WINDOWS
from client.data.table import Indices, RawTable, fold
from client.data.times import Instants, straddling, yyyymmdd
from client.data.warehouses.warehouse import Found, Periods, Warehouse
from common.errors import DataError
from common.study import Study
from common.study.code_sets import DEATH, CodeSet
from common.study.variables import Variable
from common.values import Array, FloatArray

_LATER = ("length_of_stay", "died_in_stay", "days_observed_after")
_UNITS = {"age": "years"} | dict.fromkeys(("length_of_stay", "days_observed_before", "days_observed_after"), "days")
_MEASUREMENTS = Measurements(
    file="measurements", time=("hours",), times="hours", name="name", value="value", unit="unit"
)


@dataclass(frozen=True)
class Extract:
    mapping: DataMapping
    """As if the site file had named the table."""
    table: RawTable
    measurements: list[Link]
    history: History
    observed: Observation | None


def _cells(values: Array | pa.Array) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values])


def _unbroken(periods: Periods) -> Periods:
    """One that begins by the day after another ends goes on from it."""
    if np.bincount(periods.who).max(initial=0) < 2:
        return periods
    rows = np.flatnonzero(periods.start <= periods.end)
    rows = rows[np.lexsort((periods.start[rows], periods.who[rows]))]
    who, start, end = periods.who[rows], periods.start[rows], periods.end[rows]
    apart = who * (np.ptp(np.append(start, end) // DAY) + 2) if len(who) else who  # No two people's days then meet.
    reach = np.maximum.accumulate(end // DAY + apart)
    firsts = np.flatnonzero(np.append(True, (start // DAY + apart)[1:] > reach[:-1] + 1)[: len(who)])
    return Periods(who[firsts], start[firsts], np.maximum.reduceat(end, firsts))


class _Stays:
    def __init__(self, warehouse: Warehouse, found: list[Found], *, only_first: bool, findings: Findings) -> None:
        records = Records.joined(one.records for one in found)
        stop = np.concatenate([one.more["stop"].to_numpy(zero_copy_only=False) for one in found])
        rows = np.flatnonzero(records.start == records.end)
        findings.note(f"{warehouse.label}: index events left out, whose day is not known", len(stop) - len(rows))
        if only_first:
            np.minimum.at(
                first := np.full(warehouse.people.born.shape[1], np.inf), records.who[rows], records.start[rows]
            )
            rows = rows[records.start[rows] == first[records.who[rows]]]
        rows = rows[np.argsort(records.who[rows], kind="stable")]
        if (np.diff(records.who[rows]) == 0).any():  # Of two visits that begin together, the longer holds.
            rows = rows[np.lexsort((-stop[rows], records.start[rows], records.who[rows]))]
        is_new = np.diff(records.who[rows], prepend=-1) != 0
        rows = rows[is_new | (np.diff(records.start[rows], prepend=0) != 0)]
        if not len(rows):
            raise DataError(
                f"{warehouse.label}: nobody has the study's index event. Add this hospital's `codes` for it."
            )
        self._warehouse, self.who, self._stop, start = warehouse, records.who[rows], stop[rows], records.start[rows]
        self.index = Instants(start, records.offset[rows], np.zeros(len(rows)), dates_alone=False)
        self.day, self.people = np.floor(start / DAY), self.who[np.diff(self.who, prepend=-1) != 0]

    def pairs(self, who: Indices) -> tuple[Indices, Indices]:
        return paired(who, self.who, self._warehouse.people.born.shape[1])

    def history(self, found: Mapping[str, list[Found]]) -> History:
        history: History = {name: [] for name in found}
        for name, parts in found.items():
            for records, _ in parts:
                rows, stays = self.pairs(records.who)
                history[name].append(records.take(rows).seen_from(self.index, stays))
        return history

    @cached_property
    def observed(self) -> Observation | None:
        """The period that holds the index."""
        if (periods := self._warehouse.periods(self.people)) is None:
            return None
        periods = _unbroken(periods)
        rows, stays = self.pairs(periods.who)
        first, last = (np.floor(time[rows] / DAY) - self.day[stays] for time in (periods.start, periods.end))
        holds, observed = (first <= 0) & (last >= 0), Observation(*np.full((2, len(self.who)), np.nan))
        np.fmin.at(observed.first_day, stays[holds], first[holds])
        np.fmax.at(observed.last_day, stays[holds], last[holds])
        return observed

    def _age(self, findings: Findings) -> FloatArray:
        """Completed years. With only a year of birth, the difference of the years, as is usual in OMOP."""
        year, month, day = self._warehouse.people.born[:, self.who]
        findings.note("age: from the year of birth alone", (np.isnan(month) & ~np.isnan(year)).sum())
        born = year * 10_000 + (np.nan_to_num(month, nan=1) - 1) * 100 + np.nan_to_num(day, nan=1) - 1
        return np.asarray(np.floor((yyyymmdd(self.index.local) + 1970 * 10_000 - born) / 10_000))

    def _died_in_stay(self, history: History) -> FloatArray:
        died, stop = np.zeros(len(self.who)), self._stop // DAY - self.day
        for deaths in history[DEATH]:
            died[deaths.stays[deaths.first_day <= stop[deaths.stays]]] = np.nan
            died[deaths.stays[deaths.last_day <= stop[deaths.stays]]] = 1
        return np.where(np.isnan(stop), np.nan, died)

    def columns(
        self, history: History, stated: object, findings: Findings
    ) -> dict[str, Callable[[], Array | pa.Array]]:
        people = self._warehouse.people.columns

        def of_people(name: str) -> Callable[[], pa.Array]:
            return lambda: people[name].take(self.who)

        columns: dict[str, Callable[[], Array | pa.Array]] = {name: of_people(name) for name in people}
        columns |= {
            "index_time": lambda: (self.index.local * 1e6).round().astype("datetime64[us]"),
            "year": lambda: yyyymmdd(self.index.local) // 10_000 + 1970,
            "age": lambda: self._age(findings),
            "male": lambda: pc.equal(people["sex"], "male").take(self.who).cast(pa.int8()),
            "female": lambda: pc.equal(people["sex"], "female").take(self.who).cast(pa.int8()),
            "length_of_stay": lambda: self._stop // DAY - self.day,
            "days_observed_before": lambda: self._days_observed(stated, after=False),
            "days_observed_after": lambda: self._days_observed(stated, after=True),
        }
        return columns | ({"died_in_stay": lambda: self._died_in_stay(history)} if DEATH in history else {})

    def _days_observed(self, stated: object, *, after: bool) -> FloatArray:
        if isinstance(stated, Observed):
            if (day := day_named(stated.end if after else stated.start)) is None:
                raise DataError(
                    "The study reads how long patients are observed, so give `observed` that end as a date."
                )
            days = day - self.day
        elif self.observed:
            days = self.observed[after]
        else:
            raise DataError(f"{self._warehouse.label} has no periods of observation, which the study reads.")
        return np.asarray(np.nan_to_num(days if after else -days).clip(0))

    def measured(self, name: str, found: Found, study: Study, findings: Findings) -> Link:
        """As a long table."""
        assert study.time_series
        rows, stays = self.pairs(found.records.who)
        has_value = found.more["value"].is_valid().to_numpy(zero_copy_only=False)[rows]
        findings.note(f"{name}: measurements left out, which have no number", (~has_value).sum())
        rows, stays = rows[has_value], stays[has_value]
        records, is_date = found.records.take(rows), found.more["is_date"].to_numpy(zero_copy_only=False)[rows]
        hours = np.where(records.start == records.end, records.hours_from(self.index, stays, records.start), np.nan)
        straddles = straddling(is_date, hours, study.predicted_at, findings)
        hours = np.where(is_date & (hours > -24) & (hours < 0), 0, hours)
        # Most of a lifetime's values are in no window. One stays, to show that the hospital measures this.
        starts, ends = zip(*study.time_series.windows.values(), strict=True)
        is_far = ((hours < min(starts)) | (hours > max(ends))) & (np.arange(len(hours)) > 0)
        findings.note(OUTSIDE_THE_WINDOWS, is_far.sum())
        count = len(kept := np.flatnonzero(~straddles & ~is_far))
        columns = {"hours": hours[kept], "name": pa.repeat(name, count)}
        columns |= {key: found.more[key].take(rows[kept]) for key in ("value", "unit")}
        cells, label = dict(enumerate(map(_cells, columns.values()))), f"{self._warehouse.label}, values of {name}"
        table = RawTable(label, _MEASUREMENTS, list(columns), cells, rows[kept] + 1, "point")
        return Link(table, np.arange(count), stays[kept], len(self.who))


@contextmanager
def _opened(
    mapping: DataMapping, base: Path, names: Collection[str], sets: Mapping[str, CodeSet], findings: Findings
) -> Iterator[Warehouse]:
    if mapping.fhir:
        from client.data.warehouses.fhir import Fhir

        yield Fhir(mapping, base, sets, findings)
    else:
        from client.data.warehouses.omop import Omop
        from client.data.warehouses.stores import opened_stores

        with opened_stores(mapping, base) as (tables, vocabulary):
            yield Omop(mapping, tables, vocabulary, names, findings)


def read_cohort(
    study: Study,
    mapping: DataMapping,
    base: Path,
    spellings: Sequence[Spelling],
    coded: Mapping[str, Variable],
    names: Collection[str],
    findings: Findings,
) -> Extract:
    """`names` are the columns that are wanted."""
    if not (study.index or mapping.cohort):
        raise DataError("The study has no `index`, to say who its patients are. In OMOP, a `cohort` can say so too.")
    predictors, later = study.with_sources(study.variables), set(map(fold, _LATER))
    if leaks := [one.name for one in spellings if one.name in predictors and later & set(map(fold, one.names))]:
        raise DataError(f"{leaks[0]} is a predictor, and its column is known only after the prediction.")
    series = {
        one.names[0]: one.variable.codes or one.name
        for one in spellings
        if one.variable.type == "series" and not one.column.absent and not (mapping.measurements and one.column.name)
    }
    index = sets_here(study, mapping, [study.index.code_set] if study.index and not mapping.cohort else [])
    events = sets_here(study, mapping, (str(one.event_set) for one in coded.values()))
    measured, deaths = sets_here(study, mapping, series.values()), sets_here(study, mapping, [DEATH])
    own = {"id": mapping.id or "person_id", "admitted": ("index_time",)}
    wanted = {*map(fold, names), fold(str(own["id"])), fold("index_time")}

    with _opened(mapping, base, wanted, index | events | measured | deaths, findings) as warehouse:
        only_first = bool(study.index and study.index.first)
        found = warehouse.index(index)
        findings.raise_problems()
        stays = _Stays(warehouse, found, only_first=only_first, findings=findings)
        events |= deaths if warehouse.has_deaths else {}
        given = {name: one for name, one in events.items() if name not in {table.all_are for table in mapping.events}}
        occurred = warehouse.find(given | measured, measured, stays.people)
        findings.raise_problems()
        history = stays.history({name: occurred[name] for name in given})
        columns = stays.columns(history, mapping.observed, findings)
        cells = {at: _cells(make()) for at, (name, make) in enumerate(columns.items()) if fold(name) in wanted}
        is_needed = coded and not isinstance(mapping.observed, Observed)
        # A FHIR export cannot say how long after a last encounter an event would still be recorded.
        looks_ahead = any(one.days and one.days[1] > 0 for name, one in coded.items() if name not in predictors)
        observed = stays.observed if is_needed and (mapping.omop or mapping.observed or not looks_ahead) else None

    mapping, header = mapping.model_copy(update=own), list(columns)
    units = {header.index(name): unit for name, unit in _UNITS.items()}
    table = RawTable(
        warehouse.label, mapping, header, cells, np.arange(len(stays.who)) + 1, "point", frozenset(names), units
    )
    links = [stays.measured(name, one, study, findings) for name, key in series.items() for one in occurred[key]]
    return Extract(mapping, table, links, history, observed)
