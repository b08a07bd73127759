"""Seeded draws that are the same on every machine, whatever its libraries' versions."""

import hashlib

import numpy as np

from common.values import Array


def salt(*words: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(words).encode(), digest_size=8).digest(), "little")


def draw(keys: Array, *words: object) -> Array:
    """A uniform number in [0, 1) for each key, such as a patient's, that depends on no other key (SplitMix64)."""
    mixed = keys + np.uint64(salt(*words))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray((mixed >> np.uint64(11)) * 2.0**-53)


def uniforms(count: int, *words: object) -> Array:
    return draw(np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15), *words)


def normals(count: int, *words: object) -> Array:
    """By Box and Muller's method."""
    first, second = uniforms(2 * count, *words).reshape(2, count)
    return np.asarray(np.sqrt(-2 * np.log1p(-first)) * np.cos(2 * np.pi * second))
