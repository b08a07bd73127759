"""What a formula does to a number."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from common.values import Array, Value

Function = Literal["log", "log2", "log10", "sqrt"]

KNOT_SHARES = {
    3: (0.1, 0.5, 0.9),
    4: (0.05, 0.35, 0.65, 0.95),
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
    6: (0.05, 0.23, 0.41, 0.59, 0.77, 0.95),
    7: (0.025, 0.1833, 0.3417, 0.5, 0.6583, 0.8167, 0.975),
}
"""The quantiles at which Harrell puts so many knots."""


def spline_piece(values: Array, knots: tuple[float, ...], piece: int) -> Array:
    """Of a restricted cubic spline, scaled as Harrell does: 0 below its knot, and straight past the last."""
    own, before, last = knots[piece - 1], knots[-2], knots[-1]
    first, second = (np.maximum(np.minimum(values, last) - knot, 0) for knot in (own, before))
    cubic = first * first * first - second * second * second * (last - own) / (last - before)
    straight = 3 * (last - own) * (before - own) * np.maximum(values - last, 0)
    return np.asarray((cubic + straight) / (last - knots[0]) ** 2)


class Transform(Value):
    """In this order: less `origin`, over `unit`, the function, the power, and the piece of a spline."""

    origin: float = 0.0
    unit: PositiveFloat = 1.0
    function: Function | None = None
    power: float = 1.0
    knots: tuple[float, ...] = ()
    piece: NonNegativeInt = 0
    """0 is a spline's straight part."""

    @property
    def least(self) -> float | None:
        """The smallest value that it is defined for, if there is one."""
        if self.function not in (None, "sqrt") or self.power < 0:
            return float(np.nextafter(self.origin, np.inf))
        return self.origin if self.function or self.power % 1 else None

    @property
    def bends(self) -> bool:
        """Whether it adds a curve to a variable's straight term."""
        return self.piece > 0 or self.power != 1

    def apply(self, values: Array) -> Array:
        """NaN where it is not defined."""
        if (least := self.least) is not None:
            values = np.where(values < least, np.nan, values)
        values = (values - self.origin) / self.unit
        if self.function:
            values = getattr(np, self.function)(values)
        if self.power != 1:
            values = values**self.power
        return spline_piece(values, self.knots, self.piece) if self.piece else np.asarray(values)
