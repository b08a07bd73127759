"""The information matrix, known only roughly, and held as the whitening under which it is the identity."""

import math
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.fitting import Fitted, Screened, Task
from common.models.design import Design
from common.protocol.questions.training import NewtonSums, information_error
from common.values import Array

_FLAT = 1e11
"""Times less information in some direction than a standardised column has."""


def _inverse_root(matrix: Array) -> Array:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(matrix)).T)


def first_whitening(outcome: Array, shares: Array, screened: Screened, penalty: Array) -> Array:
    """Where every patient has the same risks, the information follows from the columns' covariance.

    `outcome` is the information between the equations, and `shares` [equations, intercepts] each intercept's part.
    """
    terms = np.eye(shares.shape[1] + len(screened.design.terms))
    covariance = screened.covariance if screened.covariance.ndim == 2 else np.diag(screened.covariance)
    terms[shares.shape[1] :, shares.shape[1] :] = covariance
    sizes = np.sqrt(np.hstack([shares, np.ones((len(shares), len(covariance)))])).ravel()
    return _inverse_root(
        np.kron(outcome, terms + 1e-6 * np.eye(len(terms))) * np.outer(sizes, sizes) + np.diag(penalty)
    )


def earlier_whitening(precedent: Fitted | None, design: Design) -> Array | None:
    """The main fit's, for a fold with the same terms under its own scaling."""
    if precedent is None or precedent.estimates is None or precedent.screened is None:
        return None
    before, whitening = precedent.screened.design, precedent.estimates.whitening
    if [term.name for term in before.terms] != [term.name for term in design.terms]:
        return None
    intercepts = precedent.estimates.beta.shape[1] - len(design.terms)
    change = np.diag(np.append(np.ones(intercepts), design.scales / before.scales))
    change[:intercepts, intercepts:] = (design.centres - before.centres) / before.scales
    return np.asarray(np.kron(np.eye(len(whitening) // len(change)), change) @ whitening)


class Refined(NamedTuple):
    change: Array
    """To multiply the whitening by."""
    is_resolved: bool
    """Whether every direction showed through the rounding. If not, the next matrix looks closer."""
    is_accurate: bool
    """Whether the matrix was so near the identity that standard errors can be taken from it."""


def refined(federation: Federation, sums: NewtonSums, whitening: Array, penalty: Array) -> Refined:
    white = np.zeros_like(whitening)
    white[np.triu_indices(len(white), 1)] = sums.above
    white += white.T + np.diag(sums.diagonal) + (whitening.T * penalty) @ whitening
    if federation.exceeds(0.1, white.diagonal().min()):  # The diagonal is fine enough to rescale by.
        return Refined(np.diag(np.maximum(white.diagonal(), 1e-6) ** -0.5), False, False)
    sizes, directions = np.linalg.eigh(white)
    noise = 2 * information_error(len(white)) * math.sqrt(len(white))
    change = _inverse_root((directions * np.maximum(sizes, noise)) @ directions.T)
    is_accurate = federation.exceeds(1, max(sizes[-1] - 1, 1 - sizes[0]) / 0.2)
    return Refined(change, federation.exceeds(sizes[0], 3 * noise), is_accurate)


def flat_direction(task: Task, whitening: Array) -> Array | None:
    """In which the likelihood does not change, if there is one: how much each coefficient takes part."""
    lengths = np.square(whitening).sum(axis=0) * task.prepared.classes[task.study.kind.needed_classes].min()
    if not task.federation.exceeds(lengths.max(), _FLAT, 1e-3):
        return None
    longest = np.abs(whitening[:, lengths > lengths.max() / 1e4])
    return np.asarray((longest / longest.max(axis=0)).max(axis=1))


def secant_update(inverse: Array, move: Array, fall: Array) -> Array:
    """BFGS: the inverse information, corrected by how far the score fell along the last move."""
    if (curvature := move @ fall) <= 0:
        return inverse
    along = inverse @ fall
    crossed = np.outer(along, move)
    return np.asarray(
        inverse + ((1 + fall @ along / curvature) * np.outer(move, move) - crossed - crossed.T) / curvature
    )


def weighted_deviations(information: Array, classes: int) -> Array:
    """Of each standardised column, with patients weighted as the information weighs them."""
    terms = len(information) // classes
    own = np.einsum("aiaj->ij", information.reshape(classes, terms, classes, terms))
    return np.asarray(np.sqrt(np.maximum(own.diagonal()[1:] / own[0, 0] - (own[0, 1:] / own[0, 0]) ** 2, 0)))
