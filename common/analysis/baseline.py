"""A baseline hazard's bands of time, from pooled counts of the events."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.fitting import Task
from common.analysis.moments import level_counts
from common.analysis.quantiles import edges_from, find_cells, split_like
from common.errors import NoFit
from common.models.baseline import FOREVER, Baseline, horizon_edges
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

    def merged(self, most: int, least: int) -> "_Edges":
        """Into so many bands, each with enough events. A constant hazard misleads where a band has many events and
        spans much of the time so far, so those stay apart. So do a horizon's two sides, if they can."""
        times, events, is_horizon = self
        while len(times) > 2 and ((thin := np.diff(events) < least).any() or len(times) > most + 1):
            spans = (times[2:] - times[:-2]) / (times[2:] + times[1:-1] + 1e-30)
            costs = np.where(is_horizon[1:-1], 1e30, np.square(events[2:] - events[:-2]) * spans)
            gone = 1 + np.argmin(np.where(thin[1:] | thin[:-1], costs, np.inf) if thin.any() else costs)
            times, events, is_horizon = (np.delete(one, gone) for one in (times, events, is_horizon))
        return _Edges(times, events, is_horizon)


def _finest_edges(federation: Federation, series: OutcomeValues, tick: float) -> Iterator[_Edges]:
    every = find_cells(federation, series, len(series.groups), 2 * _MOST_BANDS)
    horizons = horizon_edges(federation.study.outcome.horizons, tick)
    inner = [
        np.union1d(edges_from(cells, 2 * _MOST_BANDS, federation.settings.min_cell, tick), horizons) for cells in every
    ]
    cuts = [np.nextafter(times.astype(np.float32), np.float32(np.inf)) for times in inner]  # A band holds its end.
    below = split_like(federation.total(CountBelow(series=series, cuts=cuts)).below, cuts)
    for cells, own, events in zip(every, inner, below, strict=True):
        times = np.array([0, *own, 2 * max(cells.highest() if len(cells.patients) else 0, own[-1])])
        yield _Edges(times, np.array([0, *events, cells.patients.sum()], float), np.isin(times, horizons))


def _bands(task: Task, by: int | None) -> Baseline:
    federation, strata, causes = task.federation, _strata(task, by), task.study.kind.modelled
    tick, fewest = float(not federation.total(TimeCensus(parts=("train",))).fractions), task.settings.min_cell
    series = OutcomeValues(parts=("train",), strata=by, groups=[(how, one) for one in strata for how in causes])
    every, edges, levels = _finest_edges(federation, series, tick), [], []
    for stratum in strata:
        found = [next(every).merged(max(_MOST_BANDS // len(strata), 10), max(fewest, _FEWEST_EVENTS)) for _ in causes]
        if by is not None and min(one.events[-1] for one in found) < fewest:
            name = task.study.features[by].in_words(stratum)
            raise NoFit(
                f"The stratum {name} has fewer than {fewest} events (min_cell) of some cause. Merge it with another."
            )
        count = min(len(one.times) for one in found) - 1
        edges.append(np.array([[-tick / 2, *one.merged(count, 0).times[1:-1], FOREVER] for one in found]))
        levels += [stratum] * count
    starts, ends = np.hstack([own[:, :-1] for own in edges]), np.hstack([own[:, 1:] for own in edges])
    # Any rate of about the right size serves, so that the sums are neither huge nor tiny.
    rough = -np.rint(np.log2(np.maximum(starts.max(), tick or 1e-6))) * np.log(2)
    return Baseline(
        starts=starts, ends=ends, log_rates=np.full(starts.shape, rough), strata=levels, feature=by, tick=tick
    )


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
