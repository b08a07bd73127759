"""Between a risk and its log-odds."""

import numpy as np

from common.values import Array


def risk_of(log_odds: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def log_odds_of(risks: Array) -> Array:
    """Finite for any risk that a float32 can hold."""
    return np.asarray(np.log(np.maximum(risks, 1e-30) / np.maximum(1 - risks, 1e-7)))
