"""A hospital's share of the sums that judge each bootstrap sample's model, in that sample and in everyone."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from client.answers.regression.logistic import line_sums, risks, with_first_class
from client.answers.regression.refits import scored_blocks
from client.answers.regression.tables import kept_if_small
from client.cohort import Cohort
from common.models.log_odds import log_odds_of
from common.protocol.questions.evaluation import CalibrationSums
from common.protocol.questions.resampling import (
    SAMPLE_BINS,
    SAMPLES,
    BinCounts,
    RankSums,
    Replicates,
    RiskSpread,
    SampleCalibration,
    SampleCounts,
    SampleModels,
    SampleRanks,
    SpreadSums,
)
from common.values import Array


class _Judged(NamedTuple):
    outcome: Array
    log_odds: Array
    """[samples, later classes, rows]"""
    weights: Array
    """[samples, sides, rows]"""
    risks: Array
    bins: Array
    """Both [samples, modelled classes, rows]"""
    main: Array
    """The main model's risks."""


def _judged(cohort: Cohort) -> Iterable[_Judged]:
    models, count = cohort.shared(SAMPLES, SampleModels), cohort.study.kind.margins
    of = Replicates(design=models.design, points=models.points[:, None, None], resampled=True)
    low, high = models.spans.T[..., None].astype(np.float32)

    def build() -> Iterator[_Judged]:
        for (rows, table, offset), log_odds, weights in scored_blocks(cohort, of, imputed=False):
            own, main = (
                with_first_class(risks(some))[:, -count:] for some in (log_odds[:, 0, 0], models.main @ table + offset)
            )
            bins = ((log_odds_of(own) - low) * (SAMPLE_BINS / (high - low))).clip(0, SAMPLE_BINS - 1).astype(np.uint8)
            sides = np.stack([weights, np.ones_like(weights)], axis=1)
            yield _Judged(cohort.patients.outcome[rows], log_odds[:, 0, 0], sides, own, bins, main[0])

    return kept_if_small(cohort, SampleModels, 2 * len(models.points) * count * len(cohort.rows("train")), build)


def _cells(bins: Array) -> Array:
    """Places in [samples, modelled classes, bins]."""
    return np.asarray(bins + SAMPLE_BINS * np.arange(bins[..., 0].size).reshape(*bins.shape[:2], 1))


def sample_counts(cohort: Cohort, _: SampleCounts) -> BinCounts:
    samples, count = len(cohort.shared(SAMPLES, SampleModels).points), cohort.study.kind.margins
    counts = np.zeros((2, samples * count * SAMPLE_BINS))
    for some in _judged(cohort):
        cells = _cells(some.bins).ravel()
        counts[0] += np.bincount(cells, some.weights[:, :1].repeat(count, axis=1).ravel(), counts.shape[1])
        counts[1] += np.bincount(cells, minlength=counts.shape[1])
    return BinCounts(counts.reshape(2, samples, count, -1).swapaxes(0, 1).cumsum(axis=-1))


def sample_ranks(cohort: Cohort, question: SampleRanks) -> RankSums:
    kind, sides = cohort.study.kind, question.ranks.shape[:2]
    ranks, classes, squared = np.zeros(question.ranks.shape[:3]), np.zeros((*sides, len(kind.classes))), np.zeros(sides)
    for some in _judged(cohort):
        targets = kind.targets(some.outcome).T
        for place, events in enumerate(targets):
            own = np.take_along_axis(question.ranks[:, :, place], some.bins[:, None, place, events], axis=-1)
            ranks[:, :, place] += np.vecdot(own, some.weights[..., events])
        classes += some.weights @ (some.outcome[:, None] == np.arange(len(kind.classes))).astype(np.float32)
        squared += np.vecdot(some.weights, np.square(some.risks - targets).sum(axis=1, keepdims=True))
    return RankSums(ranks, classes, squared)


def sample_calibration(cohort: Cohort, question: SampleCalibration) -> CalibrationSums:
    shape, asked = question.lines.shape, question.samples
    sums = CalibrationSums(np.zeros(shape), np.zeros((*shape, shape[-1])), np.zeros(shape[:-1]))
    for some in _judged(cohort):
        log_odds, weights = some.log_odds[asked], some.weights[asked]
        for place in range(shape[1]):
            found = line_sums(log_odds, some.outcome, weights[:, 2 * place // shape[1]], question.lines[:, place])
            for total, own in zip(sums, found, strict=True):
                total[:, place] += own
    return sums


def risk_spread(cohort: Cohort, question: RiskSpread) -> SpreadSums:
    sums, errors = [np.zeros((len(cuts) + 1, 4)) for cuts in question.cuts], np.zeros(len(question.cuts))
    for some in _judged(cohort):
        errors += np.abs(some.risks - some.main).mean(axis=0).sum(axis=-1)
        ordered, tail = np.sort(some.risks.transpose(1, 2, 0)), round(0.025 * (len(some.risks) - 1))
        for own, cuts, main, each in zip(sums, question.cuts, some.main, ordered, strict=True):
            log_odds = log_odds_of(np.array([main, each[:, tail], each[:, -1 - tail]]))
            bands = np.searchsorted(cuts, log_odds[0], "right")
            own += np.transpose([np.bincount(bands, one, len(own)) for one in (None, *log_odds)])
    return SpreadSums(np.concatenate(sums), errors)
