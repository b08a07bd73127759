"""python -m client. Each command imports only what it needs, so that the light ones start at once."""

import argparse
import re
import sys
from pathlib import Path

from client.gate.packages import naming_absent_extras
from common.command import command, log
from common.errors import ConsiliumError


def _serve(options: argparse.Namespace) -> None:
    from filelock import FileLock, Timeout

    from client.app import HospitalApp
    from client.commands.join import KEPT_INVITATION, redeem
    from client.site import Site, SiteFile
    from client.transport.connection import Connection

    file = SiteFile.read(options.folder)
    try:
        with FileLock(options.folder / ".lock", blocking=False):
            if (options.folder / KEPT_INVITATION).exists():
                log.info("%s is waiting to join the coordinator at %s.", options.site, file.coordinator)
                redeem(options.folder, options.wait)
            site = Site.at(options.folder)
            connection = Connection(HospitalApp(site), site.identity, file.coordinator, file.keepalive_s, file.proxy)
            connection.serve(options.wait)
    except Timeout:
        raise ConsiliumError(f"Another client is already running from {options.folder}.") from None


def _check(options: argparse.Namespace) -> None:
    from client.commands.check import check_site
    from client.site import SiteFile
    from common.study import load_study

    folder = options.folder
    check_site(folder, load_study(options.study) if options.study else SiteFile.read(folder).own_study(folder))


def _join(options: argparse.Namespace) -> None:
    from client.commands.join import join

    join(options.invitation, options.network, options.proxy)


def _draft(options: argparse.Namespace) -> None:
    from client.commands.draft import draft

    reading = {key: value for key in ("encoding", "sheet", "footer_rows") if (value := getattr(options, key))}
    reading |= {"dictionary": str(options.dictionary.resolve())} if options.dictionary else {}
    draft(options.data, options.study, options.folder if options.site else None, options.out, **reading)


def _enrol(options: argparse.Namespace) -> None:
    from client.commands.enrol import enrol

    enrol(options.folder, options.coordinator, options.certificate)


def _approve(options: argparse.Namespace) -> None:
    from client.commands.approve import approve

    approve(options.folder, options.seeds, options.max_depth, options.max_bin, confirmed=options.yes, runs=options.runs)


def _audit(options: argparse.Namespace) -> None:
    from client.commands.audit import print_audit
    from client.site import SiteFile

    SiteFile.read(options.folder)
    print_audit(options.folder)


def _predict(options: argparse.Namespace) -> None:
    from client.commands.predict import predict, require_room
    from client.data.example import example_mappings
    from client.data.load import load_example, load_patients
    from client.site import SiteFile
    from common.models.saved import SavedModel

    if not options.site and not options.data:
        raise ConsiliumError("Name the patients: --data FILE, or --site NAME to read them as its site.yaml says.")
    saved = SavedModel.read(options.model)
    if options.site:
        mapping = SiteFile.read(options.folder).data
        base, mappings = options.folder, [mapping, mapping.reading(options.data.resolve()) if options.data else mapping]
    else:
        base, by_hospital = example_mappings(saved.study, options.data.expanduser())
        mappings = list(by_hospital.values())
    inputs = [table.path(base) for mapping in mappings for table in mapping.tables]
    inputs += [base / table.database for mapping in mappings for table in mapping.tables if table.database]
    require_room(options.out, inputs, overwrite=options.overwrite, waterfall=options.waterfall is not None)
    used = {saved.study.features[feature].variable for feature in saved.model.design.features}
    if options.site:
        patients = load_patients(saved.study, mappings[-1], base, for_prediction=True, only=used)
    else:
        patients = load_example(saved.study, options.data, for_prediction=True, only=used)
    predict(saved, patients, options.out, explain=options.explain, waterfall=options.waterfall)


def _seeds(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise argparse.ArgumentTypeError("give a seed, or a range such as 0-9")
    return int(found[1]), int(found[2] or found[1])


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m client", description="A hospital. With no command, `--site NAME` takes part in studies."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, run: object, description: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=description, description=description)
        added.set_defaults(run=run, site=None)
        if name != "join":
            needed = name not in ("predict", "draft")
            added.add_argument("--site", required=needed, metavar="NAME", help="the hospital's folder name")
        added.add_argument("--network", type=Path, default=Path("network"), metavar="DIR", help="default: network")
        return added

    serve = add("serve", _serve, "Answer the coordinator, study after study, until stopped.")
    serve.add_argument(
        "--wait", type=float, default=900, metavar="S", help="for first contact; default 900, 0 no limit"
    )
    join = add("join", _join, "Make this hospital's key and folder, and enrol it on an invitation.")
    join.add_argument("invitation", type=Path, metavar="NAME.invitation")
    join.add_argument("--proxy", metavar="[USER@]HOST:PORT", help="an HTTP proxy to pass through")
    draft = add("draft", _draft, "Write a first study from a table, or a first mapping from a table and a study.")
    draft.add_argument("--data", type=Path, required=True, metavar="FILE")
    draft.add_argument("--study", help="to map the table to; with --site, the one that the coordinator sent")
    draft.add_argument(
        "--out", type=Path, metavar="FILE", help="default: study.yaml; for a mapping, the site file or mapping.yaml"
    )
    for key in ("encoding", "sheet", "footer-rows", "dictionary"):
        draft.add_argument(f"--{key}", type=Path if key == "dictionary" else str, help="as in a site file")
    check = add("check", _check, "Read the data offline, and list every problem.")
    check.add_argument("--study", help="a file or a bundled study's name, instead of the one in site.yaml")
    enrol = add("enrol", _enrol, "Make a key and a request, or install the certificate that comes back.")
    enrol.add_argument("--coordinator", metavar="HOST:PORT")
    enrol.add_argument("--certificate", type=Path, metavar="NAME.pem")
    approve = add("approve", _approve, "Show what the proposed study would read and reveal, and approve it.")
    approve.add_argument("--seeds", type=_seeds, metavar="A-B", help="default: only the proposed seed")
    approve.add_argument("--runs", type=_count, metavar="N", help="default: 10, and one more for each further seed")
    approve.add_argument("--max-depth", type=int, metavar="N", help="of trees; default 6, or as proposed if deeper")
    approve.add_argument("--max-bin", type=int, metavar="N", help="default: 256")
    approve.add_argument("--yes", action="store_true", help="do not ask")
    add("audit", _audit, "Sum up everything that this hospital has sent.")
    predict = add("predict", _predict, "Apply a saved model to patients.")
    predict.add_argument("--model", type=Path, required=True, metavar="OUT/model")
    predict.add_argument("--data", type=Path, metavar="FILE", help="with --site, it replaces the site's patient table")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    predict.add_argument("--explain", action="store_true", help="add each patient's three main reasons")
    predict.add_argument("--waterfall", metavar="ID", help="draw this patient's explanation beside the output")
    predict.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    return parser


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0].startswith("--") and arguments[0] != "--help":
        arguments.insert(0, "serve")
    options = _parser().parse_args(arguments or ["--help"])
    options.folder = options.network / (options.site or "")
    with command(), naming_absent_extras():
        options.run(options)


if __name__ == "__main__":
    main()
