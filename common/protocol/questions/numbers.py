"""Questions about an outcome that is a number. Outcomes and predictions are on the scale that the question gives."""

from collections.abc import Mapping
from typing import NamedTuple

from common.models.numbers import Scaling
from common.models.predictors import LinearModel
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.protocol.questions.preparation import MomentSums, Slice
from common.values import Array, Floats, Floats32

ERROR_SUMS = ("patients", "y", "yy", "p", "pp", "py", "absolute", "p_absolute", "fourth", "covered")
"""With y the outcome and p the prediction. The absolute value and the fourth power are of y - p."""


class OutcomeMoments(Sum[MomentSums]):
    """Discloses the sum and the sum of squares, about `centre`, of the outcome or of the time followed."""

    parts: tuple[Part, ...]
    centre: float

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.parts


class PearsonSum(NamedTuple):
    squares: Array


class Dispersion(Sum[PearsonSum]):
    """Discloses the training patients' summed squared Pearson residuals."""

    model: LinearModel
    imputed: bool

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class _OfSlices[Sums: tuple[Array, ...]](Sum[Sums]):
    slices: tuple[Slice, ...]
    scaling: Scaling

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)


class ResidualSums(NamedTuple):
    sums: Array


class Residuals(_OfSlices[ResidualSums]):
    """Discloses, for each slice, the ERROR_SUMS: moments of outcomes, predictions and errors."""

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"sums": 20}


class Influences(_OfSlices[ResidualSums]):
    """Discloses, rounded, how far single patients sway each slice's R2 and slope, and its lead over the first model."""

    lines: Floats
    """[slices, (mean outcome, mean prediction, 1 - R2, slope)]"""
    main: str

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"sums": 6}


class BandMeans(_OfSlices[ResidualSums]):
    """Discloses, for wide bands of each prediction: patients, and summed predictions, outcomes and their squares.

    A subgroup could differ from a band by one patient, so the sums are rounded to the outcome's standard deviation.
    """

    cuts: tuple[Floats32, ...]

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"sums": 0}


class SampleErrors(Sum[ResidualSums]):
    """Discloses, rounded, the first six ERROR_SUMS for each bootstrap sample's model: [samples, sides, 6]."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"sums": 4}
