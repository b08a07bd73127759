"""A study's coded variables at one hospital, from its warehouse and its tables of events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from client.data.dates import DAY, day_named
from client.data.events.history import History, Observation
from client.data.events.matching import sets_here
from client.data.events.tables import read_event_tables
from client.data.events.windows import Windows
from client.data.export import Export
from client.data.mapping import Observed
from client.data.table import listing
from common.errors import DataError
from common.study import Study
from common.study.variables import Variable
from common.values import FloatArray

_FEWEST_TO_JUDGE = 20


def _day(export: Export, end: str | None, otherwise: float) -> FloatArray:
    if end is None:
        return np.full(export.count, otherwise)
    if export.admitted is None:
        raise DataError("`observed` has dates, so `admitted` must name the column with the time of admission.")
    day: Any = day_named(end)
    day = export.moments([end], "observed").local // DAY if day is None else day
    if otherwise > 0:
        export.findings.note("observed: no end, and so taken as still observed", np.isnan(day).sum())
        day = np.where(np.isnan(day), otherwise, day)
    return np.asarray(day - export.admitted.local // DAY)


def _observation(export: Export, own: Observation | None) -> Observation:
    if isinstance(stated := export.mapping.observed, Observed):
        return Observation(_day(export, stated.start, -np.inf), _day(export, stated.end, np.inf))
    if own is None:
        raise DataError(
            "No event means no only while a patient's events would be in these records. Say when that is: "
            "`observed: {start: COLUMN or DATE, end: COLUMN or DATE}`, or `observed: always`."
            + " `observed: encounters` is from a patient's first to their last."
            * bool(export.mapping.fhir)
        )
    return own


def event_columns(
    study: Study,
    variables: Mapping[str, Variable],
    export: Export,
    base: Path,
    history: History,
    observed: Observation | None,
) -> dict[str, FloatArray]:
    """`history` and `observed` are what a warehouse has given."""
    mapping, findings = export.mapping, export.findings
    sets = sets_here(study, mapping, (str(one.event_set) for one in variables.values()))
    if mapping.events:
        from client.data.warehouses.vocabulary import with_descendants

        read_event_tables(export, with_descendants(sets, mapping, base, findings), history)
    observed = _observation(export, observed)
    findings.raise_problems()
    ahead = [name for name, one in variables.items() if one.days and one.days[0] >= 0]
    is_timed = mapping.warehouses or any(one.time for one in mapping.events)
    for name in ahead:
        days = np.concatenate([part.first_day for part in history[str(variables[name].event_set)]])
        if not is_timed or (len(days) and np.isinf(days).all()):
            raise DataError(f"{name} looks past the index, and none of its events has a date. Name their `time`.")
    if empty := [name for name in sets if not any(len(part.stays) for part in history[name])]:
        findings.doubts.append(f"No patient here ever has {listing(empty, len(empty))}. If some should, add `codes`.")
    columns = Windows(study, history, observed, findings).columns(variables)
    unseen = [
        name for name, one in variables.items() if not one.time_to and np.isnan(columns[name][columns[name] != 1]).all()
    ]
    if unseen and export.count >= _FEWEST_TO_JUDGE and not findings.problems:
        findings.doubts.append(
            f"Nobody is known to be free of {listing(unseen, len(unseen))}. Check `observed`, and the dates."
        )
    return columns
