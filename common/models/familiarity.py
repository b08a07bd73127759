"""What training showed of each feature, and what a model does with a value of a kind that it never saw."""

from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from common.values import Array, Value

_CODES = [
    *(-int(digit * count) for digit in "789" for count in range(1, 10)),
    *(int("9" * count) for count in range(2, 10)),
    *(-1, 99.9, 999.9),
]


class Unfamiliar(NamedTuple):
    """Each is a mask."""

    gap: Array
    """Missing, where training patients hardly ever were. The patient counts as typical."""
    level: Array
    """A level that no training patient had. It counts as missing."""
    code: Array
    """Such as -999, where training saw nothing like it. It counts as missing."""
    far: Array
    """Any other value past the bounds. It counts as the bound."""
    undefined: Array
    """One that the formula cannot take, such as 0 under a logarithm. It counts as missing."""


class Familiar(Value):
    feature: NonNegativeInt
    has_gaps: bool
    unseen_levels: tuple[int, ...] = ()
    """For a flag, 0 is no and 1 is yes."""
    bounds: tuple[float, float] | None = None
    """Of a number: as far again beyond the training patients' values as they span, and not below 0 if none was."""
    has_negatives: bool = True
    may_be_coded: bool = True
    """Not where the study gives a range, since it has called every value within that possible."""
    least: float | None = None
    """That the model's formula is defined for."""

    def _odd(self, values: Array) -> tuple[Array, Array]:
        """Which values are past the bounds, and which are codes."""
        low, high = self.bounds or (-np.inf, np.inf)
        outside = (values < low) | (values > high)
        code = outside if self.has_negatives else outside | (values < 0)
        if code.any():
            code = code & np.isin(values, _CODES if self.may_be_coded else [])
        return outside, code

    def unfamiliar(self, values: Array) -> Unfamiliar:
        outside, code = self._odd(values)
        level = np.isin(values, self.unseen_levels) if self.unseen_levels else np.zeros(len(values), bool)
        undefined = ~code & (values < (-np.inf if self.least is None else self.least))
        return Unfamiliar(np.isnan(values) & (not self.has_gaps), level, code, outside & ~code & ~undefined, undefined)

    def as_taken(self, values: Array) -> Array:
        if self.unseen_levels:
            return np.where(np.isin(values, self.unseen_levels), np.nan, values)
        if self.least is not None:
            values = np.where(values < self.least, np.nan, values)
        if self.bounds is None:
            return values
        outside, code = self._odd(values)
        return np.where(code, np.nan, np.clip(values, *self.bounds)) if outside.any() or code.any() else values
