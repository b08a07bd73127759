"""Damped Newton ascent, one exchange at a time."""

import numpy as np

from common.analysis.federation import Federation
from common.values import Array

ROUNDING = 1e-4
"""More than the hospitals' rounding of a log-likelihood can add up to."""


class Ascent:
    """The caller finds the objective and the step at `point`. A step that lowered the objective is halved."""

    def __init__(self, federation: Federation, start: Array, slack: float = 0.0) -> None:
        self._federation, self._slack = federation, slack + ROUNDING
        self.point, self.step, self._best = start, np.zeros_like(start), -np.inf

    def retreats(self, objective: float) -> bool:
        """If so, `point` has moved back, and must be asked about before any further step."""
        if self._federation.exceeds(self._best - 1e-10 * abs(self._best) - self._slack, objective, 1e-13):
            self.step = self.step / 2
            self.point = self.point - self.step
            return True
        self._best = objective
        return False

    def advance(self, step: Array) -> None:
        self.point, self.step = self.point + step, step
