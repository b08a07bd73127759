"""A message may take far longer than the keep-alive to cross a link, which must not be taken for a frozen one."""

import threading
import time
from contextlib import contextmanager

import pytest

from client.transport.connection import Connection
from common.protocol.certificates import Identity
from common.protocol.messages import LightMessage, Payload, Route, reply_to
from simulation.relay import Relay
from tests.network.processes import until

LARGE = bytes(range(256)) * 2400
"""Five seconds at 1 Mbit/s."""
DIRECTIONS = pytest.mark.parametrize(("question", "answer"), [(LARGE, b""), (b"", LARGE)], ids=["down", "up"])


@contextmanager
def slow_link(deployment, answer, coordinator_s, hospital_s):
    """Gives a way to ask one hospital at 1 Mbit/s, the relay, and the thread that lasts as long as its connection."""

    def app(message, _):
        return reply_to(message, Payload(str(Payload.inside(message).size).encode(), answer))

    with deployment.grid(coordinator_s) as grid, Relay(deployment.port, rtt_ms=20, mbit_s=1) as relay:
        connection = Connection(app, Identity.read(deployment.network / "north"), f"127.0.0.1:{relay.port}", hospital_s)
        hospital = threading.Thread(target=connection.attend, daemon=True)
        hospital.start()
        (node,) = until(grid.get_node_ids)

        def ask(question):
            replies = grid.send_and_receive([LightMessage(Payload(b"", question), Route(1, node, 1))], timeout=120)
            return [(int(head), bytes(lanes)) for head, lanes in map(Payload.inside, replies)]

        yield ask, relay, hospital


@pytest.mark.parametrize(
    ("question", "answer", "coordinator_s", "hospital_s"),
    [(LARGE, b"", 1, 60), (b"", LARGE, 60, 1), (LARGE, LARGE, 1.5, 1.5)],
    ids=["down from an impatient coordinator", "up from an impatient hospital", "both ways"],
)
def test_a_large_message_crosses_a_slow_link(deployment, question, answer, coordinator_s, hospital_s):
    with slow_link(deployment, answer, coordinator_s, hospital_s) as (ask, _, hospital):
        started = time.monotonic()
        assert ask(question) == [(len(question), answer)]
        assert time.monotonic() - started > 4 and hospital.is_alive()


@DIRECTIONS
def test_both_sides_notice_a_link_that_freezes_within_a_large_message(deployment, question, answer):
    frozen_after_s, keepalive_s = 3, 1
    with slow_link(deployment, answer, keepalive_s, keepalive_s) as (ask, relay, hospital):
        started = time.monotonic()
        threading.Timer(frozen_after_s, relay.flowing.clear).start()
        assert ask(question) == []
        assert time.monotonic() - started > frozen_after_s
        hospital.join(10)
        assert time.monotonic() - started < frozen_after_s + 2 * keepalive_s + 1.5
