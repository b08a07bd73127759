"""The time to an event, as a kind of outcome. A margin is the logarithm of a cause's hazard ratio."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.study.outcome_kinds import SeparateMargins, TwoClasses
from common.values import Array

ENDINGS = ("censored", "event", "competing event")


@dataclass(frozen=True)
class Survival(SeparateMargins):
    horizons: tuple[float, ...]
    """Rising. The last is the main one."""
    unit: str

    has_threshold = True
    regression = "cox"
    measures = ("c_index", "uno_c", *TwoClasses.measures, "hazard_slope")
    headline = ("c_index", "uno_c", "auc", "brier", "observed_expected")
    scale, ratio = "log hazard", "hazard ratio"

    @property
    def margins(self) -> int:
        return len(self.classes) - 1

    @property
    def competes(self) -> bool:
        return bool(self.classes[2:])

    def by(self, horizon: float) -> str:
        unit = self.unit.removesuffix("s") if horizon == 1 and len(self.unit) > 3 else self.unit
        return f"by {horizon:,.15g} {unit}" if unit else f"by the time {horizon:,.15g}"

    @property
    def judged(self) -> TwoClasses:
        return TwoClasses(tuple(f"{what} {self.by(self.horizons[-1])}" for what in ("no event", "event")))

    def derivatives(self, margins: Array, targets: Array) -> tuple[Array, Array, Array]:
        """Of half Poisson's deviance, which is Cox's likelihood at a given baseline.

        For each cause, `targets` has whether it happened, and then the logarithm of the baseline's cumulative hazard.
        """
        happened, logs = targets[:, : self.margins], margins + targets[:, self.margins :]
        held = np.minimum(logs, math.log(2**self.gradient_bits - 1))
        expected = np.exp(held)
        return expected * (1 + logs - held) - happened * (1 + logs), expected - happened, expected

    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Stock XGBoost's Cox objective knows one cause, and gives its hazard ratio. Two get their logarithms."""
        if self.competes:
            return super().xgboost_learner()
        return {"name": "survival:cox"}, {"base_score": "1", "num_class": "0"}
