"""Questions and answers inside Flower messages, and those as bytes. All use of Flower's private API is here."""

import logging
import struct
import time
from contextlib import suppress
from typing import Any, NamedTuple

from flwr.app import DEFAULT_TTL, ConfigRecord, Message, MessageType, Metadata, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from common.protocol.wire import PROTOCOL, ProtocolMismatch
from common.values import pack, unpack

_RECORD = "consilium"
_TRAILER = struct.Struct("<QQQI")
"""Source, destination, exchange and the head's length. The lanes come first in a frame, so they arrive aligned."""


class Payload(NamedTuple):
    head: bytes
    lanes: bytes | memoryview = b""

    @classmethod
    def of(cls, value: object, lanes: bytes = b"") -> Payload:
        return cls(pack((PROTOCOL, value)), lanes)

    @classmethod
    def inside(cls, message: Message) -> Payload:
        return message.payload if isinstance(message, LightMessage) else cls.in_content(message.content)

    @classmethod
    def in_content(cls, content: RecordDict) -> Payload:
        record = content[_RECORD]
        head, lanes = record["head"], record["lanes"]
        if not isinstance(head, bytes) or not isinstance(lanes, bytes):
            raise TypeError("a payload is bytes")
        return cls(head, lanes)

    @property
    def size(self) -> int:
        return len(self.head) + len(self.lanes)

    def value(self) -> Any:
        protocol, value = unpack(self.head)
        if protocol != PROTOCOL:
            raise ProtocolMismatch(protocol)
        return value

    def content(self) -> RecordDict:
        return RecordDict({_RECORD: ConfigRecord({"head": self.head, "lanes": bytes(self.lanes)})})


class Route(NamedTuple):
    source: int
    destination: int
    exchange: int

    @classmethod
    def of(cls, message: Message) -> Route:
        if isinstance(message, LightMessage):
            return message.route
        return cls(message.metadata.src_node_id, message.metadata.dst_node_id, int(message.metadata.group_id or 0))

    def back(self) -> Route:
        return Route(self.destination, self.source, self.exchange)


class LightMessage(Message):
    """A Flower message whose records and metadata are built only if they are read.

    Building and encoding them at every hop took a fifth of a boosting run.
    """

    def __init__(self, payload: Payload, route: Route) -> None:
        self.payload, self.route, self._content, self._error = payload, route, True, None

    @property
    def metadata(self) -> Metadata:
        source, destination, exchange = self.route
        return Metadata(1, "", source, destination, "", str(exchange), time.time(), DEFAULT_TTL, MessageType.QUERY)

    @property
    def content(self) -> RecordDict:
        return self.payload.content()

    @content.setter
    def content(self, value: RecordDict) -> None:
        self.payload = Payload.in_content(value)


def reply_to(message: Message, payload: Payload) -> Message:
    if isinstance(message, LightMessage):
        return LightMessage(payload, message.route.back())
    return Message(payload.content(), reply_to=message)


def addressed(content: RecordDict, node: int, exchange: str = "") -> Message:
    """An ordinary message, as Flower's own runtime needs. A reply repeats `exchange`, as Flower's group id."""
    return Message(content, dst_node_id=node, message_type=MessageType.QUERY, group_id=exchange)


def act_as_runtime() -> None:
    """Flower's own runtime gives its process an identity, without which no message can be made."""
    logging.getLogger("flwr").setLevel(logging.WARNING)
    with suppress(RuntimeError):
        if TaskIdentity.run_id:
            return
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


def to_bytes(message: Message) -> bytes:
    head, lanes = Payload.inside(message)
    return b"".join((lanes, head, _TRAILER.pack(*Route.of(message), len(head))))


def from_bytes(data: bytes) -> Message:
    end = len(data) - _TRAILER.size
    source, destination, exchange, head = _TRAILER.unpack_from(data, end) if end >= 0 else (0, 0, 0, 0)
    if head > end:
        raise ValueError("not a Flower message")
    payload = Payload(data[end - head : end], memoryview(data)[: end - head])
    return LightMessage(payload, Route(source, destination, exchange))
