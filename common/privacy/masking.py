"""Pairwise masks that cancel in the sum over a roster, in exact modular arithmetic.

An answer is a tuple of arrays, and its dtype says how each is summed:

- int64: exactly, in a 64-bit lane. A value that could overflow the sum is an error.
- uint64: modulo 2^64, for lanes that the caller has packed and bounded.
- float64: as a 192-bit fixed-point number, to 2^-96, in four 48-bit limbs.
- `Wide` float64: the same with sixteen limbs, from 2^-384 to 2^374, for sums in a variable's own unit.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from common.values import Array

MAX_HOSPITALS = 500
NEIGHBOURS = 3
"""A hospital masks with this many on either side of it in the roster: every pair, for up to seven hospitals."""

_LIMB_BITS = 48
_LIMBS = {"f": 4, "w": 16}
"""By the kind of array. Half of them lie after the point."""
_LIMB_MASK = (1 << _LIMB_BITS) - 1
_LARGEST_INTEGER = (2**63 - 1) // MAX_HOSPITALS
_BLOCK = 16_384  # lanes at a time, so that the key stream stays in the cache
_ZEROS = memoryview(bytes(8 * _BLOCK))

Layout = tuple[tuple[str, tuple[int, ...]], ...]
"""Each array's dtype kind and shape. It follows from the question, and travels in the clear."""


class Wide(np.ndarray):
    """`array.view(Wide)` marks floats whose size is not known beforehand."""


def to_fixed(values: Array, bits: int) -> Array:
    """Round to multiples of 2^-bits: a quarter of the traffic of float64, where the scale is known."""
    scaled = np.rint(np.ldexp(values.astype(np.float64), bits))
    _require_within(scaled, _LARGEST_INTEGER)
    return scaled.astype(np.int64)


def _require_within(values: Array, largest: float) -> None:
    if not ((values <= largest) & (values >= -largest)).all():
        raise OverflowError("a value is not finite, or too large for a masked sum")


def _carry(limbs: Array) -> None:
    """Reduce signed limbs [n, limbs], least significant first, modulo their joint width."""
    for place in range(limbs.shape[1] - 1):
        limbs[:, place + 1] += limbs[:, place] >> _LIMB_BITS
    limbs &= _LIMB_MASK


def _to_limbs(values: Array, count: int) -> Array:
    point = count * _LIMB_BITS // 2
    _require_within(values, 2.0 ** (point - 1) / (MAX_HOSPITALS + 1))
    whole = np.rint(np.ldexp(np.abs(values.ravel()), point))
    shifted = np.floor(np.ldexp(whole[:, None], -_LIMB_BITS * np.arange(count, dtype=np.int32)))
    return (np.fmod(shifted, 2.0**_LIMB_BITS) * np.sign(values.reshape(-1, 1))).astype(np.int64)


def _from_limbs(limbs: Array) -> Array:
    _carry(limbs)
    sign = np.where(limbs[:, -1] >> (_LIMB_BITS - 1), -1, 1)
    limbs *= sign[:, None]
    _carry(limbs)
    places = np.arange(limbs.shape[1], dtype=np.int32) - limbs.shape[1] // 2
    return np.asarray(sign * np.ldexp(limbs, _LIMB_BITS * places).sum(axis=1))


def neighbours(name: str, roster: Sequence[str]) -> set[str]:
    place = roster.index(name)
    return {roster[(place + step) % len(roster)] for step in range(-NEIGHBOURS, NEIGHBOURS + 1)} - {name}


class Masks:
    """One hospital's key streams. They live in memory only, and no counter is ever used twice."""

    def __init__(
        self, name: str, secret: X25519PrivateKey, public_key_of: Callable[[str], bytes], counter: int
    ) -> None:
        self._name, self._secret, self._public_key_of = name, secret, public_key_of
        self.counter = counter
        self._streams: dict[str, CipherContext] = {}
        self._block = np.empty(_BLOCK + 2, np.uint64)  # `update_into` wants room for one more AES block

    def stream(self, peer: str) -> CipherContext:
        if peer not in self._streams:
            shared = self._secret.exchange(X25519PublicKey.from_public_bytes(self._public_key_of(peer)))
            key = HKDF(hashes.SHA256(), 16, salt=None, info=b"consilium masks").derive(shared)
            self._streams[peer] = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
        return self._streams[peer]

    def encode(self, arrays: Iterable[Array], counter: int, peers: Iterable[str]) -> tuple[Layout, bytes]:
        """Mask against `peers`. uint64 arrays are masked in place."""
        if not self.counter < counter < 2**63:
            raise ValueError("counters must rise")
        self.counter = counter
        streams = [(self.stream(peer), np.add if self._name < peer else np.subtract) for peer in peers]
        for stream, _ in streams:
            stream.reset_nonce(counter.to_bytes(8, "big") + bytes(8))
        layout, parts = [], []
        for array in arrays:
            kind = "w" if isinstance(array, Wide) else array.dtype.kind
            if kind == "i":
                _require_within(array, _LARGEST_INTEGER)
            if limbs := _LIMBS.get(kind):
                lanes = _to_limbs(np.asarray(array), limbs)
            else:
                lanes = array.astype(f"<{kind}8", order="C", copy=kind == "i")
            self._apply(streams, lanes.reshape(-1).view(np.uint64), limbs=bool(limbs))
            if limbs:
                _carry(lanes)  # Otherwise the limbs' separate sums would say more than the total does.
            layout.append((kind, array.shape))
            parts.append(lanes.reshape(-1).data)
        return tuple(layout), b"".join(parts)

    def _apply(self, streams: Sequence[tuple[CipherContext, np.ufunc]], lanes: Array, *, limbs: bool) -> None:
        target = self._block.view(np.uint8).data
        for start in range(0, len(lanes), _BLOCK):
            part = lanes[start : start + _BLOCK]
            mask, zeros = self._block[: len(part)], _ZEROS[: 8 * len(part)]
            for stream, combine in streams:
                stream.update_into(zeros, target)
                if limbs:
                    mask &= np.uint64(_LIMB_MASK)
                combine(part, mask, part)


def _lane_count(kind: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * _LIMBS.get(kind, 1)


def size_of(layout: Layout) -> int:
    return 8 * sum(_lane_count(kind, shape) for kind, shape in layout)


def summed_lanes(shares: Sequence[bytes | memoryview]) -> Array:
    """Over every hospital's share, so that the masks cancel."""
    first, *others = (np.frombuffer(share, "<i8") for share in shares)
    lanes = first + others.pop() if others else first.copy()
    for other in others:
        lanes += other
    return lanes


def arrays_in(layout: Layout, lanes: Array) -> list[Array]:
    arrays, start = [], 0
    for kind, shape in layout:
        part = lanes[start : (start := start + _lane_count(kind, shape))]
        arrays.append((_from_limbs(part.reshape(-1, _LIMBS[kind]).copy()) if kind in _LIMBS else part).reshape(shape))
    return arrays
