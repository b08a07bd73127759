"""What model=none shows besides Table 1: how far hospitals differ, and what the sample allows."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Literal

from common.analysis.description import Description
from common.study import Study
from server.publication.sample_size import needed_for_a_number, needed_for_classes, needed_for_hazards
from server.results import Population
from server.results.description import BetweenHospitals, Capacity, Need

_ASSUMED_R2 = (0.15, 0.3, 0.5)
_NEGLIGIBLE, _LEVEL = 0.1, 0.05


def differences(found: Description) -> Iterator[BetweenHospitals]:
    """The largest first. A category is shown by the level that differs most."""
    from scipy.special import chdtrc

    study, outcome = found.plan.study, found.plan.study.outcome
    names: list[tuple[str, Literal["values", "missing", "outcome"]]] = [
        (study.features[one.feature].name, "values") for one in study.columns
    ]
    names += [(one.name, "missing") for one in study.features]
    names += [(outcome.label or "the outcome", "outcome")] * len(study.classes)
    names += [("the time followed" if outcome.time else outcome.label or "the outcome", "outcome")] * bool(
        found.overview.outcome
    )
    tests, rows = int((found.heterogeneity.hospitals > 1).sum()), dict[object, BetweenHospitals]()
    for key, squares, hospitals, patients in zip(names, *found.heterogeneity, strict=True):
        if hospitals > 1:
            deviation = math.sqrt(max(squares - hospitals + 1, 0) / (patients * (1 - 1 / hospitals)))
            p = float(f"{chdtrc(hospitals - 1, max(squares, 0)):.1g}")
            if key not in rows or deviation > rows[key].deviation:
                differs = deviation >= _NEGLIGIBLE and p * tests < _LEVEL
                rows[key] = BetweenHospitals(
                    name=key[0], of=key[1], deviation=round(deviation, 2), p=p, differs=differs
                )
    yield from sorted(rows.values(), key=lambda one: (not one.differs, -one.deviation))


def _parameters(study: Study) -> int:
    """Of one equation, in the first formula or with every variable as it is."""
    levels = [max(len(one.levels) - 1, 1) for one in study.features]
    if not study.formulas:
        return sum(levels)
    products = study.formula(next(iter(study.formulas))).products
    return sum(math.prod(levels[one.feature] * one.width for one in product) for product in products)


def _criterion(study: Study, pooled: Population) -> Callable[[int, float], int] | None:
    """From coefficients and an R2 to patients. None where a count is hidden or 0."""
    if study.outcome.type == "number":
        return needed_for_a_number
    total, counts = pooled.n or 0, [count or 0 for count in pooled.outcome.values()]
    if None in pooled.outcome.values() or not all(counts[place] for place in study.kind.needed_classes):
        return None
    if study.outcome.time:
        return lambda parameters, r2: needed_for_hazards(parameters, r2, counts[1] / total)
    # Each two classes make a logistic regression among their own patients (Pate et al., 2023).
    pairs = [(a + b, b) for a, b in combinations(counts, 2)]
    return lambda parameters, r2: max(
        math.ceil(needed_for_classes(parameters, r2, b / both) * total / both) for both, b in pairs
    )


def capacity(study: Study, pooled: Population) -> Capacity | None:
    if not (needed := _criterion(study, pooled)):
        return None
    parameters, total = _parameters(study), pooled.n or 0

    def need(r2: float) -> Need:
        most = bisect_right(range(1, total), total, key=lambda count: needed(count, r2))
        return Need(r2=r2, patients=needed(parameters, r2), most_parameters=most)

    return Capacity(parameters=parameters, needs=tuple(map(need, _ASSUMED_R2)))
