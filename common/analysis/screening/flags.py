"""Flags that other flags spell out but for a few patients, found from counts that say no more of them."""

from collections.abc import Collection, Sequence

import numpy as np

from common.analysis.federation import Federation
from common.analysis.fitting import Task
from common.models.design import Design
from common.privacy.small_counts import is_small
from common.protocol.questions.screening import Exceptions, Nesting
from common.values import Array

_RARE = 0.12
"""Below about half this share, a flag is too far from its mean for the cross-products to show its relations."""

Rule = tuple[dict[int, int], int]
"""Factors by term, and what they should add up to. Its first term is the one to leave out."""


def _nearly_held(federation: Federation, design: Design, rules: Sequence[Rule]) -> list[Rule]:
    if not rules:
        return []
    entries = [(rule, *entry) for rule, (factors, _) in enumerate(rules) for entry in factors.items()]
    question = Exceptions(design=design, entries=entries, constants=[constant for _, constant in rules])
    is_near = is_small(federation.total(question).counts, federation.settings.min_cell)
    return [rule for rule, near in zip(rules, is_near, strict=True) if near]


def _twins(yes: Array, no: Array, fewest: int) -> list[Rule]:
    """Only flags with nearly the same counts can be the same, or opposite."""
    alike, opposite = (np.argwhere(np.tril(np.abs(yes[:, None] - other) < fewest, -1)).tolist() for other in (yes, no))
    return [*(({a: 1, b: -1}, 0) for a, b in alike), *(({a: 1, b: 1}, 1) for a, b in opposite)]


def _unions(federation: Federation, design: Design, yes: Array, no: Array, gone: Collection[int]) -> list[Rule]:
    """As "any cancer" is the sum of its kinds, but for a patient who has two."""
    rarer, sizes = (yes <= no).astype(int), np.minimum(yes, no)
    rare = [term for term in np.flatnonzero(sizes < _RARE * (yes + no)).tolist() if term not in gone]
    if len(rare) < 2:
        return []
    inside = np.zeros((len(yes), len(yes)), bool)  # [part, whole]
    inside[rare] = federation.total(Nesting(design=design, rarer=rarer, rare=tuple(rare))).counts == 0
    inside &= sizes[:, None] < sizes
    rules = []
    for whole in np.flatnonzero(inside.sum(axis=0) > 1).tolist():
        parts = np.flatnonzero(inside[:, whole])
        signs = {whole: 1} | {part: -1 for part in parts.tolist() if not inside[part, parts].any()}
        # To have a flag whose rarer side is "no" is 1 less the flag.
        factors = {term: sign if rarer[term] else -sign for term, sign in signs.items()}
        rules.append((factors, -sum(sign for term, sign in signs.items() if not rarer[term])))
    return rules


def redundant_flags(task: Task, places: Sequence[int]) -> set[int]:
    """Of these columns, those to leave out so that no combination of the rest isolates a few patients."""
    federation, spread, places = task.federation, task.prepared.spread, list(places)
    if len(places) < 2 or task.settings.min_cell == 1:
        return set()
    design = Design.unscaled([task.study.columns[place] for place in places])
    yes = np.rint(spread.mean[places] * spread.present[places])
    no, gone = spread.present[places] - yes, set[int]()

    def leave_out(rules: Sequence[Rule]) -> None:
        for factors, _ in _nearly_held(federation, design, rules):
            if not gone & factors.keys():
                gone.add(next(iter(factors)))

    leave_out(_twins(yes, no, task.settings.min_cell))
    leave_out(_unions(federation, design, yes, no, gone))
    return {places[term] for term in gone}
