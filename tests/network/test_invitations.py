"""An invitation lets one hospital in, once, and nobody else unnoticed."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager

import grpc
import pytest

from client.commands.enrol import request_from
from client.commands.join import KEPT_INVITATION, join
from client.transport.connection import Connection
from common.errors import ConsiliumError
from common.protocol.certificates import KEY, Identity, fingerprint, roster_fingerprint
from common.protocol.invitation import Invitation
from server.commands import enrolment
from server.federation.enrolment import Authority
from server.federation.grid import GrpcGrid
from tests.network.processes import free_port


class Hub:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.address, self.authority = folder, f"127.0.0.1:{free_port()}", Authority(folder / "network")

    def run(self, *words):
        with chdir(self.folder):
            enrolment.main(list(words))

    def invite(self, name):
        self.run("invite", name, "--address", self.address)
        return self.folder / f"{name}.invitation"

    @contextmanager
    def listening(self):
        authority, done, ready = self.authority, threading.Event(), threading.Event()

        def serve():
            with GrpcGrid(
                Identity.read(authority.folder), self.address, authority.is_enrolled, 5, authority.redeem
            ) as grid:
                ready.set()
                while not done.wait(0.005):
                    list(grid.get_node_ids())

        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(serve)
            try:
                assert ready.wait(30)
                yield
            finally:
                done.set()
                serving.result()


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path / "hub")


def altered(file, **changes):
    copy = file.with_name("altered.invitation")
    copy.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return copy


def test_one_command_enrols_a_key_that_is_not_the_invitations(hub, tmp_path):
    file, folder = hub.invite("north"), tmp_path / "north"
    with hub.listening():
        join(file, tmp_path, None)
    identity = Identity.read(folder)
    assert hub.authority.enrolled() == {"north": identity.certificate}
    assert identity.key.public_key() != Invitation.read(file).identity.key.public_key()
    assert not (folder / KEPT_INVITATION).exists()
    assert [path.stat().st_mode & 0o777 for path in (file, folder / KEY)] == [0o600] * 2


def test_a_stolen_invitation_is_noticed_on_both_sides_and_the_name_can_be_taken_back(hub, tmp_path, logged):
    file = hub.invite("north")
    with hub.listening():
        join(file, tmp_path / "thief", None)
        stolen = Identity.read(tmp_path / "thief" / "north").certificate
        with pytest.raises(ConsiliumError, match=f"has been used already, by the key {fingerprint(stolen)}"):
            join(file, tmp_path / "true", None)
        assert any("Refused an enrolment" in line and "used already" in line for line in logged)
        hub.run("remove", "north")
        with pytest.raises(ConsiliumError, match="withdrawn"):
            join(file, tmp_path / "thief", None)
        join(hub.invite("north"), tmp_path / "true", None)
    assert hub.authority.is_enrolled(Identity.read(tmp_path / "true" / "north").certificate)
    assert not hub.authority.is_enrolled(stolen)


def test_a_spent_invitation_does_not_stop_the_hospital_that_tries_it_from_starting(hub, tmp_path):
    """As when a hospital is sent an old file again."""
    old = altered(hub.invite("north"))
    with hub.listening():
        join(hub.invite("north"), tmp_path, None)
        with pytest.raises(ConsiliumError, match="replaced"):
            join(old, tmp_path, None)
    assert not (tmp_path / "north" / KEPT_INVITATION).exists()


def test_an_expired_invitation_is_refused_by_either_side_alone(hub, tmp_path):
    hub.invite("north")
    invitation = hub.authority.invite("north", hub.address, days=-0.5)
    (file := tmp_path / "north.invitation").write_text(invitation.model_dump_json())
    with pytest.raises(ConsiliumError, match="invitation of north expired on"):
        join(file, tmp_path, None)
    with pytest.raises(ConsiliumError, match="has expired"):
        hub.authority.redeem(invitation.identity.certificate, b"")


@pytest.mark.parametrize("field", ["authority", "certificate", "key"])
def test_an_altered_invitation_is_refused_before_anything_is_written(hub, tmp_path, field):
    file, foreign = hub.invite("north"), json.loads(Hub(tmp_path / "other").invite("north").read_text())
    for value in (foreign[field], "nonsense"):
        with pytest.raises(ConsiliumError, match="altered or damaged"):
            join(altered(file, **{field: value}), tmp_path, None)
    assert not (tmp_path / "north").exists()


def test_an_invitation_that_is_pointed_at_another_network_joins_nothing(hub, tmp_path):
    (other := Hub(tmp_path / "other")).invite("north")
    with other.listening(), pytest.raises(ConsiliumError, match="no valid certificate from the authority"):
        join(altered(hub.invite("north"), address=other.address), tmp_path, None)
    assert not other.authority.enrolled()


def test_an_invitation_is_good_for_its_own_name_and_for_no_run(hub, tmp_path):
    pass_ = Invitation.read(hub.invite("north")).identity
    with pytest.raises(ConsiliumError, match="is for north"):
        hub.authority.redeem(pass_.certificate, request_from(tmp_path, "south").encode())
    with hub.listening():
        assert Connection(None, pass_, hub.address, 5).attend()[0] == grpc.StatusCode.PERMISSION_DENIED


def test_the_fingerprint_changes_with_any_name_key_or_authority_and_not_with_order_or_renewal(deployment, hub):
    hub.invite("north")
    authority, (north, south, west) = deployment.authority, deployment.authority.enrolled().values()
    root, issue = authority.certificate(), authority.issue
    rosters = [
        (root, [north, south, west]),
        (root, [north, south]),
        (root, [north, south, issue("east", west.public_key(), 1)]),
        (root, [north, issue("south", west.public_key(), 1), issue("west", south.public_key(), 1)]),
        (hub.authority.certificate(), [north, south, west]),
    ]
    assert len({roster_fingerprint(*one) for one in rosters}) == len(rosters)
    renewed = issue("west", west.public_key(), 9)
    assert roster_fingerprint(root, [renewed, south, north]) == roster_fingerprint(*rosters[0])


def test_names_that_cannot_be_told_apart_or_have_joined_are_not_invited(hub, tmp_path):
    file = hub.invite("north")
    with pytest.raises(ConsiliumError, match="differ only in their capitals"):
        hub.run("invite", "south", "North", "--address", hub.address)
    assert list(hub.authority.members()) == ["north"]
    with hub.listening():
        join(file, tmp_path, None)
    with pytest.raises(ConsiliumError, match="has joined already"):
        hub.invite("north")
