"""The hospitals of a run: keying them, summing their answers, and asking again after any of them restarts."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from flwr.serverapp import Grid

from common.command import log
from common.errors import ConsiliumError
from common.privacy.masking import add_up, size_of
from common.protocol.messages import LightMessage, Payload, Route
from common.protocol.plan import Member, Plan
from common.protocol.policy import EXPLANATIONS, Policy, Reason
from common.protocol.questions.kinds import Question, Stated, Step
from common.protocol.questions.session import Open, Peers, Reply
from common.protocol.wire import MAX_MESSAGE, MAX_PAYLOAD, ProtocolMismatch
from common.values import Array, Value
from server.federation.attendance import Attendance

T = TypeVar("T")

_COORDINATOR = 1
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0


class Declined(ConsiliumError):
    """Some hospitals refused a question."""

    def __init__(self, reasons: Mapping[str, Reason]) -> None:
        self.reasons = list(dict.fromkeys(reasons.values()))
        lines = []
        for reason in self.reasons:
            names = [name for name, given in reasons.items() if given is reason]
            explanation = EXPLANATIONS[reason].format(site=names[0] if len(names) == 1 else "NAME")
            lines.append(f"{', '.join(names)} {'declines' if len(names) == 1 else 'each decline'}: {explanation}")
        super().__init__("\n".join(lines))


class _Dropped(Exception):
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)


@dataclass
class Traffic:
    """Questions and answers as packed, without Flower's, gRPC's and TLS's framing."""

    round_trips: int = 0
    bytes_up: int = 0
    bytes_down: int = 0


def _envelope(question: Question, **fields: object) -> Payload:
    payload = Payload.of({"kind": type(question).__name__, "question": question, **fields})
    if payload.size > MAX_PAYLOAD:
        raise ConsiliumError(f"A question exceeds the limit of {MAX_MESSAGE >> 20} MiB. Use a smaller model.")
    return payload


class Roster:
    """A missing hospital is waited for and never left out: the difference between two sums would be its own data."""

    def __init__(
        self, grid: Grid, members: Mapping[str, Member], wait_s: float, *, stateless_hospitals: bool = False
    ) -> None:
        """`forgetful` says that hospitals keep no shared value from one message to the next, as on a SuperLink."""
        self._grid, self._members, self._wait_s, self._forgetful = grid, members, wait_s, stateless_hospitals
        self._attendance = Attendance(members, grid.get_node_ids, self._send, wait_s)
        self._shared: dict[str, Callable[[], Value]] = {}
        self._untold: dict[str, set[str]] = {name: set() for name in members}
        self._keyed, self._counter = False, 0
        self.data_tags: dict[str, bytes] = {}
        self.traffic = Traffic()

    def policies(self) -> dict[str, Policy]:
        self._attendance.gather(time.monotonic() + self._wait_s)
        return {name: self._attendance.policies[name] for name in self._members}

    def begin(self, run: str, plan: Plan, data_tags: Mapping[str, bytes]) -> None:
        self._run, self.plan, self.data_tags = run, plan, dict(data_tags)
        self._groups = {plan.hospitals("train"), plan.hospitals("test")}
        self._retrying(lambda: None)

    def share(self, name: str, current: Callable[[], Value]) -> None:
        """Sent with each hospital's next question, and again, as it is by then, after any restart."""
        self._shared[name] = current
        for untold in self._untold.values():
            untold.add(name)

    def withdraw(self, name: str) -> None:
        del self._shared[name]
        for untold in self._untold.values():
            untold.discard(name)

    def sums(self, question: Question, groups: Sequence[tuple[str, ...]]) -> list[list[Array]]:
        """Each group's masked sum, in one round trip."""
        return self._retrying(lambda: self._sums(question, groups))

    def tell(self, step: Step[Stated]) -> None:
        """A last word to whoever is still there. The run's results do not depend on it."""
        try:
            self._step(step)
        except _Dropped as dropped:
            log.warning("%s left before receiving the final model.", ", ".join(dropped.names))
        except ConsiliumError as error:
            log.warning("The final model was not stored everywhere. %s", error)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + self._wait_s, _FIRST_PAUSE_S
        while True:
            try:
                if not self._keyed:
                    self._attendance.gather(deadline)
                    self._agree_keys()
                return attempt()
            except _Dropped as dropped:
                if time.monotonic() > deadline:
                    raise self._attendance.lost(dropped.names) from None
                log.warning("Lost %s. The question will be asked again under new keys.", ", ".join(dropped.names))
                self._keyed = False
                for name in dropped.names:
                    del self._attendance.nodes[name]
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _agree_keys(self) -> None:
        opened = self._step(Open(run=self._run, epoch=secrets.token_bytes(16), plan=self.plan))
        changed = [
            name for name, its in opened.items() if self.data_tags.setdefault(name, its.data_tag) != its.data_tag
        ]
        if changed:
            raise ConsiliumError(
                f"The data of {', '.join(changed)} has changed since this run began, so the run cannot go on. "
                "Start a new one with another `out`."
            )
        self._step(Peers(offers={name: its.offer for name, its in opened.items()}))
        self._untold = {name: set(self._shared) for name in self._members}
        self._keyed = True

    def _step(self, step: Step[Stated]) -> dict[str, Stated]:
        answers = {}
        for name, (reply, _) in self._ask(dict.fromkeys(self._members, _envelope(step))).items():
            try:
                answers[name] = step.answer.model_validate(reply.stated)
            except ValueError:
                raise _Dropped([name]) from None
        return answers

    def _sums(self, question: Question, groups: Sequence[tuple[str, ...]]) -> list[list[Array]]:
        self._counter += 1
        payloads: dict[str, Payload] = {}
        for group in groups:
            among = () if group in self._groups else group
            made: dict[frozenset[str], Payload] = {}
            for name in group:
                untold = frozenset(self._shared if self._forgetful else self._untold[name])
                if untold not in made:
                    shared = {key: self._shared[key]() for key in untold}
                    made[untold] = _envelope(question, counter=self._counter, among=among, shared=shared)
                payloads[name] = made[untold]
                self._untold[name].clear()
        replies = self._ask(payloads)
        layouts = [reply.layout for reply, _ in replies.values()]
        layout = layouts[0] if len(set(layouts)) == 1 else max(layouts, key=layouts.count)
        size = size_of(layout) if len(layout) == len(question.answer._fields) else -1
        if odd := [name for name, (reply, lanes) in replies.items() if reply.layout != layout or len(lanes) != size]:
            raise _Dropped(odd)
        return [add_up(layout, [replies[name][1] for name in group]) for group in groups]

    def _ask(self, payloads: Mapping[str, Payload]) -> dict[str, tuple[Reply, bytes | memoryview]]:
        nodes = self._attendance.nodes
        received = self._send({nodes[name]: payload for name, payload in payloads.items()}, self._wait_s)
        replies, refusals = {}, {}
        for name in payloads:
            try:
                payload = received[nodes[name]]
                reply = Reply.model_validate(payload.value())
            except (ValueError, TypeError, LookupError, ProtocolMismatch):
                continue
            if reply.refusal is None:
                replies[name] = (reply, payload.lanes)
            elif reply.refusal is not Reason.NO_SESSION:
                refusals[name] = reply.refusal
        if refusals:
            raise Declined(refusals)
        if len(replies) < len(payloads):
            raise _Dropped(name for name in payloads if name not in replies)
        return replies

    def _send(self, payloads: Mapping[int, Payload], timeout: float) -> dict[int, Payload]:
        exchange = self.traffic.round_trips
        messages = [LightMessage(payload, Route(_COORDINATOR, node, exchange)) for node, payload in payloads.items()]
        received = {}
        for reply in self._grid.send_and_receive(messages, timeout=timeout):
            try:
                received[Route.of(reply).source] = Payload.inside(reply)
            except (ValueError, TypeError, LookupError):
                continue
        self.traffic.round_trips += 1
        self.traffic.bytes_down += sum(payload.size for payload in payloads.values())
        self.traffic.bytes_up += sum(payload.size for payload in received.values())
        return received
