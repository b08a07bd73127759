"""What a private_trees run may release: the noise in each answer, and what it costs. Both sides work this out.

Costs are in zero-concentrated differential privacy (rho), where they add up. One patient moves an answer, a vector
of integers, by at most UNIT in length, so discrete Gaussian noise of deviation s * UNIT costs 1 / (2 s^2).

The noise is a sum of n hospitals' discrete Gaussians, which is not quite one itself. By Kairouz, Liu and Steinke
(2021), that adds at most 10 n d exp(-pi^2 v) to the Renyi divergence of d numbers, where v is a share's variance.
The settings' limits keep v above 10^6, so the term is below the smallest float, and within the slack of `rho_for`.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from common.settings import PrivateTreeSettings, Settings

UNIT = 2**20
"""One patient's largest effect on an answer, as the Euclidean length of the change."""

SURVEY_SHARE = 0.09
"""Of a run's cost. The trees share the rest equally."""

_CLASS_SHARE = 1 / 9  # of the survey; the columns share the rest equally
_ORDERS = 1 + np.geomspace(0.02, 20_000, 500)
_SLACK = 1e-9


@lru_cache(maxsize=64)
def epsilon_of(rho: float, delta: float) -> float:
    from dp_accounting.rdp import compute_epsilon  # It takes a second to load.

    return float(compute_epsilon(_ORDERS.tolist(), (rho * _ORDERS).tolist(), delta)[0])


@lru_cache(maxsize=64)
def rho_for(epsilon: float, delta: float) -> float:
    """Just under the largest cost within (epsilon, delta), so that rounding in a sum of costs cannot exceed it."""
    low, high = -40.0, 200.0  # logarithms
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if epsilon_of(math.exp(middle), delta) <= epsilon else (low, middle)
    return math.exp(low) * (1 - _SLACK)


def survey_weights(columns: int) -> tuple[int, int]:
    """What a patient adds to the count of a class, and to one cell of each column: together no longer than UNIT."""
    return int(UNIT * math.sqrt(_CLASS_SHARE)), int(UNIT * math.sqrt((1 - _CLASS_SHARE) / columns))


@dataclass(frozen=True)
class Noise:
    """For each number of an answer, in units of one patient's largest effect."""

    rho: float
    """The cost of the answer."""
    hospitals: int

    @property
    def share(self) -> float:
        """The deviation that each hospital adds. The shares suffice without any one, which its owner could subtract."""
        return math.sqrt(1 / (2 * self.rho) / max(self.hospitals - 1, 1))

    @property
    def pooled(self) -> float:
        """The deviation in the sum that the coordinator sees."""
        return self.share * math.sqrt(self.hospitals)


@dataclass(frozen=True)
class Mechanism:
    """It follows from the plan alone, which every hospital has checked and signed."""

    settings: PrivateTreeSettings
    rho: float
    """The cost of the whole run."""
    hospitals: int

    @classmethod
    def of(cls, run: Settings, hospitals: int) -> Self:
        (settings,) = (model for model in run.tree_models if isinstance(model, PrivateTreeSettings))
        return cls(settings, rho_for(settings.epsilon, settings.delta), hospitals)

    @property
    def survey(self) -> Noise:
        return Noise(self.rho * SURVEY_SHARE, self.hospitals)

    @property
    def tree(self) -> Noise:
        """For the leaves of one tree. A patient is in one leaf, and all classes share the tree's shape."""
        return Noise(self.rho * (1 - SURVEY_SHARE) / self.settings.trees, self.hospitals)
