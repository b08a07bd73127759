"""Calibration intercepts and slopes: two small logistic regressions for each set of risks, all solved side by side.

The first finds the intercepts with the slope held at 1, and the second finds the slope with free intercepts.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.newton import ROUNDING
from common.protocol.questions.evaluation import CalibrationStep, CalibrationSums
from common.protocol.questions.preparation import Slice
from common.values import Array

_MAX_STEPS, _LONGEST_STEP = 25, 5


class Estimate(NamedTuple):
    value: float
    variance: float


class Lines(NamedTuple):
    points: Array
    """[sets, fits, an intercept for each class but the first and then the slope]. NaN is not estimable."""
    covariances: Array

    def estimates(self, place: int, fit: int) -> list[Estimate] | None:
        pairs = zip(self.points[place, fit].tolist(), self.covariances[place, fit].diagonal().tolist(), strict=True)
        return None if np.isnan(self.points[place, fit]).any() else [Estimate(*pair) for pair in pairs]


def fit_lines(
    federation: Federation,
    ask: Callable[[Array, Array], CalibrationSums],
    shape: tuple[int, int],
    tolerance: float = 1e-7,
) -> Lines:
    """`ask` takes the sets that are unfinished, and their lines. Along a set, the two fits take turns."""
    size = len(federation.study.kind.judged.classes)
    points = np.zeros((*shape, size))
    points[..., -1] = 1
    steps, covariances, best = np.zeros_like(points), np.full((*shape, size, size), np.nan), np.full(shape, -np.inf)
    free = np.ones((shape[1], size))
    free[::2, -1] = 0
    going = np.ones(shape, bool)
    for _ in range(_MAX_STEPS):
        if not len(sets := np.flatnonzero(going.any(axis=1))):
            break
        sums = ask(sets, points[sets])
        fell = going[sets] & (sums.log_likelihood < best[sets] * (1 + 1e-10) - max(ROUNDING, 10 * tolerance))
        information = sums.information * free[:, None] * free[..., None]
        scale = np.maximum(information.max(axis=(2, 3), keepdims=True), 1)
        information += scale * (1 - free[..., None]) * np.eye(size)
        # Otherwise the predictions are constant, or separate perfectly.
        is_regular = federation.exceeding(np.linalg.eigvalsh(information / scale)[..., 0], 1e-10, 1e-4)
        advances = going[sets] & ~fell & is_regular
        covariance = np.linalg.inv(np.where(advances[..., None, None], information, np.eye(size)))
        step = (covariance @ (sums.score * free)[..., None])[..., 0] * advances[..., None]
        length = np.abs(step).max(axis=-1)
        steps[sets] = np.where(
            fell[..., None], steps[sets] / 2, step / np.maximum(length / _LONGEST_STEP, 1)[..., None]
        )
        points[sets] += np.where(fell[..., None], -steps[sets], steps[sets])
        best[sets] = np.where(advances, sums.log_likelihood, best[sets])
        is_done = advances & ~federation.exceeding(length, tolerance, 1e-4)
        covariances[sets] = np.where(is_done[..., None, None], covariance * free[..., None], covariances[sets])
        going[sets] = fell | (advances & ~is_done)
    return Lines(np.where(np.isnan(covariances[..., 0]), np.nan, points), covariances)


def calibrate(federation: Federation, slices: Sequence[Slice]) -> Lines:
    def ask(sets: Array, lines: Array) -> CalibrationSums:
        return federation.total(CalibrationStep(slices=tuple(slices[place] for place in sets), lines=lines))

    return fit_lines(federation, ask, (len(slices), 2))
