"""The coordinator's folder: its authority, and the certificates of the hospitals that may join."""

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
from common.errors import ConsiliumError
from common.files import write_atomically
from common.protocol import certificates
from common.protocol.certificates import AUTHORITY, CERTIFICATE, COORDINATOR, KEY, name_of, to_text
from common.yamlfile import YamlSection, close_name, read_yaml, write_yaml

COORDINATOR_FILE = "coordinator.yaml"
_AUTHORITY_KEY = "authority.key"
_AUTHORITY_DAYS = 3650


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


class Authority:
    def __init__(self, network: Path) -> None:
        self.folder = network / COORDINATOR_FOLDER
        self._enrolled = self.folder / "hospitals"

    def create(self, listen: str) -> None:
        if (self.folder / _AUTHORITY_KEY).exists():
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
                f"There is no {path}. `python -m server init` starts a network, and `make network` a demo one."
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
        try:
            request = x509.load_pem_x509_csr(request_file.read_bytes())
        except ValueError:
            raise ConsiliumError(f"{request_file} is not a request from `python -m client enrol`.") from None
        name, key = check_hospital_name(name_of(request)), request.public_key()
        if not request.is_signature_valid or not isinstance(key, ec.EllipticCurvePublicKey):
            raise ConsiliumError(f"{request_file} is damaged: its signature does not match its key.")
        if (earlier := self.enrolled().get(name)) and earlier.public_key() != key:
            raise ConsiliumError(f"{name} is enrolled with another key. To replace it: python -m server remove {name}")
        certificate = self.issue(name, key, days)
        write_atomically(self._enrolled / f"{name}.crt", to_text(certificate))
        return certificate

    def remove(self, name: str) -> None:
        self.settings()
        self.require([name])
        (self._enrolled / f"{name}.crt").unlink()

    def enrolled(self) -> dict[str, x509.Certificate]:
        return {path.stem: certificates.read_certificate(path) for path in sorted(self._enrolled.glob("*.crt"))}

    def require(self, names: list[str]) -> None:
        enrolled = self.enrolled()
        for name in names:
            if name not in enrolled:
                raise ConsiliumError(f"{name!r} is not enrolled in {self.folder}.{close_name(name, enrolled)}")

    def is_enrolled(self, certificate: x509.Certificate) -> bool:
        try:
            current = certificates.read_certificate(self._enrolled / f"{name_of(certificate)}.crt")
        except (OSError, ConsiliumError):
            return False
        return current == certificate and certificate.not_valid_after_utc > datetime.now(UTC)
