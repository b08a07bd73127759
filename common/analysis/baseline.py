"""A baseline hazard's bands of time, from pooled counts of the events."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.fitting import Task
from common.analysis.moments import level_counts
from common.analysis.quantiles import find_cells, split_like
from common.analysis.time_bands import Clock, entry_cells
from common.errors import NoFit
from common.models.baseline import Baseline, horizon_edges
from common.models.predictors import Model
from common.protocol.questions.preparation import CountBelow, OutcomeValues
from common.protocol.questions.survival import BandTotals, TimeCensus
from common.values import Array

_MOST_BANDS, _MOST_STRATA, _FEWEST_EVENTS = 40, 20, 5


def _strata(task: Task, by: int | None) -> list[int]:
    """The commonest first."""
    if by is None:
        return [0]
    feature = task.study.features[by]
    counts = level_counts(feature, task.study.first_columns[by], task.prepared.spread)
    if counts.sum() < task.prepared.patients:
        raise NoFit(
            f"Some training patients lack {feature.name}, which gives the strata. Leave them out under `exclude`."
        )
    if np.count_nonzero(counts) > _MOST_STRATA:
        raise NoFit(f"{feature.name} gives more than the limit of {_MOST_STRATA} strata. Merge its levels.")
    return [level for level in np.argsort(-counts, kind="stable").tolist() if counts[level]]


class _Edges(NamedTuple):
    """Of one cause in one stratum."""

    times: Array
    """From the start of follow-up to past the last event."""
    events: Array
    """Before each."""
    is_horizon: Array

    def merged(self, most: int, least: int) -> _Edges:
        """Into so many bands, each with enough events. A constant hazard misleads where a band has many events and
        spans much of the time so far, so those stay apart. So do a horizon's two sides, if they can."""
        times, events, is_horizon = self
        while len(times) > 2 and ((thin := np.diff(events) < least).any() or len(times) > most + 1):
            spans = (times[2:] - times[:-2]) / (times[2:] + times[1:-1] - 2 * times[0])
            costs = np.where(is_horizon[1:-1], 1e30, np.square(events[2:] - events[:-2]) * spans)
            gone = 1 + np.argmin(np.where(thin[1:] | thin[:-1], costs, np.inf) if thin.any() else costs)
            times, events, is_horizon = (np.delete(one, gone) for one in (times, events, is_horizon))
        return _Edges(times, events, is_horizon)


def _finest_edges(
    federation: Federation, series: OutcomeValues, clock: Clock, starts: Array
) -> Iterator[tuple[_Edges, Array]]:
    """Each with the spans of time in which there are events."""
    every = find_cells(federation, series, len(series.groups), 2 * _MOST_BANDS)
    horizons, fewest = horizon_edges(federation.study.outcome.horizons, clock.tick), federation.settings.min_cell
    inner = [
        np.union1d(clock.edges(cells, 2 * _MOST_BANDS, fewest), [*horizons, start])
        for cells, start in zip(every, starts, strict=True)
    ]
    cuts = [np.nextafter(times.astype(np.float32), np.float32(np.inf)) for times in inner]  # A band holds its end.
    below = split_like(federation.total(CountBelow(series=series, cuts=cuts)).below, cuts)
    for cells, own, events, start in zip(every, inner, below, starts, strict=True):
        spans, later = clock.spans(cells), own >= start
        times = np.append(own[later], max([*spans[1], own[-1]]) + clock.tick)
        yield _Edges(times, np.array([*events[later], cells.patients.sum()], float), np.isin(times, horizons)), spans


def _about_the_events(times: Array, spans: Array) -> Array:
    """[2, bands]: each from its first event to its last. As in Breslow's, there is no hazard between them."""
    first, last = np.searchsorted(spans[1], times[:-1], "right"), np.searchsorted(spans[0], times[1:]) - 1
    return np.array([np.maximum(spans[0, first], times[:-1]), np.minimum(spans[1, last], times[1:])])


def _bands(task: Task, by: int | None) -> Baseline:
    federation, strata, causes = task.federation, _strata(task, by), task.study.kind.modelled
    clock, fewest = Clock.of(federation, federation.total(TimeCensus(parts=("train",)))), task.settings.min_cell
    series = OutcomeValues(parts=("train",), strata=by, groups=[(how, one) for one in strata for how in causes])
    begun = [clock.start(entries, fewest) for entries in entry_cells(federation, ("train",), by, strata)]
    every, bands, levels = _finest_edges(federation, series, clock, np.repeat(begun, len(causes))), [], []
    for stratum in strata:
        finest, spans = zip(*(next(every) for _ in causes), strict=True)
        found = [one.merged(max(_MOST_BANDS // len(strata), 10), max(fewest, _FEWEST_EVENTS)) for one in finest]
        if min(one.events[-1] - one.events[0] for one in found) < (1 if by is None else fewest):
            name = (
                ""
                if by is None
                else f" in the stratum {task.study.features[by].in_words(stratum)}. Merge it with another"
            )
            raise NoFit(f"Some cause has fewer than {fewest} events (min_cell){name}.")
        count = min(len(one.times) for one in found) - 1
        bands.append(
            [_about_the_events(one.merged(count, 0).times, own) for one, own in zip(found, spans, strict=True)]
        )
        levels += [stratum] * count
    starts, ends = np.concatenate(bands, axis=-1).swapaxes(0, 1)
    # Any rate of about the right size serves, so that the sums are neither huge nor tiny.
    rough = np.ldexp(1.0, -np.frexp((ends - starts) * starts.shape[1])[1])
    return Baseline(starts=starts, ends=ends, log_rates=np.log(rough), strata=levels, feature=by, tick=clock.tick)


def refitted(federation: Federation, baseline: Baseline, model: Model | None) -> tuple[Baseline, Array]:
    """With the rates that suit this model's hazard ratios, or none (Breslow); and each band's events."""
    sums = federation.total(BandTotals(baseline=baseline, model=model))
    if not (sums.events.all() and sums.expected.all()):
        raise NoFit("Some band of time has no event, or nobody at risk in it. Check the study's `time` and `entry`.")
    return baseline.at(baseline.log_rates + np.log(sums.events / sums.expected)), sums.events


def null_baseline(task: Task, by: int | None = None) -> tuple[Baseline, Array]:
    """Of a model with no terms, in the strata of a feature. A fold has the main fit's bands."""
    bands = task.precedent.model.baseline if task.precedent else None
    return refitted(task.federation, bands or _bands(task, by), None)


def short_follow_up(task: Task, by: int | None) -> Iterator[str]:
    """Warnings of the strata in which too few are followed to the last horizon."""
    if by is None or task.precedent:
        return
    strata, horizon, feature = _strata(task, by), max(task.study.outcome.horizons), task.study.features[by]
    series = OutcomeValues(parts=("train",), strata=by, groups=[(None, one) for one in strata])
    left = task.federation.total(CountBelow(series=series, cuts=[np.array([horizon])] * len(strata))).below
    counts = level_counts(feature, task.study.first_columns[by], task.prepared.spread)[strata]
    for stratum in np.compress(counts - left < task.settings.min_cell, strata):
        yield (
            f"In the stratum {feature.in_words(stratum)}, fewer than {task.settings.min_cell} training patients were "
            f"followed to the horizon {horizon:g}. Its risks there are those at its last event, and may be too low."
        )
