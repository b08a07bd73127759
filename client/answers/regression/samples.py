"""A hospital's share of the sums that judge each bootstrap sample's model, in that sample and in everyone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from client.answers.numbers import moments_of
from client.answers.regression.logistic import line_sums, risks, with_first_class
from client.answers.regression.refits import scored_blocks, split_points
from client.answers.regression.tables import kept_if_small
from client.cohort import Cohort
from client.local import censoring
from client.local.censoring import at_horizon
from common.models.log_odds import log_odds_of
from common.models.numbers import SCALING, Scaling, mean_from
from common.protocol.questions.evaluation import CalibrationSums
from common.protocol.questions.numbers import ResidualSums, SampleErrors
from common.protocol.questions.preparation import Slice
from common.protocol.questions.resampling import (
    RISK_SET_BINS,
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
from common.protocol.questions.survival import WEIGHING, Weighing
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array


class _Followed(NamedTuple):
    sides: Array
    """The weights, before they allow for censoring."""
    entered: Array
    gone: Array
    """The first edge at which each patient is at risk, and the first at which no longer."""
    is_event: Array


class _SampleScores(NamedTuple):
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
    followed: _Followed | None = None


def _of_a_number(cohort: Cohort, standard: Scaling, rows: Array, both: Sequence[Array], sides: Array) -> _SampleScores:
    scaling = cohort.shared(SCALING, Scaling)
    own, main = (standard.scaled(scaling.centre + scaling.unit * mean_from(one, scaling.link)) for one in both)
    return _SampleScores(standard.scaled(cohort.response[rows, 0]), own, sides, own, np.zeros(0), main[0])


def _of_risks(cohort: Cohort, models: SampleModels, rows: Array, both: Sequence[Array], sides: Array) -> _SampleScores:
    own, main = (with_first_class(risks(some))[:, -len(models.spans) :] for some in both)
    low, high = models.spans.T[..., None].astype(np.float32)
    bins = ((log_odds_of(own) - low) * (SAMPLE_BINS / (high - low))).clip(0, SAMPLE_BINS - 1).astype(np.uint8)
    outcome = cohort.patients.outcome[rows]
    if not models.baseline:
        return _SampleScores(outcome, both[0], sides, own, bins, main[0])
    entry, exit_, outcome = censoring.followed(cohort, cohort.shared(WEIGHING, Weighing).grid, rows)
    gone = np.where(outcome > 0, np.searchsorted(models.edges, exit_), np.searchsorted(models.edges, exit_, "right"))
    followed = _Followed(sides, np.minimum(np.searchsorted(models.edges, entry, "right"), gone), gone, outcome == 1)
    outcome, standing = at_horizon(cohort, Slice(predictor=SAMPLES, part="train"), rows)
    return _SampleScores(outcome, both[0], sides * standing.astype(np.float32), own, bins, main[0], followed)


def _judged(cohort: Cohort) -> Iterable[_SampleScores]:
    models, kind = cohort.shared(SAMPLES, SampleModels), cohort.study.kind
    design, baseline, terms = models.design, models.baseline, len(models.design.estimated)
    of = Replicates(design=design, baseline=baseline, points=models.points[:, None, None], resampled=True)
    (intercepts, _), (main_intercepts, main_slopes) = (split_points(one, terms) for one in (models.points, models.main))

    def margins(intercepts: Array, linear: Array, rows: Array) -> Array:
        if not isinstance(kind, Survival) or not baseline:
            return np.asarray(intercepts + linear)
        found = baseline.risks(linear, baseline.levels(cohort.patients.values, rows), kind.horizons[-1], intercepts)
        return log_odds_of(found[:, None]).astype(np.float32)

    def build() -> Iterator[_SampleScores]:
        for (rows, table, offset), linear, weights in scored_blocks(cohort, of, imputed=False):
            main = margins(main_intercepts[None], main_slopes @ table + offset, rows)
            both, sides = (margins(intercepts, linear[:, 0, 0], rows), main), np.stack([weights, weights**0], axis=1)
            if models.standard:
                yield _of_a_number(cohort, models.standard, rows, both, sides)
            else:
                yield _of_risks(cohort, models, rows, both, sides)

    return kept_if_small(cohort, SampleModels, 2 * len(models.points) * kind.margins * len(cohort.rows("train")), build)


def sample_errors(cohort: Cohort, _: SampleErrors) -> ResidualSums:
    sums = np.zeros((len(cohort.shared(SAMPLES, SampleModels).points), 2, 6))
    for some in _judged(cohort):
        terms = moments_of(some.outcome, some.risks.astype(np.float64))
        sums += np.stack([np.vecdot(some.weights, term) for term in terms], axis=-1)
    return ResidualSums(sums)


def _cells(bins: Array) -> Array:
    """Places in [samples, modelled classes, bins]."""
    return np.asarray(bins + SAMPLE_BINS * np.arange(bins[..., 0].size).reshape(*bins.shape[:2], 1))


def _risk_set_cells(some: _SampleScores, edges: Array) -> Array:
    """Places in [edges, bins], for each sample and row."""
    return np.asarray(edges * RISK_SET_BINS + some.bins[:, 0] // (SAMPLE_BINS // RISK_SET_BINS))


def _at_risk(cohort: Cohort) -> Array:
    models = cohort.shared(SAMPLES, SampleModels)
    changes = np.zeros((2, len(models.points), len(models.edges) + 1, RISK_SET_BINS))
    starts = changes[0, 0].size * np.arange(len(models.points))[:, None]
    for some in _judged(cohort) if models.edges else ():
        assert some.followed
        for edges, sign in ((some.followed.entered, 1), (some.followed.gone, -1)):
            cells = (starts + _risk_set_cells(some, edges)).ravel()
            for side, own in enumerate(changes):
                own += sign * np.bincount(cells, some.followed.sides[:, side].ravel(), own.size).reshape(own.shape)
    return np.asarray(changes.swapaxes(0, 1).cumsum(axis=2)[:, :, :-1].cumsum(axis=-1))


def _pairs(some: _SampleScores, at_risk: Array) -> Array:
    assert some.followed
    events = some.followed.is_event & (some.followed.gone < at_risk.shape[2])
    cells = _risk_set_cells(some, some.followed.gone)[:, None, events]
    lower, everyone = at_risk - np.diff(at_risk, prepend=0) / 2, at_risk[..., -1:].repeat(RISK_SET_BINS, axis=-1)
    each = [np.take_along_axis(table.reshape(*table.shape[:2], -1), cells, axis=-1) for table in (lower, everyone)]
    return np.stack([np.vecdot(own, some.followed.sides[..., events]) for own in each], axis=-1)


def sample_counts(cohort: Cohort, _: SampleCounts) -> BinCounts:
    samples, count = len(cohort.shared(SAMPLES, SampleModels).points), cohort.study.kind.judged.margins
    counts = np.zeros((2, samples * count * SAMPLE_BINS))
    for some in _judged(cohort):
        cells = _cells(some.bins).ravel()
        for side, own in enumerate(counts):
            own += np.bincount(cells, some.weights[:, side, None].repeat(count, axis=1).ravel(), len(own))
    return BinCounts(counts.reshape(2, samples, count, -1).swapaxes(0, 1).cumsum(axis=-1), _at_risk(cohort))


def sample_ranks(cohort: Cohort, question: SampleRanks) -> RankSums:
    kind, sides = cohort.study.kind.judged, question.ranks.shape[:2]
    ranks, classes, squared = np.zeros(question.ranks.shape[:3]), np.zeros((*sides, len(kind.classes))), np.zeros(sides)
    pairs = np.zeros((*sides, 2))
    for some in _judged(cohort):
        pairs += _pairs(some, question.at_risk) if some.followed else 0
        targets = kind.targets(some.outcome).T
        for place, events in enumerate(targets):
            own = np.take_along_axis(question.ranks[:, :, place], some.bins[:, None, place, events], axis=-1)
            ranks[:, :, place] += np.vecdot(own, some.weights[..., events])
        classes += some.weights @ (some.outcome[:, None] == np.arange(len(kind.classes))).astype(np.float32)
        squared += np.vecdot(some.weights, np.square(some.risks - targets).sum(axis=1, keepdims=True))
    return RankSums(ranks, classes, squared, pairs)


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
            log_odds = np.array([main, each[:, tail], each[:, -1 - tail]])
            log_odds = log_odds if isinstance(cohort.study.kind, NumberOutcome) else log_odds_of(log_odds)
            bands = np.searchsorted(cuts, log_odds[0], "right")
            own += np.transpose([np.bincount(bands, one, len(own)) for one in (None, *log_odds)])
    return SpreadSums(np.concatenate(sums), errors)
