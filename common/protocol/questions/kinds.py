"""The kinds of question, and the contract that each declares. Declaring a subclass is what lets one be decoded."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from common.parts import Part
from common.privacy.accounting import Noise
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.values import Array, Value

DECLARED: dict[str, type[Question]] = {}


class Question(Value):
    answer: ClassVar[Any]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        generic = cls.__pydantic_generic_metadata__
        if generic["args"]:
            cls.answer = generic["args"][0]
        elif not generic["parameters"]:
            DECLARED[cls.__name__] = cls


class Noised(NamedTuple):
    """Integer arrays of an answer that one patient moves by at most UNIT, and the noise that each number gets."""

    fields: tuple[str, ...]
    noise: Noise
    cost: float
    """Of the whole answer, as rho."""


class Blur(NamedTuple):
    """Normal noise that hides any one patient's share of sums which are asked many times over. It proves nothing."""

    turn: str
    """Unique among the run's questions of this kind. One that is repeated after a restart gets the same noise."""
    deviations: Mapping[str, float]
    """By field, in the total."""
    shared_axis: int | None = None
    """Along which it is the same, so that differences stay smooth."""
    is_centred: bool = False
    """Whether it adds up to 0 along the first axis."""


class Sum[Sums: tuple[Array, ...]](Question):
    """Answered with arrays that are masked, so that only their sum over the roster can be read.

    Its docstring says what the total discloses. With these methods, that is its contract, which a hospital's exit
    enforces.
    """

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        """The patients who enter the answer with no noise."""
        raise NotImplementedError

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """By field: each hospital rounds it to multiples of 2^-bits. An integer array counts those already."""
        return {}

    def blur(self, plan: Plan) -> Blur | None:
        """Each hospital adds its share before it rounds."""
        return None

    def noised(self, plan: Plan) -> Noised | None:
        """What the answer says of training patients in a private run."""
        return None

    def objection(self, plan: Plan) -> Reason | None:
        """Why the plan does not allow this question, apart from its patients."""
        return None


class Step[Stated: Value](Question):
    """A step of the protocol, answered in the clear with nothing about patients."""
