"""`python -m client join`: from an invitation to an enrolled hospital."""

from pathlib import Path

from client.commands.enrol import install, request_from, write_site_file
from client.gate.audit import ANSWERED, AuditLog
from client.site import SITE_FILE, SiteFile
from client.transport.caller import NobodyThere
from client.transport.enrolment import Enrolment
from common.command import log
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol.certificates import AUTHORITY, CERTIFICATE, read_certificate
from common.protocol.invitation import Invitation
from common.protocol.policy import Policy

KEPT_INVITATION = "invitation.json"
"""Until it is redeemed."""
_FIRST_TRY_S = 1.0


def redeem(folder: Path, wait_s: float) -> None:
    invitation = Invitation.read(folder / KEPT_INVITATION)
    enrolment, request = Enrolment(invitation, SiteFile.read(folder)), request_from(folder, invitation.name).encode()
    AuditLog(folder).append({"study": "", "run": "", "kind": "Enrol", "outcome": ANSWERED}, request, b"")
    try:
        install(folder, enrolment.certificate_for(request, wait_s), invitation.identity.authority)
    except ConsiliumError as error:
        if (folder / CERTIFICATE).exists() and not isinstance(error, NobodyThere):  # It can go on as it was.
            (folder / KEPT_INVITATION).unlink()
        raise
    (folder / KEPT_INVITATION).unlink()
    log.info("%s has joined.", invitation.name)


def join(file: Path, network: Path, proxy: str | None) -> None:
    invitation = Invitation.read(file)
    invitation.require_in_date()
    folder = network / invitation.name
    if (folder / CERTIFICATE).exists() and read_certificate(folder / AUTHORITY) != invitation.identity.authority:
        raise ConsiliumError(f"{folder} belongs to another network. Choose another folder with --network.")
    if not (folder / SITE_FILE).exists():
        write_site_file(folder, invitation.address, Policy(), None, "patients.csv", proxy)
    elif proxy or SiteFile.read(folder).coordinator != invitation.address:
        print(
            f"{folder / SITE_FILE} exists and is kept. Set `coordinator: {invitation.address}`, and any `proxy`, there."
        )
    write_atomically(folder / KEPT_INVITATION, invitation.model_dump_json(), private=True)
    start = f"python -m client --site {folder.name}"
    try:
        redeem(folder, _FIRST_TRY_S)
    except NobodyThere:
        print(
            f"The coordinator at {invitation.address} is not listening yet. `{start}` will finish joining once it is."
        )
    print(f"Wrote {folder}. Delete {file}, and start the hospital with: {start}")
