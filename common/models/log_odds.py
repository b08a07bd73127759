"""Between a risk and its log-odds."""

import numpy as np

from common.values import Array


def risk_of(log_odds: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def log_odds_of(risks: Array) -> Array:
    """Finite for any risk."""
    return np.asarray(np.log(np.maximum(risks, 1e-30) / np.maximum(1 - risks, 1e-7)))


def log_hazard_of(risks: Array) -> Array:
    """The logarithm of the cumulative hazard that gives these risks."""
    return np.asarray(np.log(-np.log1p(-np.clip(risks, 1e-30, 1 - 1e-7, dtype=np.float64))))
