"""A shared predictor's scores on a slice of the hospital's patients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from client.cohort import Cohort
from common.models.predictors import ClinicalScore, Model
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.preparation import ScoreValues, Slice
from common.study.outcome_kinds import OutcomeKind
from common.values import Array, Value

_WIDEST_MARGIN, _MARGIN_BITS = 16, 10


class Scored(NamedTuple):
    outcome: Array
    scores: Array
    """[rows, series] float32: each modelled class's probability, or a clinical score's points"""
    margins: Array


def scored(cohort: Cohort, which: Slice) -> Scored:
    return cohort.cached(which, lambda: _score(cohort, which))


def in_subgroup(cohort: Cohort, name: str, rows: Array) -> Array:
    def everyone() -> Array:
        return cohort.study.subgroups[name].holds(cohort.study.features, cohort.patients.values)

    return np.asarray(cohort.cached(("subgroup", name), everyone)[rows])


def _risks(kind: OutcomeKind, margins: Array) -> Array:
    return np.exp(kind.log_probabilities(margins)[:, -kind.margins :]).astype(np.float32)


def _coarse(plan: Plan, margins: Array, exact: Array) -> tuple[Array, Array]:
    """A saved model could be made to spell a row out in its margin's digits, so only about 15 bits are kept."""
    margins = np.ldexp(np.rint(np.ldexp(margins.clip(-_WIDEST_MARGIN, _WIDEST_MARGIN), _MARGIN_BITS)), -_MARGIN_BITS)
    scores = _risks(plan.study.kind, margins)
    if (threshold := plan.given_threshold) is not None:  # Nobody is rounded across it.
        at = np.float32(threshold)
        scores = np.where(exact >= at, np.maximum(scores, at), np.minimum(scores, np.nextafter(at, np.float32(0))))
    return margins, scores


def _score(cohort: Cohort, which: Slice) -> Scored:
    study, values, rows = cohort.study, cohort.patients.values, cohort.rows(which.part)
    if which.subgroup is not None:
        whole = scored(cohort, Slice(predictor=which.predictor, part=which.part))
        inside = in_subgroup(cohort, which.subgroup, rows)
        return Scored(*(array[inside] for array in whole))
    predictor = cohort.shared(which.predictor, Value)
    if isinstance(predictor, ClinicalScore):
        raw = scores = study.scores[predictor.name].points(study.features, values)[rows, None]
    elif isinstance(predictor, Model):
        raw = predictor.margins(study.kind, values, rows)
        scores = _risks(study.kind, raw)
        if cohort.plan.saved and cohort.settings.min_cell > 1:
            raw, scores = _coarse(cohort.plan, raw, scores)
    else:
        raise Refusal(Reason.OUT_OF_SCOPE)
    if not np.isfinite(raw).all():
        raise OverflowError
    return Scored(cohort.patients.outcome[rows], scores.astype(np.float32), raw)


def series_of(cohort: Cohort, series: ScoreValues) -> Iterator[tuple[Array, Array]]:
    """Each series' scores, and which patients are its events."""
    for which in series.slices:
        outcome, scores, _ = scored(cohort, which)
        for place, event in enumerate(cohort.study.kind.modelled):
            yield scores[:, place], outcome == event
