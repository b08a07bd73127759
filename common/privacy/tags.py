"""Tags by which hospitals know a true total from a forged one. The coordinator does not hold their key.

Each answer has its own 64-bit weights and pads, drawn from the key. A hospital's tag is the weighted sum of its whole
numbers, plus its pad, and is masked and summed with them. So the summed tag is the weighted total plus every pad. The
pads hide the weights. The modulus exceeds any weighted sum, so a changed number passes for one weight in 2^64.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from cryptography.hazmat.primitives import constant_time, hashes, hmac
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from common.privacy.lanes import LIMB_BITS, LIMBS, TAG, Numbers, layout_of, limbs_of, whole_number
from common.values import Array, pack

_BYTES = LIMBS[TAG] * LIMB_BITS // 8
_MODULUS = 1 << (8 * _BYTES)
_EXACT = 2**16
"""Numbers at a time. Products of 16-bit digits then sum exactly in float64."""


@cache
def _places(limbs: int) -> Array:
    """[a weight's digits x a number's, places]: 1 where their product belongs. A limb is three digits past the last."""
    places = np.add.outer(np.arange(4), [digit - digit // 4 for digit in range(4 * limbs)]).ravel()
    return np.asarray(places[:, None] == np.arange(places.max() + 1), np.int64)


def _weighted(limbs: Array, weights: Array) -> int:
    """Of numbers [n, limbs], by weights [n, 4 digits]."""
    total = 0
    for start in range(0, len(limbs), _EXACT):
        block = limbs[start : start + _EXACT]
        digits = block.view("<u2").astype(np.float64)
        digits[:, 3::4] = block >> 48  # The top digit has the sign.
        sums = (weights[start : start + _EXACT].T.astype(np.float64) @ digits).astype(np.int64)
        for place, value in enumerate((sums.ravel() @ _places(block.shape[1])).tolist()):
            total += value << (16 * place)
    return total


def _tag(key: bytes, occasion: bytes, parts: Sequence[Numbers], places: Iterable[int], hospitals: int) -> int:
    own_key = hmac.HMAC(key, hashes.SHA256())
    own_key.update(pack((occasion, layout_of(parts))))
    stream = Cipher(algorithms.AES(own_key.finalize()), modes.CTR(bytes(16))).encryptor()
    pads = stream.update(bytes(_BYTES * hospitals))
    total = sum(int.from_bytes(pads[place * _BYTES : (place + 1) * _BYTES]) for place in places)
    for width in sorted({part.limbs.shape[1] for part in parts}):
        limbs = np.concatenate([part.limbs for part in parts if part.limbs.shape[1] == width])
        total += _weighted(limbs, np.frombuffer(stream.update(bytes(8 * len(limbs))), "<u2").reshape(-1, 4))
    return total % _MODULUS


def tag_for(key: bytes, occasion: bytes, parts: Sequence[Numbers], place: int, hospitals: int) -> Numbers:
    """Of the hospital in this place of its group. No two different answers may have one occasion."""
    tag = _tag(key, occasion, parts, [place], hospitals)
    return Numbers(TAG, (), np.array([limbs_of(tag, LIMBS[TAG])]))


def is_genuine(key: bytes, occasion: bytes, total: Sequence[Numbers], hospitals: int) -> bool:
    """Whether this is the sum of the answers that all of the group gave on that occasion."""
    if layout_of(total[-1:]) != ((TAG, ()),) or any(part.kind not in "ifw" for part in total[:-1]):
        return False
    found = whole_number(total[-1].limbs[0]) % _MODULUS
    expected = _tag(key, occasion, total[:-1], range(hospitals), hospitals)
    return constant_time.bytes_eq(found.to_bytes(_BYTES), expected.to_bytes(_BYTES))
