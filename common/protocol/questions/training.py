"""Questions that train a model."""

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
from common.values import Array, Floats32, Ints32, Value

FOLD, TRAINING = "fold", "training"
"""Names of shared values."""


class Fold(Value):
    """Which development patients are held out: a fold of every hospital, one whole hospital, or (neither) none."""

    kind: Literal["fold"] = "fold"
    index: NonNegativeInt | None = None
    hospital: str | None = None


class NewtonSums(NamedTuple):
    score: Array
    """[terms]"""
    information: Array
    """The upper triangle of [terms, terms]"""
    log_likelihood: Array


class NewtonStep(Sum[NewtonSums]):
    """Discloses the log-likelihood of the training patients at these weights, with its gradient and hessian."""

    model: LinearModel

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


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
