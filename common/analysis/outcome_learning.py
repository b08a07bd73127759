"""What trees and FedAvg need, besides their loss, to learn a time to an event or a number."""

from collections.abc import Callable

import numpy as np

from common.analysis.baseline import null_baseline, refitted
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted, Task
from common.models.baseline import BASELINE
from common.models.numbers import SCALING
from common.models.predictors import Model
from common.privacy.outcome_survey import surveyed_baseline, surveyed_scaling
from common.protocol.questions.survival import BandTotals
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array

_MOST_FITS, _NEGLIGIBLE = 3, 0.08
"""A change in the shape of the baseline: the root mean square over the events, in log hazard."""


def _with_a_baseline(task: Task, algorithm: Callable[[Task], Fitted]) -> Fitted:
    """Hazard ratios are learned against a baseline, which is then fitted to them.

    Those at high risk leave first, so that of a model with no terms falls too steeply. Where that shows, the
    ratios would be too close together, and they are learned again.
    """
    federation, (baseline, events) = task.federation, null_baseline(task)
    for fits in range(1, _MOST_FITS + 1):
        federation.share(BASELINE, baseline)
        fitted = algorithm(task)
        better, _ = refitted(federation, baseline, fitted.model)
        change = better.log_rates - baseline.log_rates
        change -= np.average(change, axis=1, weights=events, keepdims=True)
        if fits == _MOST_FITS or federation.exceeds(_NEGLIGIBLE**2, np.average(change**2, weights=events), 1e-4):
            break
        sums = federation.total(BandTotals(baseline=better))  # At margins of 0, it must expect the events there are.
        baseline = better.at(better.log_rates + np.log(events.sum(axis=1) / sums.expected.sum(axis=1))[:, None])
    return fitted.model_copy(update={"model": fitted.model.model_copy(update={"baseline": better})})


def learning(task: Task, algorithm: Callable[[Task], Fitted]) -> Fitted:
    if isinstance(task.study.kind, Survival):
        return _with_a_baseline(task, algorithm)
    if not (scaling := task.prepared.scaling):
        return algorithm(task)
    task.federation.share(SCALING, scaling)
    fitted = algorithm(task)
    return fitted.model_copy(update={"model": fitted.model.in_own_unit(scaling)})


def learning_on_survey(federation: Federation, sums: Array, noise: float) -> Callable[[Model], Model]:
    """The same from a private run's noisy survey. It returns the function that finishes the model."""
    study = federation.study
    if isinstance(study.kind, Survival):
        federation.share(BASELINE, baseline := surveyed_baseline(study.kind, sums, noise))
        return lambda model: model.model_copy(update={"baseline": baseline})
    if isinstance(study.kind, NumberOutcome):
        federation.share(SCALING, scaling := surveyed_scaling(study.outcome, sums, noise))
        return lambda model: model.in_own_unit(scaling)
    return lambda model: model
