"""Questions for multiple imputation by chained equations. Imputed values never leave a hospital."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from common.models.baseline import Baseline
from common.models.imputer import Support
from common.models.numbers import Scaling
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Blur, Sum
from common.values import Array, Floats, Ints32, Value

IMPUTATION = "imputation"
"""The name of a shared value."""

SCORE_BLUR = 0.3
"""In standard errors. It is part of the spread that proper imputation needs anyway."""
INFORMATION_BLUR = 0.2
"""The largest eigenvalue of the noise in a whitened matrix."""


class ChainTable(Value):
    """The predictors' columns: 1, the outcome's classes but the first, each variable's codes, and some products."""

    supports: tuple[Support, ...]
    class_shares: Floats
    by_outcome: tuple[NonNegativeInt, ...]
    """The variables whose codes also stand multiplied by the outcome's columns, for an interaction's sake."""
    baseline: Baseline | None = None
    """For a time to an event, the outcome's columns gain each cause's cumulative hazard (White and Royston, 2009)."""

    number: Scaling | None = None
    """For a number, they are that number on this scale."""

    @property
    def leading(self) -> int:
        """How many columns come before the variables'."""
        return len(self.class_shares) + (len(self.baseline.starts) if self.baseline else bool(self.number))

    def spans(self) -> list[range]:
        """Of the variables' codes, and then of the products."""
        widths = [one.codes.shape[1] for one in self.supports]
        widths += [widths[variable] * (self.leading - 1) for variable in self.by_outcome]
        ends = accumulate(widths, initial=self.leading)
        return [range(start, start + width) for start, width in zip(ends, widths, strict=False)]


class Equation(Value):
    """How one variable follows from the others.

    Without `statistics`, its normal score is linear in them. With them, the log-probability of each of its values is
    that of its share, plus each statistic times a linear function: for a flag or a category, logistic regression.
    """

    variable: NonNegativeInt
    statistics: Floats | None
    """[values, statistics]"""
    columns: Ints32
    outputs: Ints32
    """For each coefficient, its column of the table and its statistic."""


class Parameters(Value):
    equations: tuple[NonNegativeInt, ...]
    """Their places among all."""
    coefficients: tuple[Floats, ...]
    """For each equation, [chains, coefficients]"""
    deviations: Floats
    """[equations, chains, classes], of the linear equations' residuals; 1 for the others"""

    def spreads(self, class_shares: Array) -> Array:
        """[equations, chains], over all classes."""
        return np.asarray(np.sqrt(self.deviations**2 @ class_shares))


class Imputation(Value):
    """All that a hospital needs to draw its missing values again. In a pass, its equations draw in turn."""

    kind: Literal["imputation"] = "imputation"
    name: str
    table: ChainTable
    equations: tuple[Equation, ...]
    chains: PositiveInt
    resampled: bool
    """Whether each chain is of its own bootstrap sample."""
    passes: tuple[Parameters, ...]


class LastPass(Value):
    number: PositiveInt
    parameters: Parameters


class EquationSums(NamedTuple):
    scores: Array
    """[chains, each equation's whitened coefficients in turn]"""
    information: Array
    """Of the first chain, if asked: each equation's whitened upper triangle, times the root of its size"""
    residuals: Array
    """[(patients, squared residuals over their variance), equations, chains, classes]"""


class ImputationStep(Sum[EquationSums]):
    """Discloses, blurred, a Newton step for these equations in each chain, over the patients who have its variable.

    A patient whose leverage would show through the blur counts for less.
    """

    turn: str
    last: LastPass | None
    at: Parameters
    whitenings: tuple[Floats, ...]
    """For each equation, [coefficients, those that are fitted]"""
    most_leverage: Floats
    with_information: bool

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def blur(self, plan: Plan) -> Blur:
        return Blur(self.turn, {"scores": SCORE_BLUR, "information": INFORMATION_BLUR / 2, "residuals": 2.0})

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return dict.fromkeys(EquationSums._fields, 10)


class CodedSums(NamedTuple):
    sums: Array
    products: Array
    """[columns] and [columns, columns], of standardised codes that are held within REACH"""


class CodedProducts(Sum[CodedSums]):
    """Discloses how the variables vary together, as a mean over the chains. No patient moves a sum by over one step."""

    last: LastPass | None

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"sums": -2, "products": -4}
