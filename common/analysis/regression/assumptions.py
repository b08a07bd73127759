"""What a regression assumes: that stays are independent, and that hazards are proportional."""

import numpy as np

from common.analysis.regression.optimum import Optimum, Problem
from common.protocol.questions.survival import TimeTrend
from common.protocol.questions.training import PersonScores, Repeats
from common.values import Array


def score_covariance(problem: Problem, found: Optimum) -> Array | None:
    """Whitened, for Huber and White's sandwich. None where under one stay in a hundred is a repeat."""
    task = problem.task
    if task.study.id is None or task.study.stays == "first":
        return None
    if task.federation.total(Repeats()).stays < max(task.prepared.patients / 100, 4 * task.settings.min_cell):
        return None
    question = PersonScores(model=problem.model(found.beta), whitening=found.whitening, imputed=problem.imputed)
    upper = np.zeros_like(found.whitening)
    upper[np.triu_indices(len(upper))] = task.federation.total(question).products
    return np.asarray(upper + np.triu(upper, 1).T)


def time_trend(problem: Problem, found: Optimum) -> Array | None:
    """How each coefficient changes with the rank of time, scaled so that its covariance is the coefficients' own
    (Grambsch and Therneau, 1994). None without bands to compare."""
    if not problem.baseline or problem.events is None:
        return None
    lateness = np.zeros(problem.events.shape)
    for stratum in np.unique(problem.baseline.strata):
        events = problem.events[:, bands := problem.baseline.strata == stratum]
        lateness[:, bands] = (events.cumsum(axis=1) - events / 2) / events.sum(axis=1, keepdims=True) - 0.5
    variances = (problem.events * lateness**2).sum(axis=1, keepdims=True) / problem.events.sum(axis=1, keepdims=True)
    if not variances.all():
        return None
    question = TimeTrend(
        model=problem.model(found.beta),
        whitening=found.whitening,
        imputed=problem.imputed,
        lateness=lateness / np.sqrt(variances),
    )
    return np.asarray(found.whitening @ problem.task.federation.total(question).score).reshape(found.beta.shape)
