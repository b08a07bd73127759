"""How strong a ridge penalty the training patients call for, judged from the fit so far with no further question."""

import numpy as np

from common.analysis.fedavg.rounds import Point
from common.analysis.federation import Federation
from common.models.curvature import Axes, Curvature, slopes_and_intercepts
from common.study.outcome_kinds import OutcomeKind
from common.values import Array


def first_ridge(columns: int, kind: OutcomeKind, classes: Array) -> float:
    """Weak, unless there are so many weights for the events that a weak one would let the classes be separated."""
    crowding = columns * kind.equations / kind.informative(classes)
    return float(max(crowding**2 / 2, 0.01) if crowding < 1 else columns / 10)


def likelier_ridge(federation: Federation, point: Point, curvature: Curvature, axes: Axes, patients: int) -> float:
    """A step up the marginal likelihood (MacKay, 1992), taking the loss to be as quadratic as it looks from here.

    The curvature is too rough to see far. From the strong side, a signal between close variables would go unseen.
    """
    sizes, outcomes = curvature.outcome_axes()
    weights, gradient = (
        axes.along(outcomes.T @ slopes_and_intercepts(vector, len(outcomes))[0]).ravel()
        for vector in (point.weights, point.gradient)
    )
    information = patients * np.outer(sizes, axes.variances).ravel()
    pull = information * weights - patients * gradient
    # At the strongest, the columns together are still expected to move the log-odds by about 0.2.
    ridges = np.clip(patients * curvature.ridge * np.geomspace(1 / 6, 6, 41), 1e-3, 25 * max(axes.variances.sum(), 1))
    evidence = [(pull**2 / (information + ridge) - np.log1p(information / ridge)).sum() for ridge in ridges]
    return float(ridges[federation.least(-np.array(evidence))]) / patients


def expected_deviance(point: Point, curvature: Curvature, axes: Axes, kind: OutcomeKind, classes: Array) -> float:
    """On as many new patients: Akaike's criterion, made stricter where the events are few for the fit's freedom."""
    information = classes.sum() * np.outer(curvature.outcome_axes()[0], axes.variances)
    freedom = float((information / (information + classes.sum() * curvature.ridge)).sum())
    room = 1 - freedom / (2 * kind.informative(classes))
    return float(2 * classes.sum() * (point.loss.train or 0) + 2 * freedom / max(room, 1e-3))
