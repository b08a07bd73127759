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
from server.commands.command_line import compose
from server.commands.configuration import ServerConfig, validated
from server.commands.serving import job_for
from server.federation.enrolment import Authority
from simulation.cohorts import COHORTS

HOSPITALS = tuple(f"hospital{number}" for number in range(1, 6))
DATA = "data/patients.csv"
_SEEDS = (0, 99)


def add_hospital(folder: Path, address: str, policy: Policy, study: str, patients: pd.DataFrame) -> None:
    """Both sides of enrolment at once, for a hospital whose folder lies beside the coordinator's."""
    authority = Authority(folder.parent)
    write_site_file(folder, address, policy, study, DATA)
    request = write_request(folder)
    install(folder, authority.sign(request, days=730), authority.certificate())
    request.unlink()
    (folder / DATA).parent.mkdir()
    patients.to_csv(folder / DATA, index=False)


def approve_everywhere(network: Path, arguments: Sequence[str] = ()) -> None:
    """The run that these arguments to `python -m server` would propose, with any tree size and a hundred seeds."""
    job = job_for(validated(ServerConfig, compose("server", arguments) | {"network": network}))
    plan = Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=True)
    widened = {"seeds": _SEEDS, "max_depth": MAX_DEPTH, "max_bin": MAX_BIN}
    for name in plan.roster:
        patients = Site.at(network / name).patients(plan.study, plan.settings.split.column)
        record(network / name, Approval.of(plan, patients.fingerprint()).model_copy(update=widened))


def write_network(network: Path, listen: str, address: str) -> None:
    """The hospitals give both consents, and have approved the `pte` study with the default split."""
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
    approve_everywhere(network)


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
