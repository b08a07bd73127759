"""A rough Hessian of logistic regression's loss, which turns a gradient into nearly a Newton step.

It starts as (the covariance of the predicted outcome) x (the covariance of the columns), and is corrected by how the
pooled gradient changed over recent rounds (L-BFGS). So no cross-product that involves outcomes is ever summed.

A linear model's vector holds its slopes [margins, columns], and then its intercepts.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from common.values import Array, Floats, Value

_FLATTEST = 1e-9


def slopes_and_intercepts(vector: Array, margins: int) -> tuple[Array, Array]:
    """Views."""
    return vector[:-margins].reshape(margins, -1), vector[-margins:]


def restricted(covariance: Array, places: Sequence[int]) -> Array:
    return covariance[np.ix_(*[places] * covariance.ndim)]


class Axes(NamedTuple):
    """The principal axes of the prepared columns. Machines may differ in which they find, but not in what follows."""

    variances: Array
    directions: Array | None
    """[columns, axes], or None for the columns themselves"""

    @classmethod
    def of(cls, covariance: Array) -> Axes:
        """From a matrix, or from its diagonal alone."""
        if covariance.ndim == 1:
            return cls(covariance, None)
        sizes, directions = np.linalg.eigh(covariance)
        return cls(np.maximum(sizes, 0), directions)

    def along(self, slopes: Array) -> Array:
        return slopes if self.directions is None else slopes @ self.directions

    def back(self, slopes: Array) -> Array:
        return slopes if self.directions is None else slopes @ self.directions.T


class Curvature(Value):
    """Of the mean loss, plus ridge / 2 times the squared slopes."""

    spread: Floats
    """[margins, margins]: the mean covariance of the predicted outcome"""
    free: Floats
    """The outcome's `free_directions`"""
    ridge: NonNegativeFloat
    moves: Floats
    changes: Floats
    """Both [rounds, weights]: of the weights, and with them of the pooled gradient without the ridge"""

    def penalty(self, weights: Array) -> Array:
        """The ridge's gradient."""
        gradient = self.ridge * weights.astype(np.float64)
        gradient[..., -len(self.spread) :] = 0
        return gradient

    def outcome_axes(self) -> tuple[Array, Array]:
        """Sizes and directions."""
        sizes, directions = np.linalg.eigh(self.free.T @ self.spread @ self.free)
        return np.maximum(sizes, _FLATTEST), self.free @ directions

    def newton(self, axes: Axes) -> Callable[[Array], Array]:
        """The function from a gradient to the inverse Hessian times it."""
        sizes, outcomes = self.outcome_axes()
        stiffness = np.maximum(np.outer(sizes, axes.variances) + self.ridge, _FLATTEST)
        changes = self.changes + self.penalty(self.moves)
        pairs = [(s, y, 1 / (s @ y)) for s, y in zip(self.moves, changes, strict=True) if s @ y > 0]

        def step(gradient: Array) -> Array:
            vector, shares = gradient.astype(np.float64), []
            for move, change, scale in reversed(pairs):
                shares.append(scale * (move @ vector))
                vector -= shares[-1] * change
            slopes, intercepts = slopes_and_intercepts(vector, len(self.spread))
            slopes[:] = outcomes @ axes.back(axes.along(outcomes.T @ slopes) / stiffness)
            intercepts[:] = outcomes @ (outcomes.T @ intercepts / sizes)
            for (move, change, scale), share in zip(pairs, reversed(shares), strict=True):
                vector += (share - scale * (change @ vector)) * move
            return vector

        return step
