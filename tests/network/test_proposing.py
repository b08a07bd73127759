"""A coordinator that proposes a run waits for people, and starts when they are done."""

from pathlib import Path

import pytest

from client.commands.check import check_site
from client.gate.proposal import readiness
from client.site import PROPOSED_STUDY, Site, SiteFile
from common.protocol.policy import Policy
from common.protocol.questions.session import Propose
from common.study import load_study
from common.study.definition import bundled_studies
from tests.network.deployment import Deployment


@pytest.mark.parametrize("name", bundled_studies())
def test_the_study_that_a_hospital_is_sent_is_the_coordinators(deployment, name):
    folder, study = deployment.network / "north", load_study(name)
    assert not readiness(Site.at(folder), Propose(study=study)).checked
    assert load_study(folder / PROPOSED_STUDY).digest == study.digest


def test_the_coordinator_shows_each_step_and_gives_up_in_time_with_nothing_lost(tmp_path):
    with Deployment(tmp_path, approved=False) as deployment:
        north, out = deployment.network / "north", deployment.new_out()
        hospitals = [deployment.hospital(name) for name in deployment.names]
        waiting = deployment.coordinator(out)
        for hospital in hospitals:
            hospital.says("awaits approval")
        check_site(north, SiteFile.read(north).own_study(north))
        waiting.says("north  joined, checked, and yet to approve")
        deployment.module("client", "approve", "--site", "north", "--yes").ends()
        waiting.says("Waiting for south, west.")
        waiting.kill()
        said = deployment.coordinator(out, "approval_s=3").ends(1)
        assert "Not all were ready within 3 s (approval_s). south: " in said and "north: " not in said
        assert {entry["kind"] for entry in deployment.audit("north")} == {"Hello", "Propose"}

        for name in ("south", "west"):
            deployment.module("client", "approve", "--site", name, "--yes").ends()
        deployment.coordinator(out).ends()
        assert (out / "report.html").exists()


def test_nobody_waits_for_what_a_policy_forbids(tmp_path):
    with Deployment(tmp_path, policy=Policy(), approved=False) as deployment:
        for name in deployment.names:
            deployment.hospital(name)
        assert "`tree_histograms`" in deployment.coordinator(deployment.new_out(), "model=xgboost").ends(1)


def test_the_wait_outlasts_a_half_written_mapping_an_edited_study_and_a_replaced_hospital(tmp_path):
    with Deployment(tmp_path, approved=False) as deployment:
        hospitals = [deployment.hospital(name) for name in deployment.names]
        waiting = deployment.coordinator(deployment.new_out())
        hospitals[0].says("awaits approval")
        text = (site := deployment.network / "north" / "site.yaml").read_text()
        site.write_text(f"{text}nonsense: 1\n")
        hospitals[0].says("nonsense")
        site.write_text(text)
        Path(deployment.study.removeprefix("study=")).write_text("name: [")
        deployment.authority.remove("west")
        waiting.says("Waiting for north, south.")
        deployment.authority.invite("west", deployment.address, 1)
        waiting.says("west   invited")
