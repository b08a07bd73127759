"""An answer's arrays as 64-bit lanes, which add up exactly. An array's dtype says how it is summed:

- int64: exactly, in one lane. A value that could overflow the sum is an error.
- uint64: modulo 2^64, for lanes that the caller has packed and bounded.
- float64: as a 192-bit fixed-point number, to 2^-96, in four 48-bit limbs.
- `Wide` float64: the same with sixteen limbs, from 2^-384 to 2^374, for sums in a variable's own unit.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from common.values import Array

MAX_HOSPITALS = 500

LIMB_BITS = 48
LIMB_MASK = (1 << LIMB_BITS) - 1
TAG = "t"
LIMBS = {"f": 4, "w": 16, TAG: 18}
"""By the kind of array. In a real number, half of them lie after the point."""
_LARGEST_INTEGER = (2**63 - 1) // MAX_HOSPITALS

Layout = tuple[tuple[str, tuple[int, ...]], ...]
"""Each array's kind and shape. It follows from the question, and travels in the clear."""


class Wide(np.ndarray):
    """`array.view(Wide)` marks floats whose size is not known beforehand."""


def to_fixed(values: Array, bits: int) -> Array:
    """Round to multiples of 2^-bits."""
    scaled = np.rint(np.ldexp(values.astype(np.float64), bits))
    _require_within(scaled, _LARGEST_INTEGER)
    return scaled.astype(np.int64)


def _require_within(values: Array, largest: float) -> None:
    if not ((values <= largest) & (values >= -largest)).all():
        raise OverflowError("a value is not finite, or too large for a masked sum")


def whole_number(limbs: Array) -> int:
    return sum(value << (LIMB_BITS * place) for place, value in enumerate(limbs.tolist()))


def limbs_of(number: int, count: int) -> list[int]:
    return [number >> (LIMB_BITS * place) & LIMB_MASK for place in range(count)]


def carry(limbs: Array) -> None:
    """Reduce signed limbs [n, limbs], least significant first, modulo their joint width."""
    if len(limbs) == 1:  # As for a tag, where Python's integers are ten times as fast.
        limbs[0] = limbs_of(whole_number(limbs[0]), limbs.shape[1])
        return
    for place in range(limbs.shape[1] - 1):
        limbs[:, place + 1] += limbs[:, place] >> LIMB_BITS
    limbs &= LIMB_MASK


def _to_limbs(values: Array, count: int) -> Array:
    point = count * LIMB_BITS // 2
    _require_within(values, 2.0 ** (point - 1) / (MAX_HOSPITALS + 1))
    whole = np.rint(np.ldexp(np.abs(values.ravel()), point))
    shifted = np.floor(np.ldexp(whole[:, None], -LIMB_BITS * np.arange(count, dtype=np.int32)))
    return (np.fmod(shifted, 2.0**LIMB_BITS) * np.sign(values.reshape(-1, 1))).astype(np.int64)


def _signed(limbs: Array) -> Array:
    """Summed limbs as the digits of each number's size, times its sign."""
    limbs = limbs.copy()
    carry(limbs)
    sign = np.where(limbs[:, -1:] >> (LIMB_BITS - 1), -1, 1)
    limbs *= sign
    carry(limbs)
    return np.asarray(limbs * sign)


class Numbers(NamedTuple):
    """One array as whole numbers: each is the sum of its limbs, times rising powers of 2^48."""

    kind: str
    shape: tuple[int, ...]
    limbs: Array
    """[numbers, limbs]"""

    @classmethod
    def of(cls, array: Array) -> Numbers:
        """A uint64 array is not copied."""
        kind = "w" if isinstance(array, Wide) else array.dtype.kind
        if kind in LIMBS:
            return cls(kind, array.shape, _to_limbs(np.asarray(array), LIMBS[kind]))
        if kind == "i":
            _require_within(array, _LARGEST_INTEGER)
        return cls(kind, array.shape, array.astype(f"<{kind}8", order="C", copy=kind == "i").reshape(-1, 1))

    def array(self) -> Array:
        if self.kind not in LIMBS:
            return self.limbs.reshape(self.shape)
        places = np.arange(self.limbs.shape[1], dtype=np.int32) - self.limbs.shape[1] // 2
        return np.asarray(np.ldexp(self.limbs, LIMB_BITS * places).sum(axis=1)).reshape(self.shape)


def layout_of(parts: Iterable[Numbers]) -> Layout:
    return tuple((part.kind, part.shape) for part in parts)


def _lane_count(kind: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * LIMBS.get(kind, 1)


def size_of(layout: Layout) -> int:
    return 8 * sum(_lane_count(kind, shape) for kind, shape in layout)


def summed_lanes(shares: Sequence[bytes | memoryview]) -> Array:
    """Over every hospital's share, so that the masks cancel."""
    first, *others = (np.frombuffer(share, "<i8") for share in shares)
    lanes = first + others.pop() if others else first.copy()
    for other in others:
        lanes += other
    return lanes


def numbers_in(layout: Layout, lanes: Array) -> list[Numbers]:
    parts, start = [], 0
    for kind, shape in layout:
        limbs = lanes[start : (start := start + _lane_count(kind, shape))].reshape(-1, LIMBS.get(kind, 1))
        parts.append(Numbers(kind, shape, _signed(limbs) if kind in LIMBS and kind != TAG else limbs))
    return parts


def arrays_of(parts: Iterable[Numbers]) -> list[Array]:
    return [part.array() for part in parts if part.kind != TAG]
