"""Patients as they count at a horizon: those whose fate is known by then stand in for those who were censored."""

import numpy as np

from client.cohort import Cohort
from common.analysis.life_table import censoring_weights
from common.models.baseline import Baseline, at_risk_between
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.preparation import Slice
from common.protocol.questions.survival import WEIGHING, TimeGrid, Weighing
from common.values import Array


def band_of(grid: TimeGrid, times: Array) -> Array:
    return np.asarray(np.searchsorted(grid.edges[1:-1], times))


def share_of_band(grid: TimeGrid, times: Array) -> tuple[Array, Array]:
    """The band, and how far through it each time is."""
    bands = band_of(grid, times)
    return bands, ((times - grid.edges[bands]) / np.diff(grid.edges)[bands]).clip(0, 1)


def _is_past(ending: Array, exit_: Array, edge: float) -> Array:
    """Whether the patient is known to be free of any event up to it."""
    return np.asarray(np.where(ending == 0, exit_ >= edge, exit_ > edge))


def time_at_risk(grid: TimeGrid, entry: Array, exit_: Array, weights: Array) -> Array:
    """For each band, in whole bands."""

    def before(times: Array) -> Array:
        (bands, shares), count = share_of_band(grid, times), len(grid.edges) - 1
        ended = np.bincount(bands, weights, count).cumsum()
        return np.asarray(ended[-1] - ended + np.bincount(bands, weights * shares, count))

    return np.asarray(before(exit_) - before(np.minimum(entry, exit_)))


def followed(cohort: Cohort, grid: TimeGrid, rows: Array) -> tuple[Array, Array, Array]:
    """Each patient's entry, exit and ending. Whoever leaves before the grid begins is never at risk."""
    ending = cohort.patients.outcome[rows]
    entry, exit_ = at_risk_between(cohort.response[rows], ending, grid.tick)
    return entry, exit_, ending * (exit_ >= grid.edges[0])


def life_table(cohort: Cohort, grid: TimeGrid, rows: Array) -> Array:
    """As an actuary counts them, those who have an event are at risk to the end of its band."""
    (entry, exit_, ending), count = followed(cohort, grid, rows), len(grid.edges) - 1
    events = [np.bincount(band_of(grid, exit_[ending == cause]), minlength=count) for cause in (1, 2)]
    leaving = np.sort(np.where(ending == 0, exit_, np.nextafter(exit_, -np.inf)))
    left = np.searchsorted(np.sort(entry), grid.edges[1:]) - np.searchsorted(leaving, grid.edges[1:])
    until = np.where(ending == 0, exit_, grid.edges[band_of(grid, exit_) + 1])
    return np.column_stack([*events, time_at_risk(grid, entry, until, np.ones(len(rows))), left.clip(0)])


def at_horizon(cohort: Cohort, which: Slice, rows: Array) -> tuple[Array, Array]:
    """For these rows of the slice: whether each had the event by then, and how many patients it stands for."""
    weighing = cohort.shared(WEIGHING, Weighing)
    grid, horizon = weighing.grid, which.horizon or 0
    if which.by_own_follow_up:
        events, survivors = censoring_weights(grid, life_table(cohort, grid, rows), len(rows))
    elif found := [one for one in weighing.weights if (one.part, one.subgroup) == (which.part, which.subgroup)]:
        events, survivors = found[0].events, found[0].survivors
    else:
        raise Refusal(Reason.OUT_OF_SCOPE)
    (entry, exit_, ending), edge = followed(cohort, grid, rows), grid.edges[grid.horizons[horizon]]
    has_ended, survivor = (ending > 0) & (exit_ <= edge), survivors[horizon]
    weights = np.where(
        has_ended, events[band_of(grid, exit_)], survivor * (_is_past(ending, exit_, edge) & (entry < edge))
    )
    return (has_ended & (ending == 1)).astype(np.int16), weights * (survivor > 0)


def whole_patients(outcome: Array, weights: Array, scores: Array) -> Array:
    """Places, each as often as its weight says. Along the scores, what rounding takes from one goes to the next."""
    order = np.lexsort((scores, outcome))
    return np.repeat(order, np.diff(np.floor(np.cumsum(weights[order]) + 0.5), prepend=0).astype(int))


def exposures(cohort: Cohort, baseline: Baseline, rows: Array) -> tuple[Array, Array]:
    patients = cohort.patients
    return baseline.exposures(cohort.response[rows], patients.outcome[rows], baseline.levels(patients.values, rows))
