"""A model in training: its state as one flat vector, its margins, and the gradient of its mean loss."""

from typing import NamedTuple, Protocol

import numpy as np

from client.answers import scoring
from common.models.curvature import slopes_and_intercepts
from common.models.predictors import NetworkModel, margin_count
from common.study import Study
from common.values import Array


class Rows(NamedTuple):
    """All float32."""

    table: Array
    """[rows, columns], prepared"""
    truth: Array
    """[rows, margins]: 1 for the patient's outcome"""
    offset: Array
    """[rows, margins], added to the model's"""

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(*(part[rows] if isinstance(rows, slice) else part.take(rows, axis=0) for part in self))


def risks(margins: Array) -> Array:
    """[rows, margins]"""
    if margins.shape[1] == 1:
        return np.asarray(1 / (1 + np.exp(-np.maximum(margins, -80))))
    return np.asarray(np.exp(scoring.log_probabilities(margins)))


def summed_loss(margins: Array, truth: Array) -> float:
    if margins.shape[1] == 1:
        losses = np.maximum(margins, 0) - truth * margins + np.log1p(np.exp(-np.abs(margins)))
    else:
        losses = -truth * scoring.log_probabilities(margins)
    return float(losses.sum(dtype=np.float64))


class Learner(Protocol):
    vector: Array
    is_weight: Array
    is_learned: Array
    is_norm: Array

    def margins(self, rows: Rows) -> Array: ...

    def gradient(self, rows: Rows) -> Array: ...


class Linear:
    """Logistic regression, which needs no torch."""

    def __init__(self, model: NetworkModel, margins: int) -> None:
        self.vector = model.weights.copy()
        self._slopes, self._intercepts = slopes_and_intercepts(self.vector, margins)
        self.is_weight = np.arange(len(self.vector)) < self._slopes.size
        self.is_learned, self.is_norm = np.ones_like(self.is_weight), np.zeros_like(self.is_weight)

    def margins(self, rows: Rows) -> Array:
        return np.asarray(rows.table @ self._slopes.T + self._intercepts)

    def gradient(self, rows: Rows) -> Array:
        errors = risks(self.margins(rows)) - rows.truth
        return np.asarray(np.append(errors.T @ rows.table, errors.sum(axis=0, dtype=np.float64)) / len(errors))


class Layered:
    def __init__(self, model: NetworkModel, study: Study) -> None:
        self._network = network = scoring.network_of(model, study)
        self.vector, self.is_weight = network.vector, network.is_weight
        self.is_learned, self.is_norm = network.is_learned, network.is_norm

    def margins(self, rows: Rows) -> Array:
        return np.asarray(self._network.margins(rows.table) + rows.offset)

    def gradient(self, rows: Rows) -> Array:
        return self._network.gradient(rows.table, lambda own: (risks(own + rows.offset) - rows.truth) / len(own))


def learner_for(model: NetworkModel, study: Study) -> Learner:
    return Linear(model, margin_count(len(study.classes))) if model.settings.is_linear else Layered(model, study)
