"""Normal approximations that several statistics share. Every interval is a 95% one."""

import math
import sys
from statistics import NormalDist

Z95 = NormalDist().inv_cdf(0.975)
_LARGEST_LOG = -math.log(sys.float_info.min)

Interval = tuple[float, float]


def two_sided_p(z: float, df: float | None = None) -> float:
    """Student's, with degrees of freedom."""
    if df is None:
        return math.erfc(abs(z) / math.sqrt(2))
    from scipy.special import stdtr

    return float(2 * stdtr(df, -abs(z)))


def quantile_95(df: float | None) -> float:
    if df is None:
        return Z95
    from scipy.special import stdtrit

    return float(stdtrit(df, 0.975))


def around(estimate: float, variance: float) -> Interval:
    half = Z95 * math.sqrt(max(variance, 0))
    return estimate - half, estimate + half


def ratio_from_log(log: float) -> float | None:
    """None where a float cannot hold it."""
    return math.exp(log) if abs(log) < _LARGEST_LOG else None


def wilson(count: int, total: int) -> Interval:
    share, weight = count / total, Z95**2 / total
    low, high = around(share + weight / 2, share * (1 - share) / total + weight / (4 * total))
    return max(low / (1 + weight), 0.0), min(high / (1 + weight), 1.0)
