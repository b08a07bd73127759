"""A hospital's share of the sums from which every measure of performance follows."""

import numpy as np

from client.answers.regression.logistic import line_sums
from client.answers.scored import as_they_are, in_subgroup, scored, series_of
from client.cohort import Cohort
from common.protocol.questions.evaluation import (
    CalibrationStep,
    CalibrationSums,
    DifferenceSums,
    Errors,
    ErrorSums,
    OverlapCounts,
    Overlaps,
    PlacementDifferences,
    Placements,
    Tally,
    TallySums,
)
from common.protocol.questions.preparation import ScoreValues, Slice
from common.values import Array


def tally(cohort: Cohort, question: Tally) -> TallySums:
    counts, sums = [], []
    for (scores, events), cuts in zip(series_of(cohort, question.series), question.cuts, strict=True):
        groups = np.sort(scores[~events]), np.sort(scores[events])
        edges = [np.concatenate([[0], np.searchsorted(group, cuts), [len(group)]]) for group in groups]
        running = [np.concatenate([[0.0], np.cumsum(group, dtype=np.float64)]) for group in groups]
        counts.append(np.diff(edges).T)
        sums.append(np.diff(running[0][edges[0]] + running[1][edges[1]]))
    # Those who enter late have already survived for a time, so their own mean risk is not everyone's.
    weighted = question.series.slices if cohort.study.outcome.time and not cohort.study.outcome.entry else ()
    plain = np.array([as_they_are(cohort, which).scores.sum(dtype=np.float64) for which in weighted])
    return TallySums(np.concatenate(counts), np.concatenate(sums), np.array([some.sum() for some in sums]), plain)


def errors(cohort: Cohort, question: Errors) -> ErrorSums:
    kind, confusion, squared = cohort.study.kind.judged, [], []
    for which in question.slices:
        outcome, scores, _ = scored(cohort, which)
        squared.append(np.square(scores.astype(np.float64) - kind.targets(outcome)).sum())
        confusion.append(kind.likeliest_confusion(outcome, scores))
    return ErrorSums(np.array(confusion, np.int64), np.array(squared))


def calibration_step(cohort: Cohort, question: CalibrationStep) -> CalibrationSums:
    def sums(which: Slice, lines: Array) -> CalibrationSums:
        outcome, _, margins = scored(cohort, which)
        return line_sums(cohort.study.kind.judged.contrasts(margins.T), outcome, np.ones(len(outcome)), lines)

    return CalibrationSums(*map(np.array, zip(*map(sums, question.slices, question.lines, strict=True), strict=True)))


def placement_differences(cohort: Cohort, question: PlacementDifferences) -> DifferenceSums:
    def placed(table: Placements) -> tuple[Array, Array]:
        scores, events = list(series_of(cohort, ScoreValues(slices=(table.of,))))[table.series]
        return table.values[np.searchsorted(table.cuts, scores, "right"), events.astype(np.intp)], events

    squares = np.zeros((len(question.pairs), 2))
    for place, (first, second) in enumerate(question.pairs):
        (one, events), (other, _) = placed(first), placed(second)
        squares[place] = np.bincount(events, np.square(one - other), minlength=2)
    return DifferenceSums(squares)


def overlaps(cohort: Cohort, question: Overlaps) -> OverlapCounts:
    rows = cohort.rows(question.part)
    members = np.array([np.ones(len(rows)), *(in_subgroup(cohort, name, rows) for name in cohort.study.subgroups)])
    outcomes = range(len(cohort.study.classes))
    groups = [members[:, cohort.patients.outcome[rows] == k] for k in outcomes] if question.by_outcome else [members]
    first, second = np.transpose(question.pairs)
    return OverlapCounts(np.array([(group @ group.T)[first, second] for group in groups]).astype(np.int64))
