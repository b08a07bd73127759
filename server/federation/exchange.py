"""The coordinator's side of an analysis: totals come from the checkpoint while it has them, and then from hospitals."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from common.analysis.federation import Exchange
from common.privacy.lanes import arrays_of
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.protocol.questions.session import Total
from common.protocol.shared_values import SharedValues
from common.values import Array, Value, pack
from server.federation.checkpoint import Checkpoint
from server.federation.messenger import Messenger
from server.federation.roster import Groups, Roster
from server.federation.strategy import aggregate
from server.results import Cost, Traffic

Progress = Callable[[str, int, int], None]
"""What is being done, how many steps are done, and how many there are at most."""


class CoordinatorExchange(Exchange):
    def __init__(
        self,
        plan: Plan,
        messenger: Messenger,
        shared: SharedValues,
        checkpoint: Checkpoint,
        progress: Progress,
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(plan)
        self.roster, self.checkpoint = Roster(messenger, shared, checkpoint.run, plan, checkpoint.data_tags), checkpoint
        self._messenger, self._shared, self._progress, self._warn = messenger, shared, progress, warn
        self._is_condensing = False
        self.costs: dict[str, Cost] = {}
        self.started = time.perf_counter()

    def _recalled_or_made(
        self, about: object, make: Callable[[], Any], holds: Callable[[Any], bool] = lambda _: True
    ) -> Any:
        if self.checkpoint.path is None or self._is_condensing:
            return make()
        if (value := self.checkpoint.recall(key := pack(about), holds)) is None:
            self.checkpoint.record(key, value := make())
        return value

    def _totals(self, question: Sum[Any], groups: Groups) -> list[Total]:
        self.roster.transcript.end_turn()
        totals = self._recalled_or_made((type(question).__name__, groups), lambda: self.roster.totals(question, groups))
        if self.plan.settings.private:  # To start again under a new run's name would be to pay again.
            self.checkpoint.write()
        return [Total.model_validate(total) for total in totals]

    def total(self, question: Sum[Any], hospitals: tuple[str, ...]) -> list[Array]:
        (total,) = self._totals(question, [hospitals])
        if self.roster.is_checked:
            self.roster.transcript.learned(total)
        return arrays_of(total.numbers())

    def each(self, question: Sum[Any], hospitals: tuple[str, ...]) -> dict[str, list[Array]]:
        totals = self._totals(question, [(name,) for name in hospitals])
        if self.roster.is_checked:
            self.roster.transcript.learned(None)
        return {name: arrays_of(total.numbers()) for name, total in zip(hospitals, totals, strict=True)}

    def choose(self, own: Array, admits: Callable[[Array], bool]) -> Array:
        """A resumed run keeps to its earlier choices, though this machine may round another way."""
        chosen: Array = self._recalled_or_made((own.shape, own.dtype.str), own.copy, admits)
        self.roster.transcript.chose(chosen)
        return chosen

    def averaged(self, round_: int, mean: Array, patients: int) -> Array:
        return aggregate(round_, mean, patients)

    def condensed[V: Value](self, kind: type[V], compute: Callable[[], V]) -> V:
        def unrecorded() -> V:
            self._is_condensing = True
            try:
                return compute()
            finally:
                self._is_condensing = False

        return kind.model_validate(self._recalled_or_made(kind.__name__, unrecorded))

    def share(self, name: str, current: Callable[[], Value] | None) -> None:
        self._shared.share(name, current)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, before = time.perf_counter(), self._messenger.traffic
        yield
        traffic = Traffic(**{key: count - getattr(before, key) for key, count in self._messenger.traffic})
        self.costs[name] = Cost(time.perf_counter() - start, traffic)

    def progress(self, doing: str, done: int = 0, most: int = 0) -> None:
        self._progress(doing, done, most)

    def warn(self, text: str) -> None:
        self._warn(text)
