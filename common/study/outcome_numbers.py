"""A number, as a kind of outcome. A margin is the predicted mean, or under a log link its logarithm."""

from dataclasses import dataclass

import numpy as np

from common.settings import Link
from common.study.outcome_kinds import SeparateMargins
from common.values import Array


@dataclass(frozen=True)
class NumberOutcome(SeparateMargins):
    """Every patient is in one class, which is named as the outcome."""

    unit: str
    link: Link = "identity"
    """Of one model."""

    has_threshold = False
    measures = ("r2", "rmse", "mae", "calibration_intercept", "calibration_slope", "coverage")
    headline = ("r2", "rmse", "mae", "calibration_slope")
    margins = 1

    @property
    def scale(self) -> str:
        return "log of the mean" if self.link == "log" else self.unit or "the outcome's unit"

    @property
    def ratio(self) -> str | None:
        return "mean ratio" if self.link == "log" else None

    def derivatives(self, margins: Array, targets: Array) -> tuple[Array, Array, Array]:
        """Of half the squared error. The targets are standardised."""
        errors = margins - targets
        held = errors.clip(1 - 2**self.gradient_bits, 2**self.gradient_bits - 1)
        return held * (errors - held / 2), held, np.ones_like(held)
