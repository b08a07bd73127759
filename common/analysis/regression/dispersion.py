"""For a number: the scale of the fit, and the residual variance that its standard errors rest on."""

import math
from dataclasses import replace

from common.analysis.fitting import Task
from common.analysis.outcome_spread import has_negative_outcomes
from common.analysis.regression.optimum import Optimum, Problem
from common.errors import NoFit
from common.models.numbers import SCALING, Scaling
from common.protocol.questions.numbers import Dispersion
from common.settings import Link
from common.values import Array

_LEAST = 1e-6
"""Of the outcome's own variance. Below it, the variables spell the outcome out."""


def first_scaling(task: Task, link: Link) -> Scaling | None:
    """With the dispersion of a model that has no terms. A fold has the main fit's, as it has its information."""
    if not (scaling := task.prepared.scaling):
        return None
    if task.precedent and task.precedent.estimates and task.precedent.estimates.scaling:
        scaling = task.precedent.estimates.scaling
    elif link == "log":
        if has_negative_outcomes(task.federation, "train"):
            raise NoFit("model.link=log needs an outcome that is never negative, and some training patient's is.")
        dispersion = (scaling.unit / scaling.centre) ** 2
        scaling = Scaling(centre=0, unit=scaling.centre, link=link, dispersion=dispersion)
    task.federation.share(SCALING, scaling)
    return scaling


def excess_dispersion(problem: Problem, beta: Array) -> float:
    """Pearson's estimate, over the dispersion that the likelihood is divided by."""
    task = problem.task
    if (freedom := task.prepared.patients - beta.size) < 1:
        raise NoFit("The regression has as many coefficients as training patients. Use fewer, or a penalty.")
    return (
        float(task.federation.total(Dispersion(model=problem.model(beta), imputed=problem.imputed)).squares) / freedom
    )


def at_own_dispersion(problem: Problem, rough: Optimum) -> tuple[Problem, Optimum]:
    """Then a whitened step is in true standard errors, which every blur and rounding is measured by."""
    assert problem.scaling
    factor = max(excess_dispersion(problem, rough.beta), _LEAST)
    scaling = problem.scaling.model_copy(update={"dispersion": problem.scaling.dispersion * factor})
    problem.task.federation.share(SCALING, scaling)
    return replace(problem, scaling=scaling), rough._replace(whitening=rough.whitening * math.sqrt(factor))
