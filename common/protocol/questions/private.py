"""The only questions about training patients in a private_trees run. Each is paid for, and answered with noise."""

from typing import NamedTuple

from pydantic import NonNegativeInt

from common.models.predictors import Columns
from common.models.trees import Bins, Trees
from common.protocol.questions.kinds import Sum
from common.values import Array


class SurveySums(NamedTuple):
    """Both are scaled by `survey_weights`."""

    classes: Array
    """[classes]"""
    cells: Array
    """[every column's bins and missing cell, end to end]"""


class Survey(Sum[SurveySums]):
    """Discloses, with noise, how many training patients have each outcome, and lie in each bin of each column."""

    columns: Columns
    bins: Bins


class LeafSums(NamedTuple):
    sums: Array
    """[shapes, leaves, (gradient, hessian), margins], scaled by UNIT"""
    loss: Array
    """Summed over validation patients, in fixed point, before this round"""
    spent: Array
    """What the run has cost so far, as rho. It depends on no patient."""


class Leaves(Sum[LeafSums]):
    """Discloses, with noise, each leaf's summed gradient and hessian; and the exact loss of the validation patients."""

    done: NonNegativeInt
    """Finished trees for each margin, the last round's included."""
    last: Trees
    """The last round's finished trees."""
    shapes: Trees
    """This round's splits. With none, nothing is said of training patients, and nothing is paid."""
