"""The only questions about training patients in a private_trees run. Each is paid for once, and answered with noise."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from common.models.design import Design
from common.models.trees import COLUMN, LEAF, Bins, Trees
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.protocol.questions.kinds import Noised, Sum
from common.protocol.wire import MAX_MESSAGE
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array


class SurveySums(NamedTuple):
    """Both are scaled by `survey_weights`."""

    classes: Array
    """[classes], or for another outcome its bands"""
    cells: Array
    """[every column's bins and missing cell, end to end]"""


class Survey(Sum[SurveySums]):
    """Discloses, with noise, how many training patients have each outcome, and lie in each bin of each column."""

    design: Design
    bins: Bins

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ()

    def noised(self, plan: Plan) -> Noised:
        noise = plan.mechanism.survey
        return Noised(("classes", "cells"), noise, noise.rho)

    def objection(self, plan: Plan) -> Reason | None:
        return None if plan.settings.private else Reason.OUT_OF_SCOPE


class LeafSums(NamedTuple):
    sums: Array
    """[shapes, leaves, (gradient, hessian), margins], scaled by UNIT"""
    loss: Array
    """Summed over validation patients, before this round"""


class Leaves(Sum[LeafSums]):
    """Discloses, with noise, each leaf's summed gradient and hessian; and the exact loss of the validation patients."""

    done: NonNegativeInt
    """Finished trees for each margin, the last round's included."""
    last: Trees
    """The last round's finished trees."""
    shapes: Trees
    """This round's splits. With none, nothing is said of training patients, and nothing is paid."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("validation",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"loss": LOSS_BITS}

    def noised(self, plan: Plan) -> Noised:
        noise = plan.mechanism.tree
        return Noised(("sums",), noise, noise.rho * len(self.shapes.values))

    def objection(self, plan: Plan) -> Reason | None:
        if not plan.settings.private:
            return Reason.OUT_OF_SCOPE
        settings, (count, nodes) = plan.mechanism.settings, self.shapes.values.shape
        is_leaf = self.shapes.splits[..., COLUMN] == LEAF
        if (
            count > settings.trees
            or nodes != 2 ** (settings.max_depth + 1) - 1
            or (is_leaf != (np.arange(nodes) >= nodes // 2)).any()
        ):
            return Reason.OUT_OF_SCOPE
        return Reason.TOO_LARGE if 8 * count * (nodes + 1) * plan.study.kind.margins > MAX_MESSAGE // 2 else None
