"""Heartbeats: a second stream on a hospital's connection, on which each side shows that it is there.

gRPC pings a peer that has been silent for `keepalive_s`, and hangs up if the ping is not answered in time. The receiver
of a large message is silent, and on a slow link the sender's ping queues behind the message. The receiver's heartbeats
travel the other way, so the sender has no cause to ping. When they stop, the pings find out if the link is dead.

Each side's first heartbeat holds its `keepalive_s`, since the two may differ. The others are empty.
"""

import struct

METHOD = "Beat"

_GREETING = struct.Struct("<d")
_BEATS_IN_A_KEEPALIVE = 3
_SHORTEST_PAUSE_S = 0.05


def greeting(keepalive_s: float) -> bytes:
    return _GREETING.pack(keepalive_s)


def pause_s(keepalive_s: float, their_greeting: bytes) -> float:
    """Between heartbeats: short enough for the less patient side."""
    theirs: float = _GREETING.unpack(their_greeting)[0] if len(their_greeting) == _GREETING.size else keepalive_s
    return max(min(keepalive_s, theirs) / _BEATS_IN_A_KEEPALIVE, _SHORTEST_PAUSE_S)
