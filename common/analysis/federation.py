"""The two verbs that every algorithm is written in: `total` and `each`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum, Sums
from common.values import Value
from server.federation.roster import Roster

Progress = Callable[[str, int, int], None]
"""What is being done, how many steps are done, and how many there are at most."""


class Federation:
    """Some or all of a run's hospitals."""

    def __init__(self, roster: Roster, progress: Progress, hospitals: Iterable[str] | None = None) -> None:
        self._roster, self.progress = roster, progress
        self.plan: Plan = roster.plan
        self.traffic = roster.traffic
        chosen = set(self.plan.roster if hospitals is None else hospitals)
        self.hospitals = tuple(name for name in self.plan.roster if name in chosen)
        by_role = (tuple(name for name in self.plan.hospitals(role) if name in chosen) for role in ("train", "test"))
        self._groups = [group for group in by_role if group]

    def among(self, hospitals: Iterable[str]) -> "Federation":
        """Any choice but the training hospitals, the test hospitals or both needs `own_results`."""
        return Federation(self._roster, self.progress, hospitals)

    def total(self, question: Sum[Sums]) -> Sums:
        """The masked sum over the hospitals."""
        first, *others = self._roster.sums(question, self._groups)
        for other in others:
            first = [a + b for a, b in zip(first, other, strict=True)]
        sums: Sums = question.answer(*first)
        return sums

    def each(self, question: Sum[Sums]) -> dict[str, Sums]:
        """Each hospital's own answer. Only where all have consented."""
        answers = self._roster.sums(question, [(name,) for name in self.hospitals])
        return {name: question.answer(*arrays) for name, arrays in zip(self.hospitals, answers, strict=True)}

    def share(self, name: str, value: Value) -> None:
        self._roster.share(name, lambda: value)

    @contextmanager
    def sharing(self, name: str, current: Callable[[], Value]) -> Iterator[None]:
        """For a value that matters for a while, and that hospitals keep up to date themselves until they restart."""
        self._roster.share(name, current)
        try:
            yield
        finally:
            self._roster.withdraw(name)
