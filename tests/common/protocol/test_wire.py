"""The contract with Flower, part of whose API here is private. A Flower upgrade that breaks it fails these."""

import re
import subprocess
import sys

import pytest
from flwr.app import Error, Message
from flwr.supercore.task_identity import TaskIdentity

from common.protocol import wire
from common.protocol.messages import Payload, act_as_runtime, addressed, from_bytes, to_bytes
from common.protocol.wire import ProtocolMismatch
from common.values import pack
from tests.support import ROOT


@pytest.fixture
def question():
    act_as_runtime()
    return addressed(Payload.of({"kind": "Census"}, b"\0\xff" * 9).content(), 42, "7")


def test_a_question_and_its_reply_survive_as_bytes_with_their_node_and_exchange(question):
    received = from_bytes(to_bytes(question))
    assert Payload.inside(received).value() == {"kind": "Census"} and Payload.inside(received).lanes == b"\0\xff" * 9
    reply = from_bytes(to_bytes(Message(Payload.of([1]).content(), reply_to=received)))
    assert (reply.metadata.src_node_id, reply.metadata.group_id, Payload.inside(reply).value()) == (42, "7", [1])


@pytest.mark.parametrize("days", [-2, 2])
def test_a_hospital_whose_clock_is_days_out_can_still_reply(question, days):
    question.metadata.created_at += days * 86400
    reply = Message(Payload.of([1]).content(), reply_to=from_bytes(to_bytes(question)))
    assert Payload.inside(from_bytes(to_bytes(reply))).value() == [1]


def test_flowers_framing_fits_in_the_room_left_for_it(question):
    assert len(to_bytes(question)) - Payload.inside(question).size < (wire.MAX_MESSAGE - wire.MAX_PAYLOAD) / 4


def test_an_error_reply_has_no_payload(question):
    with pytest.raises(ValueError, match="content"):
        Payload.inside(Message(Error(1, "failed"), reply_to=question))


def test_bytes_that_are_no_message_are_a_value_error():
    with pytest.raises(ValueError, match="not a Flower message"):
        from_bytes(b"\xff" * 20)


def test_another_protocol_is_named_beside_ours():
    with pytest.raises(ProtocolMismatch, match=f"protocol 99, and this side protocol {wire.PROTOCOL}"):
        Payload(pack((99, {}))).value()


def test_an_identity_from_flowers_own_runtime_is_kept(question):
    TaskIdentity.run_id = 555
    try:
        act_as_runtime()
        assert addressed(Payload.of(0).content(), 2).metadata.run_id == 555
    finally:
        TaskIdentity.run_id = question.metadata.run_id


@pytest.mark.parametrize("package", ["client", "server"])
def test_telemetry_is_off_by_the_time_flower_is_imported(package):
    code = f"import {package}.app; from flwr.supercore import telemetry; print(telemetry.FLWR_TELEMETRY_ENABLED)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env={"FLWR_TELEMETRY_ENABLED": "1"}, capture_output=True, timeout=120
    )
    assert done.stdout == b"0\n", done.stderr


def test_no_other_file_uses_flowers_private_modules():
    private = re.compile(r"(from|import) flwr\.(?!app\b|clientapp\b|serverapp\b)")
    sources = (path for name in ("common", "client", "server", "simulation") for path in (ROOT / name).rglob("*.py"))
    assert [path for path in sources if private.search(path.read_text())] == [ROOT / "common/protocol/messages.py"]
