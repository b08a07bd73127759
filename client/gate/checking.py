"""The hospital runs the analysis too, on verified totals, and so knows the one question that may come next.

It then answers the question as it worked it out itself. The coordinator's copy is only compared, so the tolerance of
that comparison lets nothing be steered.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from greenlet import greenlet

from client.gate.likeness import alike
from common.analysis.analyse import analyse
from common.analysis.federation import Exchange
from common.errors import NoFit
from common.models.saved import SavedModel
from common.privacy.lanes import Numbers, arrays_of, size_of
from common.privacy.tags import is_genuine, tag_for
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.kinds import Sum
from common.protocol.questions.session import Total, Turn
from common.protocol.shared_values import SharedValues
from common.values import Array, Value, digest_of, pack, unpack


class Expected(NamedTuple):
    question: Sum[Any]
    hospitals: tuple[str, ...]
    is_pooled: bool
    """Otherwise each hospital's own answer goes to the coordinator alone."""


class Checker(Exchange):
    """The analysis is a plain loop, so it waits for each total in a greenlet of its own."""

    def __init__(self, plan: Plan, run: str, hospital: str, key: bytes) -> None:
        super().__init__(plan)
        self._hospital, self._key = hospital, key
        self.history = digest_of((run, plan.digest()))
        """A digest of every total and choice so far."""
        self._choices: deque[Array] = deque()
        self._shared = SharedValues([hospital], stateless_hospitals=False)
        self._analysis = greenlet(lambda: analyse(self).saved_model())
        self._next: Expected | SavedModel | None = self._analysis.switch()
        self._answered = False

    # What the analysis calls.

    def total(self, question: Sum[Any], hospitals: tuple[str, ...]) -> list[Array]:
        arrays: list[Array] = self._analysis.parent.switch(Expected(question, hospitals, is_pooled=True))
        return arrays

    def each(self, question: Sum[Any], hospitals: tuple[str, ...]) -> dict[str, list[Array]]:
        self._analysis.parent.switch(Expected(question, hospitals, is_pooled=False))
        return {}

    def share(self, name: str, current: Callable[[], Value] | None) -> None:
        self._shared.share(name, current)

    def choose(self, own: Array, admits: Callable[[Array], bool]) -> Array:
        theirs = self._choices.popleft() if self._choices else None
        if theirs is None or (theirs.shape, theirs.dtype) != (own.shape, own.dtype) or not admits(theirs):
            raise Refusal(Reason.UNEXPECTED)
        return theirs

    # What the session calls.

    def _occasion(self, group: tuple[str, ...], keys_and_counter: tuple[bytes, int]) -> bytes:
        return pack((self.history, group, keys_and_counter))

    def _verified(self, total: Total | None, group: tuple[str, ...]) -> list[Array]:
        if total is None or total.lanes.shape != (size_of(total.layout) // 8,):
            raise Refusal(Reason.FORGED_TOTAL)
        numbers = total.numbers()
        if not is_genuine(self._key, self._occasion(group, total.occasion), numbers, len(group)):
            raise Refusal(Reason.FORGED_TOTAL)
        return arrays_of(numbers)

    def follow(self, turns: Iterable[bytes]) -> None:
        for packed in turns:
            expected, self._next = self._next, None
            try:
                turn = Turn.model_validate(unpack(packed))
            except (ValueError, TypeError, LookupError) as error:
                raise Refusal(Reason.FORGED_TOTAL) from error
            if not isinstance(expected, Expected):
                raise Refusal(Reason.UNEXPECTED)
            sums = self._verified(turn.total, expected.hospitals) if expected.is_pooled else []
            self.history, self._choices, self._answered = digest_of((self.history, packed)), deque(turn.choices), False
            with suppress(NoFit):  # The analysis has ended, and nothing more is expected.
                self._next = self._analysis.switch(sums)
            if self._choices:
                raise Refusal(Reason.UNEXPECTED)

    def own_version(
        self, question: Sum[Any], group: tuple[str, ...], shared: Mapping[str, Value]
    ) -> tuple[Sum[Any], dict[str, Value]]:
        """Of the question and the values that came with it, if they are what must come next."""
        expected, own = self._next, self._shared.values(self._shared.take_due(self._hospital))
        if self._answered or not isinstance(expected, Expected):
            raise Refusal(Reason.UNEXPECTED)
        due_group = expected.hospitals if expected.is_pooled else (self._hospital,)
        if group != due_group or self._hospital not in expected.hospitals:
            raise Refusal(Reason.UNEXPECTED)
        if not alike(expected.question, question) or not alike(own, shared):
            raise Refusal(Reason.UNEXPECTED)
        self._answered = True
        return expected.question, own

    def tag(
        self, parts: Sequence[Numbers], group: tuple[str, ...], keys_and_counter: tuple[bytes, int]
    ) -> list[Numbers]:
        """None for the hospital's own answer: unmasked, and never given back, it would have no use."""
        if not isinstance(self._next, Expected) or not self._next.is_pooled:
            return []
        occasion = self._occasion(group, keys_and_counter)
        return [tag_for(self._key, occasion, parts, group.index(self._hospital), len(group))]

    def require_final(self, model: SavedModel | None) -> None:
        if not alike(self._next, model):
            raise Refusal(Reason.UNEXPECTED)

    def close(self) -> None:
        """Ends a waiting analysis, which would otherwise keep itself alive."""
        with suppress(greenlet.error):  # It began in a thread that has ended, and has ended with it.
            self._analysis.throw()
