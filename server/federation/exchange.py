"""The coordinator's side of an analysis: totals come from the checkpoint while it has them, and then from hospitals."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from common.analysis.federation import Exchange, Groups
from common.privacy.lanes import arrays_of
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.protocol.questions.session import Total
from common.protocol.shared_values import SharedValues
from common.values import Array, V, Value, pack
from server.federation.checkpoint import Checkpoint
from server.federation.messenger import Messenger
from server.federation.roster import Roster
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
        self._recording = checkpoint.path is not None
        self._said = hashlib.sha256()
        self.costs: dict[str, Cost] = {}
        self.started = time.perf_counter()

    def _kept(self, about: object, compute: Callable[[], Any]) -> Any:
        """Under a digest of all that was asked and shared so far, so that no total answers another question."""
        if not self._recording:
            return compute()
        self._said.update(pack(about))
        if (value := self.checkpoint.recall(key := self._said.digest())) is None:
            self._recording = False
            try:
                value = compute()
            finally:
                self._recording = True
            self.checkpoint.record(key, value)
        return value

    def _totals(self, question: Sum[Any], groups: Groups) -> list[Total]:
        self.roster.transcript.end_turn()
        totals = self._kept((type(question).__name__, question, groups), lambda: self.roster.totals(question, groups))
        if self.plan.settings.private:  # To start again under a new run's name would be to pay again.
            self.checkpoint.write()
        return [Total.model_validate(total) for total in totals]

    def sums(self, question: Sum[Any], groups: Groups) -> list[list[Array]]:
        totals = self._totals(question, groups)
        if self.roster.is_checked:
            self.roster.transcript.learned(totals)
        return [arrays_of(total.numbers()) for total in totals]

    def own_sums(self, question: Sum[Any], hospitals: Sequence[str]) -> dict[str, list[Array]]:
        totals = self._totals(question, [(name,) for name in hospitals])
        if self.roster.is_checked:
            self.roster.transcript.learned(())
        return {name: arrays_of(total.numbers()) for name, total in zip(hospitals, totals, strict=True)}

    def choose(self, own: Array, admits: Callable[[Array], bool]) -> Array:
        self.roster.transcript.chose(own.copy())
        self._said.update(own.tobytes())
        return own

    def averaged(self, round_: int, mean: Array, patients: int) -> Array:
        return aggregate(round_, mean, patients)

    def condensed(self, kind: type[V], compute: Callable[[], V]) -> V:
        return kind.model_validate(self._kept(kind.__name__, compute))

    def share(self, name: str, current: Callable[[], Value] | None) -> None:
        self._shared.share(name, current)
        if self._recording and current:
            self._said.update(pack((name, current())))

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
