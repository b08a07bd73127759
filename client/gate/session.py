"""One run at one hospital under one set of keys: whether to take part, and with whom each answer is masked."""

import hmac
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from client.cohort import Cohort
from client.gate.approval import approved_data, keep_proposal
from client.site import Site
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.privacy.masking import Layout, Masks, neighbours
from common.protocol.certificates import check_issued, from_text, name_of, signed_by
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.session import Offer, Open, Opened, offer_statement
from common.values import Array, Value


class SessionState(Value):
    """What must outlast the process where Flower starts a new one for every message. It stays in memory."""

    opening: Open
    secret: bytes
    data: bytes
    offers: dict[str, Offer]
    counter: int


def admit(site: Site, opening: Open, earlier: Cohort | None) -> Cohort:
    """The run's patients, if the policy and an approval allow it. New keys for the same run do not read them again."""
    plan = opening.plan
    member = plan.roster.get(site.name)
    if member is None or from_text(member.certificate) != site.identity.certificate:
        raise Refusal(Reason.KEYS)
    if objection := site.policy().objection(plan):
        raise Refusal(objection)
    check_run_size(plan.study, plan.settings)
    approved = None if site.simulated else approved_data(site.folder, plan)
    if approved == set():
        keep_proposal(site.folder, plan)
        raise Refusal(Reason.NOT_APPROVED)
    if earlier and (earlier.run, earlier.plan.digest()) == (opening.run, plan.digest()):
        patients = earlier.patients
    else:
        patients = site.patients(plan.study, plan.settings.split.column)
    cohort = Cohort(site, opening.run, plan, patients)
    if approved and cohort.fingerprint.hex() not in approved:
        keep_proposal(site.folder, plan)
        raise Refusal(Reason.DATA_CHANGED)
    return cohort


class Session:
    def __init__(self, opening: Open, cohort: Cohort, state: SessionState | None = None) -> None:
        self.opening, self.cohort = opening, cohort
        self._plan, self._identity, self._name = cohort.plan, cohort.site.identity, cohort.name
        self._digest = self._plan.digest()
        self._group = self._plan.hospitals(self._plan.roster[self._name].role)
        self._peers = neighbours(self._name, self._group)
        self._secret = X25519PrivateKey.from_private_bytes(state.secret) if state else X25519PrivateKey.generate()
        self._offers = state.offers if state else {}
        self._masks = Masks(self._name, self._secret, self._public_key_of, state.counter if state else 0)

    def state(self) -> SessionState:
        return SessionState(
            opening=self.opening,
            secret=self._secret.private_bytes_raw(),
            data=self.cohort.fingerprint,
            offers=self._offers,
            counter=self._masks.counter,
        )

    def opened(self) -> Opened:
        public_key = self._secret.public_key().public_bytes_raw()
        signature = self._identity.sign(offer_statement(self._digest, self.opening.epoch, self._name, public_key))
        tag_key = self._identity.key.private_numbers().private_value.to_bytes(32) + self.opening.run.encode()
        return Opened(
            offer=Offer(public_key=public_key, signature=signature),
            data_tag=hmac.digest(tag_key, self.cohort.fingerprint, "sha256"),
        )

    def meet(self, offers: dict[str, Offer]) -> None:
        if self._offers:
            raise Refusal(Reason.NO_SESSION)  # A key pair serves one agreement, so the coordinator must open anew.
        if offers.keys() != self._plan.roster.keys():
            raise Refusal(Reason.KEYS)
        self._offers = offers
        try:
            for peer in self._peers:
                self._masks.stream(peer)
        except (Refusal, ValueError) as error:
            self._offers = {}
            self._masks = Masks(self._name, self._secret, self._public_key_of, self._masks.counter)
            raise Refusal(Reason.KEYS) from error

    def _public_key_of(self, peer: str) -> bytes:
        offer, certificate = self._offers[peer], from_text(self._plan.roster[peer].certificate)
        statement = offer_statement(self._digest, self.opening.epoch, peer, offer.public_key)
        try:
            check_issued(certificate, self._identity.authority)
        except ConsiliumError as error:
            raise Refusal(Reason.KEYS) from error
        if name_of(certificate) != peer or not signed_by(certificate, statement, offer.signature):
            raise Refusal(Reason.KEYS)
        return offer.public_key

    def peers_for(self, among: Sequence[str], counter: int) -> set[str]:
        """Whom to mask with. The whole group's sum, less a smaller one's, would be some hospitals' own data."""
        if not self._offers:
            raise Refusal(Reason.NO_SESSION)
        if counter <= self._masks.counter:
            raise Refusal(Reason.OUT_OF_SCOPE)
        if not among:
            return self._peers
        if not self._plan.own_results:
            raise Refusal(Reason.OWN_RESULTS)
        if self._name not in among or not set(among) <= set(self._group):
            raise Refusal(Reason.OUT_OF_SCOPE)
        return neighbours(self._name, among)

    def mask(self, sums: Sequence[Array], counter: int, peers: set[str]) -> tuple[Layout, bytes]:
        return self._masks.encode(sums, counter, peers)
