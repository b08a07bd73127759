"""Which subgroups can be judged. Each stage asks only about those that the stages before found safe."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from common.analysis.federation import Federation
from common.parts import Part
from common.privacy.small_counts import is_small, publishable_subgroups
from common.protocol.questions.evaluation import Overlaps
from common.values import Array


def _safe(federation: Federation, part: Part, groups: list[int], *, by_outcome: bool) -> list[int]:
    """Sizes first, then the pairs that could be near twins, and only then every overlap."""
    fewest = federation.settings.min_cell

    def counts(pairs: Iterable[tuple[int, int]]) -> dict[tuple[int, int], Array]:
        if not (asked := tuple(pairs)):
            return {}
        found = federation.total(Overlaps(part=part, pairs=asked, by_outcome=by_outcome)).counts
        return dict(zip(asked, found.T, strict=True))

    size = {group: count for (group, _), count in counts((group, group) for group in (0, *groups)).items()}
    groups = [group for group in groups if not is_small(np.array([size[group], size[0] - size[group]]), fewest).any()]
    both = counts(
        (a, b)
        for a, b in combinations(groups, 2)
        if is_small(np.abs([size[a] - size[b], size[a] + size[b] - size[0]]), fewest).any()
        or (size[a] == size[b]).all()
    )
    for (a, b), shared in both.items():
        apart = size[a] + size[b] - 2 * shared
        if a in groups and b in groups and is_small(np.array([apart, size[0] - apart]), fewest).any():
            groups.remove(b)
    both |= counts(pair for pair in combinations(groups, 2) if pair not in both)
    both |= {(group, group): size[group] for group in size} | {(0, group): size[group] for group in size}
    every = [0, *groups]
    overlaps = np.array([[both[min(a, b), max(a, b)] for b in every] for a in every]).transpose(2, 0, 1)
    return [group for group, ok in zip(groups, publishable_subgroups(overlaps, fewest), strict=True) if ok]


def safe_subgroups(federation: Federation, part: Part, classes: Array) -> list[str]:
    """Those that, alone or by subtraction, hold no small count of patients or of an outcome."""
    names = list(federation.study.subgroups)
    if federation.settings.min_cell == 1:
        return names
    groups = [] if is_small(classes, federation.settings.min_cell).any() else list(range(1, len(names) + 1))
    for by_outcome in (False, True):
        groups = groups and _safe(federation, part, groups, by_outcome=by_outcome)
    return [names[group - 1] for group in groups]
