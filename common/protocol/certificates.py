"""Keys and certificates: who a party is, and whether it signed something."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from common.errors import ConsiliumError
from common.files import write_atomically
from common.private_files import require_private

AUTHORITY, CERTIFICATE, KEY = "authority.crt", "identity.crt", "identity.key"
COORDINATOR = "coordinator.consilium.invalid"
"""The name in the coordinator's certificate. Hospitals check this and the authority, so its address can change."""

_ECDSA = ec.ECDSA(hashes.SHA256())


def generate_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    write_atomically(path, _key_text(key := generate_key()), private=True)
    return key


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_from(text: bytes) -> ec.EllipticCurvePrivateKey:
    if not isinstance(key := serialization.load_pem_private_key(text, password=None), ec.EllipticCurvePrivateKey):
        raise ValueError("another kind of key")
    return key


def read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    require_private(path)
    try:
        return key_from(path.read_bytes())
    except ValueError, TypeError:
        raise ConsiliumError(f"{path} is not a private key that Consilium made.") from None


def subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def name_of(holder: x509.Certificate | x509.CertificateSigningRequest) -> str:
    return "".join(str(part.value) for part in holder.subject.get_attributes_for_oid(NameOID.COMMON_NAME))


def to_text(holder: x509.Certificate | x509.CertificateSigningRequest) -> str:
    return holder.public_bytes(serialization.Encoding.PEM).decode()


@lru_cache(maxsize=1024)
def from_text(text: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(text.encode())


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError as error:
        raise ConsiliumError(f"{path} is not a certificate.") from error


def fingerprint(holder: x509.Certificate | x509.CertificateSigningRequest) -> str:
    """Of the public key, so it is the same in a request and in its certificate. Two people can compare it by phone."""
    digest = hashes.Hash(hashes.SHA256())
    digest.update(
        holder.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    return digest.finalize()[:16].hex(" ", 2)


def roster_fingerprint(authority: x509.Certificate, hospitals: Iterable[x509.Certificate]) -> str:
    """Of every name and key. The coordinator could try many keys on both sides, so it is no shorter than 128 bits."""
    lines = [fingerprint(authority), *sorted(f"{name_of(one)} {fingerprint(one)}" for one in hospitals)]
    return hashlib.sha256("\n".join(lines).encode()).digest()[:16].hex(" ", 2)


def has_expired(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_after_utc < datetime.now(UTC)


def check_issued(certificate: x509.Certificate, authority: x509.Certificate) -> None:
    name = name_of(certificate)
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, InvalidSignature) as error:
        raise ConsiliumError(f"The certificate of {name} was not signed by this network's authority.") from error
    if has_expired(certificate):
        raise ConsiliumError(
            f"The certificate of {name} expired on {certificate.not_valid_after_utc:%Y-%m-%d}. "
            "The coordinator renews it with `python -m server sign`."
        )


def signed_by(certificate: x509.Certificate, statement: bytes, signature: bytes) -> bool:
    key = certificate.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        return False
    try:
        key.verify(signature, statement, _ECDSA)
    except InvalidSignature:
        return False
    return True


@dataclass(frozen=True)
class Identity:
    """A party's key and certificate, and the authority that it trusts."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    authority: x509.Certificate

    @classmethod
    def read(cls, folder: Path) -> Identity:
        for file in (KEY, CERTIFICATE, AUTHORITY):
            if not (folder / file).exists():
                raise ConsiliumError(f"{folder / file} is missing, so enrolment is not finished (docs/deployment.md).")
        identity = cls(read_key(folder / KEY), *(read_certificate(folder / file) for file in (CERTIFICATE, AUTHORITY)))
        check_issued(identity.certificate, identity.authority)
        if identity.certificate.public_key() != identity.key.public_key():
            raise ConsiliumError(f"{folder / CERTIFICATE} is for {identity.name}, and not for the key {folder / KEY}.")
        return identity

    @property
    def name(self) -> str:
        return name_of(self.certificate)

    def sign(self, statement: bytes) -> bytes:
        return self.key.sign(statement, _ECDSA)

    def tls(self) -> tuple[bytes, bytes, bytes]:
        """The authority, key and certificate as gRPC takes them."""
        return to_text(self.authority).encode(), _key_text(self.key), to_text(self.certificate).encode()
