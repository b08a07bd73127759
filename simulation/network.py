"""`make network`: a folder for the coordinator and for each of five demo hospitals, which hold synthetic patients."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from client.commands.enrol import install, write_request, write_site_file
from client.gate.approval import Approval, record
from client.site import Site
from common.addresses import check_address
from common.command import command
from common.errors import ConsiliumError
from common.protocol.plan import Plan
from common.protocol.policy import Policy
from common.settings import MAX_BIN, MAX_DEPTH
from server.commands.command_line import CONF, compose
from server.commands.configuration import ServerConfig, validated
from server.commands.serving import job_for
from server.federation.enrolment import Authority
from simulation.cohorts import COHORTS

HOSPITALS = tuple(f"hospital{number}" for number in range(1, 6))
DATA = "data/patients.csv"
_SEEDS, _RUNS = (0, 99), 1000


def add_hospital(folder: Path, address: str, policy: Policy, study: str, patients: pd.DataFrame) -> None:
    """Both sides of enrolment at once, for a hospital whose folder lies beside the coordinator's."""
    authority = Authority(folder.parent)
    write_site_file(folder, address, policy, study, DATA)
    request = write_request(folder)
    install(folder, authority.sign(request, days=730), authority.certificate())
    request.unlink()
    (folder / DATA).parent.mkdir()
    patients.to_csv(folder / DATA, index=False)


def approve_everywhere(network: Path, *runs: Sequence[str]) -> None:
    """What each of these lists of arguments to `python -m server` would propose, with any tree size and 100 seeds."""
    widened = {"seeds": _SEEDS, "runs": _RUNS, "max_depth": MAX_DEPTH, "max_bin": MAX_BIN}
    data: dict[object, bytes] = {}
    for arguments in runs:
        job = job_for(validated(ServerConfig, compose("server", arguments) | {"network": network}))
        plan = Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=True, saved=job.saved)
        for name in plan.roster:
            if (key := (name, plan.study.digest, column := plan.settings.split.column)) not in data:
                data[key] = Site.at(network / name).patients(plan.study, column).fingerprint()
            record(network / name, Approval.of(plan, data[key]).model_copy(update=widened))


def write_network(network: Path, listen: str, address: str) -> None:
    """The hospitals give both consents, and have approved the `pte` study with each model on its defaults."""
    if taken := [name for name in HOSPITALS if (network / name).exists()]:
        raise ConsiliumError(f"{network / taken[0]} exists already. Choose another folder, or delete this network.")
    check_address(address, "The coordinator's address")
    Authority(network).create(listen)
    with TemporaryDirectory() as scratch:
        cohort = pd.read_csv(COHORTS["pte"](Path(scratch)), dtype=str, keep_default_na=False)
    policy = Policy(own_results=True, tree_histograms=True, max_epsilon=100)
    for name in HOSPITALS:
        add_hospital(
            network / name, address, policy, "pte", cohort[cohort["hospital"] == name].drop(columns="hospital")
        )
    models = sorted({path.stem for path in (CONF / "model").glob("*.yaml")} - {"cox"})
    approve_everywhere(network, *([f"model={name}"] for name in models))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m simulation.network", description=__doc__)
    parser.add_argument("network", type=Path, nargs="?", default=Path("network"))
    parser.add_argument("--listen", default="127.0.0.1:9750", metavar="HOST:PORT", help="default: %(default)s")
    parser.add_argument("--address", metavar="HOST:PORT", help="where hospitals find the coordinator, if not there")
    options = parser.parse_args()
    with command():
        write_network(options.network, options.listen, options.address or options.listen)
        print(f"Wrote {options.network}: the coordinator, and {len(HOSPITALS)} hospitals with synthetic patients.")


if __name__ == "__main__":
    main()
