"""What must not leave a hospital, and where no process may connect."""

import re
import shutil
import socket
import sys

import pytest
from flwr.app import Context, RecordDict

from client.supernode import app as supernode_app
from common.protocol.messages import Payload, act_as_runtime, addressed, to_bytes
from server.federation.messenger import Declined
from simulation.network import DATA
from tests.support import unavailable

MARK = "Zebulon-Quill-4471"


def spoil(deployment, line):
    data = deployment.network / "south" / DATA
    data.write_bytes(data.read_bytes() + line)


def recording(replies):
    def through(app):
        def recorded(message, context):
            reply = app(message, context)
            replies.append(to_bytes(reply))
            return reply

        return recorded

    return through


def test_a_marked_value_that_fails_to_parse_reaches_neither_the_coordinator_nor_its_log(deployment):
    spoil(deployment, f"{MARK},0,0,0,0,0,1,a,1\n".encode())
    south, out, replies = deployment.hospital("south"), deployment.new_out(), []
    with deployment.attending({name: deployment.app(name) for name in ("north", "west")}):
        said = deployment.coordinator(out).ends(1)
    assert "south declines: its data has a problem" in said and MARK not in said and not out.exists()
    assert MARK in south.output and south.running
    with pytest.raises(Declined):
        deployment.inline(through=recording(replies))
    assert len(replies) == 6 and MARK.encode() not in b"".join(replies)


def test_the_text_of_an_unforeseen_exception_stays_at_the_hospital(deployment, monkeypatch, logged):
    def fail(*_):
        raise RuntimeError(MARK)

    monkeypatch.setattr("client.answers.answer", fail)
    replies = []
    with pytest.raises(Declined, match="internal error") as declined:
        deployment.inline(through=recording(replies))
    assert MARK in "".join(logged) and MARK not in str(declined.value) and MARK.encode() not in b"".join(replies)


def test_on_a_supernode_a_broken_site_file_gives_a_fixed_code_and_leaves_the_keys(deployment, logged):
    deployment.edit_site("north", coordinator=MARK)
    state = RecordDict({"consilium-session": Payload.of("keys").content()["consilium"]})
    context = Context(1, 2, {"site": str(deployment.network / "north")}, state, {})
    act_as_runtime()
    reply = supernode_app(addressed(Payload.of({}).content(), 2), context)
    assert Payload.inside(reply) == Payload.of({"refusal": "fault"})
    assert MARK in "".join(logged) and "consilium-session" in context.state


def test_processes_connect_only_to_the_coordinator_and_read_the_data_once(deployment):
    if not shutil.which("strace"):
        unavailable("strace is not installed")

    def traced(name, *arguments):
        calls = "connect,sendto,sendmsg,sendmmsg,listen,openat"
        tracer = ["strace", "-f", "--seccomp-bpf", "-s0", f"--trace={calls}", "-o", deployment.folder / f"{name}.trace"]
        return deployment.start(*tracer, sys.executable, "-m", *arguments, environment=environment)

    # A proxy in the environment, and Flower's telemetry asked for: the product must heed neither.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = ("grpc_proxy", "https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY")
        environment = dict.fromkeys(proxies, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        environment |= {"no_proxy": "", "no_grpc_proxy": "", "NO_PROXY": ""}
        environment |= {"FLWR_TELEMETRY_ENABLED": "1", "FLWR_DISABLE_UPDATE_CHECK": "0"}
        run = ["model=xgboost", "model.trees=80", "model.early_stopping=0", "compare=[logistic]", "explain.patients=50"]
        deployment.approve(*run)
        coordinator = traced(
            "server", "server", *deployment.last_wins(deployment.arguments(deployment.new_out(), *run))
        )
        hospital = traced("north", "client", "--site", "north")
        with deployment.attending({name: deployment.app(name) for name in ("south", "west")}):
            coordinator.ends()
        hospital.says("has finished")

    server, north = ((deployment.folder / f"{name}.trace").read_text() for name in ("server", "north"))
    assert destinations(server) == set() and "listen(" in server
    assert destinations(north) == {("127.0.0.1", deployment.port)} and "listen(" not in north
    exchanges = north.split("audit.jsonl")
    assert len(exchanges) > 200 and sum(DATA in exchange for exchange in exchanges) == 1


def destinations(trace):
    """Of every connection and datagram over IP, name look-ups included."""
    found = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"(?:::ffff:)?([^"]+)"', trace)
    return {(host, int(port)) for port, host in found}
