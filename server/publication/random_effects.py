"""Summaries across hospitals that allow for true differences between them (DerSimonian and Laird, 1986)."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.intervals import around
from server.results import RandomEffects


def _summary(estimates: list[tuple[float, float]], back: Callable[[float], float]) -> RandomEffects | None:
    if len(estimates) < 2:
        return None
    values, variances = np.array(estimates).T
    weights, freedom = 1 / variances, len(values) - 1
    q = weights @ (values - weights @ values / weights.sum()) ** 2
    tau2 = max((q - freedom) / (weights.sum() - weights @ weights / weights.sum()), 0)
    weights = 1 / (variances + tau2)
    mean = weights @ values / weights.sum()
    low, high = around(mean, 1 / weights.sum())
    i2 = 1 - freedom / q if q > freedom else 0
    return RandomEffects(estimate=back(mean), interval=(back(low), back(high)), tau2=tau2, i2=i2, hospitals=len(values))


SUMMARISED = ("c_index", "rmse", "calibration_intercept")
"""Besides the AUC and observed over expected."""


def summarise(measure: str, hospitals: Iterable[tuple[float, float]]) -> RandomEffects | None:
    """An area is taken as its logit, and an error as its logarithm. A hospital with no variance there is left out."""
    known = [(value, variance) for value, variance in hospitals if variance > 0]
    if measure == "rmse":
        return _summary([(math.log(value), variance / value**2) for value, variance in known if value], math.exp)
    if measure == "calibration_intercept":
        return _summary(known, float)
    logits = [(math.log(a / (1 - a)), variance / (a * (1 - a)) ** 2) for a, variance in known if 1e-12 < a < 1 - 1e-12]
    return _summary(logits, lambda logit: 1 / (1 + math.exp(-logit)))


def summarise_auc(hospitals: Iterable[Bands]) -> RandomEffects | None:
    return summarise("auc", [(bands.auc, bands.auc_variance or 0) for bands in hospitals if bands.estimable])


def summarise_observed_expected(hospitals: Iterable[Bands]) -> RandomEffects | None:
    return _summary([log for bands in hospitals if (log := bands.log_observed_expected())], math.exp)
