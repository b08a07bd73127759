"""A loopback relay that delays, slows and counts what passes, to foresee a run across real networks."""

import math
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

_LOOPBACK = "127.0.0.1"
_PIECE_S = 0.02
"""A slow link delivers in pieces that take this long."""

InFlight = queue.SimpleQueue[tuple[float, bytes]]
"""Data, with the time at which it arrives."""


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Relay:
    def __init__(self, target_port: int, rtt_ms: float = 0, mbit_s: float = math.inf) -> None:
        """`mbit_s` holds for each link in each direction. What cannot pass yet queues without limit."""
        self._bytes_per_s = mbit_s * 1e6 / 8
        self._target, self._delay = (_LOOPBACK, target_port), rtt_ms / 2000
        self._listener = socket.create_server((_LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self.flowing = threading.Event()
        """Clear it to freeze every link."""
        self.flowing.set()
        self._sockets: list[socket.socket] = []
        self._counts: list[list[int]] = []
        _start(self._accept)

    @property
    def carried(self) -> int:
        """Bytes, both ways."""
        return sum(count for (count,) in self._counts)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight: InFlight = queue.SimpleQueue()
                    _start(self._read, source, in_flight)
                    _start(self._write, sink, in_flight)

    def _read(self, source: socket.socket, in_flight: InFlight) -> None:
        piece = math.ceil(min(self._bytes_per_s * _PIECE_S, 1 << 20))
        count, buffer, sent = [0], memoryview(bytearray(piece)), 0.0
        self._counts.append(count)
        with suppress(OSError):
            while size := source.recv_into(buffer):
                count[0] += size
                sent = max(sent, time.monotonic()) + size / self._bytes_per_s
                in_flight.put((sent + self._delay, buffer[:size].tobytes()))
        in_flight.put((time.monotonic() + self._delay, b""))

    def _write(self, sink: socket.socket, in_flight: InFlight) -> None:
        with suppress(OSError):
            while True:
                due, data = in_flight.get()
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                self.flowing.wait()
                if not data:
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        """Break every link. New ones can be made."""
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.flowing.set()
        self.cut()
