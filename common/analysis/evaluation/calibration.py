"""Calibration intercept and slope: two small logistic regressions for each slice, solved side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.newton import Ascent
from common.protocol.questions.evaluation import CalibrationStep
from common.protocol.questions.preparation import Slice
from common.values import Array

_MAX_STEPS = 25


class Estimate(NamedTuple):
    value: float
    variance: float


class _Fit:
    """Fit 0 finds the intercept with the slope held at 1, and fit 1 finds the slope with a free intercept."""

    def __init__(self, federation: Federation, which: int) -> None:
        self._exceeds, self._which, self.ascent = federation.exceeds, which, Ascent(federation, np.array([0.0, 1.0]))
        self.estimate: Estimate | None = None
        self.done = False

    def advance(self, sums: Array) -> None:
        if self.done or self.ascent.retreats(sums[5]):
            return
        size, step = self._which + 1, np.zeros(2)
        information = sums[[2, 3, 3, 4]].reshape(2, 2)[:size, :size]
        if not self._exceeds(np.linalg.eigvalsh(information)[0], 1e-10 * max(information.max(), 1), 1e-4):
            self.done = True  # Constant predictions, or perfect separation.
            return
        covariance = np.linalg.inv(information)
        step[:size] = covariance @ sums[:size]
        self.ascent.advance(step / max(np.abs(step).max() / 5, 1))
        if self._exceeds(1e-7, np.abs(step).max(), 1e-4):
            self.done = True
            self.estimate = Estimate(float(self.ascent.point[self._which]), float(covariance[-1, -1]))


def calibrate(federation: Federation, slices: Sequence[Slice]) -> dict[Slice, tuple[Estimate | None, Estimate | None]]:
    fits = {which: (_Fit(federation, 0), _Fit(federation, 1)) for which in slices}
    for _ in range(_MAX_STEPS):
        unfinished = {which: pair for which, pair in fits.items() if not all(fit.done for fit in pair)}
        if not unfinished:
            break
        lines = np.array([[fit.ascent.point for fit in pair] for pair in unfinished.values()])
        answer = federation.total(CalibrationStep(slices=tuple(unfinished), lines=lines))
        for pair, sums in zip(unfinished.values(), answer.sums, strict=True):
            for fit, own in zip(pair, sums, strict=True):
                fit.advance(own)
    return {which: (intercept.estimate, slope.estimate) for which, (intercept, slope) in fits.items()}
