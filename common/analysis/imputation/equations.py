"""Which columns each incomplete variable is imputed from."""

from collections.abc import Callable, Sequence
from itertools import groupby, permutations, product
from typing import NamedTuple

import numpy as np

from common.analysis.fitting import Task
from common.analysis.imputation.supports import Imputable
from common.models.baseline import Baseline
from common.models.design import Design
from common.models.imputer import Support
from common.protocol.questions.imputation import ChainTable, Equation
from common.values import Array

MOST_LEVELS = 20
_MOST_COLUMNS, _MOST_COEFFICIENTS, _PATIENTS_EACH = 40, 200, 4


class Planned(NamedTuple):
    equation: Equation
    patients: int
    """Who have the variable."""
    variances: Array
    """For each coefficient, of its column times its statistic."""
    comes_first: Array
    """Whether its column is known by the time that the variable is first drawn."""


def observed(task: Task, feature: int) -> int:
    return int(task.prepared.spread.present[task.study.first_columns[feature]])


def has_gaps(task: Task, feature: int) -> bool:
    """With fewer, the imputations would differ from each other by single patients."""
    return task.prepared.patients - observed(task, feature) >= task.settings.min_cell


def _partners(design: Design, supports: Sequence[Support]) -> list[set[int]]:
    """The variables that each one interacts with."""
    places, found = {one.feature: place for place, one in enumerate(supports)}, [set[int]() for _ in supports]
    for term in design.terms:
        for one, other in permutations([places[f.feature] for f in term.factors if f.feature in places], 2):
            found[one].add(other)
    return found


def incomplete(task: Task, supports: Sequence[Support]) -> list[int]:
    """Those that get an equation, the least incomplete first."""
    usable = (at for at, one in enumerate(supports) if one.cuts is not None or len(one.values) <= MOST_LEVELS)
    places = [place for place in usable if has_gaps(task, supports[place].feature)]
    return sorted(places, key=lambda place: -observed(task, supports[place].feature))


def chain_table(task: Task, design: Design, supports: Sequence[Support], baseline: Baseline | None) -> ChainTable:
    """If x and z interact, the outcome's bearing on x depends on z (Tilling et al., 2016)."""
    partners = _partners(design, supports)
    by_outcome = sorted({other for place in incomplete(task, supports) for other in partners[place]})
    return ChainTable(
        supports=tuple(supports),
        class_shares=task.prepared.classes / task.prepared.patients,
        by_outcome=by_outcome,
        baseline=baseline,
        number=task.prepared.scaling,
    )


def _column_variances(table: ChainTable) -> Array:
    outcome, codes = (table.class_shares * (1 - table.class_shares))[1:], [one.deviations**2 for one in table.supports]
    outcome = np.append(outcome, np.ones(table.leading - 1 - len(outcome)))
    return np.concatenate([[1], outcome, *codes, *(np.kron(outcome, codes[place]) for place in table.by_outcome)])


def plan_equations(
    task: Task, design: Design, variables: Sequence[Imputable], table: ChainTable, closest: Callable[[int], list[int]]
) -> list[Planned]:
    """Each has the outcome and the model's other variables; or, if those are too many, the `closest` of them."""
    supports, spans, classes = table.supports, table.spans(), table.leading
    order, partners, variances = incomplete(task, supports), _partners(design, supports), _column_variances(table)
    products = dict(zip(table.by_outcome, spans[len(supports) :], strict=True))
    planned = []
    for rank, variable in enumerate(order):
        (support, statistics, shared), patients = variables[variable], observed(task, supports[variable].feature)
        room = min(_MOST_COLUMNS, min(_MOST_COEFFICIENTS, patients // _PATIENTS_EACH) // shared) - classes
        columns = {
            other: [*spans[other], *(products[other] if other in partners[variable] else ())]
            for other in range(len(supports))
            if other != variable
        }
        ranked = list(columns) if sum(map(len, columns.values())) <= room else closest(variable)
        chosen: dict[int, int | None] = dict.fromkeys(range(classes))
        for other in sorted(ranked, key=lambda other: other not in partners[variable]):
            if len(chosen) + len(columns[other]) <= classes + room:
                chosen |= dict.fromkeys(columns[other], other)
        pairs = list(product(chosen, range(shared)))
        of_values = np.ones((len(support.values), 1)) if statistics is None else statistics
        pairs += product(range(classes), range(shared, of_values.shape[1]))
        places, outputs = np.transpose(pairs)
        spread = 1 if statistics is None else (support.shares @ (of_values - support.shares @ of_values) ** 2)[outputs]
        later = set(order[rank:])
        planned.append(
            Planned(
                Equation(variable=variable, statistics=statistics, columns=places, outputs=outputs),
                patients,
                variances[places] * spread,
                np.array([chosen[place] not in later for place in places.tolist()]),
            )
        )
    return planned


def in_turns(task: Task, planned: Sequence[Planned]) -> tuple[tuple[int, ...], ...]:
    """Equations that are fitted at once each miss the others' latest draws, and with many gaps they would swing.

    So they share an exchange only while their gaps add up to few. Equal counts mean the same gaps, which do no harm.
    """
    turns: list[list[int]] = []
    room = 0
    for patients, alike in groupby(range(len(planned)), lambda place: planned[place].patients):
        if (room := room - (gaps := task.prepared.patients - patients)) < 0:
            turns.append([])
            room = task.prepared.patients // 2 - gaps
        turns[-1] += alike
    return tuple(map(tuple, turns))
