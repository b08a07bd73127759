"""Separate institutions, each in its own folder, with only the commands of docs/deployment.md."""

import json
import shutil

import pytest
from cryptography import x509

from client.commands.enrol import enrol, write_request
from common.errors import ConsiliumError
from common.protocol.certificates import KEY, Identity, fingerprint, to_text
from server.commands import enrolment as enrolment_commands
from tests.network.deployment import Deployment
from tests.network.processes import Processes, free_port
from tests.support import synthetic_table, write_study

NAMES = ("north", "south", "west")


def test_from_enrolment_to_a_report_under_the_default_policy_and_on_to_the_next_study(tmp_path):
    address, table, hub = f"127.0.0.1:{free_port()}", synthetic_table(900).drop(columns="hospital"), tmp_path / "hub"
    study = write_study(tmp_path, table)[0]
    for folder in (hub, *(tmp_path / name for name in NAMES)):
        folder.mkdir()
    with Processes(tmp_path) as processes:

        def server(*arguments, code=0):
            return processes.module("server", *arguments, folder=hub).ends(code)

        def client(name, *arguments):
            return processes.module("client", *arguments, "--site", name, folder=tmp_path / name)

        authority = server("init", "--listen", address).split("key: ")[1].strip()
        for place, name in enumerate(NAMES):
            site = tmp_path / name / "network" / name
            key = client(name, "enrol", "--coordinator", address).ends().split("key: ")[1].strip()
            assert key in server("sign", shutil.copy(site / f"{name}.csr", hub))
            assert authority in client(name, "enrol", "--certificate", hub / f"{name}.pem").ends()
            table.iloc[place::3].to_csv(site / "patients.csv", index=False)
        hospitals = {name: client(name) for name in NAMES}

        for model in ("glm", "logistic"):
            declined = server(study, f"model={model}", "approval_s=0", code=1)
            assert "north, south, west each decline: it has not approved" in declined
            for approving in [client(name, "approve", "--yes") for name in NAMES]:
                assert "Approved." in approving.ends()
            server(study, f"model={model}", f"out={model}")
            results = json.loads((hub / model / "results.json").read_text())
            assert results["metrics"]["test"]["auc"] > 0.7 and results["explanation"] and not results["own_results"]
            assert (hub / model / "report.html").stat().st_size
        assert all(hospital.running for hospital in hospitals.values())
        assert "2 refusals" in client("north", "audit").ends()

        server("remove", "west")
        assert "west" not in server("list")
        waiting = processes.module("server", study, "model=glm", "hospitals=[north,south,west]", folder=hub)
        assert "'west' is not enrolled" in waiting.ends(1)

    keys = list(tmp_path.rglob("*.key"))
    assert len(keys) == 5 and {key.stat().st_mode & 0o777 for key in keys} == {0o600}
    held = {path.name for path in hub.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()}
    assert held == {"authority.key", KEY} and len(list(hub.rglob(KEY))) == 1


def sign(deployment, request):
    enrolment_commands.main(["sign", str(request), "--network", str(deployment.network)])
    return request.with_suffix(".pem")


def test_an_expired_certificate_stops_both_sides_and_renewal_keeps_the_approvals(deployment, capsys):
    north = deployment.network / "north"
    (north / "identity.crt").write_text(to_text(deployment.authority.sign(write_request(north), days=-0.5)))
    for start in (lambda: Identity.read(north), deployment.job):
        with pytest.raises(ConsiliumError, match=r"certificate of north expired on .* `python -m server sign`"):
            start()
    enrolment_commands.main(["list", "--network", str(deployment.network)])
    assert capsys.readouterr().out.count("expired") == 1
    enrol(north, None, sign(deployment, write_request(north)))
    assert (deployment.inline() / "results.json").exists()


def test_a_name_cannot_be_taken_over_by_another_key(deployment):
    before, request = deployment.authority.enrolled(), write_request(deployment.folder / "elsewhere" / "north")
    with pytest.raises(ConsiliumError, match="north is enrolled with another key"):
        sign(deployment, request)
    assert deployment.authority.enrolled() == before
    deployment.authority.remove("north")
    sign(deployment, request)
    assert fingerprint(deployment.authority.enrolled()["north"]) == fingerprint(
        x509.load_pem_x509_csr(request.read_bytes())
    )


def test_a_hospitals_name_is_the_one_in_its_certificate(deployment):
    shutil.copytree(deployment.network / "north", deployment.folder / "south")
    assert Identity.read(deployment.folder / "south").name == "north"


def test_the_wrong_file_is_refused_at_each_step(deployment, tmp_path_factory):
    north, south = deployment.network / "north", deployment.network / "south"
    other = Deployment(tmp_path_factory.mktemp("other"), ("east",), approved=False)
    steps = {
        "is not a request": lambda: sign(deployment, north / "site.yaml"),
        "is not the NAME.pem": lambda: enrol(north, None, write_request(north)),
        "is for south, not the key": lambda: enrol(north, None, sign(deployment, write_request(south))),
        "from another network": lambda: enrol(north, None, sign(other, write_request(north))),
        "already holds a network's keys": lambda: deployment.authority.create("127.0.0.1:1"),
        "cannot be a hospital's name": lambda: enrol(deployment.network / "coordinator", "host:1", None),
        "is not HOST:PORT": lambda: enrol(deployment.network / "east", "host", None),
    }
    for message, step in steps.items():
        with pytest.raises(ConsiliumError, match=message):
            step()
    assert Identity.read(north).authority == deployment.authority.certificate()
