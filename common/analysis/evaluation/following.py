"""Judging a time to an event: the weights that allow for censoring, concordance, and curves by group."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.calibration import Estimate
from common.analysis.federation import Federation
from common.analysis.life_table import censoring_weights, incidence_from
from common.models.log_odds import log_odds_of
from common.parts import Part
from common.protocol.questions.preparation import Slice
from common.protocol.questions.survival import (
    AT_END,
    EVENTS,
    OTHER_EVENTS,
    WEIGHING,
    Concordance,
    Followed,
    FollowUp,
    RiskSets,
    SlopeStep,
    TimeGrid,
    Weighing,
    Weights,
)
from common.study.outcome_survival import Survival
from common.values import Array

_BINS, _MOST_STEPS = 64, 8
_RISK_GROUPS = ("lowest third of risk", "middle third of risk", "highest third of risk")


class LifeTable(NamedTuple):
    table: Array
    patients: int
    events: int


def life_tables(federation: Federation, grid: TimeGrid, groups: Sequence[Followed]) -> list[LifeTable]:
    sums = federation.total(FollowUp(grid=grid, groups=groups))
    return [LifeTable(table, *counts) for table, counts in zip(sums.table, sums.patients.tolist(), strict=True)]


class Following(NamedTuple):
    grid: TimeGrid
    tables: dict[tuple[Part, str | None], LifeTable]

    def of(self, which: Slice) -> LifeTable:
        return self.tables[which.part, which.subgroup]

    def inflation(self, which: Slice) -> tuple[float, float]:
        """Kish's, among the patients without the event by the slice's horizon, and among those with it."""
        (table, patients, _), horizon = self.of(which), which.horizon or 0
        events, survivors = censoring_weights(self.grid, table, patients)
        bands = self.grid.horizons[horizon]
        own, other = table[:bands, [EVENTS, OTHER_EVENTS]].T * events[:bands]
        left = max(patients - own.sum() - other.sum(), 0)
        others = (other @ events[:bands] + left * survivors[horizon]) / max(other.sum() + left, 1)
        return max(float(others), 1.0), max(float(own @ events[:bands] / max(own.sum(), 1)), 1.0)


def follow(federation: Federation, grid: TimeGrid | None, slices: Sequence[Slice]) -> Following | None:
    """After it, hospitals judge these slices at a horizon as they would two classes. The first is of the main model."""
    if grid is None:
        return None
    groups = {(which.part, which.subgroup): Followed(of=which) for which in slices}
    tables, weights = dict(zip(groups, life_tables(federation, grid, [*groups.values()]), strict=True)), []
    for (part, subgroup), (table, patients, _) in tables.items():
        events, survivors = censoring_weights(grid, table, patients)
        weights.append(Weights(part=part, subgroup=subgroup, events=events, survivors=survivors))
    federation.share(WEIGHING, Weighing(grid=grid, ordered_by=slices[0].predictor, weights=weights))
    return Following(grid, tables)


def ranking(which: Slice) -> Slice:
    return which.model_copy(update={"horizon": None})


def _uno_weights(grid: TimeGrid, found: LifeTable) -> Array:
    """Up to the last horizon."""
    weights = found.patients * incidence_from(found.table).each_event
    return np.asarray(weights**2 * (np.arange(len(weights)) < grid.horizons[-1]))


def _pairs_question(following: Following, cuts: Mapping[Slice, Array]) -> Concordance:
    padded = [np.append(own, np.inf) for own in cuts.values()]
    coarse = [own[np.arange(1, _BINS) * len(own) // _BINS] for own in padded]
    sets, bands = RiskSets(slices=tuple(cuts), cuts=np.minimum(coarse, 3e38)), len(following.grid.edges) - 1
    weights = [[np.ones(bands), _uno_weights(following.grid, following.of(which))] for which in cuts]
    return Concordance(sets=sets, counts=None, weights=weights)


def _indices(both: Array) -> dict[str, Estimate]:
    """With the infinitesimal jackknife's variances."""
    found = {}
    for name, (right, pairs, rights, mixed, every) in zip(("c_index", "uno_c"), both.tolist(), strict=True):
        if pairs > 0:
            value = min(max(right / pairs, 0), 1)
            found[name] = Estimate(value, max(rights - 2 * value * mixed + value**2 * every, 0) / pairs**2)
    return found


class FollowedByScore(NamedTuple):
    """Up to the last horizon. Counts are blurred, and of those in or below each bin of the risk."""

    cuts: Array
    """Log cumulative hazards."""
    at_risk: Array
    """[edges, bins]"""
    events: Array
    """[edges, bins], before each edge"""


def concordance(
    federation: Federation, following: Following, cuts: Mapping[Slice, Array]
) -> tuple[dict[Slice, dict[str, Estimate]], dict[Slice, FollowedByScore]]:
    """Harrell's C and Uno's, for each of these rankings that has enough events. With one cause, a ranking is by the
    risk at the last horizon, so that slice gets its counts."""
    cuts = {which: own for which, own in cuts.items() if following.of(which).events >= federation.settings.min_cell}
    if not cuts:
        return {}, {}
    question = _pairs_question(following, cuts)
    counts = np.array(federation.total(question.sets).counts)
    for own, which in zip(counts, cuts, strict=True):  # The life table has the numbers in all without the blur.
        table = following.of(which).table
        own[:, 1:, -1] = table[:, AT_END], table[:, EVENTS].cumsum()
    question = question.model_copy(update={"counts": counts})
    kind = federation.study.kind
    by_score = {
        which.model_copy(update={"horizon": -1}): FollowedByScore(
            log_odds_of(bins.clip(max=1).astype(np.float64)), *own[:, : following.grid.horizons[-1] + 1]
        )
        for which, bins, own in zip(cuts, question.sets.cuts, counts, strict=True)
        if isinstance(kind, Survival) and not kind.competes
    }
    return dict(zip(cuts, map(_indices, federation.total(question).sums), strict=True)), by_score


def followed_at_each(
    federation: Federation, following: Following, which: Slice, cuts: Array
) -> dict[str, tuple[LifeTable, dict[str, Estimate]]]:
    """Each hospital's own life table and Harrell's C, for a ranking."""
    tables = federation.each(FollowUp(grid=following.grid, groups=(Followed(of=which),)))
    pairs = federation.each(_pairs_question(following, {which: cuts}))
    return {
        name: (LifeTable(table[0], *counts[0].tolist()), _indices(pairs[name].sums[0] * [[1], [0]]))
        for name, (table, counts) in tables.items()
    }


def hazard_slopes(federation: Federation, following: Following, cuts: Mapping[Slice, Array]) -> dict[Slice, Estimate]:
    """Of Cox's regression on each ranking's log hazard, up to the last horizon or while enough are at risk."""
    fewest, events = federation.settings.min_cell, dict[Slice, Array]()
    for which in (which for which in cuts if len(cuts[which])):
        table = following.of(which).table[: following.grid.horizons[-1]]
        own = table[: np.flatnonzero(table[:, AT_END] >= fewest).max(initial=-1) + 1, EVENTS]
        events |= {which: own} if own.sum() >= 2 * fewest else {}
    slopes, found = dict.fromkeys(events, 1.0), {}
    for _ in range(_MOST_STEPS):
        if not (slices := list(slopes)):
            break
        centres = log_odds_of(np.array([cuts[which][len(cuts[which]) // 2] for which in slices]))
        bands = [len(events[which]) for which in slices]
        sums = federation.total(SlopeStep(slices=slices, bands=bands, centres=centres, slopes=[*slopes.values()]))
        for which, count, at_risk, summed in zip(slices, bands, *sums, strict=True):
            first, second = at_risk[:count, 1:].T / np.maximum(at_risk[:count, 0], 0.25)
            information, slope = float(events[which] @ (second - first**2)), slopes.pop(which)
            if federation.exceeds(information, 0.25):
                step = float(np.clip((summed - events[which] @ first) / information, -0.7, 0.7))
                if federation.exceeds(abs(step), 0.05):
                    slopes |= {which: slope + step} if abs(slope) < 2.9 else {}
                else:
                    found[which] = Estimate(slope + step, 1 / information)
    return found


def by_risk_group(federation: Federation, following: Following, which: Slice, cuts: Array) -> dict[str, LifeTable]:
    """Of a ranking. Where its scores are too few to make three groups, there are none."""
    if len(cuts) < 8:
        return {}
    bounds = pairwise([-1.0, *cuts[[len(cuts) // 3, 2 * len(cuts) // 3]].tolist(), 2.0])
    tables = life_tables(federation, following.grid, [Followed(of=which, scores=scores) for scores in bounds])
    return dict(zip(_RISK_GROUPS, tables, strict=True))
