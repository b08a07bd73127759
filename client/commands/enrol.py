"""Joining a network. The hospital makes its own key, which never leaves its folder."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from client.site import SITE_FILE
from common.addresses import check_address, check_hospital_name
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol import certificates
from common.protocol.certificates import AUTHORITY, CERTIFICATE, KEY, to_text
from common.protocol.policy import Policy

_SITE_TEMPLATE = """\
format: 1
coordinator: "{coordinator}"
study: {study}  # what `check` reads the data against: a file in this folder, or a bundled study's name
data: {data}  # docs/site-data.md shows how to map other names, units and formats
policy:  # `approve` explains each of these
  min_sites: {policy.min_sites}
  min_cell: {policy.min_cell}
  own_results: {own_results}
  tree_histograms: {tree_histograms}
  max_epsilon: {policy.max_epsilon:g}
"""


def write_site_file(folder: Path, coordinator: str, policy: Policy, study: str, data: str) -> None:
    check_address(coordinator, "The coordinator's address")
    consents = {name: "yes" if getattr(policy, name) else "no" for name in ("own_results", "tree_histograms")}
    text = _SITE_TEMPLATE.format(coordinator=coordinator, study=study, data=data, policy=policy, **consents)
    write_atomically(folder / SITE_FILE, text)


def write_request(folder: Path) -> Path:
    """An existing key is kept, so that a renewal leaves the other hospitals' approvals standing."""
    name = check_hospital_name(folder.name)
    key = certificates.read_key(folder / KEY) if (folder / KEY).exists() else certificates.new_key(folder / KEY)
    request = (
        x509.CertificateSigningRequestBuilder().subject_name(certificates.subject(name)).sign(key, hashes.SHA256())
    )
    write_atomically(folder / f"{name}.csr", to_text(request))
    return folder / f"{name}.csr"


def install(folder: Path, certificate: x509.Certificate, authority: x509.Certificate) -> None:
    certificates.check_issued(certificate, authority)
    if certificate.public_key() != certificates.read_key(folder / KEY).public_key():
        raise ConsiliumError(f"That certificate is for {certificates.name_of(certificate)}, not the key in {folder}.")
    if (folder / AUTHORITY).exists() and certificates.read_certificate(folder / AUTHORITY) != authority:
        raise ConsiliumError(f"That certificate is from another network. To move there, delete {folder / AUTHORITY}.")
    write_atomically(folder / AUTHORITY, to_text(authority))
    write_atomically(folder / CERTIFICATE, to_text(certificate))


def enrol(folder: Path, coordinator: str | None, reply: Path | None) -> None:
    if reply:
        if not (folder / KEY).exists():
            raise ConsiliumError(f"There is no {folder / KEY}. Give the --site and --network that made the request.")
        try:
            certificate, authority = x509.load_pem_x509_certificates(reply.read_bytes())
        except ValueError:
            raise ConsiliumError(f"{reply} is not the NAME.pem that `python -m server sign` writes.") from None
        install(folder, certificate, authority)
        print(f"Enrolled. Confirm the authority's key with the coordinator: {certificates.fingerprint(authority)}")
        return
    check_hospital_name(folder.name)
    if not (folder / SITE_FILE).exists():
        if coordinator is None:
            raise ConsiliumError("Give --coordinator HOST:PORT to make a request, or --certificate FILE to finish.")
        write_site_file(folder, coordinator, Policy(), "study.yaml", "patients.csv")
    elif coordinator:
        print(f"{folder / SITE_FILE} exists and is kept. The coordinator's address is set there.")
    request = write_request(folder)
    key = certificates.fingerprint(x509.load_pem_x509_csr(request.read_bytes()))
    print(f"Send {request} to the coordinator, and tell them and the other hospitals your key: {key}")
