"""Any, how many, and the time to the first: of a set's events in a window about the index."""

import math
from collections.abc import Mapping

import numpy as np

from client.data.events.history import History, Observation, Occurrences
from client.data.findings import Findings
from client.data.table import Indices, Mask
from client.data.units import conversion, convert
from common.errors import DataError
from common.study import Study
from common.study.code_sets import DEATH
from common.study.variables import Variable
from common.values import FloatArray


def _earliest(stays: Indices, days: FloatArray, count: int) -> FloatArray:
    first = np.full(count, np.inf)
    np.minimum.at(first, stays, days)
    return first


class Windows:
    def __init__(self, study: Study, history: History, observed: Observation, findings: Findings) -> None:
        self._study, self._observed, self._findings, self._count = study, observed, findings, len(observed.first_day)
        self._events = {name: Occurrences.joined(parts) for name, parts in history.items() if parts}
        self._died = np.full(self._count, np.inf)
        if (deaths := self._events.get(DEATH)) is not None:
            self._died = _earliest(deaths.stays, deaths.last_day, self._count)
        self._predictors = study.with_sources(study.variables)

    def columns(self, variables: Mapping[str, Variable]) -> dict[str, FloatArray]:
        columns = {name: np.full(self._count, np.nan) for name in variables}
        for name, variable in variables.items():
            with self._findings.gathering():
                columns[name] = self._column(name, variable)
        return columns

    def _having(self, stays: Indices) -> Mask:
        having = np.zeros(self._count, bool)
        having[stays] = True
        return having

    def _within(self, name: str, variable: Variable) -> tuple[Occurrences, Mask]:
        """The events that are surely in the window, and the stays with one that may be."""
        events, at = self._events[str(variable.event_set)], self._study.predicted_at
        low, high = variable.days or (-np.inf, math.ceil(at / 24))
        events = events.take(np.flatnonzero((events.first_day <= high) & (events.last_day >= low)))
        is_sure = (events.first_day >= low) & (events.last_day <= high)
        is_late = np.zeros(len(is_sure), bool)
        if name in self._predictors or not variable.days:
            is_late = events.known_h >= at
            is_sure &= ~is_late & (~np.isnan(events.known_h) | (events.last_day < 0))
            self._findings.note(f"{name}: events left out, as not known before the prediction", is_late.sum())
        return events if is_sure.all() else events.take(is_sure), self._having(events.stays[~is_sure & ~is_late])

    def _how_many(self, name: str, events: Occurrences) -> FloatArray:
        keys = np.sort(events.identity ^ (events.stays.astype(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)))
        counts = np.bincount(events.stays, minlength=self._count).astype(np.float64)
        if (keys[1:] == keys[:-1]).any():
            order = np.lexsort((events.identity, events.stays))
            stays, identity = events.stays[order], events.identity[order]
            repeats = stays[1:][(stays[1:] == stays[:-1]) & (identity[1:] == identity[:-1])]
            self._findings.note(f"{name}: events with the code and time of another, counted once", len(repeats))
            counts -= np.bincount(repeats, minlength=self._count)
        return counts

    def _in_its_unit(self, name: str, variable: Variable, days: FloatArray) -> FloatArray:
        outcome = self._study.outcome
        unit = variable.unit or (outcome.unit if name in outcome.followed else "") or "days"
        if (scale := conversion("days", unit)) is None:
            raise DataError(f"{name} is a time, and the study wants it in {unit}.")
        return convert(days, *scale)

    def _followed(self, name: str, variable: Variable, events: Occurrences, is_open: Mask) -> FloatArray:
        """For survival. Follow-up ends with observation, so a later event must not count: others like it go unseen."""
        assert variable.days
        (low, high), observed = variable.days, self._observed
        end = np.where(observed.first_day <= low, np.minimum(observed.last_day, self._died), 0).clip(0, high)
        first = _earliest(events.stays, (events.first_day + events.last_day) // 2, self._count)
        if variable.time_to:
            return self._in_its_unit(name, variable, np.where(is_open, np.nan, np.minimum(first, end)))
        self._findings.note(f"{name}: censored at once, as not under observation after the index", (end == 0).sum())
        self._findings.note(
            f"{name}: first events after observation or life ended, censored", (first[first > end] < np.inf).sum()
        )
        return np.where(is_open, np.nan, first <= end)

    def _column(self, name: str, variable: Variable) -> FloatArray:
        events, is_open = self._within(name, variable)
        outcome, observed = self._study.outcome, self._observed
        if outcome.time and name in outcome.followed and name != outcome.entry:
            return self._followed(name, variable, events, is_open)
        low, high = variable.days or (0, 0)
        # Whether someone is observed after the prediction is not known at it.
        low, high = (min(low, 0), min(high, 0)) if name in self._predictors else (low, high)
        from_the_start = observed.first_day <= low
        is_watched = from_the_start & ((observed.last_day >= high) | (self._died <= observed.last_day))
        having = self._having(events.stays)
        if variable.any:
            values, is_watched, is_open = having.astype(np.float64), is_watched | having, is_open & ~having
        elif variable.count:
            values = self._how_many(name, events)
        else:
            is_rough = events.first_day != events.last_day
            first = _earliest(events.stays, events.first_day, self._count)
            is_open |= self._having(events.stays[is_rough & (events.first_day == first[events.stays])])
            values, is_watched = self._in_its_unit(name, variable, np.where(having, first, np.nan)), from_the_start
        self._findings.note(f"{name}: missing, as not under observation throughout its window", (~is_watched).sum())
        self._findings.note(
            f"{name}: missing, as an event's date is too rough or lacking", (is_open & is_watched).sum()
        )
        return np.where(is_watched & ~is_open, values, np.nan)
