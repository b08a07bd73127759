"""A Newton step under a lasso or a ridge: the minimum of a quadratic plus the penalty, for many fits at once."""

import numpy as np

from common.values import Array

_TOLERANCE, _CHECK_EVERY, _RELAXATION = 1e-13, 20, 1.6


class Quadratic:
    """From the information [coefficients, coefficients]. Intercepts have no penalty, so they are solved out."""

    def __init__(self, information: Array, is_slope: Array) -> None:
        self._is_slope = slope = is_slope
        self._inverse = np.linalg.inv(information[np.ix_(~slope, ~slope)])
        self._along = self._inverse @ (across := information[np.ix_(~slope, slope)])
        sizes, self._axes = np.linalg.eigh(information[np.ix_(slope, slope)] - across.T @ self._along)
        self._sizes = np.maximum(sizes, 1e-9 * sizes[-1])

    def optimum(self, points: Array, scores: Array, lasso: Array, ridge: Array, most_steps: int) -> Array:
        """[fits, coefficients], as are the points and the likelihood's scores there. The penalties are [fits, 1]."""
        slope = self._is_slope
        start, own = points[:, slope], scores[:, slope] - scores[:, ~slope] @ self._along
        pull = own @ self._axes + start @ self._axes * self._sizes
        if lasso.any():
            slopes = self._sparse(start, np.clip(own - ridge * start, -lasso, lasso), pull, (lasso, ridge), most_steps)
        else:
            slopes = pull / (self._sizes + ridge) @ self._axes.T
        found = np.empty_like(points)
        found[:, slope] = slopes
        found[:, ~slope] = points[:, ~slope] + scores[:, ~slope] @ self._inverse - (slopes - start) @ self._along.T
        return found

    def _sparse(self, slopes: Array, dual: Array, pull: Array, penalty: tuple[Array, Array], most_steps: int) -> Array:
        """ADMM (Boyd et al., 2011). It shrinks differences, so machines agree whether or not it has converged."""
        lasso, ridge = penalty
        weight = np.sqrt(np.median(self._sizes) * max(self._sizes[0], np.median(self._sizes) / 300)) + ridge
        gain, dual, bound = 1 / (self._sizes + ridge + weight), dual / weight, lasso / weight
        for step in range(1, most_steps + 1):
            free = (pull + weight * ((slopes - dual) @ self._axes)) * gain @ self._axes.T
            before, moved = slopes, slopes + _RELAXATION * (free - slopes) + dual
            dual = np.clip(moved, -bound, bound)
            slopes = moved - dual
            if not step % _CHECK_EVERY and np.abs([free - slopes, before - slopes]).max() < _TOLERANCE:
                break
        return slopes
