"""A shared predictor's scores on a slice of the hospital's patients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from client.cohort import Cohort
from common.models.predictors import ClinicalScore, Model
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.preparation import ScoreValues, Slice
from common.values import Array, Value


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
        scores = np.exp(study.kind.log_probabilities(raw)[:, -study.kind.margins :])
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
