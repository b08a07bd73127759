"""The patient flow and Table 1."""

from collections.abc import Mapping, Sequence

import numpy as np

from common.analysis.federation import Federation
from common.analysis.preparation import Overview, Spread, level_counts
from common.analysis.quantiles import Cells
from common.models.columns import columns_of
from common.parts import Part
from common.protocol.questions.preparation import Flow, Moments
from common.study import Study
from common.study.features import Feature
from common.values import Array
from server.publication.cells import is_small, shown, withheld_rows
from server.results import Described, PatientFlow, Population


def _rounded(value: float, sd: float) -> float:
    """At full precision, a mean of whole numbers would give away its hidden denominator."""
    # The digits that all patients share, as in a year or a date, do not count.
    shared = int(np.log10(max(abs(value) / sd, 10))) - 1 if sd else 0
    return float(f"{value:.{4 + shared}g}")


def patient_flow(federation: Federation, kept: int) -> PatientFlow:
    min_cell, excluded = federation.plan.settings.min_cell, federation.total(Flow()).excluded
    # Hiding the number of rows read protects every small reason at once.
    small = is_small(excluded, min_cell)
    counts = (None if hide else int(count) for count, hide in zip(excluded, small, strict=True))
    return PatientFlow(
        read=None if small.any() or is_small(kept, min_cell) else kept + int(excluded.sum()),
        excluded=dict(zip(federation.plan.study.exclusion_reasons, counts, strict=True)),
    )


def _cells(feature: Feature, places: list[int], spread: Spread, patients: int) -> Array:
    """A feature's patients by level, or those with a number, and last those with none."""
    present = int(spread.present[places[0]])
    counts = level_counts(feature, places[0], spread).tolist()
    levels = {"number": [present], "flag": counts[::-1], "category": counts}[feature.kind]
    return np.array([*levels, patients - present])


def _places(study: Study) -> list[list[int]]:
    """Each feature's columns."""
    places: list[list[int]] = [[] for _ in study.features]
    for place, column in enumerate(columns_of(study.features)):
        places[column.feature].append(place)
    return places


def features_with_small_cells(federation: Federation, part: Part, patients: int) -> set[str]:
    study, centre = federation.plan.study, np.zeros(len(columns_of(federation.plan.study.features)))
    spread = Spread.of(federation.total(Moments(parts=(part,), centre=centre)), centre)
    cells = {
        one.name: _cells(one, its, spread, patients) for one, its in zip(study.features, _places(study), strict=True)
    }
    return {name for name, counts in cells.items() if is_small(counts, federation.plan.settings.min_cell).any()}


def _described(
    feature: Feature,
    counts: Sequence[int | None],
    spread: Spread,
    place: int,
    min_cell: int,
    cells: Cells | None = None,
) -> Described:
    if feature.kind != "number":
        return Described(
            missing=counts[-1], counts=dict(zip(feature.levels or ("yes", "no"), counts[:-1], strict=True))
        )
    present = int(spread.present[place])
    if present < max(min_cell, 2):
        return Described(missing=counts[-1])
    quartiles, sd = None, spread.deviation[place] * (present / (present - 1)) ** 0.5
    if cells and present >= 4 * min_cell:
        lower, median, upper = (_rounded(cells.quantile(share), sd) for share in (0.25, 0.5, 0.75))
        quartiles = (lower, median, upper)
    mean = _rounded(spread.mean[place], sd)
    return Described(missing=counts[-1], mean=mean, sd=_rounded(sd, sd), quartiles=quartiles)


def describe(
    federation: Federation,
    overview: Overview,
    own: Mapping[str, Array],
    outcomes_hidden: Mapping[str, bool],
) -> tuple[Population, dict[str, Population]]:
    """Pooled, and for each hospital in `own`. Its values are [parts, classes]."""
    parts, spread, census = tuple(overview.census), overview.spread, np.array(list(overview.census.values()))
    study, min_cell = federation.plan.study, federation.plan.settings.min_cell
    total = int(census.sum())
    answers = federation.each(Moments(parts=parts, centre=spread.mean)) if own else {}
    spreads = [Spread.of(sums, spread.mean) for sums in answers.values()]
    sizes = np.array([counts.sum() for counts in own.values()], int)
    size_hidden = withheld_rows(sizes[:, None], min_cell)

    pooled: dict[str, Described] = {}
    by_hospital: dict[str, dict[str, Described]] = {name: {} for name in own}
    for feature, its in zip(study.features, _places(study), strict=True):
        counts = shown(_cells(feature, its, spread, total), min_cell)
        pooled[feature.name] = _described(feature, counts, spread, its[0], min_cell, overview.cells.get(its[0]))
        if not own:
            continue
        table = np.array([_cells(feature, its, one, size) for one, size in zip(spreads, sizes, strict=True)])
        hidden = withheld_rows(table, min_cell, size_hidden) | (None in counts)
        # The pooled mean, less the others', would be the mean of a hospital that has only a few values.
        no_mean = withheld_rows(table[:, :-1].sum(axis=1, keepdims=True), min_cell, size_hidden)
        for name, one, row, hide, bare in zip(own, spreads, table.tolist(), hidden, no_mean, strict=True):
            described = _described(feature, [None] * len(row) if hide else row, one, its[0], min_cell)
            by_hospital[name][feature.name] = described.model_copy(update={"mean": None, "sd": None} if bare else {})

    def outcome(counts: Array, hide: bool) -> dict[str, int | None]:
        return {name: None if hide else int(n) for name, n in zip(study.classes, counts.sum(axis=0), strict=True)}

    # Each part's outcomes are published with its metrics, so the total would give away those of a part that hides them.
    part_hides = bool(is_small(census, min_cell).any())
    part_is_tiny = bool(is_small(census.sum(axis=1), min_cell).any())
    if part_is_tiny:
        pooled = {name: described.model_copy(update={"missing": None}) for name, described in pooled.items()}
    return Population(n=None if part_is_tiny else total, outcome=outcome(census, part_hides), variables=pooled), {
        name: Population(
            n=None if tiny else int(size),
            outcome=outcome(own[name], part_hides or bool(tiny) or outcomes_hidden[name]),
            variables=by_hospital[name],
        )
        for name, size, tiny in zip(own, sizes, size_hidden, strict=True)
        if not part_is_tiny
    }
