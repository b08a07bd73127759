"""Whether two machines worked out the same value, but for rounding."""

import math

import numpy as np

from common.analysis.federation import SLACK
from common.values import Array, Value

_TINY = 1e-12


def _arrays_alike(own: Array, other: Array) -> bool:
    if own.shape != other.shape or own.dtype != other.dtype:
        return False
    if (is_same := own.tobytes() == other.tobytes()) or own.dtype.kind != "f":
        return is_same
    if own.dtype == np.float32:  # Each was rounded from a float64, perhaps the other way.
        return np.allclose(other, own, rtol=4e-7, atol=1e-9)
    return np.allclose(other, own, rtol=0, atol=SLACK * np.abs(own).max() + _TINY)


def alike(own: object, other: object) -> bool:
    if isinstance(own, np.ndarray) and isinstance(other, np.ndarray):
        return _arrays_alike(own, other)
    if isinstance(own, float) and isinstance(other, float):
        return math.isclose(own, other, rel_tol=SLACK, abs_tol=_TINY)
    if isinstance(own, tuple) and isinstance(other, tuple):
        return len(own) == len(other) and all(map(alike, own, other, strict=True))
    if isinstance(own, dict) and isinstance(other, dict):
        return own.keys() == other.keys() and all(alike(value, other[key]) for key, value in own.items())
    if isinstance(own, Value):
        return type(own) is type(other) and alike(own.__dict__, other.__dict__)
    return not isinstance(other, np.ndarray) and own == other
