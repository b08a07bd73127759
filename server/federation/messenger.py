"""One round trip: each hospital's question goes out, and its reply, its refusal or nothing comes back."""

from collections.abc import Iterable, Mapping

from flwr.serverapp import Grid

from common.errors import ConsiliumError
from common.protocol.messages import LightMessage, Payload, Route
from common.protocol.plan import Member
from common.protocol.policy import EXPLANATIONS, Reason
from common.protocol.questions.kinds import Question
from common.protocol.questions.session import Reply
from common.protocol.wire import MAX_MESSAGE, MAX_PAYLOAD, ProtocolMismatch
from server.federation.attendance import Attendance
from server.results import Traffic

_COORDINATOR = 1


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


class Dropped(Exception):
    """These hospitals gave no usable reply."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)


def envelope(question: Question, **fields: object) -> Payload:
    payload = Payload.of({"kind": type(question).__name__, "question": question, **fields})
    if payload.size > MAX_PAYLOAD:
        raise ConsiliumError(f"A question exceeds the limit of {MAX_MESSAGE >> 20} MiB. Use a smaller model.")
    return payload


class Messenger:
    def __init__(self, grid: Grid, members: Mapping[str, Member], wait_s: float) -> None:
        self._grid, self._wait_s = grid, wait_s
        self.attendance = Attendance(members, grid.get_node_ids, self._send, wait_s)
        self._round_trips = self._bytes_up = self._bytes_down = 0

    @property
    def traffic(self) -> Traffic:
        return Traffic(round_trips=self._round_trips, bytes_up=self._bytes_up, bytes_down=self._bytes_down)

    def ask(self, payloads: Mapping[str, Payload]) -> dict[str, tuple[Reply, bytes | memoryview]]:
        nodes = self.attendance.nodes
        received = self._send({nodes[name]: payload for name, payload in payloads.items()}, self._wait_s)
        replies, refusals = {}, {}
        for name in payloads:
            try:
                payload = received[nodes[name]]
                reply = Reply.model_validate(payload.value())
            except ValueError, TypeError, LookupError, ProtocolMismatch:
                continue
            if reply.refusal is None:
                replies[name] = (reply, payload.lanes)
            elif reply.refusal is not Reason.NO_SESSION:
                refusals[name] = reply.refusal
        if refusals:
            raise Declined(refusals)
        if len(replies) < len(payloads):
            raise Dropped(name for name in payloads if name not in replies)
        return replies

    def _send(self, payloads: Mapping[int, Payload], timeout: float) -> dict[int, Payload]:
        exchange = self._round_trips
        messages = [LightMessage(payload, Route(_COORDINATOR, node, exchange)) for node, payload in payloads.items()]
        received = {}
        for reply in self._grid.send_and_receive(messages, timeout=timeout):
            try:
                received[Route.of(reply).source] = Payload.inside(reply)
            except ValueError, TypeError, LookupError:
                continue
        self._round_trips += 1
        self._bytes_down += sum(payload.size for payload in payloads.values())
        self._bytes_up += sum(payload.size for payload in received.values())
        return received
