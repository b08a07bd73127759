"""An interaction gives each combination of levels its own effect. One that few patients have must not get it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from common.analysis.fitting import Task
from common.analysis.moments import level_counts
from common.analysis.regression.scaling import carrier_counts
from common.models.design import Factor, Term
from common.privacy.small_counts import is_small
from common.values import Array

Cell = tuple[int, ...]


def _in_order(term: Term) -> tuple[list[Factor], list[Factor]]:
    """Its flags and levels, and its numbers."""
    factors = sorted(term.factors, key=lambda factor: factor.feature)
    return [one for one in factors if not one.numeric], [one for one in factors if one.numeric]


def _cell_of(term: Term) -> Cell:
    return tuple(1 if one.level is None else one.level for one in _in_order(term)[0])


def _cells(task: Task, terms: Sequence[Term]) -> list[Cell]:
    """Every combination of these terms' levels and of the reference, for which the commonest other level stands."""
    choices = []
    for factor, used in zip(_in_order(terms[0])[0], zip(*map(_cell_of, terms), strict=True), strict=True):
        first = task.study.first_columns[factor.feature]
        counts = level_counts(task.study.features[factor.feature], first, task.prepared.spread)
        counts[list(used)] = -1
        choices.append(dict.fromkeys([int(counts.argmax()), *used]))
    return list(product(*choices))


def _counted_by(term: Term, cell: Cell) -> Term:
    levels, numbers = _in_order(term)
    flags = (one.model_copy(update={"level": level}) for one, level in zip(levels, cell, strict=True))
    return Term.product(*flags, *(one.model_copy(update={"transform": None}) for one in numbers))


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


def without_thin_cells(task: Task, terms: Sequence[Term]) -> list[Term]:
    """A cell needs `min_cell` patients for each of its terms; and with a number, no few of any class."""
    blocks: dict[frozenset[int], list[Term]] = defaultdict(list)
    for term in terms:
        if _cell_of(term):
            blocks[frozenset(one.feature for one in term.factors)].append(term)
    cells = {key: _cells(task, some) for key, some in blocks.items()}
    asked = [_counted_by(blocks[key][0], cell) for key, some in cells.items() for cell in some]
    counts, fewest, kept = iter(list[Array](carrier_counts(task, asked).T if asked else [])), task.settings.min_cell, {}
    for key, some in blocks.items():
        wanted = list(dict.fromkeys(map(_cell_of, some)))
        needed = fewest * -(-len(some) // len(wanted))
        pairs = zip(cells[key], counts, strict=False)
        rich = [cell for cell, own in pairs if own.sum() >= needed and not is_small(own, fewest).any()]
        kept[key] = set(wanted) if len(rich) == len(cells[key]) else _estimable(rich, wanted) if rich else set()
    return [
        term
        for term in terms
        if not _cell_of(term) or _cell_of(term) in kept[frozenset(one.feature for one in term.factors)]
    ]
