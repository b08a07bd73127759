"""The hospital's side of the heartbeats, which common/protocol/heartbeat.py explains."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from common.protocol import heartbeat, wire


@contextmanager
def beating(channel: grpc.Channel, keepalive_s: float) -> Iterator[None]:
    """In the background. A failure here is left for the stream of messages to report."""
    greetings: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    ended = threading.Event()

    def beats() -> Iterator[bytes]:
        yield heartbeat.greeting(keepalive_s)
        pause_s = heartbeat.pause_s(keepalive_s, greetings.get())
        while not ended.wait(pause_s):
            yield b""

    def listen() -> None:
        with suppress(grpc.RpcError):
            for beat in call:
                if beat:
                    greetings.put(beat)

    call = channel.stream_stream(f"/{wire.SERVICE}/{heartbeat.METHOD}")(beats())
    threading.Thread(target=listen, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        greetings.put(b"")  # Frees `beats`, if the coordinator never greeted.
        call.cancel()
