"""Calibration intercept and slope: two small logistic regressions for each slice, solved side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.protocol.questions.evaluation import CalibrationStep
from common.protocol.questions.preparation import Slice
from common.values import Array

_MAX_STEPS = 25


class Estimate(NamedTuple):
    value: float
    variance: float


class _Fit:
    """Fit 0 finds the intercept with the slope held at 1, and fit 1 finds the slope with a free intercept."""

    def __init__(self, which: int) -> None:
        self._which, self._best = which, -np.inf
        self.line, self._step = np.array([0.0, 1.0]), np.zeros(2)
        self.estimate: Estimate | None = None
        self.done = False

    def advance(self, sums: Array) -> None:
        if self.done:
            return
        if sums[5] < self._best - 1e-9 * abs(self._best):
            self._step /= 2
            self.line -= self._step
            return
        size, self._best = self._which + 1, sums[5]
        information = sums[[2, 3, 3, 4]].reshape(2, 2)[:size, :size]
        if np.linalg.eigvalsh(information)[0] <= 1e-10 * max(information.max(), 1):
            self.done = True  # Constant predictions, or perfect separation.
            return
        covariance = np.linalg.inv(information)
        self._step[:size] = covariance @ sums[:size]
        self._step /= max(np.abs(self._step).max() / 5, 1)
        self.line += self._step
        if np.abs(self._step).max() < 1e-7:
            self.done = True
            self.estimate = Estimate(float(self.line[self._which]), float(covariance[-1, -1]))


def calibrate(federation: Federation, slices: Sequence[Slice]) -> dict[Slice, tuple[Estimate | None, Estimate | None]]:
    fits = {which: (_Fit(0), _Fit(1)) for which in slices}
    for _ in range(_MAX_STEPS):
        unfinished = {which: pair for which, pair in fits.items() if not all(fit.done for fit in pair)}
        if not unfinished:
            break
        lines = np.array([[fit.line for fit in pair] for pair in unfinished.values()])
        answer = federation.total(CalibrationStep(slices=tuple(unfinished), lines=lines))
        for pair, sums in zip(unfinished.values(), answer.sums, strict=True):
            for fit, own in zip(pair, sums, strict=True):
                fit.advance(own)
    return {which: (intercept.estimate, slope.estimate) for which, (intercept, slope) in fits.items()}
