"""A hospital's share of the counts and moments that describe the patients."""

import numpy as np

from client import scoring
from client.cohort import Cohort, column_values
from common.command import log
from common.policy import Reason, Refusal
from common.questions.preparation import (
    Census,
    CensusCounts,
    ColumnValues,
    CountBelow,
    Drift,
    Flags,
    Flow,
    FlowCounts,
    IntervalCounts,
    Moments,
    MomentSums,
    ScoreValues,
)
from common.values import Array

_FEWEST_TO_COMPARE = 5


def flow(cohort: Cohort, _: Flow) -> FlowCounts:
    if cohort.settings.private:
        raise Refusal(Reason.OUT_OF_SCOPE)
    excluded = cohort.patients.excluded
    return FlowCounts(np.array([excluded.get(reason, 0) for reason in cohort.study.exclusion_reasons]))


def census(cohort: Cohort, question: Census) -> CensusCounts:
    outcome, classes = cohort.patients.outcome, len(cohort.study.classes)
    return CensusCounts(np.array([np.bincount(outcome[cohort.rows(p)], minlength=classes) for p in question.parts]))


def moments(cohort: Cohort, question: Moments) -> MomentSums:
    rows = cohort.rows(*question.parts)
    sums = np.empty((3, len(cohort.columns)))
    for place, (column, centre) in enumerate(zip(cohort.columns, question.centre, strict=True)):
        gaps = column_values(cohort.patients.values, column, rows) - centre
        gaps = gaps.compress(gaps == gaps)
        sums[:, place] = len(gaps), gaps.sum(), np.square(gaps).sum()
    return MomentSums(sums[0].astype(np.int64), sums[1], sums[2])


def drift(cohort: Cohort, question: Drift) -> Flags:
    """Far off is more than the other hospitals' standard deviation plus three standard errors."""
    own = moments(cohort, Moments(parts=question.parts, centre=question.mean))
    count, others = own.present, question.present - own.present
    with np.errstate(all="ignore"):
        mean, others_mean = own.first / count, -own.first / others  # both about the pooled mean
        squares = question.present * question.deviation**2 - own.second
        spread = np.sqrt(np.maximum(squares / others - others_mean**2, 0))
        far = np.abs(mean - others_mean) > spread * (1 + 3 * np.sqrt(1 / count + 1 / others)) + 1e-9 * np.abs(
            question.mean
        )
    far &= (np.minimum(count, others) >= _FEWEST_TO_COMPARE) & [column.numeric for column in cohort.columns]
    for place in np.flatnonzero(far):
        log.warning(
            "%s: the mean of %s is %.4g here and %.4g at the other hospitals. Check its unit in site.yaml.",
            cohort.name,
            cohort.columns[place].name,
            question.mean[place] + mean[place],
            question.mean[place] + others_mean[place],
        )
    return Flags(far.astype(np.int64))


def count_below(cohort: Cohort, question: CountBelow) -> IntervalCounts:
    series = cohort.cached(question.series, lambda: _sorted(cohort, question.series))
    below = [np.searchsorted(values, cuts) for values, cuts in zip(series, question.cuts, strict=True)]
    return IntervalCounts(np.concatenate(below))


def _sorted(cohort: Cohort, series: ColumnValues | ScoreValues) -> list[Array]:
    if isinstance(series, ScoreValues):
        unsorted = (scores for scores, _ in scoring.series_of(cohort, series))
    else:
        rows = cohort.rows(*series.parts)
        unsorted = (column_values(cohort.patients.values, column, rows) for column in cohort.select(series.columns))
    return [np.sort(values.astype(np.float32)) for values in unsorted]  # NaN sorts above every cut.
