"""Where a spline's knots lie, when the formula only says how many."""

import numpy as np

from common.analysis.quantiles import Cells
from common.analysis.shaping import tidy
from common.study.formulas import Effect
from common.study.transforms import KNOT_SHARES


def place_knots(effect: Effect, count: int, cells: Cells, min_cell: int) -> tuple[float, ...]:
    """At Harrell's quantiles. Where ties leave fewer than three, there are none, and the line is straight."""
    edge = min(min_cell / cells.patients.sum(), 0.5)
    shares = np.clip(KNOT_SHARES[count], edge, 1 - edge)
    values = np.array([cells.quantile(share) for share in shares])
    if len(set(values)) < count:
        values = cells.spread_quantiles(shares)
    values = effect.transform.apply(values) if effect.transform else values
    values = values[np.isfinite(values)]
    span = float(np.ptp(values)) if len(values) else 0
    knots = sorted({tidy(float(value), span) for value in values}) if span else []
    return tuple(knots) if len(knots) >= min(KNOT_SHARES) else ()
