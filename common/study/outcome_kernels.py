"""The gradients and hessians of classes for boosting (Nan et al., equations 6 and 7), compiled.

A kernel takes margins [margins, rows], of which the first rows train. It fills `packed` [margins, training rows], and
returns the summed loss of those rows and of the rest. Each patient's terms are rounded before any sum, so no total
depends on who is at which hospital.
"""

import math

import numpy as np
from numba import njit, uint64

from common.compiled import compiled
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array

_SIGNATURE = "i8[::1](f4[:, ::1], i2[::1], i8, i8[:, ::1])"


@njit(inline="always")
def _packed(gradient: float, hessian: float, scale: float) -> int:
    return (int(np.rint(gradient * scale)) << 32) + int(np.rint(hessian * scale))


@njit(inline="always")
def _fixed(loss: float) -> int:
    return int(np.rint(min(max(loss, 0.0), 80.0) * 2.0**LOSS_BITS))


@compiled(_SIGNATURE, error_model="numpy")
def logistic(margins: Array, outcome: Array, bits: int, packed: Array) -> Array:
    training, scale, losses = packed.shape[1], 2.0**bits, np.zeros(2, np.int64)
    for part in range(2):
        total = 0
        for row in range(training if part else 0, len(outcome) if part else training):
            i = uint64(row)
            margin = np.float64(margins[0, i])
            sum_ = 1 + math.exp(-max(margin, -80.0))
            total += _fixed(math.log(sum_) + (1 - outcome[i]) * margin)
            if not part:
                p = 1 / sum_
                packed[0, i] = _packed(p - outcome[i], p * (1 - p), scale)
        losses[part] = total
    return losses


@compiled(_SIGNATURE, error_model="numpy")
def softmax(margins: Array, outcome: Array, bits: int, packed: Array) -> Array:
    count, training = packed.shape
    scale, losses, powers = 2.0**bits, np.zeros(2, np.int64), np.empty(count)
    for row in range(len(outcome)):
        i = uint64(row)
        top, sum_ = np.float64(margins[0, i]), 0.0
        for k in range(1, count):
            top = max(top, margins[k, i])
        for k in range(count):
            powers[k] = math.exp(margins[k, i] - top)
            sum_ += powers[k]
        losses[int(row >= training)] += _fixed(math.log(sum_) + top - margins[outcome[i], i])
        if row < training:
            for k in range(count):
                p = powers[k] / sum_
                packed[k, i] = _packed(p - (outcome[i] == k), 2 * p * (1 - p), scale)
    return losses
