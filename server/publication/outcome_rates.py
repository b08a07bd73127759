"""What a confusion matrix gives, for each kind of outcome. A rate is hidden with the counts that it would give away."""

from collections.abc import Mapping
from functools import singledispatch
from typing import Any

import numpy as np

from common.analysis.intervals import wilson
from common.privacy.small_counts import is_small
from common.study.outcome_kinds import Classes, ManyClasses, TwoClasses
from common.values import Array
from server.publication.cells import lower_bound, margins_give_away
from server.results import Rates

ClassRates = dict[str, list[float | None]]
"""By the rate's name, and then by class. None has nothing to divide by."""


def _rates(confusion: Array) -> ClassRates:
    right, true, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    return {
        name: [count / among if among else None for count, among in zip(right, totals, strict=True)]
        for name, totals in (("precision", predicted), ("recall", true), ("f1", (true + predicted) / 2))
    }


def _means(rates: ClassRates, weights: Array) -> dict[str, float | None]:
    """Each over the classes that have that rate."""
    means: dict[str, float | None] = {}
    for name, values in rates.items():
        known = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
        total = sum(weight for _, weight in known)
        means[name] = sum(value * weight for value, weight in known) / total if total else None
    return means


def _add_shares(shares: Mapping[str, tuple[int, int]], found: dict[str, Any]) -> None:
    for name, (count, among) in shares.items():
        if among:
            found[name], found["intervals"][name] = count / among, wilson(count, among)


@singledispatch
def add_rates(kind: Classes, confusion: Array, min_cell: int, found: dict[str, Any]) -> ClassRates:
    """Adds the overall rates to `found`, and returns each class's if they may be shown."""
    raise NotImplementedError


@add_rates.register
def _of_the_event(kind: TwoClasses, confusion: Array, min_cell: int, found: dict[str, Any]) -> ClassRates:
    (tn, fp), (fn, tp) = confusion.tolist()
    if found["hidden"]:
        bounds = {"recall": lower_bound(tp, fn, min_cell), "specificity": lower_bound(tn, fp, min_cell)}
        found["at_least"] = {name: bound for name, bound in bounds.items() if bound is not None}
        return {}
    rates = {name: values for name, values in _rates(confusion).items() if tp + fn or name == "precision"}
    found |= {name: values[1] for name, values in rates.items()}
    shares = {
        "accuracy": (tn + tp, int(confusion.sum())),
        "recall": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "precision": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }
    _add_shares(shares, found)
    return rates


@add_rates.register
def _over_the_classes(kind: ManyClasses, confusion: Array, min_cell: int, found: dict[str, Any]) -> ClassRates:
    right, total, rates = int(np.trace(confusion)), int(confusion.sum()), _rates(confusion)
    if found["hidden"] and margins_give_away(confusion, min_cell):
        rates = {}
    else:
        found |= _means(rates, np.ones(len(confusion)))
        found["weighted"] = Rates(**_means(rates, confusion.sum(axis=1)))
    if rates or not is_small(np.array([right, total - right]), min_cell).any():
        _add_shares({"accuracy": (right, total)}, found)
    return rates
