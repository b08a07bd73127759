"""Questions that find how columns vary together, and which of them rest on too few patients."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import NonNegativeInt

from common.models.design import Design
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.values import Array, Floats, Ints32

REACH = 4
"""A value counts for at most this many standard deviations in a cross-product."""


class ProductSums(NamedTuple):
    products: Array
    """Above the diagonal of [columns, columns], of values held within REACH"""
    squares: Array
    """[(whitened columns, each column less all the others), (summed, summed within REACH, count beyond), columns]"""


class CrossProducts(Sum[ProductSums]):
    """Discloses how the training patients' columns vary together. No patient moves a product by over one step."""

    design: Design
    whitening: Floats
    """[columns, columns]: the prepared rows are multiplied by it first."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"products": -4, "squares": 0}  # 2^4 is REACH squared.


class CappedCounts(NamedTuple):
    counts: Array


class Exceptions(Sum[CappedCounts]):
    """Discloses how many training patients break each rule among flags. A hospital counts no more than `min_cell`."""

    design: Design
    entries: Ints32
    """[entries, (rule, term, factor)], in the order of the rules"""
    constants: Ints32
    """[rules]: what each rule's factors times flags should add up to. A missing flag counts as a half."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class Nesting(Sum[CappedCounts]):
    """Discloses, for each rare flag and any other, how many hospitals have a patient with only the first."""

    design: Design
    rarer: Ints32
    """[terms]: the value, 0 or 1, that counts as having it"""
    rare: tuple[NonNegativeInt, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class CarrierCounts(NamedTuple):
    counts: Array
    """[classes, terms]. Those of a term without a number are all in the first row."""
    gaps: Array
    """[classes, terms], if they are asked for"""


class Carriers(Sum[CarrierCounts]):
    """Discloses, for each of a formula's terms, how many training patients have a value other than 0, or have none."""

    with_gaps: bool = False
    design: Design

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class TermSums(NamedTuple):
    first: Array
    second: Array


class TermMoments(Sum[TermSums]):
    """Discloses the sum and the sum of squares of a formula's terms, once enough patients are known to carry them."""

    design: Design

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)
