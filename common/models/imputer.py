"""What a saved model takes a missing value to be, from the patient's other variables and never from the outcome."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from common.values import Array, Floats, Value

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_CELLS = 2**22


class Support(Value):
    """The values that a variable is imputed with, and how each is coded among the predictors of another.

    A number is cut into groups, and coded by their normal scores, so that neither skew nor an outlier matters.
    """

    feature: NonNegativeInt
    values: Floats
    """[values]: a group's mean; or a level, of which the first stands for all that are not listed"""
    cuts: Floats | None
    """Between a number's groups."""
    shares: Floats
    codes: Floats
    """[values, columns], with a mean of 0"""

    @property
    def deviations(self) -> Array:
        """Of the codes."""
        return np.asarray(np.sqrt(self.shares @ self.codes**2))

    def places(self, raw: Array) -> Array:
        """In `values`. Any, for a missing value."""
        if self.cuts is not None:
            return np.searchsorted(self.cuts, raw, "right")
        return np.asarray((raw[:, None] == self.values).argmax(axis=1))

    def coded(self, raw: Array) -> Array:
        """[rows, columns], with 0 where it is missing."""
        return np.asarray(self.codes[self.places(raw)] * ~np.isnan(raw)[:, None])


class Guess(NamedTuple):
    """The distribution of one variable, for the patients who lack it."""

    rows: Array
    values: Array
    weights: Array
    """These two broadcast to [rows, points]."""


def _guess(support: Support, rows: Array, means: Array, variances: Array) -> Guess:
    if support.cuts is None:
        later = np.clip(means + support.shares[1:], 0, 1)
        shares = np.column_stack([np.maximum(1 - later.sum(axis=1), 0), later])
        return Guess(rows, support.values, shares / shares.sum(axis=1, keepdims=True))
    scores = means + np.sqrt(variances) * _NODES
    return Guess(rows, np.interp(scores, support.codes[:, 0], support.values), _WEIGHTS / _WEIGHTS.sum())


class Imputer(Value):
    """The coded variables are taken as jointly normal, which serves any pattern of gaps."""

    supports: tuple[Support, ...]
    means: Floats
    precision: Floats
    """Of the coded columns: the inverse of their covariance"""

    def _conditional(self, table: Array, gaps: Array) -> tuple[Array, Array]:
        """Means and variances in the gaps. Patients with equally many are solved together."""
        pulls = np.where(gaps, 0, table - self.means) @ self.precision
        means, variances, counts = np.zeros_like(table), np.zeros_like(table), gaps.sum(axis=1)
        for count in np.unique(counts).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _CELLS):
                columns = np.nonzero(gaps[rows])[1].reshape(len(rows), count)
                inverse = np.linalg.inv(self.precision[columns[:, :, None], columns[:, None, :]])
                cells = rows[:, None], columns
                means[cells] = self.means[columns] - np.einsum("rab,rb->ra", inverse, pulls[cells])
                variances[cells] = np.einsum("raa->ra", inverse)
        return means, variances

    def guesses(self, raw: Mapping[int, Array]) -> dict[int, Guess]:
        """Both by feature."""
        missing = np.column_stack([np.isnan(raw[one.feature]) for one in self.supports])
        if not len(rows := np.flatnonzero(missing.any(axis=1))):
            return {}
        widths = [one.codes.shape[1] for one in self.supports]
        table = np.hstack([one.coded(raw[one.feature][rows]) for one in self.supports])
        found = self._conditional(table, np.repeat(missing[rows], widths, axis=1))
        means, variances = (np.split(some, np.cumsum(widths)[:-1], axis=1) for some in found)
        return {
            one.feature: _guess(one, rows[lacks], mean[lacks], variance[lacks])
            for one, lacks, mean, variance in zip(self.supports, missing[rows].T, means, variances, strict=True)
            if lacks.any()
        }
