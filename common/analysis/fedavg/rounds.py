"""One round: the hospitals take their local steps, and their weights are averaged by sample size."""

from typing import NamedTuple

import numpy as np

from common.analysis.fitting import Loss, Task
from common.models.curvature import slopes_and_intercepts
from common.models.design import Design
from common.models.predictors import LinearModel
from common.protocol.questions.averaging import Gradient, Guide, LocalUpdate
from common.values import Array, Floats, Floats32, Value

_LEAST_CURVATURE = 0.02


def rarity(task: Task) -> float:
    """A rare outcome has a flat loss, on which a fixed rate would crawl, and a fixed decay flatten risks."""
    return max(task.study.kind.curvature(task.prepared.classes), _LEAST_CURVATURE)


def resting_hospitals(hospitals: tuple[str, ...], fraction: float, seed: int, round_: int) -> tuple[str, ...]:
    """All but m = max(C K, 1), drawn from the seed so that a resumed run draws the same."""
    working = max(int(fraction * len(hospitals) + 1e-9), 1)
    if working == len(hospitals):
        return ()
    return tuple(
        hospitals[place] for place in np.random.default_rng([seed, round_]).permutation(len(hospitals))[working:]
    )


class Averaged(NamedTuple):
    weights: Array
    loss: Loss
    """Of the weights that were sent."""


def average(task: Task, round_: int, weights: Array, fraction: float | None, guide: Guide | None) -> Averaged:
    """With no fraction, nobody trains, and only the loss is measured."""
    hospitals, seed = task.federation.hospitals, task.settings.seed
    resting = hospitals if fraction is None else resting_hospitals(hospitals, fraction, seed, round_)
    sums = task.federation.total(LocalUpdate(round=round_, weights=weights, resting=resting, guide=guide))
    loss = task.mean_loss(sums.loss, sums.validation_loss)
    if patients := int(sums.patients):
        weights = task.federation.exchange.averaged(round_, sums.weighted / patients, patients).astype(np.float32)
    return Averaged(weights, loss)


class Point(Value):
    """Some weights, and what holds there. All are means over the pooled patients, with no penalty."""

    weights: Floats32
    gradient: Floats
    excess: Floats
    spread: Floats
    loss: Loss


def point_at(task: Task, weights: Array) -> Point:
    sums = task.federation.total(Gradient(weights=weights))
    gradient, excess, spread = (part * (1 / task.prepared.patients) for part in sums[:3])
    return Point(
        weights=weights,
        gradient=gradient,
        excess=excess,
        spread=spread,
        loss=task.mean_loss(sums.loss, sums.validation_loss),
    )


def start_of_linear(task: Task, design: Design) -> Array:
    """The vector that predicts the pooled class shares, or in a fold lies near it."""
    base = task.base_margins
    return np.append(task.first_slopes(len(base), len(design.terms)), base)


def as_linear(design: Design, vector: Array) -> LinearModel:
    """Logistic regression is saved as coefficients."""
    slopes, intercepts = slopes_and_intercepts(vector, len(vector) // (len(design.terms) + 1))
    return LinearModel(design=design, weights=np.column_stack([intercepts, slopes]))
