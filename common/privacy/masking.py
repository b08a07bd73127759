"""Pairwise masks that cancel in the sum over a roster, and only if all its hospitals heard the same."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from common.privacy.lanes import LIMB_MASK, LIMBS, Numbers, carry
from common.values import Array

NEIGHBOURS = 3
"""A hospital masks with this many on either side of it in the roster: every pair, for up to seven hospitals."""

_BLOCK = 16_384  # lanes at a time, so that the key stream stays in the cache
_ZEROS = memoryview(bytes(8 * _BLOCK))


def neighbours(name: str, roster: Sequence[str]) -> set[str]:
    place = roster.index(name)
    return {roster[(place + step) % len(roster)] for step in range(-NEIGHBOURS, NEIGHBOURS + 1)} - {name}


def derived(secret: bytes, purpose: bytes, length: int = 32) -> bytes:
    return HKDF(hashes.SHA256(), length, salt=None, info=purpose).derive(secret)


class _Stream:
    """A pair's. Where it starts is a keyed hash of what was said, so nobody else can make two starts meet."""

    def __init__(self, secret: bytes) -> None:
        self._start = hmac.HMAC(derived(secret, b"consilium mask starts"), hashes.SHA256())
        key = derived(secret, b"consilium masks", 16)
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def at(self, said: bytes) -> CipherContext:
        start = self._start.copy()
        start.update(said)
        self._cipher.reset_nonce(start.finalize()[:16])
        return self._cipher


class Masks:
    """One hospital's key streams. They live in memory only, and no counter is ever used twice."""

    def __init__(
        self, name: str, secret: X25519PrivateKey, public_key_of: Callable[[str], bytes], counter: int
    ) -> None:
        self._name, self._secret, self._public_key_of = name, secret, public_key_of
        self.counter = counter
        self._streams: dict[str, _Stream] = {}
        self._block = np.empty(_BLOCK + 2, np.uint64)  # `update_into` wants room for one more AES block

    def secret_with(self, peer: str) -> bytes:
        return self._secret.exchange(X25519PublicKey.from_public_bytes(self._public_key_of(peer)))

    def stream(self, peer: str) -> _Stream:
        if peer not in self._streams:
            self._streams[peer] = _Stream(self.secret_with(peer))
        return self._streams[peer]

    def apply(self, parts: Iterable[Numbers], counter: int, said: bytes, peers: Iterable[str]) -> bytes:
        """Masks the parts in place, against `peers`. `said` is a digest of the question and what led to it."""
        if not self.counter < counter < 2**63:
            raise ValueError("counters must rise")
        self.counter, said = counter, counter.to_bytes(8) + said
        streams = [(self.stream(peer).at(said), np.add if self._name < peer else np.subtract) for peer in peers]
        masked = []
        for kind, _, limbs in parts:
            self._add(streams, limbs.reshape(-1).view(np.uint64), limbs=kind in LIMBS)
            if kind in LIMBS:
                carry(limbs)  # Otherwise the limbs' separate sums would say more than the total does.
            masked.append(limbs.reshape(-1).data)
        return b"".join(masked)

    def _add(self, streams: Sequence[tuple[CipherContext, np.ufunc]], lanes: Array, *, limbs: bool) -> None:
        target = self._block.view(np.uint8).data
        for start in range(0, len(lanes), _BLOCK):
            part = lanes[start : start + _BLOCK]
            mask, zeros = self._block[: len(part)], _ZEROS[: 8 * len(part)]
            for stream, combine in streams:
                stream.update_into(zeros, target)
                if limbs:
                    mask &= np.uint64(LIMB_MASK)
                combine(part, mask, part)
