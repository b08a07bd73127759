"""Joining a network. The hospital makes its own key, which never leaves its folder."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from pydantic import ValidationError

from client.site import SITE_FILE, Proxy
from common.addresses import check_address, check_hospital_name
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol import certificates
from common.protocol.certificates import AUTHORITY, CERTIFICATE, KEY, to_text
from common.protocol.policy import Policy
from common.yamlfile import explain, yaml_text

_SITE_TEMPLATE = """\
format: 1
coordinator: "{coordinator}"
{proxy}  # to pass through an HTTP proxy; its password goes in CONSILIUM_PROXY_PASSWORD
{study}  # what `check` reads the data against, if not the study that the coordinator sent
data: {data}  # docs/site-data.md shows how to map other names, units and formats
policy:  # `approve` explains each of these
  min_sites: {policy.min_sites}
  min_cell: {policy.min_cell}
  own_results: {own_results}
  tree_histograms: {tree_histograms}
  max_epsilon: {policy.max_epsilon:g}
"""


def write_site_file(
    folder: Path, coordinator: str, policy: Policy, study: str | None, data: str, proxy: str | None = None
) -> None:
    check_address(coordinator, "The coordinator's address")
    consents = {name: "yes" if getattr(policy, name) else "no" for name in ("own_results", "tree_histograms")}
    try:
        lines = {
            "proxy": yaml_text({"proxy": proxy}).strip()
            if proxy and Proxy.model_validate(proxy)
            else "# proxy: USER@HOST:PORT"
        }
    except ValidationError as error:
        raise ConsiliumError(explain(error, "--proxy", Proxy)) from None
    lines["study"] = f"study: {study}" if study else "# study: study.yaml"
    text = _SITE_TEMPLATE.format(coordinator=coordinator, data=data, policy=policy, **lines, **consents)
    write_atomically(folder / SITE_FILE, text)


def request_from(folder: Path, name: str) -> str:
    """An existing key is kept, so that a renewal leaves the other hospitals' approvals standing."""
    key = certificates.read_key(folder / KEY) if (folder / KEY).exists() else certificates.new_key(folder / KEY)
    return to_text(
        x509.CertificateSigningRequestBuilder().subject_name(certificates.subject(name)).sign(key, hashes.SHA256())
    )


def write_request(folder: Path) -> Path:
    name = check_hospital_name(folder.name)
    write_atomically(folder / f"{name}.csr", request_from(folder, name))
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
