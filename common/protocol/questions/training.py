"""Questions that train a model."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveInt

from common.models.design import Design
from common.models.predictors import LinearModel
from common.models.trees import Bins, Trees
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.protocol.questions.kinds import Sum
from common.settings import Share
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array, Floats, Floats32, Ints32, Value

FOLD, TRAINING = "fold", "training"
"""Names of shared values."""


class Fold(Value):
    """Which development patients are held out: a fold of every hospital, one whole hospital, or (neither) none."""

    kind: Literal["fold"] = "fold"
    index: NonNegativeInt | None = None
    hospital: str | None = None


def information_error(coefficients: int) -> float:
    """Of a pooled cell of the whitened information. Standard errors then move by a fraction of a percent."""
    return min(0.0026, 0.03 / math.sqrt(coefficients))


def _coarse_bits(plan: Plan, whitening: Array) -> int:
    step = information_error(len(whitening)) * math.sqrt(12 / len(plan.hospitals("train")))
    return max(1 - math.frexp(step)[1], 8)


class NewtonSums(NamedTuple):
    """The score and the information are whitened."""

    score: Array
    """[coefficients]"""
    diagonal: Array
    above: Array
    """The information's diagonal, and the cells above it. Both are empty unless they are asked for."""
    log_likelihood: Array


class NewtonStep(Sum[NewtonSums]):
    """Discloses the training patients' log-likelihood at these weights, its gradient, and roughly its hessian.

    An exact cell of the hessian can be one patient's. Whitened, the matrix is near the identity, and can be coarse.
    """

    model: LinearModel
    whitening: Floats
    """[coefficients, coefficients]: its transpose times the last information, times it, is the identity."""
    with_information: bool
    imputed: bool = False
    """Whether the sums are means over the shared imputations. Each alone could differ from another by one patient."""
    firth: Floats | None = None
    """For Firth's penalty, the coefficients at which the whitening was found."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"score": 26, "diagonal": 20, "above": _coarse_bits(plan, self.whitening), "log_likelihood": LOSS_BITS}


class RepeatCount(NamedTuple):
    stays: Array


class Repeats(Sum[RepeatCount]):
    """Discloses how many training stays are not their person's first at that hospital."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class ScoreProducts(NamedTuple):
    products: Array
    """The upper triangle"""


class PersonScores(Sum[ScoreProducts]):
    """Discloses, once and as roughly as the hessian, the summed outer product of each person's whitened gradient."""

    model: LinearModel
    whitening: Floats
    imputed: bool

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"products": _coarse_bits(plan, self.whitening)}


class Boosting(Value):
    """All that a hospital needs to rebuild its binned rows and margins."""

    kind: Literal["boosting"] = "boosting"
    design: Design
    bins: Bins
    base: Floats32
    trees: Trees
    patients: PositiveInt
    subsample: Share


class HistogramSums(NamedTuple):
    cells: Array
    """[wanted, cells, lanes]: gradient and hessian in two lanes, or in the halves of one (see `gradient_format`)"""
    losses: Array
    """At level 0, [2]: summed over training and validation patients, before this round"""


class Histograms(Sum[HistogramSums]):
    """Discloses exact sums of gradients and hessians for each bin of each wanted node. Needs `tree_histograms`."""

    round: NonNegativeInt
    level: NonNegativeInt
    trees: Trees
    """At level 0, the last round's finished trees; below it, this round's so far."""
    columns: Ints32
    wanted: Ints32
    """[nodes, (tree, node)]"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train", "validation")

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"losses": LOSS_BITS}

    def objection(self, plan: Plan) -> Reason | None:
        if not (agreed := plan.settings.exact_tree_models):  # The policy saw these, and the approval covers them.
            return Reason.TREE_HISTOGRAMS
        return Reason.OUT_OF_SCOPE if self.level >= max(model.max_depth for model in agreed) else None
