"""`make network`: a folder for the coordinator and for each of five demo hospitals, which hold synthetic patients."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from client.approval import Approval, record
from client.enrolment import install, write_request, write_site_file
from client.site import Site
from common.command import command
from common.errors import ConsiliumError
from common.plan import Plan
from common.policy import Policy
from common.settings import MAX_BIN, MAX_DEPTH
from server.command_line import compose
from server.configuration import ServerConfig, validated
from server.enrolment import Authority
from server.serving import job_for
from simulation.cohorts import COHORTS

HOSPITALS = tuple(f"hospital{number}" for number in range(1, 6))
DATA = "data/patients.csv"
_SEEDS = (0, 99)


def write_network(network: Path, listen: str, address: str) -> None:
    """The hospitals give both consents, and have approved the `pte` study with the default split."""
    if taken := [name for name in HOSPITALS if (network / name).exists()]:
        raise ConsiliumError(f"{network / taken[0]} exists already. Choose another folder, or delete this network.")
    authority = Authority(network)
    authority.create(listen)
    with TemporaryDirectory() as scratch:
        cohort = pd.read_csv(COHORTS["pte"](Path(scratch)), dtype=str, keep_default_na=False)
    for name in HOSPITALS:
        folder = network / name
        write_site_file(folder, address, Policy(own_results=True, tree_histograms=True, max_epsilon=100), "pte", DATA)
        install(folder, authority.sign(write_request(folder), days=730), authority.certificate())
        (folder / DATA).parent.mkdir()
        cohort[cohort["hospital"] == name].drop(columns="hospital").to_csv(folder / DATA, index=False)
    job = job_for(validated(ServerConfig, compose("server", []) | {"network": network}))
    plan = Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=True)
    for name in HOSPITALS:
        approval = Approval.of(plan, Site.at(network / name).patients(plan.study, None).fingerprint())
        record(
            network / name, approval.model_copy(update={"seeds": _SEEDS, "max_depth": MAX_DEPTH, "max_bin": MAX_BIN})
        )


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
