"""Whether there were enough patients to develop a model (Riley et al., 2019 and 2020)."""

import math
from bisect import bisect_left

from common.analysis.intervals import Z95
from common.values import Array
from server.results.regression import SampleSize

_SHRINKAGE, _R2_OPTIMISM, _RISK_MARGIN = 0.9, 0.05, 0.05


def _most_r2(risk: float) -> float:
    return float(1 - (risk**risk * (1 - risk) ** (1 - risk)) ** 2)


def patients_needed(parameters: int, r2: float, risk: float, most_r2: float | None = None) -> SampleSize:
    """`r2` is Cox and Snell's."""
    most_r2 = most_r2 or _most_r2(risk)

    def for_shrinkage(factor: float) -> int | None:
        return math.ceil(parameters / ((factor - 1) * math.log1p(-r2 / factor))) if 1e-9 < r2 < factor else None

    return SampleSize(
        parameters=parameters,
        r2=r2,
        for_shrinkage=for_shrinkage(_SHRINKAGE),
        for_r2=for_shrinkage(r2 / (r2 + _R2_OPTIMISM * most_r2)),
        for_overall_risk=math.ceil((Z95 / _RISK_MARGIN) ** 2 * risk * (1 - risk)),
    )


def _for_all_three(parameters: int, share: float, risk: float, most_r2: float) -> int:
    size = patients_needed(parameters, share * most_r2, risk, most_r2)
    return max(size.for_shrinkage or 0, size.for_r2 or 0, size.for_overall_risk)


def needed_for_classes(parameters: int, nagelkerke: float, risk: float) -> int:
    return _for_all_three(parameters, nagelkerke, risk, _most_r2(risk))


def needed_for_hazards(parameters: int, nagelkerke: float, events: float) -> int:
    """`events` is their share of the patients."""
    return _for_all_three(parameters, nagelkerke, events, -math.expm1(2 * events * (math.log(events) - 1)))


def needed_for_a_number(parameters: int, r2: float) -> int:
    """For Copas's shrinkage, the optimism of R2, and the residual standard deviation to within a tenth."""

    def shrinks_little(patients: int) -> bool:
        apparent = (r2 * (patients - parameters - 1) + parameters) / (patients - 1)
        return 1 + (parameters - 2) / (patients * math.log1p(-apparent)) >= _SHRINKAGE

    least = max(234 + parameters, math.ceil(1 + parameters * (1 - r2) / _R2_OPTIMISM))
    return least + bisect_left(range(least, 10**9), True, key=shrinks_little)


def sample_size(classes: Array, parameters: int, log_likelihood: float) -> SampleSize:
    """With the fit's own R2, shrunk by van Houwelingen's factor."""
    patients = int(classes.sum())
    ratio = max(2 * (log_likelihood - sum(count * math.log(count / patients) for count in classes.tolist())), 1e-9)
    r2 = -math.expm1(-ratio / patients) * max(1 - parameters / ratio, 0)
    return patients_needed(parameters, r2, float(classes[-1] / patients))
