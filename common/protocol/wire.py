"""The gRPC service that both sides speak: its version, its names, its limits and its options."""

from typing import Any

from common.errors import ConsiliumError

PROTOCOL = 3
SERVICE, METHOD, ENROL = "consilium.Grid", "Join", "Enrol"
MAX_MESSAGE = 256 * 2**20
MAX_PAYLOAD = MAX_MESSAGE - 4096
"""Leaves room for Flower's framing."""
PROCESS_HEADER, PROTOCOL_HEADER = "consilium-process", "consilium-protocol"


class ProtocolMismatch(ConsiliumError):
    def __init__(self, theirs: object) -> None:
        self.theirs = str(theirs)[:9] if str(theirs).isdecimal() else "unknown"
        super().__init__(
            f"it speaks protocol {self.theirs}, and this side protocol {PROTOCOL}. Install the same release on both."
        )


def keep_freed_memory() -> None:
    """Once it has freed a large block, glibc stops handing every message's buffers back and faulting them in again."""
    bytes(30 * 2**20)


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
        # Otherwise a large answer stops part way, to wait a round trip for room.
        ("grpc.http2.lookahead_bytes", 16 * 2**20),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.max_frame_size", 2**20),
    ]
