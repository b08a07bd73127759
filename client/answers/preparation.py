"""A hospital's share of the counts and moments that describe the patients."""

from itertools import chain

import numpy as np

from client.answers.numbers import predicted_values
from client.answers.scored import series_of
from client.cohort import Cohort
from client.split import fold_of
from common.command import log
from common.parts import PARTS, TRAIN, Part
from common.privacy.lanes import Wide
from common.protocol.questions.preparation import (
    Between,
    Census,
    CensusCounts,
    CountBelow,
    CountedValues,
    Drift,
    Flags,
    Flow,
    FlowCounts,
    FoldCensus,
    FoldCounts,
    Gaps,
    IntervalCounts,
    Moments,
    MomentSums,
    OutcomeValues,
    PredictedValues,
    ScoreValues,
)
from common.study.features import Column, Feature
from common.values import Array

_FEWEST_TO_COMPARE, _FEWEST_TO_LACK = 5, 20


def flow(cohort: Cohort, _: Flow) -> FlowCounts:
    excluded = cohort.patients.excluded
    return FlowCounts(np.array([excluded.get(reason, 0) for reason in cohort.study.exclusion_reasons]))


def _present(cohort: Cohort, groups: Array, count: int) -> Array:
    """[groups, 2, features], from each patient's group. `count` is for those in none."""
    sizes = np.bincount(groups, minlength=count + 1)
    present = np.zeros((count + 1, 2, len(cohort.study.features)), np.int64)
    for place, (feature, values) in enumerate(zip(cohort.study.features, cohort.patients.values.T, strict=True)):
        if feature.kind == "number":
            missing, zero = (np.bincount(groups[some], minlength=count + 1) for some in (np.isnan(values), values == 0))
            present[:, 0, place], present[:, 1, place] = sizes - missing, sizes - missing - zero
    return present[:count]


def _present_by_part_and_class(cohort: Cohort) -> Array:
    parts, classes = cohort.parts.astype(np.intp), len(cohort.study.classes)
    groups = np.where(parts < 0, len(PARTS) * classes, parts * classes + cohort.patients.outcome)
    return _present(cohort, groups, len(PARTS) * classes).reshape(len(PARTS), classes, 2, -1)


def census(cohort: Cohort, question: Census) -> CensusCounts:
    outcome, classes, role = cohort.patients.outcome, len(cohort.study.classes), cohort.plan.roster[cohort.name].role
    counts = [np.bincount(outcome[cohort.rows(part)], minlength=classes) for part in question.parts]
    patients = np.array([len(cohort.rows(part)) for part in cohort.settings.open_parts])
    present = by_class = np.zeros((0, 2, len(cohort.study.features)), np.int64)
    if question.parts:
        every = cohort.cached(Census, lambda: _present_by_part_and_class(cohort))
        present = every[[PARTS.index(part) for part in question.parts]].sum(axis=1)
        by_class = every[TRAIN] if question.by_class else by_class
    holders = np.outer([role == "train", role == "test"], patients > 0) * 1
    return CensusCounts(np.array(counts, np.int64).reshape(-1, classes), holders, patients, present, by_class)


def fold_census(cohort: Cohort, _: FoldCensus) -> FoldCounts:
    count, classes = int(cohort.settings.folds), len(cohort.study.classes)
    folds = np.where(cohort.parts == TRAIN, fold_of(cohort.patients, cohort.settings.seed, count), count)
    cells = np.bincount(folds * classes + cohort.patients.outcome, minlength=(count + 1) * classes)
    return FoldCounts(cells.reshape(-1, classes)[:count], _present(cohort, folds, count))


def moments(cohort: Cohort, question: Moments) -> MomentSums:
    rows = cohort.rows(*question.parts)
    sums = np.empty((3, len(cohort.study.columns)))
    for place, (column, centre) in enumerate(zip(cohort.study.columns, question.centre, strict=True)):
        gaps = cohort.column(column, rows) - centre
        gaps = gaps.compress(gaps == gaps)
        sums[:, place] = len(gaps), gaps.sum(), np.square(gaps).sum()
    sums[1:, list(question.omitted)] = 0
    return MomentSums(sums[0].astype(np.int64), sums[1].view(Wide), sums[2].view(Wide))


def _is_count(feature: Feature) -> bool:
    """Of a series' measurements. It has no unit to get wrong, and hospitals differ in how often they measure."""
    return feature.name.startswith(f"{feature.variable}_count")


def drift(cohort: Cohort, question: Drift) -> Flags:
    """Far off is beyond chance by three of the others' standard deviations, or by one and a factor of two."""
    own = moments(cohort, Moments(parts=question.parts, centre=question.mean))
    count, others = own.present, question.present - own.present
    with np.errstate(all="ignore"):
        mean, others_mean = own.first / count, -own.first / others  # both about the pooled mean
        squares = question.present * question.deviation**2 - own.second
        spread = np.sqrt(np.maximum(squares / others - others_mean**2, 0))
        gap = np.abs(mean - others_mean) - 3 * spread * np.sqrt(1 / count + 1 / others) - 1e-9 * np.abs(question.mean)
        ratio = (question.mean + mean) / (question.mean + others_mean)
        far = (gap > 3 * spread) | ((gap > spread) & ((ratio > 2) | (ratio < 1 / 2)))
    features = [cohort.study.features[column.feature] for column in cohort.study.columns]
    measured = [feature.kind == "number" and not _is_count(feature) for feature in features]
    far &= (np.minimum(count, others) >= _FEWEST_TO_COMPARE) & measured
    for place in np.flatnonzero(far):
        log.warning(
            "%s: the mean of %s is %.4g here and %.4g at the other hospitals. Check its unit in site.yaml.",
            cohort.name,
            cohort.study.columns[place].name,
            question.mean[place] + mean[place],
            question.mean[place] + others_mean[place],
        )
    patients = len(cohort.rows(*question.parts))
    blank = (count == 0) & (patients >= _FEWEST_TO_LACK) & (2 * others > question.patients - patients)
    return Flags(far.astype(np.int64), blank.astype(np.int64))


def between(cohort: Cohort, question: Between) -> Gaps:
    """Each series' chi-square on one degree of freedom. Exact ones of a few hospitals would give their means."""
    rows, patients = cohort.rows("train"), cohort.patients
    series = chain(
        (cohort.column(column, rows) for column in cohort.study.columns),
        (np.isnan(values[rows]) for values in patients.values.T),
        (patients.outcome[rows] == place for place in range(len(cohort.study.classes))),
        [] if patients.response is None else [patients.response[rows, 0]],
    )
    sums = np.zeros((2, len(question.means)))
    for own, values, mean, variance in zip(sums.T, series, question.means, question.variances, strict=True):
        if variance > 0 and len(known := values[values == values]) >= cohort.settings.min_cell:
            own[:] = len(known) * (known.mean(dtype=np.float64) - mean) ** 2 / variance, 1
    return Gaps(2 ** (np.rint(3 * np.log2(sums[0] + 1e-9)) / 3), sums[1].astype(np.int64))


def count_below(cohort: Cohort, question: CountBelow) -> IntervalCounts:
    series = _sorted_series(cohort, question.series)
    below = [np.searchsorted(values, cuts) for values, cuts in zip(series, question.cuts, strict=True)]
    return IntervalCounts(np.concatenate(below))


def _sorted(values: Array) -> Array:
    return np.sort(values.astype(np.float32))  # NaN sorts above every cut.


def _sorted_column(cohort: Cohort, parts: tuple[Part, ...], column: Column, origin: float) -> Array:
    """Cached alone, since quantiles and bins ask for the same column in different company."""
    return cohort.cached(
        (parts, column, origin),
        lambda: _sorted(cohort.column(column, cohort.rows(*parts)) - origin),
    )


def _sorted_times(cohort: Cohort, series: OutcomeValues) -> list[Array]:
    rows = cohort.rows(*series.parts)
    times, ending = cohort.response[rows, int(series.of_entry)], cohort.patients.outcome[rows]
    levels = np.zeros(len(rows)) if series.strata is None else cohort.patients.values[:, series.strata][rows]
    return [_sorted(times[(levels == level) & ((ending == how) | (how is None))]) for how, level in series.groups]


def _sorted_series(cohort: Cohort, series: CountedValues) -> list[Array]:
    if isinstance(series, OutcomeValues):
        return cohort.cached(series, lambda: _sorted_times(cohort, series))
    if isinstance(series, PredictedValues):
        return cohort.cached(series, lambda: list(map(_sorted, predicted_values(cohort, series))))
    if isinstance(series, ScoreValues):
        return cohort.cached(series, lambda: [_sorted(scores) for scores, _ in series_of(cohort, series)])
    columns = [cohort.study.columns[place] for place in series.columns]
    pairs = zip(columns, series.origins or [0.0] * len(columns), strict=True)
    return [_sorted_column(cohort, series.parts, column, origin) for column, origin in pairs]
