"""No term may rest on a few patients: its gradient would be theirs alone, at every step. Such terms are found first."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from common.analysis.fitting import Screened, Task
from common.analysis.screening.covariance import rough_covariance
from common.analysis.screening.flags import redundant_flags
from common.errors import NoFit
from common.models.curvature import restricted
from common.models.design import Design
from common.privacy.small_counts import is_small
from common.values import Array

MOST_COLUMNS = 1000
"""Wider than this, correlations are left for the fit itself to find."""


def carriers(task: Task) -> Array:
    """For each column: how many patients have the number, or the rarer side of the flag. 0 where nothing varies."""
    spread = task.prepared.spread
    rarer = np.where([column.numeric for column in task.study.columns], 1, np.minimum(spread.mean, 1 - spread.mean))
    counts = np.rint(spread.present * rarer) * (spread.deviation > 0)
    # The first gradient is a number's sum over each class, so the class with the fewest decides.
    by_class = task.prepared.fewest_in_a_class[[column.feature for column in task.study.columns]]
    return np.asarray(np.where(is_small(by_class, task.settings.min_cell) & (counts > 0), by_class, counts))


def _carried(task: Task, places: Sequence[int]) -> list[int]:
    """The columns that pass on counts. A category's commonest level comes last, and rare levels merge with it."""
    every, fewest, counts = task.study.columns, task.settings.min_cell, carriers(task)
    order = sorted(set(places), key=lambda place: (every[place].feature, task.prepared.spread.mean[place]))
    kept, merging = dict.fromkeys(place for place in order if counts[place] >= fewest), Counter[int]()
    for place, column in enumerate(every):
        if column.level is not None and place not in kept:
            merging[column.feature] += int(counts[place])
    commonest = {every[place].feature: place for place in kept}
    gone = {commonest[feature] for feature, count in merging.items() if 0 < count < fewest and feature in commonest}
    flags = [place for place in kept if not every[place].numeric and place not in gone]
    gone |= redundant_flags(task, flags[: 5 * MOST_COLUMNS])
    return [place for place in kept if place not in gone]


def _forms(design: Design) -> list[tuple[str, int, bool]]:
    """For each term, what tells it from the others in any fold."""
    seen, forms = Counter[tuple[str, bool]](), []
    for term in design.terms:
        is_log = bool(term.shape and term.shape.pole is not None)
        forms.append((f"{term.feature} {term.level} {term.name}", seen[term.name, is_log], is_log))
        seen[term.name, is_log] += 1
    return forms


def _as_before(design: Design, order: Iterable[int], before: Screened) -> tuple[list[int], Array]:
    rows, forms = {form: row for row, form in enumerate(_forms(before.design))}, _forms(design)
    kept = [term for term in sorted(order) if forms[term] in rows]
    known = [rows[forms[term]] for term in kept]
    ratios, covariance = before.design.scales[known] / design.scales[kept], restricted(before.covariance, known)
    return kept, covariance * (np.outer(ratios, ratios) if covariance.ndim == 2 else 1)


def screen(task: Task, design: Design) -> Screened:
    places = design.places(task.study)
    rank = {place: at for at, place in enumerate(_carried(task, places))}
    order = sorted((term for term, place in enumerate(places) if place in rank), key=lambda term: rank[places[term]])
    return screen_together(task, design, order)


def screen_together(task: Task, design: Design, order: Sequence[int]) -> Screened:
    """Of terms that pass on counts. Where a few patients set two apart, the later in `order` is left out."""
    places, order = design.places(task.study), list(order)
    shares = task.prepared.spread.present[places] / task.prepared.patients
    variances = np.where([term.fill is None for term in design.terms], shares, 1)
    if task.precedent and task.precedent.screened:
        kept, covariance = _as_before(design, order, task.precedent.screened)
    elif 0 < len(order) <= MOST_COLUMNS:
        rows, covariance = rough_covariance(task, design.only(order), variances[order])
        kept = [order[row] for row in rows]
        kept, covariance = sorted(kept), restricted(covariance, np.argsort(kept).tolist())
    else:
        kept = sorted(order)
        covariance = variances[kept]
    if not kept:
        raise NoFit(
            f"No variable varies among {task.settings.min_cell} training patients or more (min_cell), so nothing "
            "is learned."
        )
    names = {design.terms[term].name for term in kept}
    left_out = dict.fromkeys(term.name for term in design.terms if term.name not in names)
    return Screened(design=design.only(kept), covariance=covariance, left_out=tuple(left_out))
