"""Whoever should not be in a run is refused, and the run is unharmed."""

import queue
import threading
from contextlib import suppress
from dataclasses import replace

import grpc
import pytest
from flwr.app import Message

from client.transport.connection import Connection
from common.errors import ConsiliumError
from common.protocol import wire
from common.protocol.certificates import COORDINATOR, Identity, to_text
from common.protocol.messages import Payload, addressed, from_bytes, reply_to, to_bytes
from common.protocol.questions.session import Greeting, Hello
from common.values import pack
from server.app import coordinate
from simulation.network import add_hospital
from tests.network.deployment import CONSENTING, Deployment, kind_of, model_in
from tests.network.processes import until
from tests.support import synthetic_table

ROSTER = "hospitals=[north,south,west]"
Code = grpc.StatusCode


@pytest.fixture
def deployment(deployment):
    """With a fourth hospital, which is enrolled but not in the run."""
    add_hospital(deployment.network / "east", deployment.address, CONSENTING, "none", synthetic_table(20))
    return deployment


def identity_of(deployment, name):
    return Identity.read(deployment.network / name)


def join(deployment, tls, respond=None, protocol=wire.PROTOCOL):
    """A bare gRPC client. Returns how its stream ended, and how many questions it saw."""
    replies, seen, options = queue.SimpleQueue(), 0, [("grpc.ssl_target_name_override", COORDINATOR)]
    headers = [(wire.PROCESS_HEADER, "bare"), (wire.PROTOCOL_HEADER, str(protocol))]
    channel = (
        grpc.secure_channel(deployment.address, grpc.ssl_channel_credentials(*tls), options)
        if tls
        else grpc.insecure_channel(deployment.address)
    )
    with channel:
        method = channel.stream_stream(f"/{wire.SERVICE}/{wire.METHOD}")
        call = method(iter(replies.get, None), metadata=headers, timeout=100)
        with suppress(grpc.RpcError):
            for data in call:
                seen += 1
                replies.put(respond(from_bytes(data)))
        replies.put(None)
        return call.code(), seen


def run_with(deployment, meanwhile=lambda: None, others=0):
    """Calls `meanwhile` in mid-training, and checks that the run neither noticed nor changed."""
    apps, job, happened = {name: deployment.app(name) for name in deployment.names}, deployment.job(ROSTER), []
    west = apps["west"]

    def interrupted(message, context):
        if kind_of(message) == "NewtonStep" and not happened:
            happened.append(meanwhile())
        return west(message, context)

    with deployment.attending(apps | {"west": interrupted}), deployment.grid() as grid:
        until(lambda: len(grid.get_node_ids()) == 3 + others)
        coordinate(grid, job)
    assert len({entry["keys"] for entry in deployment.audit("north") if "keys" in entry}) == 1
    assert model_in(job.out) == model_in(deployment.inline(ROSTER))
    return happened[0]


def expired(deployment):
    east = identity_of(deployment, "east")
    return replace(east, certificate=deployment.authority.issue("east", east.key.public_key(), days=-0.5))


def foreign(deployment):
    (deployment.folder / "other").mkdir()
    return identity_of(Deployment(deployment.folder / "other", ("north",), approved=False), "north")


def test_a_client_without_a_current_certificate_or_a_free_name_sees_no_question(deployment, logged):
    east, north = identity_of(deployment, "east"), identity_of(deployment, "north")
    attempts = {
        "no TLS": (None, Code.UNAVAILABLE),
        "no certificate": (north.tls()[:1], Code.UNAVAILABLE),
        "another authority's": (replace(foreign(deployment), authority=north.authority).tls(), Code.UNAVAILABLE),
        "expired": (expired(deployment).tls(), Code.UNAVAILABLE),
        "the coordinator's own": (Identity.read(deployment.authority.folder).tls(), Code.UNAVAILABLE),
        "removed": (east.tls(), Code.PERMISSION_DENIED),
        "a second client": (north.tls(), Code.ALREADY_EXISTS),
    }
    deployment.authority.remove("east")
    ends = run_with(deployment, lambda: {case: join(deployment, tls) for case, (tls, _) in attempts.items()})
    assert ends == {case: (code, 0) for case, (_, code) in attempts.items()}
    assert "Refused a client as north: another client is connected under this name." in logged


def test_a_client_that_is_turned_away_says_why_and_ends(deployment):
    north, east, stranger = identity_of(deployment, "north"), identity_of(deployment, "east"), foreign(deployment)
    # As where the clocks differ: the certificate that TLS sends is refused, though the hospital finds its own sound.
    behind = identity_of(deployment, "east")
    object.__setattr__(behind, "tls", expired(deployment).tls)
    cases = {
        "no valid certificate from the authority in authority.crt": stranger,
        "certificate of east expired on": expired(deployment),
        "hangs up on seeing the certificate of east": behind,
        "refused east: its certificate was removed": east,
        "refused north: another client is connected": north,
    }

    def complaint(identity):
        try:
            Connection(None, identity, deployment.address, keepalive_s=1).serve(wait_s=30)
        except ConsiliumError as error:
            return str(error)

    deployment.authority.remove("east")
    for expected, said in run_with(deployment, lambda: {text: complaint(one) for text, one in cases.items()}).items():
        assert expected in said


def reply_with(payload, message):
    return to_bytes(Message(payload.content(), reply_to=message))


def posing(deployment, message):
    hello = Hello.model_validate(Payload.inside(message).value()["question"])
    greeting = Greeting(
        certificate=to_text(identity_of(deployment, "north").certificate),
        signature=identity_of(deployment, "east").sign(hello.statement()),
        policy=CONSENTING,
    )
    return reply_with(Payload.of({"stated": greeting}), message)


NONSENSE = {
    "not protobuf": lambda _: b"\xff" * 40,
    "empty": lambda _: b"",
    "no payload": lambda message: to_bytes(reply_to(message, Payload(b""))),
    "not msgpack": lambda message: reply_with(Payload(b"\xc1"), message),
    "wrong fields": lambda message: reply_with(Payload.of({"stated": 7, "layout": [["i", [3]]]}), message),
    "oversized": lambda message: reply_with(Payload.of({}, bytes(2 * wire.MAX_MESSAGE)), message),
}


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE", 2**20)


@pytest.mark.parametrize(
    ("respond", "said"),
    [
        (posing, "it claims to be north, and does not hold that hospital's key"),
        (
            lambda _, message: reply_with(Payload(pack((9, {}))), message),
            f"protocol 9, and this side protocol {wire.PROTOCOL}",
        ),
        (lambda _, message: NONSENSE["not protobuf"](message), "no readable answer"),
        (lambda _, message: NONSENSE["wrong fields"](message), "no readable answer"),
        (lambda _, message: NONSENSE["oversized"](message), "no readable answer"),
    ],
    ids=["posing", "other protocol", "not protobuf", "wrong fields", "oversized"],
)
def test_an_enrolled_outsider_gets_no_further_than_the_greeting(deployment, logged, small_limit, respond, said):
    asked, tls = [], identity_of(deployment, "east").tls()

    def record(message):
        asked.append(kind_of(message))
        return respond(deployment, message)

    thread = threading.Thread(target=lambda: until(lambda: join(deployment, tls, record)[1]), daemon=True)
    thread.start()
    run_with(deployment, others=1)
    thread.join(60)
    assert asked == ["Hello"]
    assert any(line.startswith("Refused a client") and said in line for line in logged)


@pytest.mark.parametrize("fault", [*NONSENSE, "an earlier answer", "a short answer"])
def test_a_members_malformed_answer_is_discarded_and_asked_for_again(deployment, logged, small_limit, fault):
    west, job, steps, done = deployment.app("west"), deployment.job(ROSTER), [], threading.Event()

    def respond(message):
        reply = west(message, None)
        if kind_of(message) == "NewtonStep":
            steps.append(to_bytes(reply))
            if len(steps) == 2:
                head, lanes = Payload.inside(reply)
                others = {
                    "an earlier answer": steps[0],
                    "a short answer": reply_with(Payload(head, lanes[8:]), message),
                }
                return others.get(fault) or NONSENSE[fault](message)
        return to_bytes(reply)

    def attend():
        while not done.wait(0.02):
            join(deployment, identity_of(deployment, "west").tls(), respond)

    threading.Thread(target=attend, daemon=True).start()
    try:
        with deployment.attending({n: deployment.app(n) for n in ("north", "south")}), deployment.grid() as grid:
            coordinate(grid, job)
    finally:
        done.set()
    assert "Lost west. The question will be asked again under new keys." in logged
    assert model_in(job.out) == model_in(deployment.inline(ROSTER))


def test_a_hospital_that_is_removed_while_connected_is_cut_off(deployment):
    with deployment.attending({"east": deployment.app("east")}), deployment.grid(keepalive_s=1) as grid:
        (node,) = until(grid.get_node_ids)
        deployment.authority.remove("east")
        until(lambda: not grid.get_node_ids(), patience_s=30)
        assert grid.send_and_receive([addressed(Payload.of({}).content(), node)], timeout=5) == []


def test_another_protocol_is_refused_on_joining_with_both_versions_named_on_both_sides(deployment):
    coordinator = deployment.coordinator(deployment.new_out(), ROSTER)
    hospital = deployment.hospital("north", before="import common.protocol.wire; common.protocol.wire.PROTOCOL = 7")
    both = f"the hospital speaks protocol 7, and the coordinator protocol {wire.PROTOCOL}"
    assert both in hospital.ends(1)
    coordinator.says(f"Refused a client as north: {both}")
    assert coordinator.running and deployment.audit("north") == []
