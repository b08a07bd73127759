"""The two verbs that every algorithm is written in, `total` and `each`, and what must carry them out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.values import Array, Value

SLACK = 1e-7
"""How far, relatively, two machines' results may differ."""


class Exchange(ABC):
    """Where an analysis gets its totals. Clocks, files, traffic and restarts are all on this side of it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def total(self, question: Sum[Any], hospitals: tuple[str, ...]) -> list[Array]: ...

    @abstractmethod
    def each(self, question: Sum[Any], hospitals: tuple[str, ...]) -> dict[str, list[Array]]:
        """Only the coordinator gets these."""

    @abstractmethod
    def share(self, name: str, current: Callable[[], Value] | None) -> None:
        """A value that later questions refer to by name. None withdraws it."""

    @abstractmethod
    def choose(self, own: Array, admits: Callable[[Array], bool]) -> Array:
        """A result that another machine's rounding could change. All go on from the coordinator's, if it `admits`."""

    def averaged(self, round_: int, mean: Array, patients: int) -> Array:
        """A FedAvg round's weights. The coordinator has Flower's strategy give them."""
        return mean

    def condensed[V: Value](self, kind: type[V], compute: Callable[[], V]) -> V:
        """For totals too large to keep: a resumed run gets what was made of them, and not the totals."""
        return compute()

    def stage(self, name: str) -> AbstractContextManager[None]:
        """A span whose time and traffic may be reported."""
        return nullcontext()

    def progress(self, doing: str, done: int = 0, most: int = 0) -> None:  # noqa: B027
        """For whoever is watching, as is `warn`."""

    def warn(self, text: str) -> None:  # noqa: B027
        pass


class Federation:
    """Some or all of a run's hospitals."""

    def __init__(self, exchange: Exchange, hospitals: Iterable[str] | None = None) -> None:
        self.exchange, self.plan = exchange, exchange.plan
        self.study, self.settings = self.plan.study, self.plan.settings
        chosen = set(self.plan.roster if hospitals is None else hospitals)
        self.hospitals = tuple(name for name in self.plan.roster if name in chosen)

    def among(self, hospitals: Iterable[str]) -> Federation:
        """Any choice but the training hospitals, the test hospitals or both needs `own_results`."""
        return Federation(self.exchange, hospitals)

    @property
    def trainers(self) -> Federation:
        return self.among(self.plan.hospitals("train"))

    def total[Sums: tuple[Array, ...]](self, question: Sum[Sums]) -> Sums:
        """The masked sum over the hospitals."""
        return self._in_units(question, self.exchange.total(question, self.hospitals))

    def each[Sums: tuple[Array, ...]](self, question: Sum[Sums]) -> dict[str, Sums]:
        """Each hospital's own answer, where all have consented and there are several. No question may depend on it."""
        if not self.plan.own_results or len(self.hospitals) == 1:
            return {}
        answers = self.exchange.each(question, self.hospitals)
        return {name: self._in_units(question, arrays) for name, arrays in answers.items()}

    def _in_units[Sums: tuple[Array, ...]](self, question: Sum[Sums], arrays: list[Array]) -> Sums:
        fields = dict(zip(question.answer._fields, arrays, strict=True))
        for name, bits in question.precision(self.plan).items():
            fields[name] = np.ldexp(fields[name], -bits)
        sums: Sums = question.answer(**fields)
        return sums

    def exceeds(self, value: float, bound: float, slack: float = SLACK) -> bool:
        """For any branch on a number that came through a matrix product, a logarithm or the like."""
        is_above, is_close = value > bound, abs(value - bound) <= slack * min(abs(value), abs(bound))
        chosen = self.exchange.choose(
            np.array(int(is_above)), lambda one: one == is_above or (is_close and one in (0, 1))
        )
        return bool(chosen)

    def exceeding(self, values: Array, bound: float, slack: float = SLACK) -> Array:
        """`exceeds`, for each of many."""
        sure, possible = values > bound + slack * abs(bound), values > bound - slack * abs(bound)
        return self.within((values > bound).astype(np.int32), sure, possible).astype(bool)

    def within(self, own: Array, low: Array, high: Array) -> Array:
        """For a function that rises in steps: its value here, and at either end of what rounding allows."""
        return self.exchange.choose(own, lambda one: bool(((low <= one) & (one <= high)).all()))

    def least(self, values: Array) -> int:
        """The place of the least, or of one as good."""
        enough = values.min() + SLACK * np.abs(values).max()
        good = np.flatnonzero(values <= enough)
        return int(self.exchange.choose(np.array(values.argmin()), lambda place: place in good))

    def as_float32(self, values: Array) -> Array:
        slack = SLACK / 100 * np.abs(values).max()
        return self.within(*((values + shift).astype(np.float32) for shift in (0, -slack, slack)))

    def share(self, name: str, value: Value) -> None:
        self.exchange.share(name, lambda: value)

    @contextmanager
    def sharing(self, name: str, current: Callable[[], Value]) -> Iterator[None]:
        """For a value that matters for a while, and that hospitals keep up to date themselves until they restart."""
        self.exchange.share(name, current)
        try:
            yield
        finally:
            self.exchange.share(name, None)
