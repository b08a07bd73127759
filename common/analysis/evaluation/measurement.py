"""Gathering the sums that describe predictors on slices of the patients, all slices in the same few exchanges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.calibration import Estimate, calibrate
from common.analysis.federation import Federation
from common.analysis.intervals import Interval, around, two_sided_p
from common.analysis.quantiles import find_cells
from common.protocol.questions.evaluation import Errors, PlacementDifferences, Placements, Tally, TallySums
from common.protocol.questions.preparation import ScoreValues, Slice
from common.study.outcome_kinds import OutcomeKind
from common.values import Array, Value

_BANDS = 1000

Grids = dict[Slice, list[Array]]
"""The cuts of each series of each slice."""


class Difference(Value):
    """The main model's AUC less the other's, with DeLong's paired test."""

    auc: float
    interval: Interval
    p: float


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

    @property
    def classes(self) -> Array:
        return self.kind.class_counts([(bands.others, bands.events) for bands in self.series])


def find_grids(federation: Federation, slices: Sequence[Slice]) -> Grids:
    count, min_cell = federation.study.kind.margins, federation.settings.min_cell
    cells = iter(find_cells(federation, ScoreValues(slices=tuple(slices)), count * len(slices), _BANDS))
    return {which: [next(cells).cuts(_BANDS, min_cell) for _ in range(count)] for which in slices}


def _tally_question(grids: Grids) -> Tally:
    return Tally(series=ScoreValues(slices=tuple(grids)), cuts=tuple(cuts for grid in grids.values() for cuts in grid))


def _bands(grids: Grids, sums: TallySums) -> dict[Slice, list[Bands]]:
    found: dict[Slice, list[Bands]] = {which: [] for which in grids}
    start = 0
    for which, grid in grids.items():
        for cuts in grid:
            span = slice(start, start := start + len(cuts) + 1)
            found[which].append(Bands(cuts, sums.counts[span], sums.scores[span]))
    return found


def tally(federation: Federation, grids: Grids) -> dict[Slice, list[Bands]]:
    return _bands(grids, federation.total(_tally_question(grids))) if grids else {}


def measure_each(federation: Federation, which: Slice, pooled: Measured) -> dict[str, Measured]:
    """Each hospital's own counts, on the pooled grid."""
    grids = {which: [bands.cuts for bands in pooled.series]}
    return {
        name: Measured(pooled.kind, _bands(grids, sums)[which])
        for name, sums in federation.each(_tally_question(grids)).items()
    }


def measure(
    federation: Federation, grids: Grids, thresholds: Mapping[str, float | None], in_points: Collection[str] = ()
) -> dict[Slice, Measured]:
    """`in_points` names the predictors that give no probability."""
    kind, grids = federation.study.kind, dict(grids)
    for which, grid in grids.items():
        if (threshold := thresholds.get(which.predictor)) is not None:
            grids[which] = [np.union1d(grid[0], np.array([threshold], np.float32))]
    tallied = tally(federation, grids)
    errors = federation.total(Errors(slices=tuple(grids)))
    calibrated = [
        w
        for w, series in tallied.items()
        if kind.has_threshold and w.predictor not in in_points and series[0].estimable
    ]
    lines = calibrate(federation, calibrated)
    measured = {}
    for (which, series), likeliest, squared in zip(tallied.items(), *errors, strict=True):
        threshold, is_probability = thresholds.get(which.predictor), which.predictor not in in_points
        confusion = None if kind.has_threshold else likeliest
        if threshold is not None:
            confusion = series[0].confusion_from(series[0].first_band_at(threshold))
        squared_error = float(squared) if is_probability else None
        intercept, slope = lines.get(which, (None, None))
        measured[which] = Measured(kind, series, threshold, confusion, squared_error, intercept, slope, is_probability)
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
        if bands.estimable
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
