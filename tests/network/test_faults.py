"""Faults that are waited out, or that end in one clear message."""

import shutil
import signal
import socket
import threading
import time

import pytest

from client.site import SITE_FILE
from common.errors import ConsiliumError
from common.protocol.certificates import KEY
from server.app import coordinate
from server.federation.checkpoint import CHECKPOINT_FILE
from server.federation.messenger import Declined
from server.job import claimed
from simulation.network import DATA
from simulation.relay import Relay
from tests.network.deployment import interrupted_run, kind_of, model_in
from tests.network.processes import until


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_a_hospital_that_is_gone_for_good_is_named_after_a_bounded_wait(deployment, fate):
    west, north, job = deployment.hospital("west"), deployment.app("north"), deployment.job("wait_s=4")

    def fateful(message, context):
        if kind_of(message) == "NewtonStep":
            west.signal(fate)
        return north(message, context)

    with deployment.attending({"north": fateful, "south": deployment.app("south")}), deployment.grid() as grid:
        until(lambda: len(grid.get_node_ids()) == 3)
        with pytest.raises(ConsiliumError, match="No answer from west within 4 s"):
            coordinate(grid, job)
    assert any(entry["kind"] == "Census" for entry in deployment.audit("west"))


def test_a_long_local_step_outlasts_a_proxy_that_cuts_idle_links(deployment):
    idle_s, north, job, done = 4, deployment.app("north"), deployment.job("wait_s=40"), threading.Event()

    def slow(message, context):
        if kind_of(message) == "Drift":
            time.sleep(1.5 * idle_s)
        return north(message, context)

    def cut_when_idle(relay):
        carried = None
        while not done.wait(idle_s / 2):
            if carried == (carried := relay.carried):
                relay.cut()

    others = {name: deployment.app(name) for name in ("south", "west")}
    with (
        Relay(deployment.port) as relay,
        deployment.attending({"north": slow}, f"127.0.0.1:{relay.port}", keepalive_s=1),
        deployment.attending(others),
        deployment.grid() as grid,
    ):
        threading.Thread(target=cut_when_idle, args=[relay], daemon=True).start()
        try:
            coordinate(grid, job)
        finally:
            done.set()
    assert model_in(job.out) == model_in(deployment.inline())


def test_an_answer_or_a_question_over_the_size_limit_is_a_clear_error(deployment, monkeypatch):
    monkeypatch.setattr("client.app.MAX_PAYLOAD", 100)
    with pytest.raises(Declined, match="its answer would exceed the message limit"):
        deployment.inline()
    monkeypatch.setattr("server.federation.messenger.MAX_PAYLOAD", 100)
    with pytest.raises(ConsiliumError, match="A question exceeds the limit"):
        deployment.inline()


def test_resuming_repeats_no_training_and_is_refused_with_other_settings(deployment):
    out = interrupted_run(deployment)
    for change in ("seed=1", "model.ridge=3"):
        with pytest.raises(ConsiliumError, match="unfinished run with another study, roster or settings"):
            deployment.inline(change, out=out)
    before = len(deployment.audit("north"))
    deployment.inline(out=out)
    assert "NewtonStep" not in {entry["kind"] for entry in deployment.audit("north")[before:]}
    assert model_in(out) == model_in(deployment.inline())


def test_resuming_is_refused_with_changed_data_even_once_that_is_approved(deployment):
    out, data = interrupted_run(deployment), deployment.network / "south" / DATA
    data.write_text("\n".join(data.read_text().splitlines()[:-1]))
    deployment.approve()
    with pytest.raises(ConsiliumError, match="The data of south has changed since this run began"):
        deployment.inline(out=out)


@pytest.mark.parametrize(
    "harm",
    [lambda whole: whole[:-20], lambda whole: whole + bytes(4096), lambda whole: whole[:-900] + b"?" + whole[-899:]],
    ids=["torn", "zeros", "changed"],
)
def test_a_checkpoint_that_a_power_cut_harmed_resumes_from_what_is_whole(deployment, harm):
    checkpoint = interrupted_run(deployment) / CHECKPOINT_FILE
    checkpoint.write_bytes(harm(checkpoint.read_bytes()))
    before = len(deployment.audit("north"))
    deployment.inline(out=checkpoint.parent)
    assert "Census" not in {entry["kind"] for entry in deployment.audit("north")[before:]}
    assert model_in(checkpoint.parent) == model_in(deployment.inline())


def test_a_checkpoint_with_no_readable_start_is_named(deployment):
    checkpoint = interrupted_run(deployment) / CHECKPOINT_FILE
    checkpoint.write_bytes(checkpoint.read_bytes()[:20])
    with pytest.raises(ConsiliumError, match=r"checkpoint\.bin is damaged"):
        deployment.inline(out=checkpoint.parent)


def test_a_run_overwrites_neither_a_finished_nor_a_running_one(deployment):
    finished, running = deployment.inline(), deployment.new_out()
    with pytest.raises(ConsiliumError, match="already holds a finished run"), claimed(finished):
        pass
    with claimed(running), pytest.raises(ConsiliumError, match="Another run is writing"), claimed(running):
        pass
    assert (finished / "results.json").exists()


def test_a_failed_start_gives_one_cause_and_a_non_zero_exit_without_waiting(deployment):
    (deployment.network / "south" / KEY).chmod(0o644)
    shutil.copytree(deployment.network / "north", deployment.network / "misspelt")
    with (deployment.network / "misspelt" / SITE_FILE).open("a") as file:
        file.write("keepalive: 3\n")
    out = deployment.new_out()
    with socket.create_server(("127.0.0.1", deployment.port)):
        said = deployment.coordinator(out).ends(1)
    assert f"Cannot listen on {deployment.address}: the port is in use" in said and not out.exists()
    started = {
        "There is no nowhere/coordinator/coordinator.yaml": deployment.coordinator(out, "network=nowhere"),
        "'nort' is not enrolled": deployment.coordinator(out, "hospitals=[nort,south,west]"),
        "Did you mean 'north'": deployment.hospital("nort"),
        "chmod 600": deployment.hospital("south"),
        "keepalive_s": deployment.hospital("misspelt"),
        f"No coordinator answered at {deployment.address} within 1 s": deployment.hospital("west", "--wait", 1),
    }
    for cause, process in started.items():
        said = process.ends(1)
        assert cause in said and said.count("Error: ") == 1


def test_ctrl_c_stops_either_side_cleanly_and_a_folder_serves_one_client(deployment):
    out = deployment.new_out()
    coordinator, hospital = deployment.coordinator(out), deployment.hospital("north")
    until(lambda: deployment.audit("north"))
    assert "Another client is already running" in deployment.hospital("north").ends(1)
    for process in (hospital, coordinator):
        process.signal(signal.SIGINT)
        assert process.ends(130).endswith("Stopped.\n")
    assert not out.exists()


def test_a_coordinator_that_stops_while_hospitals_are_connecting_prints_no_traceback(deployment, capfd):
    with deployment.attending({name: deployment.app(name) for name in deployment.names}):
        for attempt in range(60):
            with deployment.grid() as grid:
                for _ in range(attempt % 12):
                    grid.get_node_ids()
    assert "Traceback" not in capfd.readouterr().err
