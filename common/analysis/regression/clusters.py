"""Standard errors where one person has several stays, which are not independent."""

import numpy as np

from common.analysis.regression.optimum import Optimum, Problem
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
