"""`python -m server init`, `sign`, `remove` and `list`."""

import argparse
from datetime import UTC, datetime
from pathlib import Path

from common.files import write_atomically
from common.protocol.certificates import fingerprint, name_of, to_text
from server.federation.enrolment import Authority


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m server")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, description=description)
        added.add_argument("--network", type=Path, default=Path("network"), help="default: network")
        return added

    init = command("init", "Start a network: make its authority and the coordinator's key.")
    init.add_argument("--listen", default="0.0.0.0:9750", metavar="HOST:PORT", help="default: %(default)s")
    sign = command("sign", "Enrol a hospital, or renew its certificate.")
    sign.add_argument("request", type=Path, help="the hospital's NAME.csr")
    sign.add_argument("--days", type=int, choices=range(1, 3651), metavar="N", default=730, help="default: %(default)s")
    command("remove", "Withdraw a hospital's certificate.").add_argument("name")
    command("list", "Show the enrolled hospitals.")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    authority = Authority(options.network)
    if options.command == "init":
        authority.create(options.listen)
        print(
            f"Wrote {authority.folder}. Tell each hospital the authority's key: {fingerprint(authority.certificate())}"
        )
    elif options.command == "sign":
        certificate = authority.sign(options.request, options.days)
        reply = options.request.with_name(f"{name_of(certificate)}.pem")
        write_atomically(reply, to_text(certificate) + to_text(authority.certificate()))
        print(f"Enrolled {name_of(certificate)}. Confirm its key with it: {fingerprint(certificate)}\nSend it {reply}.")
    elif options.command == "remove":
        authority.remove(options.name)
        print(f"Removed {options.name}. The other hospitals must approve the smaller roster.")
    else:
        authority.settings()
        print(f"authority  {fingerprint(authority.certificate())}")
        for name, certificate in authority.enrolled().items():
            end = certificate.not_valid_after_utc
            state = "until" if end > datetime.now(UTC) else "expired"
            print(f"{name}  {fingerprint(certificate)}  {state} {end:%Y-%m-%d}")
