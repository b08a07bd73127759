"""Questions that train a model by federated averaging."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveFloat

from common.models.curvature import Curvature
from common.models.predictors import NetworkModel
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.protocol.questions.kinds import Sum
from common.settings import Strategy
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array, Floats, Floats32, Value

_WEIGHT_BITS = 24
_GUIDED_LINEAR_BITS = 10
"""Finer, and the rounds together would give the exact matrix of cross-products."""
_LOSSES = {"loss": LOSS_BITS, "validation_loss": 8}
"""Validation patients may be so few that their exact loss, round after round, could be solved for their rows."""


class NetworkTraining(Value):
    kind: Literal["network_training"] = "network_training"
    job: str
    start: NetworkModel
    strategy: Strategy
    covariance: Floats | None = None
    """Of a guided linear model's columns."""


class GradientSums(NamedTuple):
    gradient: Array
    """[weights]. Zeros with BatchNorm, whose gradient depends on the batch."""
    excess: Array
    """[margins]: predicted less observed outcomes"""
    spread: Array
    """[margins, margins]: the summed covariance of the predicted outcome"""
    loss: Array
    validation_loss: Array


class Gradient(Sum[GradientSums]):
    """Discloses the loss at these weights and its gradient over the training patients, rounded at each hospital."""

    weights: Floats32

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train", "validation")

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """1/64 of a patient, or finer where many hospitals' errors would add up."""
        bits = 6 + max(len(plan.hospitals("train")).bit_length() - 3, 0) // 2
        return {"gradient": bits, "excess": bits, "spread": bits, **_LOSSES}


class Guide(Value):
    """The pooled mean gradient at some weights. A hospital's steps follow it, plus its own gradient's change since."""

    anchor: Floats32
    gradient: Floats32
    pace: PositiveFloat
    """A network's learning rate is multiplied by it. A linear model's steps add up to this many Newton steps."""
    curvature: Curvature | None = None
    """For a linear model"""


class UpdateSums(NamedTuple):
    weighted: Array
    """[weights]: n times the weights"""
    patients: Array
    loss: Array
    validation_loss: Array
    """Both are 0 where `Gradient` has just given them."""


class LocalUpdate(Sum[UpdateSums]):
    """Discloses the mean of the hospitals' updated weights, and the loss of the weights that were sent."""

    round: NonNegativeInt
    weights: Floats32
    resting: tuple[str, ...]
    """Hospitals that only report their loss. Unless that is none or all, it needs `own_results`."""
    guide: Guide | None = None

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train", "validation")

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"weighted": _GUIDED_LINEAR_BITS if self.guide and self.guide.curvature else _WEIGHT_BITS, **_LOSSES}

    def objection(self, plan: Plan) -> Reason | None:
        some_rest = self.resting and set(self.resting) != set(plan.hospitals("train"))
        return Reason.OWN_RESULTS if some_rest and not plan.own_results else None


class NothingSummed(NamedTuple):
    hospitals: Array


class KeepOwnLayers(Sum[NothingSummed]):
    """Discloses nothing. Under FedBN, the hospital notes the round whose BatchNorm layers go into its own model."""

    round: NonNegativeInt

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ()
