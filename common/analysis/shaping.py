"""The forms in which a number may enter a model: within bounds, as a logarithm, or with its far values as they are.

Every rule is in terms of the training patients' pooled quantiles, so none depends on a variable's origin or unit, and
no outlier can move one. Where a number has several forms, the regression is given them all, and keeps those it needs.
"""

from decimal import Decimal

import numpy as np

from common.analysis.fitting import Task
from common.analysis.quantiles import Cells, column_cells
from common.models.design import Design, Shape, Term
from common.values import Array

_BINS = 64
_SKEWED = 2
"""How many times farther from the median one outer decile lies than the other."""
_FENCE = 1.5
"""Ranges between the outer deciles, beyond them: for a normal variable, about five standard deviations out."""
_APART = 6
"""Interquartile ranges beyond a quartile. A decile that lies farther out belongs to a group of its own."""
_TIP = 0.005
_MANY = 20
"""Patients past a bound, from which on they may be a real group, and the outcomes can tell."""


def tidy(value: float, scale: float) -> float:
    """To about a hundredth of the scale, so that the report can state it exactly."""
    return round(value, 2 - Decimal(scale).adjusted())


def _upper_bound(values: Array, patients: Array, fence: float, fewest: int) -> float:
    """Where several lie past the fence, as with a code for missing, they are brought in to the edge of the others."""
    inside = np.cumsum(patients[values <= fence])
    if patients.sum() - inside[-1] < fewest:
        return fence
    return float(values[np.searchsorted(inside, inside[-1] - fewest + 1)])


def _bounded(cells: Cells, fences: tuple[float, float], core: tuple[float, float], fewest: int) -> Shape:
    """Within the fences, and never short of the core."""
    values, span = cells.values(), core[1] - core[0]
    low = -_upper_bound(-values[::-1], cells.patients[::-1], -fences[0], fewest)
    high = _upper_bound(values, cells.patients, fences[1], fewest)
    return Shape(low=tidy(min(low, core[0]), span), high=tidy(max(high, core[1]), span))


def _fences(low: float, high: float, ranges: float) -> tuple[float, float]:
    return low - ranges * (high - low), high + ranges * (high - low)


def _logarithm(first: float, median: float, ninth: float) -> Shape | None:
    """From the pole that makes the deciles symmetric, which for a log-normal variable is 0."""
    short, long = sorted([median - first, ninth - median])
    if not short or long <= _SKEWED * short:
        return None
    side, ratio, distance = 1 if ninth - median == long else -1, long / short, short * long / (long - short)
    # Near is about the first percentile. A decimal's power, unlike a float's, is the same on every machine.
    near, far = (distance * float(Decimal(ratio) ** Decimal(power)) for power in (-1.8, 1 + 2 * _FENCE))
    pole = tidy(median - side * distance, near)
    low, high = sorted([tidy(pole + side * near, near), tidy(pole + side * far, far / 10)])
    return Shape(low=low, high=high, pole=pole)


def _without_a_far_group(cells: Cells) -> Cells | None:
    """Where so many patients lie far out, as with a common code, that they hold a decile."""
    (first, _, ninth), values = cells.deciles(), cells.values()
    low, high = _fences(cells.quantile(0.25), cells.quantile(0.75), _APART)
    if low == high or (low <= first and ninth <= high):
        return None
    inside = ((values >= low) | (first >= low)) & ((values <= high) | (ninth <= high))
    return Cells(cells.start[inside], cells.width[inside], cells.patients[inside], cells.origin)


def _with_the_far_values(cells: Cells, forms: list[Shape], span: float, fewest: int) -> list[Shape]:
    """A code such as 999 then gets an effect of its own, and a real minority, as on dialysis, keeps its values."""
    values, many = cells.values(), max(_MANY, 2 * fewest)
    low, high = min(form.low for form in forms), max(form.high for form in forms)
    below, above = (cells.patients[past].sum() >= many for past in (values < low - span / 2, values > high + span / 2))
    if not below and not above:
        return []
    tip = many / 2 / cells.patients.sum()
    wide = Shape(
        low=tidy(cells.quantile(tip), span) if below else low,
        high=tidy(cells.quantile(1 - tip), span) if above else high,
    )
    if (below and above) or any(form.pole is not None for form in forms):
        return [wide]
    return [wide, wide.model_copy(update={"pole": tidy(low - span if above else high + span, span)})]


def _says_enough(cells: Cells, fewest: int) -> bool:
    """Otherwise the quantiles would be a few patients' own values."""
    return bool(cells.patients.sum() - cells.patients.max() >= 4 * fewest and np.ptp(cells.deciles()))


def _usual_forms(cells: Cells, fewest: int) -> list[Shape]:
    if not _says_enough(cells, fewest):
        return []
    first, median, ninth = cells.deciles().tolist()
    low, high = _fences(first, ninth, _FENCE)
    if logarithm := _logarithm(first, median, ninth):
        # A long tail is no outlier, so the straight form keeps all of it but the tip.
        tip = max(_TIP, fewest / cells.patients.sum())
        low = min(low, max(logarithm.low, cells.quantile(tip)))
        high = max(high, min(logarithm.high, cells.quantile(1 - tip)))
    return [_bounded(cells, (low, high), (first, ninth), fewest), *filter(None, [logarithm])]


def forms_of(cells: Cells, fewest: int) -> list[Shape]:
    if not (forms := _usual_forms(cells, fewest)):
        return []
    rest, far = _without_a_far_group(cells), _with_the_far_values(cells, forms, float(np.ptp(cells.deciles())), fewest)
    return [*forms, *(_usual_forms(rest, fewest) if rest else ()), *far]


def _moments(shape: Shape, cells: Cells) -> tuple[float, float]:
    values = shape.apply(cells.values())
    mean = np.average(values, weights=cells.patients)
    return float(mean), float(np.average((values - mean) ** 2, weights=cells.patients) ** 0.5)


def bulk_deviation(cells: Cells, fewest: int) -> float:
    """The standard deviation, with all far values brought in. 0 where the quantiles say too little."""
    if not _says_enough(cells, fewest):
        return 0.0
    bulk = rest if (rest := _without_a_far_group(cells)) and _says_enough(rest, fewest) else cells
    first, _, ninth = bulk.deciles().tolist()
    return _moments(_bounded(bulk, _fences(first, ninth, _FENCE), (first, ninth), fewest), cells)[1]


def _in_form(term: Term, shape: Shape, cells: Cells) -> Term:
    """Scaled by the quantiles: exact sums with and without bounds would differ by the outliers' own values."""
    unchanged = np.array_equal(shape.apply(cells.values()), cells.values())
    mean, deviation = (term.centre, term.scale) if unchanged else _moments(shape, cells)
    return term.model_copy(update={"shape": shape, "centre": mean, "scale": deviation or 1.0})


def shaped(task: Task, design: Design) -> Design:
    """A number's column stands once for each of its forms."""
    varies, places = task.prepared.spread.deviation > 0, design.places(task.study)
    numbers = [place for place, term in zip(places, design.terms, strict=True) if term.numeric and varies[place]]
    cells, terms = column_cells(task.federation, ("train",), numbers, varies, _BINS), list[Term]()
    for place, term in zip(places, design.terms, strict=True):
        forms = forms_of(cells[place], task.settings.min_cell) if place in cells else []
        terms += [_in_form(term, shape, cells[place]) for shape in forms] or [term]
    return Design(terms=tuple(terms), imputes=True)
