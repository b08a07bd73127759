"""Bounds for gross outliers, and logarithms for skewed numbers, chosen from pooled quantiles of the training patients.

Every rule is in terms of deciles, so none depends on a variable's origin or unit, and no outlier can move one.
"""

import math
from typing import NamedTuple

import numpy as np

from common.columns import columns_of
from common.predictors import Inputs, Scaling, Shape
from common.questions.averaging import ClassSums
from common.values import Array
from server.bins import Cells, column_cells
from server.fitting import Task

_BINS = 64
_SKEWED = 2
"""How many times farther from the median one outer decile lies than the other."""
_FENCE = 1.5
"""Ranges between the outer deciles, beyond them: for a normal variable, about five standard deviations out."""
_TAIL = 0.005


class Form(NamedTuple):
    """One way to prepare a number."""

    shape: Shape | None
    mean: float
    deviation: float


def _tidy(value: float, scale: float) -> float:
    """To about a hundredth of the scale, so that the report can state it exactly."""
    return round(value, 2 - math.floor(math.log10(scale)))


def _fences(first: float, ninth: float) -> tuple[float, float]:
    return first - _FENCE * (ninth - first), ninth + _FENCE * (ninth - first)


def _upper_bound(values: Array, patients: Array, fence: float, fewest: int) -> float:
    """Where many lie past the fence, as with a code for missing, they are brought in to the edge of the others."""
    inside = np.cumsum(patients[values <= fence])
    if patients.sum() - inside[-1] < fewest:
        return fence
    return float(values[np.searchsorted(inside, inside[-1] - fewest + 1)])


def _bounds(cells: Cells, low: float, high: float, fewest: int) -> tuple[float, float]:
    values = cells.values()
    tighter = (
        -_upper_bound(-values[::-1], cells.patients[::-1], -low, fewest),
        _upper_bound(values, cells.patients, high, fewest),
    )
    first, _, ninth = cells.deciles()
    return low if tighter[0] > first else tighter[0], high if tighter[1] < ninth else tighter[1]


def shapes_for(cells: Cells, fewest: int) -> list[Shape]:
    """The bounded value and, if it is strongly skewed, its logarithm. Nothing where the deciles say too little."""
    first, median, ninth = cells.deciles().tolist()
    span, (short, long) = ninth - first, sorted([median - first, ninth - median])
    if not span or cells.patients.sum() < 4 * fewest:
        return []
    low, high = _fences(first, ninth)
    logged = []
    if short and long > _SKEWED * short:
        # The pole from which the deciles' logarithms are symmetric. For a log-normal variable it is 0.
        side, ratio, distance = 1 if ninth - median == long else -1, long / short, short * long / (long - short)
        pole = median - side * distance
        near, far = distance / ratio**1.8, distance * ratio ** (1 + 2 * _FENCE)  # near is about the first percentile
        pole = _tidy(pole, near)
        ends = sorted([_tidy(pole + side * near, near), _tidy(pole + side * far, max(far / 10, near))])
        logged = [Shape(low=ends[0], high=ends[1], pole=pole)]
        # A long tail is no outlier, so the straight form keeps all of it but the tip.
        tip = max(_TAIL, fewest / cells.patients.sum())
        low = min(low, max(ends[0], cells.quantile(tip)))
        high = max(high, min(ends[1], cells.quantile(1 - tip)))
    low, high = _bounds(cells, low, high, fewest)
    return [Shape(low=_tidy(low, span), high=_tidy(high, span)), *logged]


def _moments(values: Array, cells: Cells) -> tuple[float, float]:
    mean = np.average(values, weights=cells.patients)
    return float(mean), float(np.average((values - mean) ** 2, weights=cells.patients) ** 0.5)


def _form(shape: Shape, cells: Cells, as_it_is: Form) -> Form:
    """Scaled by the quantiles, since exact sums with and without bounds would differ by the outliers' own values."""
    values = shape.apply(cells.values())
    if np.array_equal(values, cells.values()):
        return as_it_is._replace(shape=shape)
    mean, deviation = _moments(values, cells)
    return Form(shape, mean, deviation or 1)


def bulk_deviation(cells: Cells, fewest: int) -> float:
    """The standard deviation, with all that lies past the fences brought in. 0 where the deciles say too little."""
    first, _, ninth = cells.deciles().tolist()
    if first == ninth or cells.patients.sum() < 4 * fewest:
        return 0.0
    low, high = _bounds(cells, *_fences(first, ninth), fewest)
    return _moments(np.clip(cells.values(), low, high), cells)[1]


def _inputs(columns: list[int], forms: list[Form]) -> Inputs:
    shapes, mean, deviation = zip(*forms, strict=True)
    return Inputs(columns=tuple(columns), scaling=Scaling(mean=mean, deviation=deviation, shapes=shapes))


def log_likelihood(values: Array, patients: Array, classes: Array, sums: Array) -> float:
    """Of the best logistic regression on one column, with a standard normal prior on its slopes.

    It depends on outcomes only through each class's size and its sum of the column.
    """
    from scipy.optimize import minimize

    table = np.column_stack([np.ones(len(values)), values])
    observed = np.array([classes, sums + classes * (patients @ values - sums.sum()) / classes.sum()])
    scale = np.sqrt(classes * (1 - classes / classes.sum()))  # Each parameter in about its standard errors

    def cost(scaled: Array) -> tuple[float, Array]:
        weights = scaled.reshape(2, -1) / scale
        margins = table @ weights + np.log(classes)
        totals = np.logaddexp.reduce(margins, axis=1)
        gradient = (table.T * patients) @ np.exp(margins - totals[:, None]) - observed + weights * [[0], [1]]
        value = patients @ totals - (observed * weights).sum() + weights[1] @ weights[1] / 2
        return float(value), (gradient / scale).ravel()

    return -float(minimize(cost, np.zeros(2 * len(classes)), jac=True, method="L-BFGS-B").fun)


def _better_forms(task: Task, choices: dict[int, list[Form]], cells: dict[int, Cells]) -> dict[int, Form]:
    """Of each number's two forms, the one that fits the outcome better by itself."""
    tried = [(column, form) for column, forms in choices.items() for form in forms]
    question = ClassSums(inputs=_inputs([column for column, _ in tried], [form for _, form in tried]))
    fits = []
    for (column, form), sums in zip(tried, task.federation.total(question).sums.T, strict=True):
        assert form.shape
        found = cells[column]
        values = np.append((form.shape.apply(found.values()) - form.mean) / form.deviation, 0)
        patients = np.append(found.patients, task.prepared.patients - found.patients.sum())  # The missing are at 0.
        fits.append(log_likelihood(values, patients, task.prepared.classes, sums))
    best = np.reshape(fits, (-1, 2)).argmax(axis=1)
    return {column: forms[index] for (column, forms), index in zip(choices.items(), best, strict=True)}


def shaped(task: Task, inputs: Inputs) -> Inputs:
    federation, varies = task.federation, task.prepared.spread.deviation > 0
    every, fewest = columns_of(federation.plan.study.features), federation.plan.settings.min_cell
    pairs = zip(inputs.columns, inputs.scaling.mean, inputs.scaling.deviation, strict=True)
    forms = {column: Form(None, mean, deviation) for column, mean, deviation in pairs}
    numbers = [column for column in inputs.columns if every[column].numeric and varies[column]]
    cells, choices = column_cells(federation, ("train",), numbers, varies, _BINS), {}
    for column, found in cells.items():
        options = [_form(shape, found, forms[column]) for shape in shapes_for(found, fewest)]
        if len(options) > 1:
            choices[column] = options
        elif options:
            forms[column] = options[0]
    if choices:
        forms |= _better_forms(task, choices, cells)
    return _inputs(list(forms), list(forms.values()))
