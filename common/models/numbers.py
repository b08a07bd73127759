"""For an outcome that is a number: the scale that it is learned on, and the interval about a prediction."""

import math
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from common.settings import Link
from common.values import Array, Value

SCALING = "scaling"
"""The name of a shared value."""


class Scaling(Value):
    """Models learn the outcome less `centre`, over `unit`. Under a log link, these are 0 and the mean."""

    kind: Literal["scaling"] = "scaling"
    centre: float
    unit: PositiveFloat
    link: Link = "identity"
    dispersion: PositiveFloat = 1.0
    """On that scale, a regression's residual variance at a mean of 1. Its likelihood is divided by it."""

    def scaled(self, values: Array) -> Array:
        return np.asarray((values - self.centre) / self.unit)

    @property
    def line(self) -> tuple[float, float]:
        """The shift and the slope that take a margin to the outcome's own unit."""
        return (math.log(self.unit), 1.0) if self.link == "log" else (self.centre, self.unit)


def mean_from(margins: Array, link: Link) -> Array:
    return np.asarray(np.exp(np.minimum(margins, 60)) if link == "log" else margins)


class PredictionInterval(Value):
    """A patient's outcome is the prediction, plus an error whose size is a straight line in the prediction."""

    size: tuple[float, float]
    """Its intercept and slope."""
    least: PositiveFloat
    at: tuple[float, ...]
    quantiles: tuple[tuple[float, float], ...]
    """Of the errors over their sizes, at 2.5% and 97.5%, among patients with about each of those predictions."""
    is_never_negative: bool

    def sizes(self, predicted: Array) -> Array:
        return np.asarray(np.maximum(self.size[0] + self.size[1] * predicted, self.least))

    def about(self, predicted: Array, span: tuple[float, float] | None) -> Array:
        """[2, rows], within the outcome's range."""
        ends = predicted + self.sizes(predicted) * [
            np.interp(predicted, self.at, one) for one in np.transpose(self.quantiles)
        ]
        return np.asarray(ends.clip(*span or (0 if self.is_never_negative else None, np.inf)))
