"""Questions and answers inside Flower messages, and those as bytes. All use of Flower's private API is here."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple

from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.supercore.task_identity import TaskIdentity

from common.errors import ConsiliumError
from common.values import pack, unpack

PROTOCOL = 1
SERVICE, METHOD = "consilium.Grid", "Join"
MAX_MESSAGE = 256 * 2**20
MAX_PAYLOAD = MAX_MESSAGE - 4096
"""Leaves room for Flower's framing."""
PROCESS_HEADER, PROTOCOL_HEADER = "consilium-process", "consilium-protocol"

_RECORD = "consilium"


class ProtocolMismatch(ConsiliumError):
    def __init__(self, theirs: object) -> None:
        self.theirs = str(theirs)[:9] if str(theirs).isdecimal() else "unknown"
        super().__init__(
            f"it speaks protocol {self.theirs}, and this side protocol {PROTOCOL}. Install the same release on both."
        )


class Payload(NamedTuple):
    head: bytes
    lanes: bytes = b""

    @classmethod
    def of(cls, value: object, lanes: bytes = b"") -> "Payload":
        return cls(pack((PROTOCOL, value)), lanes)

    @classmethod
    def inside(cls, message: Message) -> "Payload":
        record = message.content[_RECORD]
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
        return RecordDict({_RECORD: ConfigRecord({"head": self.head, "lanes": self.lanes})})


def addressed(content: RecordDict, node: int, exchange: str = "") -> Message:
    """A reply repeats `exchange`, as Flower's group id."""
    return Message(content, dst_node_id=node, message_type=MessageType.QUERY, group_id=exchange)


def act_as_runtime() -> None:
    """Flower's own runtime gives its process an identity, without which no message can be made."""
    logging.getLogger("flwr").setLevel(logging.WARNING)
    with suppress(RuntimeError):
        if TaskIdentity.run_id:
            return
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


def to_bytes(message: Message) -> bytes:
    return bytes(message_to_proto(message).SerializeToString())


def from_bytes(data: bytes) -> Message:
    try:
        return message_from_proto(ProtoMessage.FromString(data))
    except Exception as error:  # Flower's decoder promises no particular kind.
        raise ValueError("not a Flower message") from error


def channel_options(keepalive_s: float) -> list[tuple[str, Any]]:
    """Pings keep idle links open through proxies, and find a frozen peer within about twice the interval."""
    interval = int(keepalive_s * 1000)
    return [
        ("grpc.max_receive_message_length", MAX_MESSAGE),
        ("grpc.keepalive_time_ms", interval),
        ("grpc.keepalive_timeout_ms", interval),
        ("grpc.http2.ping_timeout_ms", interval),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.enable_retries", 0),
    ]
