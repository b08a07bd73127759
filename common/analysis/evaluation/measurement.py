"""Gathering the sums that describe predictors on slices of the patients, all slices in the same few exchanges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.calibration import Estimate, calibrate
from common.analysis.evaluation.following import (
    FollowedByScore,
    Following,
    LifeTable,
    concordance,
    followed_at_each,
    hazard_slopes,
    ranking,
)
from common.analysis.federation import Federation
from common.analysis.intervals import Interval, around, two_sided_p
from common.analysis.quantiles import find_cells, split_like
from common.models.numbers import Scaling
from common.privacy.small_counts import is_small
from common.protocol.questions.evaluation import Errors, PlacementDifferences, Placements, Tally, TallySums
from common.protocol.questions.preparation import CountBelow, ScoreValues, Slice
from common.study.outcome_kinds import OutcomeKind
from common.values import Array, Value

_BANDS = 1000

Grids = dict[Slice, list[Array]]
"""The cuts of each series of each slice."""


class Difference(Value):
    """The main model's AUC less the other's, with DeLong's paired test; or for a number, its RMSE."""

    auc: float | None = None
    rmse: float | None = None
    interval: Interval
    p: float


class NumberErrors(NamedTuple):
    patients: int
    scaling: Scaling
    cuts: Array
    bands: Array
    """[bands of the prediction, (patients, predictions, outcomes, their squares)], summed on that scale"""


@dataclass(frozen=True)
class Measured:
    """Exact, and so not yet fit to publish."""

    kind: OutcomeKind
    series: list[Bands]
    """For each modelled class."""
    threshold: float | None = None
    confusion: Array | None = None
    squared_error: float | None = None
    intercept: Estimate | None = None
    slope: Estimate | None = None
    is_probability: bool = True
    followed: LifeTable | None = None
    """For a time to an event. The counts above are then estimates for the horizon, which allow for censoring."""
    others: Mapping[str, Estimate] = field(default_factory=dict)
    """By name, the measures that follow from no series: of a time to an event, or of a number."""
    errors: NumberErrors | None = None
    by_score: FollowedByScore | None = None

    @property
    def classes(self) -> Array:
        if self.errors:
            return np.array([self.errors.patients])
        return self.kind.judged.class_counts([(bands.others, bands.events) for bands in self.series])


def find_grids(federation: Federation, slices: Sequence[Slice]) -> Grids:
    """For a time to an event, also of the ranking of each slice that is at the last horizon."""
    count, min_cell = federation.study.kind.judged.margins, federation.settings.min_cell
    if federation.study.outcome.time:
        slices = [*slices, *(ranking(which) for which in slices if which.horizon == -1)]
    cells = iter(find_cells(federation, ScoreValues(slices=tuple(slices)), count * len(slices), _BANDS))
    return {which: [next(cells).cuts(_BANDS, min_cell) for _ in range(count)] for which in slices}


def _tally_question(grids: Grids) -> Tally:
    return Tally(series=ScoreValues(slices=tuple(grids)), cuts=tuple(cuts for grid in grids.values() for cuts in grid))


def _bands(grids: Grids, sums: TallySums) -> dict[Slice, list[Bands]]:
    found: dict[Slice, list[Bands]] = {which: [] for which in grids}
    start, totals, unweighted = 0, iter(sums.expected), iter(sums.unweighted.tolist())
    for which, grid in grids.items():
        for cuts in grid:
            span = slice(start, start := start + len(cuts) + 1)
            counts, scores = sums.counts[span], sums.scores[span]
            # What the rounding lost is spread over the patients, so that the sum of the scores is exact.
            lost = (next(totals) - scores.sum()) / max(counts.sum(), 1)
            found[which].append(Bands(cuts, counts, scores + lost * counts.sum(axis=1), next(unweighted, None)))
    return found


def tally(federation: Federation, grids: Grids) -> dict[Slice, list[Bands]]:
    return _bands(grids, federation.total(_tally_question(grids))) if grids else {}


def measure_each(
    federation: Federation, which: Slice, pooled: Measured, following: Following | None, pooled_grids: Grids
) -> dict[str, Measured]:
    """Each hospital's own counts, on the pooled grid."""
    own = which.model_copy(update={"by_own_follow_up": following is not None})
    grids, answers = {own: [bands.cuts for bands in pooled.series]}, {}
    for name, sums in federation.each(_tally_question(grids)).items():
        answers[name] = Measured(pooled.kind, _bands(grids, sums)[own])
    if not following:
        return answers
    ranked, key = ranking(which), (which.part, which.subgroup)
    return {
        name: _censored(answers[name], following._replace(tables={key: table}), which, {ranked: indices})
        for name, (table, indices) in followed_at_each(federation, following, ranked, pooled_grids[ranked][0]).items()
    }


def _broken_at(federation: Federation, grids: Grids, thresholds: Mapping[str, float | None]) -> Grids:
    """With each threshold as a cut, and without a neighbouring cut that would leave a few patients between the two."""
    grids, breaks, around_it = dict(grids), {}, {}
    for which, grid in grids.items():
        if (threshold := thresholds.get(which.predictor)) is not None and which.horizon == -1:
            breaks[which] = np.float32(threshold)
            grid = grids[which] = [np.union1d(grid[0], [breaks[which]])]
            place = int(np.searchsorted(grid[0], breaks[which]))
            around_it[which] = grid[0][max(place - 1, 0) : place + 2]
    if breaks:
        question = CountBelow(series=ScoreValues(slices=tuple(breaks)), cuts=tuple(around_it.values()))
        below = split_like(federation.total(question).below, question.cuts)
        for (which, cuts), counts in zip(around_it.items(), below, strict=True):
            too_near = is_small(np.abs(counts - counts[cuts == breaks[which]]), federation.settings.min_cell)
            grids[which] = [np.setdiff1d(grids[which][0], cuts[too_near])]
    return grids


def _has_few(federation: Federation, series: Sequence[Bands]) -> bool:
    """Then its measures are hidden. A sum over one event would be that patient's exact score, so none is asked."""
    return bool(
        is_small(np.array([(bands.others, bands.events) for bands in series]), federation.settings.min_cell).any()
    )


def _censored(
    measured: Measured, following: Following, which: Slice, ranked: Mapping[Slice, Mapping[str, Estimate]]
) -> Measured:
    bands = replace(measured.series[0], inflation=following.inflation(which))
    intercept, slope = (
        one and Estimate(one.value, one.variance * bands.of_a_rate) for one in (measured.intercept, measured.slope)
    )
    own = ranked.get(ranking(which), {}) if which.horizon == -1 else {}
    return replace(measured, series=[bands], intercept=intercept, slope=slope, followed=following.of(which), others=own)


def measure(
    federation: Federation,
    grids: Grids,
    thresholds: Mapping[str, float | None],
    in_points: Collection[str] = (),
    following: Following | None = None,
) -> dict[Slice, Measured]:
    """`in_points` names the predictors that give no probability."""
    rankings = {which: grid[0] for which, grid in grids.items() if which.horizon is None}
    grids = {which: grid for which, grid in grids.items() if which not in rankings}
    kind, tallied = federation.study.kind.judged, tally(federation, _broken_at(federation, grids, thresholds))
    risks = tuple(
        one for one, series in tallied.items() if one.predictor not in in_points and not _has_few(federation, series)
    )
    errors = dict(zip(risks, zip(*federation.total(Errors(slices=risks)), strict=True), strict=True)) if risks else {}
    calibrated = [which for which in risks if kind.has_threshold and tallied[which][0].estimable]
    found = calibrate(federation, calibrated)
    lines = {which: (found.estimates(place, 0), found.estimates(place, 1)) for place, which in enumerate(calibrated)}
    measured = {}
    for which, series in tallied.items():
        threshold, (likeliest, squared) = (
            thresholds.get(which.predictor) if which.horizon == -1 else None,
            errors.get(which, (None, None)),
        )
        confusion = None if kind.has_threshold else likeliest
        if threshold is not None:
            confusion = series[0].confusion_from(series[0].first_band_at(threshold))
        shifted, sloped = lines.get(which, (None, None))
        intercept, slope = shifted[0] if shifted else None, sloped[-1] if sloped else None
        is_probability = which.predictor not in in_points
        measured[which] = Measured(kind, series, threshold, confusion, squared, intercept, slope, is_probability)
    if following:
        ranked, by_score = concordance(federation, following, rankings)
        risks_only = {which: cuts for which, cuts in rankings.items() if which.predictor not in in_points}
        for which, estimate in hazard_slopes(federation, following, risks_only).items():
            ranked[which]["hazard_slope"] = estimate
        return {
            which: replace(_censored(one, following, which, ranked), by_score=by_score.get(which))
            for which, one in measured.items()
        }
    return measured


def compare(
    federation: Federation, measured: Mapping[Slice, Measured], pairs: Sequence[tuple[Slice, Slice]]
) -> dict[tuple[Slice, int], Difference]:
    """Paired DeLong tests, by the second slice of each pair and the series. Both must be of the same patients."""

    def placements(which: Slice, series: int) -> Placements:
        bands = measured[which].series[series]
        return Placements(of=which, series=series, cuts=bands.cuts, values=bands.placements)

    tests = [
        (first, second, series)
        for first, second in pairs
        for series, bands in enumerate(measured[first].series)
        if bands.estimable and not _has_few(federation, measured[first].series)
    ]
    if not tests:
        return {}
    question = PlacementDifferences(pairs=tuple((placements(a, k), placements(b, k)) for a, b, k in tests))
    differences = {}
    for (first, second, series), squares in zip(tests, federation.total(question).squares, strict=True):
        bands = measured[first].series[series]
        gap = bands.auc - measured[second].series[series].auc
        if (variance := bands.variance_of_mean(squares, gap)) is not None:
            p = two_sided_p(gap / variance**0.5) if variance > 1e-20 else float(abs(gap) < 1e-12)
            differences[second, series] = Difference(auc=gap, interval=around(gap, variance), p=p)
    return differences
