"""Where a spline's knots lie, when the formula only says how many, and which patients they set apart."""

import numpy as np

from common.analysis.quantiles import Cells
from common.analysis.shaping import tidy
from common.models.design import Factor
from common.privacy.small_counts import is_small
from common.study.formulas import Effect
from common.study.transforms import KNOT_SHARES
from common.values import Array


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


def above_each_knot(factor: Factor) -> list[Factor]:
    """For counting: the first is not 0 for any patient, and the others for those above each knot."""
    assert factor.transform
    lowest = factor.transform.knots[0] - 1e6 * (factor.transform.knots[-1] - factor.transform.knots[0])
    steps = (
        {"knots": (knot, knot + 1 + abs(knot), knot + 2 + 2 * abs(knot)), "piece": 1}
        for knot in (lowest, *factor.transform.knots)
    )
    return [factor.model_copy(update={"transform": factor.transform.model_copy(update=step)}) for step in steps]


def sets_a_few_apart(above: Array, min_cell: int) -> bool:
    """From those counts [classes, 1 + knots]. A spline's terms can add up to 0 everywhere but below its third knot,
    above its third from last, or within five neighbouring ones."""
    spans = np.column_stack([above[:, 0] - above[:, 3], above[:, -3], above[:, 1:-4] - above[:, 5:]])
    return bool(is_small(spans, min_cell).any() or not spans.any(axis=0).all())
