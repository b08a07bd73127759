"""An invitation: all that a hospital needs to enrol itself, once."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from common import formats
from common.addresses import Address, check_hospital_name
from common.errors import ConsiliumError
from common.protocol.certificates import Identity, from_text, has_expired, key_from, name_of
from common.values import Value

INVITED = "invited: "
"""Before the name in an invitation's certificate. No hospital's name can begin so."""


def invited_name(certificate: x509.Certificate) -> str | None:
    name = name_of(certificate)
    return name.removeprefix(INVITED) if name.startswith(INVITED) else None


class Invitation(Value):
    """Its key opens a connection on which a certificate can be asked for, and nothing else."""

    format: int = formats.INVITATION.version
    address: Address
    authority: str
    certificate: str
    key: str

    @classmethod
    def read(cls, path: Path) -> Invitation:
        invitation = formats.INVITATION.read(path, cls)
        try:
            pass_ = invitation.identity
            if pass_.certificate.public_key() != pass_.key.public_key():
                raise ValueError
            pass_.certificate.verify_directly_issued_by(pass_.authority)
            check_hospital_name(invitation.name)
        except ValueError, TypeError, InvalidSignature, ConsiliumError:
            raise ConsiliumError(f"{path} has been altered or damaged. Ask the coordinator for a new one.") from None
        return invitation

    @property
    def identity(self) -> Identity:
        return Identity(key_from(self.key.encode()), from_text(self.certificate), from_text(self.authority))

    @property
    def name(self) -> str:
        return invited_name(from_text(self.certificate)) or ""

    def require_in_date(self) -> None:
        if has_expired(certificate := from_text(self.certificate)):
            raise ConsiliumError(
                f"The invitation of {self.name} expired on {certificate.not_valid_after_utc:%Y-%m-%d}. The coordinator "
                f"makes another with `python -m server invite {self.name}`."
            )
