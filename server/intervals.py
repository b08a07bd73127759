"""Normal approximations that several statistics share. Every interval is a 95% one."""

import math
from statistics import NormalDist

Z95 = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def around(estimate: float, variance: float) -> Interval:
    half = Z95 * math.sqrt(max(variance, 0))
    return estimate - half, estimate + half


def wilson(count: int, total: int) -> Interval:
    share, weight = count / total, Z95**2 / total
    low, high = around(share + weight / 2, share * (1 - share) / total + weight / (4 * total))
    return max(low / (1 + weight), 0.0), min(high / (1 + weight), 1.0)
