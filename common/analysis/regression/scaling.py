"""Centres, scales and fills for any terms. A formula's are summed only once enough patients are known to carry them."""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np

from common.analysis.fitting import Task
from common.analysis.moments import commonest_level
from common.errors import NoFit
from common.models.design import Design, Factor, Term
from common.privacy.small_counts import is_small
from common.protocol.questions.preparation import ColumnValues, CountBelow
from common.protocol.questions.screening import CarrierCounts, Carriers, TermMoments


def _fill(task: Task, factor: Factor, rounded: Collection[int]) -> dict[str, float]:
    spread, place = task.prepared.spread, task.study.first_columns[factor.feature] + (factor.level or 0)
    mean = float(spread.mean[place])
    if factor.feature in rounded and factor.numeric:
        near = round(mean, -Decimal(spread.deviation[place] or 1).adjusted())
        mean = near if np.isfinite(factor.of_raw(np.array([near]))[0]) else mean
    elif factor.feature in rounded:
        mean = commonest_level(task.study, factor.feature, spread) == (1 if factor.level is None else factor.level)
    return {"fill": factor.at_mean(mean)}


def with_rounded_fills(task: Task, products: Sequence[Term]) -> set[int]:
    """The features whose gaps take a round value, or the commonest level.

    A mean has digits that no patient has. In the sum of a product, they would mark the share of the few who lack it.
    """
    study, present = task.study, task.prepared.spread.present
    features = sorted({one.feature for term in products for one in term.factors})
    if not (features := [one for one in features if present[study.first_columns[one]] < task.prepared.patients]):
        return set()
    gaps = carrier_counts(
        task, [Term.of(study.columns[study.first_columns[one]]) for one in features], with_gaps=True
    ).gaps
    in_threes = {one.feature for term in products if len(term.factors) > 2 for one in term.factors}
    few = [is_small(own, task.settings.min_cell).any() for own in gaps.T]
    return {
        one
        for one, is_few in zip(features, few, strict=True)
        if is_few or (one in in_threes and task.settings.min_cell > 1)
    }


def require_defined(task: Task, terms: Sequence[Term]) -> None:
    design = Design(terms=tuple(terms), imputes=False)
    if not (least := design.least):
        return
    origins = {one.feature: one.transform.origin for one in design.factors if one.transform and one.feature in least}
    bounds = [(feature, least[feature], least[feature] > origins[feature]) for feature in least]
    series = ColumnValues(
        parts=("train",),
        columns=tuple(task.study.first_columns[feature] for feature in least),
        origins=tuple(float(np.nextafter(value, -np.inf)) if is_open else value for _, value, is_open in bounds),
    )
    cuts = tuple(np.array([np.finfo(np.float32).tiny * is_open]) for *_, is_open in bounds)
    below = task.federation.total(CountBelow(series=series, cuts=cuts)).below
    for (feature, value, is_open), count in zip(bounds, below, strict=True):
        if count:
            name, limit = task.study.features[feature].name, f"{round(value, 12) + 0:g}"
            raise NoFit(
                f"The formula needs {name} to be {f'above {limit}' if is_open else f'{limit} or more'}, and some "
                f"training patient's is not. Shift it, as in log({name} + 1), or give it a `range` that leaves such "
                "values out."
            )


def carrier_counts(task: Task, terms: Sequence[Term], *, with_gaps: bool = False) -> CarrierCounts:
    bare = (term.with_factors(lambda _: {"fill": None}).model_copy(update={"centre": 0.0}) for term in terms)
    return task.federation.total(Carriers(design=Design(terms=tuple(bare), imputes=False), with_gaps=with_gaps))


def _summed(task: Task, terms: Sequence[Term]) -> list[Term | None]:
    """About the mean patient's value, so that a large offset costs no precision."""
    about = [term.model_copy(update={"centre": math.prod(one.fill or 0 for one in term.factors)}) for term in terms]
    about = [term.model_copy(update={"scale": 1.0}) for term in about]
    sums = task.federation.total(TermMoments(design=Design(terms=tuple(about), imputes=True)))
    shifts = sums.first / task.prepared.patients
    deviations = np.sqrt(np.maximum(sums.second / task.prepared.patients - shifts**2, 0))
    return [
        term.model_copy(update={"centre": term.centre + shift, "scale": deviation})
        if deviation > 1e-7 * abs(shift)
        else None
        for term, shift, deviation in zip(about, shifts.tolist(), deviations.tolist(), strict=True)
    ]


def standardised(task: Task, terms: Sequence[Term], rounded: Collection[int] = ()) -> list[Term]:
    """Without those of a formula's terms that do not vary, or that few patients of some class carry."""
    study, fewest, found = task.study, task.settings.min_cell, dict[int, Term | None]()
    for place, term in enumerate(terms):
        if term.is_plain and not term.is_offset:
            column = study.first_columns[term.feature] + (term.level or 0)
            found[place] = plain = term if term.shape else task.prepared.standardised(study, [column]).terms[0]
            if term.feature in rounded:
                found[place] = plain.with_factors(lambda factor: _fill(task, factor, rounded))
    if derived := [place for place in range(len(terms)) if place not in found]:
        counts = carrier_counts(task, [terms[place] for place in derived]).counts
        enough = counts.any(axis=0) & ((counts == 0) | (counts >= fewest)).all(axis=0)
        derived = [place for place, is_carried in zip(derived, enough, strict=True) if is_carried]
        filled = [terms[place].with_factors(lambda factor: _fill(task, factor, rounded)) for place in derived]
        # The main fit's sums, less a fold's, would be those of the fold alone.
        found |= zip(derived, filled if task.precedent or not filled else _summed(task, filled), strict=True)
    return [kept for place in sorted(found) if (kept := found[place])]
