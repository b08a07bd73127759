"""Whether there were enough patients to develop a model for two classes (Riley et al., 2019 and 2020)."""

import math

from common.analysis.intervals import Z95
from common.values import Array
from server.results.regression import SampleSize

_SHRINKAGE, _R2_OPTIMISM, _RISK_MARGIN = 0.9, 0.05, 0.05


def patients_needed(parameters: int, r2: float, risk: float) -> SampleSize:
    """`r2` is Cox and Snell's."""
    most_r2 = 1 - (risk**risk * (1 - risk) ** (1 - risk)) ** 2

    def for_shrinkage(factor: float) -> int | None:
        return math.ceil(parameters / ((factor - 1) * math.log1p(-r2 / factor))) if 1e-9 < r2 < factor else None

    return SampleSize(
        parameters=parameters,
        r2=r2,
        for_shrinkage=for_shrinkage(_SHRINKAGE),
        for_r2=for_shrinkage(r2 / (r2 + _R2_OPTIMISM * most_r2)),
        for_overall_risk=math.ceil((Z95 / _RISK_MARGIN) ** 2 * risk * (1 - risk)),
    )


def sample_size(classes: Array, parameters: int, log_likelihood: float) -> SampleSize:
    """With the fit's own R2, shrunk by van Houwelingen's factor."""
    patients = int(classes.sum())
    ratio = max(2 * (log_likelihood - sum(count * math.log(count / patients) for count in classes.tolist())), 1e-9)
    r2 = -math.expm1(-ratio / patients) * max(1 - parameters / ratio, 0)
    return patients_needed(parameters, r2, float(classes[-1] / patients))
