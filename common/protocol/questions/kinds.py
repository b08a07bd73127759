"""The kinds of question. Declaring a subclass is what lets one be decoded."""

from typing import Any, ClassVar, Generic, TypeVar

from common.values import Array, Value

Sums = TypeVar("Sums", bound=tuple[Array, ...])
Stated = TypeVar("Stated", bound=Value)

DECLARED: dict[str, type["Question"]] = {}


class Question(Value):
    answer: ClassVar[Any]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        generic = cls.__pydantic_generic_metadata__
        if generic["args"]:
            cls.answer = generic["args"][0]
        elif not generic["parameters"]:
            DECLARED[cls.__name__] = cls


class Sum(Question, Generic[Sums]):
    """Answered with arrays that are masked, so that only their sum over the roster can be read."""


class Step(Question, Generic[Stated]):
    """A step of the protocol, answered in the clear with nothing about patients."""
