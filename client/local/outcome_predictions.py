"""What `predict` gives for each kind of outcome."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from common.models.saved import SavedModel
from common.study.outcome_kinds import OutcomeKind
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array


class Predictions(NamedTuple):
    numbers: dict[str, Array]
    """Columns, by their names."""
    classes: Array | None
    """Each patient's predicted class among `kind.judged`."""
    explained: Array
    """The margin that gives each patient's reasons."""


@singledispatch
def predictions(kind: OutcomeKind, saved: SavedModel, values: Array) -> Predictions:
    probabilities = saved.model.probabilities(kind, values, np.arange(len(values))).astype(np.float32)
    columns = {f"p_{name}": probabilities[:, place] for place, name in enumerate(kind.classes)}
    classes = kind.judged.predicted(probabilities, saved.threshold)
    return Predictions(columns, classes, kind.judged.explained_margin(classes))


@predictions.register
def _at_each_horizon(kind: Survival, saved: SavedModel, values: Array) -> Predictions:
    risks = saved.model.risks_by(kind, values, np.arange(len(values))).astype(np.float32)
    columns = {f"risk_{horizon:.15g}": own for horizon, own in zip(kind.horizons, risks, strict=True)}
    classes = kind.judged.predicted(np.column_stack([1 - risks[-1], risks[-1]]), saved.threshold)
    return Predictions(columns, classes, np.zeros(len(values), np.intp))


@predictions.register
def _with_its_interval(kind: NumberOutcome, saved: SavedModel, values: Array) -> Predictions:
    columns = {"predicted": saved.model.means(kind, values, np.arange(len(values)))}
    if interval := saved.model.interval:
        columns["lower_95"], columns["upper_95"] = interval.about(columns["predicted"], saved.study.outcome.range)
    return Predictions(columns, None, np.zeros(len(values), np.intp))
