"""The coordinator's folder: its authority, and the certificates of the hospitals that may join."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from pydantic import Field, PositiveFloat

from common import formats
from common.addresses import COORDINATOR_FOLDER, Address, check_address, check_hospital_name
from common.command import log
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol import certificates
from common.protocol.certificates import (
    AUTHORITY,
    CERTIFICATE,
    COORDINATOR,
    KEY,
    Identity,
    fingerprint,
    has_expired,
    name_of,
    to_text,
)
from common.protocol.invitation import INVITED, Invitation, invited_name
from common.yamlfile import YamlSection, close_name, read_yaml, write_yaml

COORDINATOR_FILE = "coordinator.yaml"
_AUTHORITY_KEY = "authority.key"
_AUTHORITY_DAYS, HOSPITAL_DAYS = 3650, 730


class CoordinatorFile(YamlSection):
    format: int = formats.COORDINATOR.version
    listen: Address
    keepalive_s: Annotated[PositiveFloat, Field(le=3600)] = 15.0


def _certificate(
    name: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, days: float
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder().subject_name(name).issuer_name(issuer).public_key(key)
    # Valid from yesterday, in case a hospital's clock is behind.
    builder = builder.not_valid_before(now - timedelta(days=1)).not_valid_after(now + timedelta(days=days))
    builder = builder.add_extension(x509.BasicConstraints(ca=name == issuer, path_length=None), critical=True)
    return builder.serial_number(x509.random_serial_number())


def _read_all(folder: Path) -> dict[str, x509.Certificate]:
    return {path.stem: certificates.read_certificate(path) for path in sorted(folder.glob("*.crt"))}


def _requested(text: bytes, source: str) -> tuple[str, ec.EllipticCurvePublicKey]:
    try:
        request = x509.load_pem_x509_csr(text)
    except ValueError:
        raise ConsiliumError(f"{source} is not a request from `python -m client enrol`.") from None
    name, key = check_hospital_name(name_of(request)), request.public_key()
    if not request.is_signature_valid or not isinstance(key, ec.EllipticCurvePublicKey):
        raise ConsiliumError(f"{source} is damaged: its signature does not match its key.")
    return name, key


class Authority:
    def __init__(self, network: Path) -> None:
        self.folder = network / COORDINATOR_FOLDER
        self._enrolled, self._invited = self.folder / "hospitals", self.folder / "invitations"

    @property
    def exists(self) -> bool:
        return (self.folder / _AUTHORITY_KEY).exists()

    def create(self, listen: str) -> None:
        if self.exists:
            raise ConsiliumError(f"{self.folder} already holds a network's keys. Choose another folder.")
        check_address(listen, "--listen")
        self.folder.mkdir(parents=True, exist_ok=True)
        write_yaml(self.folder / COORDINATOR_FILE, {"format": formats.COORDINATOR.version, "listen": listen})
        key, name = certificates.new_key(self.folder / _AUTHORITY_KEY), certificates.subject("Consilium: authority")
        authority = _certificate(name, name, key.public_key(), _AUTHORITY_DAYS).sign(key, hashes.SHA256())
        write_atomically(self.folder / AUTHORITY, to_text(authority))
        own = self.issue(
            COORDINATOR, certificates.new_key(self.folder / KEY).public_key(), _AUTHORITY_DAYS, serves=True
        )
        write_atomically(self.folder / CERTIFICATE, to_text(own))

    def settings(self) -> CoordinatorFile:
        path = self.folder / COORDINATOR_FILE
        if not path.is_file():
            raise ConsiliumError(
                f"There is no {path}. `python -m server invite` starts a network, and `make network` a demo one."
            )
        return read_yaml(path, CoordinatorFile, formats.COORDINATOR)

    def certificate(self) -> x509.Certificate:
        return certificates.read_certificate(self.folder / AUTHORITY)

    def issue(
        self, name: str, key: ec.EllipticCurvePublicKey, days: float, *, serves: bool = False
    ) -> x509.Certificate:
        """Only the coordinator's certificate may serve, so no hospital can pose as it."""
        builder = _certificate(certificates.subject(name), self.certificate().subject, key, days)
        usage = ExtendedKeyUsageOID.SERVER_AUTH if serves else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), critical=True)
        if serves:
            builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        return builder.sign(certificates.read_key(self.folder / _AUTHORITY_KEY), hashes.SHA256())

    def sign(self, request_file: Path, days: float) -> x509.Certificate:
        """Enrol a hospital, or renew its certificate."""
        self.settings()
        name, key = _requested(request_file.read_bytes(), str(request_file))
        if (earlier := self.enrolled().get(name)) and earlier.public_key() != key:
            raise ConsiliumError(f"{name} is enrolled with another key. To replace it: python -m server remove {name}")
        return self._enrol(name, key, days)

    def _enrol(self, name: str, key: ec.EllipticCurvePublicKey, days: float) -> x509.Certificate:
        write_atomically(self._enrolled / f"{name}.crt", to_text(certificate := self.issue(name, key, days)))
        return certificate

    def require_new(self, names: Sequence[str]) -> None:
        """Some file systems take two spellings for one name."""
        enrolled, spellings = self.enrolled(), {name.casefold(): name for name in self.members()}
        for name in map(check_hospital_name, names):
            if name in enrolled:
                raise ConsiliumError(f"{name} has joined already. To replace its key: python -m server remove {name}")
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                raise ConsiliumError(f"{name} and {other} differ only in their capitals. Choose another name.")

    def invite(self, name: str, address: str, days: float) -> Invitation:
        """An earlier invitation of that name no longer works. Its key is not kept here."""
        self.require_new([name])
        key = certificates.generate_key()
        pass_ = Identity(key, self.issue(INVITED + name, key.public_key(), days), self.certificate())
        write_atomically(self._invited / f"{name}.crt", to_text(pass_.certificate))
        authority, key_text, certificate = (text.decode() for text in pass_.tls())
        return Invitation(address=address, authority=authority, certificate=certificate, key=key_text)

    def redeem(self, invitation: x509.Certificate, request: bytes) -> x509.Certificate:
        """The same request gets the same answer, in case the first was lost."""
        name = invited_name(invitation) or ""
        if _read_all(self._invited).get(name) != invitation or has_expired(invitation):
            raise ConsiliumError("the invitation has expired, or was withdrawn or replaced. Ask for a new one.")
        asked, key = _requested(request, "The request")
        if asked != name:
            raise ConsiliumError(f"the invitation is for {name}.")
        if (earlier := self.enrolled().get(name)) is None:
            log.info(
                "%s has joined, with the key %s.",
                name,
                fingerprint(certificate := self._enrol(name, key, HOSPITAL_DAYS)),
            )
            return certificate
        if earlier.public_key() != key:
            raise ConsiliumError(
                f"the invitation of {name} has been used already, by the key {fingerprint(earlier)}. Unless {name} "
                f"confirms that key by phone, someone else has joined in its place: run "
                f"`python -m server remove {name}`, and invite it again."
            )
        return earlier

    def remove(self, name: str) -> None:
        self.settings()
        self.require([name])
        for folder in (self._invited, self._enrolled):
            (folder / f"{name}.crt").unlink(missing_ok=True)

    def members(self) -> dict[str, x509.Certificate]:
        """Each hospital's certificate or, until it has joined, that of its invitation."""
        return dict(sorted((_read_all(self._invited) | self.enrolled()).items()))

    def enrolled(self) -> dict[str, x509.Certificate]:
        return _read_all(self._enrolled)

    def require(self, names: list[str]) -> None:
        enrolled = self.members()
        for name in names:
            if name not in enrolled:
                raise ConsiliumError(f"{name!r} is not enrolled in {self.folder}.{close_name(name, enrolled)}")

    def is_enrolled(self, certificate: x509.Certificate) -> bool:
        try:
            current = certificates.read_certificate(self._enrolled / f"{name_of(certificate)}.crt")
        except OSError, ConsiliumError:
            return False
        return current == certificate and not has_expired(certificate)
