"""One run at one hospital under one set of keys: what it answers, and with whom each answer is masked."""

import hmac
from collections.abc import Mapping, Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from client.cohort import Cohort
from client.gate.approval import count_run
from client.gate.checking import Checker
from client.gate.release import keep_results, release
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.privacy.lanes import Layout, Numbers, layout_of
from common.privacy.masking import Masks, derived, neighbours
from common.protocol.certificates import check_issued, from_text, name_of, signed_by
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.kinds import Sum
from common.protocol.questions.session import Envelope, Met, Offer, Open, Opened, Peers, Recap, offer_statement
from common.values import Value, digest_of, pack


class SessionState(Value):
    """What must outlast the process where Flower starts a new one for every message. It stays in memory."""

    opening: Open
    secret: bytes
    data: bytes
    offers: dict[str, Offer]
    counter: int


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
        self._checks = cohort.site.checks and not self._plan.why_unchecked()
        self._checker: Checker | None = None
        self._first, self._keys = next(iter(self._plan.roster)), b""

    def state(self) -> SessionState:
        return SessionState(
            opening=self.opening,
            secret=self._secret.private_bytes_raw(),
            data=self.cohort.fingerprint,
            offers=self._offers,
            counter=self._masks.counter,
        )

    def _secret_for_this_run(self, purpose: bytes) -> bytes:
        """The same after any restart."""
        secret = self._identity.key.private_numbers().private_value.to_bytes(32)
        return derived(secret, pack((purpose, self.opening.run, self._digest)))

    def opened(self) -> Opened:
        public_key = self._secret.public_key().public_bytes_raw()
        signature = self._identity.sign(offer_statement(self._digest, self.opening.epoch, self._name, public_key))
        return Opened(
            offer=Offer(public_key=public_key, signature=signature),
            data_tag=hmac.digest(self._secret_for_this_run(b"data"), self.cohort.fingerprint, "sha256"),
        )

    def _seal(self, peer: str) -> AESGCM:
        """It seals one message, so a nonce of zeros serves."""
        return AESGCM(derived(self._masks.secret_with(peer), b"consilium tag key"))

    def meet(self, peers: Peers) -> Met:
        offers = peers.offers
        if self._offers:
            raise Refusal(Reason.NO_SESSION)  # A key pair serves one agreement, so the coordinator must open anew.
        if offers.keys() != self._plan.roster.keys():
            raise Refusal(Reason.KEYS)
        if not self.cohort.site.simulated:  # Only now, so that a run which another hospital declines is not counted.
            count_run(self.cohort.site.folder, self._plan, self.opening.run, self.cohort.fingerprint)
        self._offers, self._keys = offers, peers.digest()
        try:
            for peer in self._peers:
                self._masks.stream(peer)
            others = list(offers.keys() - {self._name}) if self._checks and self._name == self._first else []
            key = self._secret_for_this_run(b"tags")
            return Met(
                checks=self._checks, sealed_keys={to: self._seal(to).encrypt(bytes(12), key, None) for to in others}
            )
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

    def _peers_for(self, among: Sequence[str], counter: int) -> set[str]:
        """Whom to mask with. The whole group's sum, less a smaller one's, would be some hospitals' own data."""
        if not self._offers:
            raise Refusal(Reason.NO_SESSION)
        if counter <= self._masks.counter:
            raise Refusal(Reason.OUT_OF_SCOPE)
        if not among:
            return self._peers
        if tuple(among) == self._plan.hospitals():
            return neighbours(self._name, among)
        if not self._plan.own_results:
            raise Refusal(Reason.OWN_RESULTS)
        if self._name not in among or not set(among) <= set(self._group):
            raise Refusal(Reason.OUT_OF_SCOPE)
        return neighbours(self._name, among)

    def _tag_key(self, sealed_keys: Mapping[str, bytes]) -> bytes:
        if self._name == self._first:
            return self._secret_for_this_run(b"tags")
        try:
            return self._seal(self._first).decrypt(bytes(12), sealed_keys[self._name], None)
        except (InvalidTag, LookupError, ValueError) as error:
            raise Refusal(Reason.KEYS) from error

    def catch_up(self, recap: Recap | None) -> Checker | None:
        """None in a run that is not checked."""
        if not self._offers:
            raise Refusal(Reason.NO_SESSION)
        if self._checks:
            if recap is None:
                raise Refusal(Reason.UNEXPECTED)
            if self._checker is None:
                self._checker = Checker(self._plan, self.opening.run, self._name, self._tag_key(recap.sealed_keys))
            self._checker.follow(recap.turns)
        return self._checker

    def answer(self, envelope: Envelope, question: Sum[Any]) -> tuple[int, Layout, bytes]:
        """With how many hospitals it is masked, its layout and its lanes."""
        peers, group = self._peers_for(envelope.among, envelope.counter), envelope.among or self._group
        shared: Mapping[str, Value] = envelope.shared
        if checker := self.catch_up(envelope.recap):
            question, shared = checker.own_version(question, group, shared)
        self.cohort.share(shared)
        parts = [Numbers.of(array) for array in release(self.cohort, question, envelope.among)]
        if checker:
            parts += checker.tag(parts, group, (self._keys, envelope.counter))
        said = digest_of((checker.history if checker else b"", envelope.kind, envelope.question, envelope.among))
        return len(peers), layout_of(parts), self._masks.apply(parts, envelope.counter, said, peers)

    def finish(self, recap: Recap | None, model: SavedModel | None) -> None:
        if checker := self.catch_up(recap):
            checker.require_final(model)
        keep_results(self.cohort, model)

    def close(self) -> None:
        if self._checker:
            self._checker.close()
