"""Finished models as plain data, and how each scores a row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field

from common.models.baseline import Baseline
from common.models.design import Design, chunks
from common.models.log_odds import log_odds_of
from common.models.numbers import PredictionInterval, Scaling, mean_from
from common.models.trees import Forest
from common.settings import Link, NetworkSettings
from common.study.definition import Study
from common.study.outcome_kinds import OutcomeKind
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array, Floats, Floats32, Value

if TYPE_CHECKING:
    from common.models.networks import Network


def linear_margins(weights: Array, table: Array) -> Array:
    return np.asarray(table @ weights[:, 1:].T + weights[:, 0])


def _recalibrated(weights: Array, shifts: Array | float, slope: float) -> Array:
    return np.column_stack([shifts + slope * weights[:, 0], slope * weights[:, 1:]])


class _Fitted(Value):
    design: Design
    baseline: Baseline | None = None
    """For a time to an event."""
    link: Link = "identity"
    interval: PredictionInterval | None = None
    """These two are for a number."""

    def margin_function(self, outcome: OutcomeKind) -> Callable[[Array], Array]:
        """From the design's matrix. torch and numba load only if the model needs them."""
        raise NotImplementedError

    def recalibrated(self, shifts: Array, slope: float) -> Self:
        """With margins that are `shifts` plus `slope` times this model's."""
        raise NotImplementedError

    def margins(self, outcome: OutcomeKind, values: Array, rows: Array) -> Array:
        """[rows, margins], from values [patients, the study's features]."""
        if not len(rows):
            return np.empty((0, outcome.margins))
        function = self.margin_function(outcome)
        return np.concatenate([function(self.design.matrix(values, some)) for some in chunks(rows)], dtype=np.float64)

    def probabilities(self, outcome: OutcomeKind, values: Array, rows: Array) -> Array:
        """[rows, classes]. For a time to an event, the classes are without and with it by the last horizon."""
        return np.asarray(np.exp(outcome.judged.log_probabilities(self.judged_margins(outcome, values, rows))))

    def kind_for(self, study: Study) -> OutcomeKind:
        """With its own link."""
        return replace(study.kind, link=self.link) if isinstance(study.kind, NumberOutcome) else study.kind

    def means(self, outcome: OutcomeKind, values: Array, rows: Array) -> Array:
        """[rows], of a number."""
        return mean_from(self.margins(outcome, values, rows)[:, 0], self.link)

    def in_own_unit(self, scaling: Scaling) -> Self:
        """Of a model that has learned a number on this scale."""
        shift, slope = scaling.line
        return self.recalibrated(np.array([shift]), slope).model_copy(update={"link": scaling.link})

    def risks_by(self, outcome: Survival, values: Array, rows: Array) -> Array:
        """[horizons, rows]"""
        assert self.baseline
        margins, levels = self.margins(outcome, values, rows).T, self.baseline.levels(values, rows)
        return np.array([self.baseline.risks(margins, levels, horizon) for horizon in outcome.horizons])

    def judged_margins(self, outcome: OutcomeKind, values: Array, rows: Array, horizon: int | None = -1) -> Array:
        """As a model of `outcome.judged` would give them.

        With no horizon they rank the patients: the logarithm of the first cause's cumulative hazard by the last.
        """
        margins = self.margins(outcome, values, rows)
        if not isinstance(outcome, Survival) or not self.baseline:
            return margins
        levels = self.baseline.levels(values, rows)
        if horizon is None:
            return np.asarray(margins[:, :1] + self.baseline.log_hazard_by(outcome.horizons[-1], levels)[:, None])
        risks = self.baseline.risks(margins.T, levels, outcome.horizons[horizon])
        return log_odds_of(risks[:, None])


class LinearModel(_Fitted):
    kind: Literal["linear"] = "linear"
    weights: Floats
    """[margins, 1 + terms], the intercept first"""

    def margin_function(self, outcome: OutcomeKind) -> Callable[[Array], Array]:
        return partial(linear_margins, self.weights)

    def recalibrated(self, shifts: Array, slope: float) -> Self:
        return self.model_copy(update={"weights": _recalibrated(self.weights, shifts, slope)})


class NetworkModel(_Fitted):
    kind: Literal["network"] = "network"
    settings: NetworkSettings
    weights: Floats32
    linear: Floats | None = None
    """A linear model's weights, whose margins the network's are added to."""

    def network(self, outcome: OutcomeKind) -> Network:
        from common.models.networks import Network

        network = Network(self.settings, len(self.design.terms), outcome.margins)
        network.vector[:] = self.weights
        return network

    def margin_function(self, outcome: OutcomeKind) -> Callable[[Array], Array]:
        network, linear = self.network(outcome), self.linear
        if linear is None:
            return network.margins
        return lambda table: network.margins(table) + linear_margins(linear, table)

    def recalibrated(self, shifts: Array, slope: float) -> Self:
        from common.models.networks import Network

        network = Network(self.settings, len(self.design.terms), len(shifts))
        network.vector[:] = self.weights
        network.recalibrate(shifts, slope)
        linear = None if self.linear is None else _recalibrated(self.linear, 0, slope)
        return self.model_copy(update={"weights": network.vector, "linear": linear})


class TreeModel(_Fitted):
    kind: Literal["trees"] = "trees"
    forest: Forest

    def margin_function(self, outcome: OutcomeKind) -> Callable[[Array], Array]:
        from common.models.tree_kernels import forest_margins

        return partial(forest_margins, self.forest)

    def recalibrated(self, shifts: Array, slope: float) -> Self:
        trees, base = self.forest.trees, (shifts + slope * self.forest.base).astype(np.float32)
        trees = trees.model_copy(update={"values": (slope * trees.values.astype(np.float64)).astype(np.float32)})
        return self.model_copy(update={"forest": self.forest.model_copy(update={"base": base, "trees": trees})})


class ClinicalScore(Value):
    kind: Literal["score"] = "score"
    name: str


Model = LinearModel | NetworkModel | TreeModel
TaggedModel = Annotated[Model, Field(discriminator="kind")]
Predictor = Model | ClinicalScore
