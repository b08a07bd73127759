"""A shared predictor's scores on a slice of the hospital's patients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from client.cohort import Cohort
from client.local.censoring import at_horizon, whole_patients
from common.models.predictors import ClinicalScore, Model
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.preparation import ScoreValues, Slice
from common.protocol.questions.survival import WEIGHING, Weighing
from common.study.outcome_kinds import Classes
from common.study.outcome_survival import Survival
from common.values import Array, Value

_WIDEST_MARGIN, _MARGIN_BITS = 16, 10


class Scored(NamedTuple):
    outcome: Array
    scores: Array
    """[rows, series] float32: each modelled class's probability, or a clinical score's points"""
    margins: Array


def scored(cohort: Cohort, which: Slice) -> Scored:
    """For a time to an event, a patient stands as often as the censoring calls for, with the outcome by the horizon."""
    if not isinstance(cohort.study.kind, Survival) or which.horizon is None:
        return as_they_are(cohort, which)

    def weighted() -> Scored:
        outcome, weights = at_horizon(cohort, which, rows_of(cohort, which))
        main = as_they_are(cohort, which.model_copy(update={"predictor": cohort.shared(WEIGHING, Weighing).ordered_by}))
        places, own = whole_patients(outcome, weights, main.scores[:, 0]), as_they_are(cohort, which)
        return Scored(outcome[places], own.scores[places], own.margins[places])

    return cohort.cached((Weighing, which), weighted)


def as_they_are(cohort: Cohort, which: Slice) -> Scored:
    return cohort.cached(which, lambda: _score(cohort, which))


def rows_of(cohort: Cohort, which: Slice) -> Array:
    rows = cohort.rows(which.part)
    return rows if which.subgroup is None else np.asarray(rows[in_subgroup(cohort, which.subgroup, rows)])


def shared_model(cohort: Cohort, name: str) -> Model:
    if not isinstance(model := cohort.shared(name, Value), Model):
        raise Refusal(Reason.OUT_OF_SCOPE)
    return model


def in_subgroup(cohort: Cohort, name: str, rows: Array) -> Array:
    def everyone() -> Array:
        return cohort.study.subgroups[name].holds(cohort.study.features, cohort.patients.values)

    return np.asarray(cohort.cached(("subgroup", name), everyone)[rows])


def _risks(kind: Classes, margins: Array) -> Array:
    return np.exp(kind.log_probabilities(margins)[:, -kind.margins :]).astype(np.float32)


def _coarse(plan: Plan, margins: Array, exact: Array) -> tuple[Array, Array]:
    """A saved model could be made to spell a row out in its margin's digits, so only about 15 bits are kept."""
    margins = np.ldexp(np.rint(np.ldexp(margins.clip(-_WIDEST_MARGIN, _WIDEST_MARGIN), _MARGIN_BITS)), -_MARGIN_BITS)
    scores = _risks(plan.study.kind.judged, margins)
    if (threshold := plan.given_threshold) is not None:  # Nobody is rounded across it.
        at = np.float32(threshold)
        scores = np.where(exact >= at, np.maximum(scores, at), np.minimum(scores, np.nextafter(at, np.float32(0))))
    return margins, scores


def _score(cohort: Cohort, which: Slice) -> Scored:
    study, values, rows = cohort.study, cohort.patients.values, cohort.rows(which.part)
    if which.subgroup is not None:
        whole = as_they_are(cohort, which.model_copy(update={"subgroup": None}))
        inside = in_subgroup(cohort, which.subgroup, rows)
        return Scored(*(array[inside] for array in whole))
    predictor = cohort.shared(which.predictor, Value)
    if isinstance(predictor, ClinicalScore):
        raw = scores = study.scores[predictor.name].points(study.features, values)[rows, None]
    elif isinstance(predictor, Model):
        raw = predictor.judged_margins(study.kind, values, rows, which.horizon)
        scores = _risks(study.kind.judged, raw)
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
        for place, event in enumerate(cohort.study.kind.judged.modelled):
            yield scores[:, place], outcome == event
