"""Applying a finished model, or a clinical score, to rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from client.cohort import Cohort, chunks, design, tree_columns
from common.models.columns import columns_of
from common.models.predictors import (
    ClinicalScore,
    Inputs,
    LinearModel,
    Model,
    NetworkModel,
    TreeModel,
    linear_margins,
    margin_count,
)
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.preparation import ScoreValues, Slice
from common.study import Study
from common.values import Array, Value

if TYPE_CHECKING:
    from common.models.networks import Network


def inputs(model: Inputs | TreeModel, study: Study, values: Array, rows: Array) -> Array:
    """[rows, model's columns], prepared as the model was trained."""
    every = columns_of(study.features)
    columns = [every[place] for place in model.columns]
    familiar = model.familiar if isinstance(model, Model) else ()
    if isinstance(model, TreeModel):
        return np.stack(list(tree_columns(values, columns, rows, model.forest.bins, familiar))).T
    table = design(values, columns, rows, familiar)
    for place, shape in enumerate(model.scaling.shapes):
        if shape:
            table[:, place] = shape.apply(table[:, place])
    table -= model.scaling.mean
    table /= model.scaling.deviation
    np.copyto(table, 0, where=np.isnan(table))
    return table


def network_of(model: NetworkModel, study: Study) -> "Network":
    from common.models.networks import Network

    network = Network(model.settings, len(model.columns), margin_count(len(study.classes)))
    network.vector[:] = model.weights
    return network


def _margin_function(model: Model, study: Study) -> Callable[[Array], Array]:
    if isinstance(model, LinearModel):
        return partial(linear_margins, model.weights)
    if isinstance(model, NetworkModel):
        network, linear = network_of(model, study), model.linear
        if linear is None:
            return network.margins
        return lambda table: network.margins(table) + linear_margins(linear, table)
    from client.answers.boosting.binned import forest_margins

    return lambda table: forest_margins(model.forest, table)


def margins(model: Model, study: Study, values: Array, rows: Array) -> Array:
    """[rows, margins]"""
    if not len(rows):
        return np.empty((0, margin_count(len(study.classes))))
    function = _margin_function(model, study)
    return np.concatenate([function(inputs(model, study, values, chunk)) for chunk in chunks(rows)], dtype=np.float64)


def log_probabilities(margins: Array) -> Array:
    """[rows, classes]"""
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    classes = np.ascontiguousarray(margins.T)
    classes = classes - classes.max(axis=0)
    return np.asarray((classes - np.log(np.exp(classes).sum(axis=0))).T)


class Scored(NamedTuple):
    outcome: Array
    scores: Array
    """[rows, series] float32: the event's probability or a score's points, or each of several classes' probability"""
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
        raw = margins(predictor, study, values, rows)
        scores = np.exp(log_probabilities(raw)[:, -raw.shape[1] :])
    else:
        raise Refusal(Reason.OUT_OF_SCOPE)
    if not np.isfinite(raw).all():
        raise OverflowError
    return Scored(cohort.patients.outcome[rows], scores.astype(np.float32), raw)


def series_of(cohort: Cohort, series: ScoreValues) -> Iterator[tuple[Array, Array]]:
    """Each series' scores, and which patients are its events."""
    classes = len(cohort.study.classes)
    for which in series.slices:
        outcome, scores, _ = scored(cohort, which)
        for place in range(scores.shape[1]):
            yield scores[:, place], outcome == classes - scores.shape[1] + place
