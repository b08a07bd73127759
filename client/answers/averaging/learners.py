"""A model in training: its state as one flat vector, its margins, and the gradient of its mean loss."""

from typing import NamedTuple, Protocol

import numpy as np

from common.models.curvature import slopes_and_intercepts
from common.models.predictors import NetworkModel
from common.study.outcome_kinds import OutcomeKind
from common.values import Array


class Rows(NamedTuple):
    """All float32."""

    table: Array
    """[rows, columns], prepared"""
    truth: Array
    """The kind's `targets`"""
    offset: Array
    """[rows, margins], added to the model's"""

    def take(self, rows: Array | slice) -> Rows:
        return Rows(*(part[rows] if isinstance(rows, slice) else part.take(rows, axis=0) for part in self))


class Learner(Protocol):
    vector: Array
    is_weight: Array
    is_learned: Array
    is_norm: Array
    largest_share: Array

    def margins(self, rows: Rows) -> Array: ...

    def gradient(self, rows: Rows) -> Array: ...


class Linear:
    """A regression, which needs no torch."""

    def __init__(self, model: NetworkModel, kind: OutcomeKind) -> None:
        self.vector, self._kind = model.weights.copy(), kind
        self._slopes, self._intercepts = slopes_and_intercepts(self.vector, kind.margins)
        self.is_weight = np.arange(len(self.vector)) < self._slopes.size
        self.is_learned, self.is_norm = np.ones_like(self.is_weight), np.zeros_like(self.is_weight)
        self.largest_share = np.zeros_like(self.vector)

    def margins(self, rows: Rows) -> Array:
        return np.asarray(rows.table @ self._slopes.T + self._intercepts)

    def gradient(self, rows: Rows) -> Array:
        errors = self._kind.gradients(self.margins(rows), rows.truth)
        return np.asarray(np.append(errors.T @ rows.table, errors.sum(axis=0, dtype=np.float64)) / len(errors))


class Layered:
    def __init__(self, model: NetworkModel, kind: OutcomeKind) -> None:
        self._kind = kind
        self._network = network = model.network(kind)
        self.vector, self.is_weight = network.vector, network.is_weight
        self.is_learned, self.is_norm = network.is_learned, network.is_norm
        self.largest_share = network.largest_share

    def margins(self, rows: Rows) -> Array:
        return np.asarray(self._network.margins(rows.table) + rows.offset)

    def gradient(self, rows: Rows) -> Array:
        gradients = self._kind.gradients
        return self._network.gradient(rows.table, lambda own: gradients(own + rows.offset, rows.truth) / len(own))


def learner_for(model: NetworkModel, kind: OutcomeKind) -> Learner:
    return Linear(model, kind) if model.settings.is_linear else Layered(model, kind)
