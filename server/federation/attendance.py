"""Which node of a Flower grid is which hospital: whoever proves to hold the key of a roster certificate."""

import math
import secrets
import time
from collections.abc import Callable, Iterable, Mapping

from common.command import log
from common.errors import ConsiliumError
from common.protocol.certificates import from_text, signed_by
from common.protocol.messages import Payload
from common.protocol.plan import Member
from common.protocol.policy import EXPLANATIONS, Policy
from common.protocol.questions.session import Greeting, Hello, Reply

Send = Callable[[Mapping[int, Payload], float], dict[int, Payload]]
"""From each node's question and a timeout, to the replies that came."""

_GREETING_S = 60.0
_ASK_AGAIN_S = 5.0
_FIRST_NOTICE_S, _NOTICE_EVERY_S = 5.0, 60.0


class HospitalLost(ConsiliumError):
    """The run can be resumed once the hospital is back."""


class Attendance:
    def __init__(
        self, members: Mapping[str, Member], online: Callable[[], Iterable[int]], send: Send, wait_s: float
    ) -> None:
        self._names = {member.certificate: name for name, member in members.items()}
        self._online, self._send, self.wait_s = online, send, wait_s
        self._ignored_until: dict[int, float] = {}
        self.nodes: dict[str, int] = {}
        self.policies: dict[str, Policy] = {}

    def lost(self, names: Iterable[str]) -> HospitalLost:
        return HospitalLost(
            f"No answer from {', '.join(names)} within {self.wait_s:g} s (wait_s). "
            "Check that each runs `python -m client`, what it prints, and that it can reach this coordinator."
        )

    def absent(self) -> list[str]:
        """After greeting any that have come."""
        online, now = set(self._online()), time.monotonic()
        self.nodes = {name: node for name, node in self.nodes.items() if node in online}
        if new := [node for node in online - set(self.nodes.values()) if self._ignored_until.get(node, 0) <= now]:
            self._greet(new)
        return [name for name in self._names.values() if name not in self.nodes]

    def gather(self, deadline: float) -> None:
        """Returns once every hospital is there."""
        notice_at = time.monotonic() + _FIRST_NOTICE_S
        while absent := self.absent():
            if time.monotonic() > deadline:
                raise self.lost(absent)
            if time.monotonic() > notice_at:
                log.info("Waiting for %s.", ", ".join(absent))
                notice_at = time.monotonic() + _NOTICE_EVERY_S
            time.sleep(0.02)

    def _greet(self, nodes: list[int]) -> None:
        hello = Hello(nonce=secrets.token_bytes(16))
        question = Payload.of({"kind": Hello.__name__, "question": hello})
        replies = self._send(dict.fromkeys(nodes, question), min(self.wait_s, _GREETING_S))
        for node in nodes:
            try:
                self._identify(node, hello, replies.get(node))
            except ConsiliumError as error:
                if node not in self._ignored_until:
                    log.warning("Refused a client: %s", error)
                # Its operator may yet mend the site file, or its twin may go away.
                self._ignored_until[node] = time.monotonic() + _ASK_AGAIN_S

    def _identify(self, node: int, hello: Hello, payload: Payload | None) -> None:
        if payload is None:
            raise ConsiliumError("it gave no readable answer when asked who it is.")
        try:
            reply = Reply.model_validate(payload.value())
            if reply.refusal:
                raise ConsiliumError(f"it did not say who it is: {EXPLANATIONS[reply.refusal].format(site='NAME')}")
            greeting = Greeting.model_validate(reply.stated)
        except ValueError, TypeError, LookupError:
            raise ConsiliumError("it gave no readable answer when asked who it is.") from None
        name = self._names.get(greeting.certificate)
        if name is None:
            self._ignored_until[node] = math.inf  # A hospital of the network that is not in this run.
        elif not signed_by(from_text(greeting.certificate), hello.statement(), greeting.signature):
            raise ConsiliumError(f"it claims to be {name}, and does not hold that hospital's key.")
        elif self.nodes.setdefault(name, node) != node:
            raise ConsiliumError(f"another client is connected as {name}.")
        else:
            self.policies[name] = greeting.policy
