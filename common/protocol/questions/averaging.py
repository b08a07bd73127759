"""Questions that prepare and train a model by federated averaging."""

from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveFloat

from common.models.curvature import Axes, Curvature
from common.models.predictors import Inputs, NetworkModel
from common.protocol.questions.kinds import Sum
from common.settings import Strategy
from common.values import Array, Floats, Floats32, Value

WEIGHT_BITS = 24
REACH = 4
"""A value counts for at most this many standard deviations in a cross-product."""


class ProductSums(NamedTuple):
    products: Array
    """Above the diagonal of [columns, columns], of values held within REACH, in multiples of REACH squared"""
    squares: Array
    """[(as they are, held within REACH), columns], in whole numbers"""


class CrossProducts(Sum[ProductSums]):
    """Discloses how the training patients' columns vary together. No patient moves a product by over a rounding step.

    Outcomes take no part.
    """

    inputs: Inputs
    whitening: Floats
    """[columns, columns]: the prepared rows are multiplied by it first."""


class NetworkTraining(Value):
    kind: Literal["network_training"] = "network_training"
    job: str
    start: NetworkModel
    strategy: Strategy
    axes: Axes | None = None


def gradient_bits(hospitals: int) -> int:
    """Each hospital rounds its sum to 1/64 of a patient, or finer where many hospitals' errors would add up."""
    return 6 + max(hospitals.bit_length() - 3, 0) // 2


class GradientSums(NamedTuple):
    gradient: Array
    """[weights], in fixed point by `gradient_bits`. Zeros with BatchNorm, whose gradient depends on the batch."""
    excess: Array
    """[margins]: predicted less observed outcomes, in the same fixed point"""
    spread: Array
    """[margins, margins]: the summed covariance of the predicted outcome, in the same fixed point"""
    losses: Array
    """[2]: summed over training and validation patients, in fixed point by WEIGHT_BITS"""


class Gradient(Sum[GradientSums]):
    """Discloses the loss at these weights and its gradient over the training patients, rounded at each hospital."""

    weights: Floats32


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
    """[weights]: n times the weights, in fixed point"""
    patients: Array
    losses: Array
    """[2]: summed over training and validation patients, in fixed point. Zeros where `Gradient` has just given them."""


class LocalUpdate(Sum[UpdateSums]):
    """Discloses the mean of the hospitals' updated weights, and the loss of the weights that were sent."""

    round: NonNegativeInt
    weights: Floats32
    resting: tuple[str, ...]
    """Hospitals that only report their loss. Unless that is none or all, it needs `own_results`."""
    guide: Guide | None = None


class NothingSummed(NamedTuple):
    hospitals: Array


class KeepOwnLayers(Sum[NothingSummed]):
    """Discloses nothing. Under FedBN, the hospital notes the round whose BatchNorm layers go into its own model."""

    round: NonNegativeInt
