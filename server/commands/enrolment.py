"""`python -m server invite`, `init`, `sign`, `remove` and `list`."""

import argparse
from functools import partial
from pathlib import Path

from common.addresses import check_address
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol.certificates import fingerprint, has_expired, name_of, roster_fingerprint, to_text
from common.protocol.invitation import invited_name
from server.federation.enrolment import COORDINATOR_FILE, HOSPITAL_DAYS, Authority


def _days(most: int, text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= most:
        raise argparse.ArgumentTypeError(f"give 1 to {most} days")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m server")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, description=description)
        added.add_argument("--network", type=Path, default=Path("network"), help="default: network")
        return added

    invite = command("invite", "Write an invitation for each hospital, and start the network if there is none.")
    invite.add_argument("names", nargs="+", metavar="NAME")
    invite.add_argument("--address", required=True, metavar="HOST:PORT", help="where the hospitals find this machine")
    invite.add_argument(
        "--listen", metavar="HOST:PORT", help="of a new network; default: that port, on every interface"
    )
    invite.add_argument("--days", type=partial(_days, 365), metavar="N", default=14, help="default: %(default)s")
    init = command("init", "Start a network: make its authority and the coordinator's key.")
    init.add_argument("--listen", default="0.0.0.0:9750", metavar="HOST:PORT", help="default: %(default)s")
    sign = command("sign", "Enrol a hospital, or renew its certificate.")
    sign.add_argument("request", type=Path, help="the hospital's NAME.csr")
    sign.add_argument(
        "--days", type=partial(_days, 3650), metavar="N", default=HOSPITAL_DAYS, help="default: %(default)s"
    )
    command("remove", "Withdraw a hospital's certificate or invitation.").add_argument("name")
    command("list", "Show the enrolled hospitals.")
    return parser


def _invite(authority: Authority, options: argparse.Namespace) -> None:
    host, _, port = check_address(options.address, "--address").rpartition(":")
    authority.require_new(names := list(dict.fromkeys(options.names)))
    if not authority.exists:
        is_local = host in ("localhost", "[::1]") or host.startswith("127.")
        authority.create(options.listen or (options.address if is_local else f"0.0.0.0:{port}"))
        print(f"Wrote {authority.folder}. Back it up.")
    elif options.listen:
        raise ConsiliumError(f"The network exists, so set `listen` in {authority.folder / COORDINATOR_FILE}.")
    for name in names:
        invitation = authority.invite(name, options.address, options.days)
        write_atomically(Path(f"{name}.invitation"), invitation.model_dump_json(indent=1), private=True)
    print(
        f"Send each hospital its own file, privately: {', '.join(f'{name}.invitation' for name in names)}\n"
        f"Each works once, for {options.days} days. Hospitals can join while a run waits for them."
    )


def _list(authority: Authority) -> None:
    authority.settings()
    print(f"authority  {fingerprint(authority.certificate())}")
    for name, certificate in (members := authority.members()).items():
        key = "invited" if invited_name(certificate) else fingerprint(certificate)
        state = "expired" if has_expired(certificate) else "until"
        print(f"{name}  {key}  {state} {certificate.not_valid_after_utc:%Y-%m-%d}")
    if members and not any(map(invited_name, members.values())):
        print(f"The fingerprint of this roster: {roster_fingerprint(authority.certificate(), members.values())}")


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    authority = Authority(options.network)
    if options.command == "invite":
        _invite(authority, options)
    elif options.command == "init":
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
        _list(authority)
