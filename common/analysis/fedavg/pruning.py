"""Of a number's several forms, keeping those that the regression needs beside all the other variables."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from common.analysis.fitting import Task
from common.models.curvature import Axes, Curvature
from common.values import Array

_NEEDED = 2.0
"""A second form stays if leaving it out would cost this much deviance, and as much again for each class but one."""


def needed_forms(
    task: Task, columns: Sequence[int], slopes: Array, axes: Axes, curvature: Curvature
) -> tuple[list[int], Array]:
    """The places that stay, and a first guess at their slopes. The least needed goes first, by Wald's statistic."""
    kept, forms = list(range(len(columns))), Counter(columns)
    if axes.directions is None:
        return kept, slopes
    sizes, outcomes = curvature.outcome_axes()
    stiffness = task.prepared.patients * (np.outer(sizes, axes.variances) + curvature.ridge)
    covariance = np.array([(axes.directions / one) @ axes.directions.T for one in np.maximum(stiffness, 1e-6)])
    weights = outcomes.T @ slopes  # [outcome axes, columns]
    while spare := [place for place in kept if forms[columns[place]] > 1]:
        costs = (weights[:, spare] ** 2 / covariance[:, spare, spare]).sum(axis=0)
        if task.federation.exceeds(costs.min(), _NEEDED * (1 + len(sizes))):
            break
        place = spare[task.federation.least(costs)]
        along = covariance[:, place] / covariance[:, place, place, None]
        weights = weights - along * weights[:, place, None]
        covariance -= along[:, :, None] * covariance[:, None, place]
        kept.remove(place)
        forms[columns[place]] -= 1
    return kept, (outcomes @ weights)[:, kept]
