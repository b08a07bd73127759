"""Judging predictions of a number: their errors, their calibration, and how often their intervals hold."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.calibration import Estimate
from common.analysis.evaluation.measurement import Difference, Measured, NumberErrors
from common.analysis.federation import Federation
from common.analysis.intervals import around, two_sided_p
from common.analysis.quantiles import find_cells
from common.models.numbers import Scaling
from common.protocol.questions.numbers import ERROR_SUMS, BandMeans, Influences, Residuals
from common.protocol.questions.preparation import PredictedValues, Slice
from common.values import Array

_BANDS, _CELLS_A_BAND = 10, 4
_FLAT = 1e-5
"""A variance, on the standardised scale, that rounding alone could give."""


def measures_from(sums: Array, unit: float) -> dict[str, Array]:
    """From the first six ERROR_SUMS, along the last axis. NaN is not estimable."""
    y, yy, p, pp, py = np.moveaxis(sums[..., 1:6] / np.maximum(sums[..., :1], 1), -1, 0)
    squared = np.maximum(yy - 2 * py + pp, 0)
    of_y, of_p = (np.where(variance > _FLAT, variance, np.nan) for variance in (yy - y**2, pp - p**2))
    return {
        "r2": 1 - squared / of_y,
        "rmse": unit * np.sqrt(squared),
        "calibration_intercept": unit * (y - p),
        "calibration_slope": (py - p * y) / of_p,
    }


def _estimates(sums: Array, unit: float, swayed: Sequence[float], *, has_interval: bool) -> dict[str, Estimate]:
    """Variances are by the delta method, and assume neither normal nor equal errors."""
    if (count := sums[0]) < 2:
        return {}
    mean, found = dict(zip(ERROR_SUMS, sums / count, strict=True)), measures_from(sums, unit)
    squared, of_y, of_p = (found["rmse"] / unit) ** 2, mean["yy"] - mean["y"] ** 2, mean["pp"] - mean["p"] ** 2
    values = found | {"mae": unit * mean["absolute"], "coverage": mean["covered"] if has_interval else np.nan}
    spreads = {
        "r2": swayed[0] / count / max(of_y, _FLAT) ** 2,
        "rmse": unit**2 * (mean["fourth"] - squared**2) / (4 * np.maximum(squared, 1e-12)),
        "mae": unit**2 * (squared - mean["absolute"] ** 2),
        "calibration_intercept": unit**2 * (squared - (mean["y"] - mean["p"]) ** 2),
        "calibration_slope": swayed[1] / count / max(of_p, _FLAT) ** 2,
        "coverage": mean["covered"] * (1 - mean["covered"]),
    }
    return {
        name: Estimate(float(value), float(np.maximum(spreads[name], 0)) / (count - 1))
        for name, value in values.items()
        if np.isfinite(value)
    }


def _calibration(federation: Federation, slices: Sequence[Slice], scaling: Scaling) -> dict[Slice, tuple[Array, Array]]:
    cells = find_cells(federation, PredictedValues(slices=slices, scaling=scaling), len(slices), 8 * _BANDS)
    cuts = [own.cuts(_BANDS, max(_CELLS_A_BAND * federation.settings.min_cell, 20)) for own in cells]
    sums = federation.total(BandMeans(slices=slices, scaling=scaling, cuts=cuts)).sums
    each = np.split(sums, np.cumsum([len(own) + 1 for own in cuts])[:-1])
    return dict(zip(slices, zip(cuts, each, strict=True), strict=True))


class JudgedNumbers(NamedTuple):
    measured: dict[Slice, Measured]
    differences: dict[tuple[Slice, int], Difference]


def _measured(federation: Federation, estimates: dict[str, Estimate], errors: NumberErrors) -> Measured:
    return Measured(federation.study.kind, [], others=estimates, errors=errors)


def measure_numbers(
    federation: Federation, slices: Sequence[Slice], scaling: Scaling, with_intervals: Collection[str] = ()
) -> JudgedNumbers:
    """The first slice is of the main model. `with_intervals` names the predictors that give them."""
    every, main = federation.total(Residuals(slices=slices, scaling=scaling)).sums, slices[0].predictor
    found, means = measures_from(every, 1), every / np.maximum(every[:, :1], 1)
    lines = np.nan_to_num(np.column_stack([means[:, 1], means[:, 3], 1 - found["r2"], found["calibration_slope"]]))
    influences = federation.total(Influences(slices=slices, scaling=scaling, lines=lines, main=main)).sums
    bands = _calibration(federation, [which for which in slices if which.subgroup is None], scaling)
    measured, differences = dict[Slice, Measured](), {}
    for which, sums, swayed in zip(slices, every, influences, strict=True):
        estimates = _estimates(sums, scaling.unit, swayed, has_interval=which.predictor in with_intervals)
        errors = NumberErrors(count := round(sums[0]), scaling, *bands.get(which, (np.zeros(0), np.zeros((0, 4)))))
        measured[which] = _measured(federation, estimates, errors)
        if which.predictor != main and count > 1:
            own, other = (measured[which.model_copy(update={"predictor": one})] for one in (main, which.predictor))
            differences[which, 0] = _lead(own.others["rmse"].value, other.others["rmse"].value, swayed[2], errors)
    return JudgedNumbers(measured, differences)


def _lead(own: float, other: float, squares: float, errors: NumberErrors) -> Difference:
    """A paired test of the squared errors. `squares` sums the squares of their differences."""
    spread = max(errors.scaling.unit**4 * max(squares, 2.0**-7) / errors.patients - (own**2 - other**2) ** 2, 1e-300)
    variance = spread / (errors.patients - 1) / max(own + other, 1e-100) ** 2
    gap = own - other
    return Difference(rmse=gap, interval=around(gap, variance), p=two_sided_p(gap / math.sqrt(variance or 1e-300)))


def measure_numbers_at_each(federation: Federation, which: Slice, pooled: Measured) -> dict[str, Measured]:
    """R2 and the slope get no interval, which would need a question that depends on a hospital's own answer."""
    assert pooled.errors
    scaling, found = pooled.errors.scaling, {}
    for name, ((sums,),) in federation.each(Residuals(slices=(which,), scaling=scaling)).items():
        estimates = _estimates(sums, scaling.unit, (np.nan, np.nan), has_interval="coverage" in pooled.others)
        found[name] = _measured(federation, estimates, pooled.errors._replace(patients=round(sums[0])))
    return found
