"""A regression's coefficients in each variable's own units, with their standard errors."""

import numpy as np

from common.analysis.fitting import Coefficient
from common.analysis.intervals import Z95, ratio_from_log, two_sided_p
from common.models.design import Design
from common.values import Array


def in_own_units(names: list[str], design: Design, beta: Array, covariance: Array) -> dict[str, Coefficient]:
    """From standardised columns back to each variable's own units."""
    one = np.diag(np.concatenate([[1], 1 / design.scales]))
    one[0, 1:] = -design.centres / design.scales
    back = np.kron(np.eye(len(beta)), one)
    estimates, errors = back @ beta.ravel(), np.sqrt(((back @ covariance) * back).sum(axis=1))
    ratios = [map(ratio_from_log, logs) for logs in estimates[:, None] + np.outer(errors, [0, -Z95, Z95])]
    return {
        name: Coefficient(
            estimate=estimate, se=se, odds_ratio=ratio, interval=(low, high), p=two_sided_p(estimate / se)
        )
        for name, estimate, se, (ratio, low, high) in zip(names, estimates, errors, ratios, strict=True)
    }


def weighted_deviations(information: Array, classes: int) -> Array:
    """Of each standardised column, with patients weighted as the information weighs them."""
    terms = len(information) // classes
    own = np.einsum("aiaj->ij", information.reshape(classes, terms, classes, terms))
    return np.asarray(np.sqrt(np.maximum(own.diagonal()[1:] / own[0, 0] - (own[0, 1:] / own[0, 0]) ** 2, 0)))
