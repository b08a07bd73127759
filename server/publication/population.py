"""The patient flow and Table 1."""

from collections.abc import Mapping, Sequence

import numpy as np

from common.analysis.description import Studied
from common.analysis.moments import Spread, level_counts
from common.analysis.overview import Overview, OwnPatients
from common.analysis.quantiles import Cells
from common.privacy.small_counts import is_small, withheld_rows
from common.study import Study
from common.study.features import Feature
from common.values import Array
from server.publication.cells import shown
from server.results import Described, PatientFlow, Population


def _rounded(value: float, sd: float) -> float:
    """At full precision, a mean of whole numbers would give away its hidden denominator."""
    # The digits that all patients share, as in a year or a date, do not count.
    shared = int(np.log10(max(abs(value) / sd, 10))) - 1 if sd else 0
    return float(f"{value:.{4 + shared}g}")


def patient_flow(study: Study, excluded: Array, kept: int, min_cell: int) -> PatientFlow:
    # Hiding the number of rows read protects every small reason at once.
    small = is_small(excluded, min_cell)
    counts = (None if hide else int(count) for count, hide in zip(excluded, small, strict=True))
    return PatientFlow(
        read=None if small.any() or is_small(kept, min_cell) else kept + int(excluded.sum()),
        excluded=dict(zip(study.exclusion_reasons, counts, strict=True)),
    )


def _cells(feature: Feature, place: int, spread: Spread, patients: int) -> Array:
    """A feature's patients by level, or those with a number, and last those with none."""
    present = int(spread.present[place])
    counts = level_counts(feature, place, spread).tolist()
    levels = {"number": [present], "flag": counts[::-1], "category": counts}[feature.kind]
    return np.array([*levels, patients - present])


def features_with_small_cells(study: Study, spread: Spread, patients: int, min_cell: int) -> set[str]:
    pairs = zip(study.features, study.first_columns, strict=True)
    return {one.name for one, place in pairs if is_small(_cells(one, place, spread, patients), min_cell).any()}


def hospitals_to_hide(own: Mapping[str, OwnPatients], judged: int, min_cell: int) -> dict[str, bool]:
    """One decision for Table 1's outcomes and for each hospital's performance, since either would undo the other's."""
    if not own:
        return {}
    table = np.array([[*counts[judged], *(counts.sum(axis=0) - counts[judged])] for counts, *_ in own.values()])
    tiny = withheld_rows(table.sum(axis=1, keepdims=True), min_cell)
    return dict(zip(own, withheld_rows(table, min_cell, tiny).tolist(), strict=True))


def _described(
    feature: Feature,
    counts: Sequence[int | None],
    spread: Spread,
    place: int,
    min_cell: int,
    overview: Overview,
) -> Described:
    if feature.kind != "number":
        return Described(
            missing=counts[-1], counts=dict(zip(feature.levels or ("yes", "no"), counts[:-1], strict=True))
        )
    if place in overview.omitted:
        return Described(missing=counts[-1])
    return _number(
        counts[-1], spread, place, overview.cells.get(place) if spread is overview.spread else None, min_cell
    )


def _number(missing: int | None, spread: Spread, place: int, cells: Cells | None, min_cell: int) -> Described:
    if (present := int(spread.present[place])) < max(min_cell, 2):
        return Described(missing=missing)
    quartiles, sd = None, spread.deviation[place] * (present / (present - 1)) ** 0.5
    if cells and present >= 4 * min_cell:
        lower, median, upper = (_rounded(cells.quantile(share), sd) for share in (0.25, 0.5, 0.75))
        quartiles = (lower, median, upper)
    return Described(missing=missing, mean=_rounded(spread.mean[place], sd), sd=_rounded(sd, sd), quartiles=quartiles)


def populations(analysis: Studied, outcomes_hidden: Mapping[str, bool]) -> tuple[Population, dict[str, Population]]:
    """Pooled, and for each hospital that gave its own sums."""
    overview, own, study = analysis.overview, analysis.own_patients, analysis.plan.study
    spread, census = overview.spread, np.array(list(overview.census.values()))
    total, min_cell = int(census.sum()), analysis.plan.settings.min_cell
    spreads, sizes = [one.spread for one in own.values()], np.array([one.classes.sum() for one in own.values()], int)
    size_hidden = withheld_rows(sizes[:, None], min_cell)

    pooled: dict[str, Described] = {}
    by_hospital: dict[str, dict[str, Described]] = {name: {} for name in own}
    for feature, place in zip(study.features, study.first_columns, strict=True):
        counts = shown(_cells(feature, place, spread, total), min_cell)
        pooled[feature.name] = _described(feature, counts, spread, place, min_cell, overview)
        if not own:
            continue
        table = np.array([_cells(feature, place, one, size) for one, size in zip(spreads, sizes, strict=True)])
        hidden = withheld_rows(table, min_cell, size_hidden) | (None in counts)
        # The pooled mean, less the others', would be the mean of a hospital that has only a few values.
        no_mean = withheld_rows(table[:, :-1].sum(axis=1, keepdims=True), min_cell, size_hidden)
        for name, one, row, hide, bare in zip(own, spreads, table.tolist(), hidden, no_mean, strict=True):
            described = _described(feature, [None] * len(row) if hide else row, one, place, min_cell, overview)
            by_hospital[name][feature.name] = described.model_copy(update={"mean": None, "sd": None} if bare else {})

    def outcome(counts: Array, hide: bool) -> dict[str, int | None]:
        return {name: None if hide else int(n) for name, n in zip(study.classes, counts.sum(axis=0), strict=True)}

    # Each part's outcomes are published with its metrics, so the total would give away those of a part that hides them.
    part_hides = bool(is_small(census, min_cell).any())
    response = overview.outcome and _number(0, overview.outcome.spread, 0, overview.outcome.cells, min_cell)
    own_responses = {name: one.outcome and _number(0, one.outcome, 0, None, min_cell) for name, one in own.items()}
    return Population(n=total, outcome=outcome(census, part_hides), variables=pooled, response=response), {
        name: Population(
            n=None if tiny else int(size),
            outcome=outcome(own[name].classes, part_hides or bool(tiny) or outcomes_hidden[name]),
            variables=by_hospital[name],
            response=Described(missing=0) if response and tiny else own_responses[name],
        )
        for name, size, tiny in zip(own, sizes, size_hidden, strict=True)
    }
