"""An interaction gives each combination of levels its own effect. One that few patients have must not get it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from common.analysis.fitting import Task
from common.analysis.moments import commonest_level
from common.analysis.regression.knots import above_each_knot, sets_a_few_apart
from common.analysis.regression.scaling import carrier_counts
from common.models.design import Factor, Term
from common.privacy.small_counts import is_small
from common.values import Array

Cell = tuple[int, ...]
ThinCell = tuple[tuple[int, int], ...]
"""Features and their values."""


def _levels(term: Term) -> list[Factor]:
    return sorted((one for one in term.factors if not one.numeric), key=lambda factor: factor.feature)


def _cell_of(term: Term) -> Cell:
    return tuple(1 if one.level is None else one.level for one in _levels(term))


def _splines(term: Term) -> list[Factor]:
    return [one for one in term.factors if one.transform and one.transform.piece]


def _cells(task: Task, terms: Sequence[Term]) -> list[Cell]:
    """Every combination of these terms' levels and of the reference."""
    pairs = zip(_levels(terms[0]), zip(*map(_cell_of, terms), strict=True), strict=True)
    spread = task.prepared.spread
    return list(
        product(
            *(dict.fromkeys([commonest_level(task.study, one.feature, spread, used), *used]) for one, used in pairs)
        )
    )


def _counted_by(term: Term, cell: Cell) -> list[list[Term]]:
    """The cell's patients; and then, for each spline, those above each knot."""
    flags = [one.model_copy(update={"level": level}) for one, level in zip(_levels(term), cell, strict=True)]
    numbers = {one.feature: one.model_copy(update={"transform": None}) for one in term.factors if one.numeric}
    return [
        [Term.product(*flags, *numbers.values())],
        *(
            [Term.product(*flags, *(numbers | {spline.feature: step}).values()) for step in above_each_knot(spline)]
            for spline in _splines(term)
        ),
    ]


def _estimable(cells: Sequence[Cell], wanted: Sequence[Cell]) -> set[Cell]:
    """Those of the wanted whose effect these cells tell apart from the lower orders and from each other."""
    table, order = np.array(cells).reshape(len(cells), len(wanted[0])), len(wanted[0])
    margins = [list(some) for some in combinations(range(order), order - 1)]
    lower = [(table[:, some] == key).all(axis=1) for some in margins for key in np.unique(table[:, some], axis=0)]
    basis: Array = np.zeros((0, len(cells)))
    found = set()
    for cell, column in [*((None, one) for one in lower), *((one, (table == one).all(axis=1)) for one in wanted)]:
        if (length := np.linalg.norm(rest := column - basis @ column @ basis)) > 1e-6:
            basis = np.vstack([basis, rest / length])
            found |= {cell} if cell else set()
    return found


def without_thin_cells(task: Task, terms: Sequence[Term], thin: list[ThinCell]) -> list[Term]:
    """A cell needs `min_cell` patients for each of its terms; and with a number, no few of any class.

    Without an interaction, everyone is in one cell, which a spline's knots can still divide too finely. `thin` gains
    those that have no number.
    """

    def block_of(term: Term) -> tuple[frozenset[int], ...]:
        return tuple(frozenset(one.feature for one in some) for some in (term.factors, _splines(term)))

    blocks: dict[tuple[frozenset[int], ...], list[Term]] = defaultdict(list)
    for term in terms:
        if _splines(term) or (term.times and _levels(term)):
            blocks[block_of(term)].append(term)
    asked = {key: {cell: _counted_by(some[0], cell) for cell in _cells(task, some)} for key, some in blocks.items()}
    every = [term for cells in asked.values() for groups in cells.values() for group in groups for term in group]
    columns = iter(list[Array](carrier_counts(task, every).counts.T if every else []))
    fewest, kept = task.settings.min_cell, {}
    for key, some in blocks.items():
        wanted, rich = list(dict.fromkeys(map(_cell_of, some))), []
        for cell, groups in asked[key].items():
            own, *above = (np.column_stack([next(columns) for _ in group]) for group in groups)
            is_thin = own.sum() * len(wanted) < fewest * len(some) or is_small(own, fewest).any()
            rich += [] if is_thin or any(sets_a_few_apart(counts, fewest) for counts in above) else [cell]
        if not some[0].has_number:
            features = [one.feature for one in _levels(some[0])]
            thin += [tuple(zip(features, cell, strict=True)) for cell in asked[key] if cell not in rich]
        kept[key] = set(wanted) if len(rich) == len(asked[key]) else _estimable(rich, wanted) if rich else set()
    return [term for term in terms if block_of(term) not in kept or _cell_of(term) in kept[block_of(term)]]
