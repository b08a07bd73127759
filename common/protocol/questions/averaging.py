"""Questions that prepare and train a model by federated averaging."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveFloat

from common.models.curvature import Curvature
from common.models.design import Design
from common.models.predictors import NetworkModel
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.protocol.questions.kinds import Sum
from common.settings import Strategy
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array, Floats, Floats32, Value

_WEIGHT_BITS = 24
REACH = 4
"""A value counts for at most this many standard deviations in a cross-product."""


class ProductSums(NamedTuple):
    products: Array
    """Above the diagonal of [columns, columns], of values held within REACH"""
    squares: Array
    """[(as they are, held within REACH), columns]"""


class CrossProducts(Sum[ProductSums]):
    """Discloses how the training patients' columns vary together. No patient moves a product by over a rounding step.

    Outcomes take no part.
    """

    design: Design
    whitening: Floats
    """[columns, columns]: the prepared rows are multiplied by it first."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"products": -4, "squares": 0}  # 2^4 is REACH squared.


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
    losses: Array
    """[2]: summed over training and validation patients"""


class Gradient(Sum[GradientSums]):
    """Discloses the loss at these weights and its gradient over the training patients, rounded at each hospital."""

    weights: Floats32

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train", "validation")

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """1/64 of a patient, or finer where many hospitals' errors would add up."""
        bits = 6 + max(len(plan.hospitals("train")).bit_length() - 3, 0) // 2
        return {"gradient": bits, "excess": bits, "spread": bits, "losses": LOSS_BITS}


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
    losses: Array
    """[2]: summed over training and validation patients. Zeros where `Gradient` has just given them."""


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
        return {"weighted": _WEIGHT_BITS, "losses": LOSS_BITS}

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
