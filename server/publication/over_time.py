"""A time to an event as it may be shown: each horizon's measures, and incidence curves."""

from collections.abc import Collection, Iterable

import numpy as np

from common.analysis.analyse import Analysis
from common.analysis.description import Description
from common.analysis.evaluation.following import LifeTable
from common.analysis.intervals import Z95
from common.analysis.life_table import incidence_from
from common.privacy.small_counts import is_small
from common.protocol.questions.survival import AT_END, EVENTS, TimeGrid
from common.values import Array
from server.publication.performance import performance
from server.results import IncidenceCurve, OverTime, Performance
from server.results.regression import Band


def _events(table: LifeTable, bands: int) -> Array:
    """By the end of each band; then by the end of follow-up, and all patients, which other tables show."""
    return np.append(table.table[:bands, EVENTS].cumsum(), [table.events, table.patients])


def _steps(groups: list[Array], among: Iterable[int], min_cell: int) -> list[int]:
    """The bands after which curves may have a point: no group has a few events between two, or after the last."""
    running, steps = np.array(groups).T, list[int]()
    for band in among:
        since = running[band] - (running[steps[-1]] if steps else 0)
        if not is_small(np.array([since, *(running[-3:] - running[band])]), min_cell).any():
            steps.append(band)
    return steps


def _curve(grid: TimeGrid, found: LifeTable, steps: list[int], min_cell: int) -> IncidenceCurve:
    _, incidence, variance, _ = incidence_from(found.table)
    risks = incidence[steps].clip(1e-9, 1 - 1e-9)
    factor = np.exp(Z95 * np.sqrt(variance[steps]) / ((1 - risks) * -np.log1p(-risks)).clip(1e-6))  # On log-log.
    y, low, high = (np.append(0, 1 - (1 - risks) ** power).round(3).tolist() for power in (1, 1 / factor, factor))
    edges = np.append(grid.edges[0], grid.edges[1:][steps])
    times = [float(f"{time:.4g}") for time in (edges - grid.tick / 2).clip(0)]
    left = (np.rint(np.append(found.patients, found.table[steps, AT_END]) / min_cell) * min_cell).tolist()
    return IncidenceCurve(
        curve=Band(x=times, y=y, low=low, high=high), at_risk=[None, *left[1:]] if grid.edges[0] > 0 else left
    )


def _curves(
    grid: TimeGrid, tables: dict[str, LifeTable], subgroups: dict[str, LifeTable], min_cell: int
) -> tuple[dict[str, IncidenceCurve], dict[str, IncidenceCurve]]:
    """The first of `tables` is of everyone. With little censoring a curve counts events, so two can be subtracted."""
    bands, groups = grid.horizons[-1], [_events(one, grid.horizons[-1]) for one in tables.values()]
    for third in groups[1:]:  # Nothing shows a third of risk's events after the last horizon.
        third[-2] = third[-3]
    if not tables or not (steps := _steps(groups, range(bands), min_cell)):
        return _curves(grid, dict(list(tables.items())[:1]), subgroups, min_cell) if len(tables) > 1 else ({}, {})
    everyone, shown, by_subgroup = groups[0], list[Array](), {}
    for name, table in subgroups.items():
        own = _events(table, bands)
        rests = [rest for other in shown for rest in (own - other, other - own, everyone - own - other)]
        possible = [rest for rest in rests if (np.diff(rest, prepend=0) >= 0).all()]
        if some := _steps([own, everyone - own, *possible], steps, min_cell):
            by_subgroup[name] = _curve(grid, table, some, min_cell)
            shown.append(own)
    return {name: _curve(grid, one, steps, min_cell) for name, one in tables.items()}, by_subgroup


def over_time(analysis: Analysis, subgroups: dict[str, Performance]) -> OverTime | None:
    """`subgroups` are as they are shown."""
    assessment, min_cell = analysis.assessment, analysis.plan.settings.min_cell
    if not (grid := analysis.overview.grid):
        return None
    shown = ((name, one) for name, one in assessment.subgroups.items() if subgroups[name].n is not None)
    tables = {name: one.followed for name, one in shown if one and one.followed}
    by_risk, by_subgroup = _curves(grid, assessment.life_tables, tables, min_cell)
    horizons = {f"{horizon:.15g}": performance(one, min_cell) for horizon, one in assessment.horizons.items()}
    return OverTime(horizons=horizons, by_risk=by_risk, by_subgroup=by_subgroup)


def incidence_alone(found: Description, withheld: Collection[str]) -> OverTime | None:
    """With no model."""
    if not (grid := found.overview.grid):
        return None
    tables = {name: one for name, one in found.life_tables.items() if name and name not in withheld}
    by_risk, by_subgroup = _curves(grid, {"everyone": found.life_tables[None]}, tables, found.plan.settings.min_cell)
    return OverTime(horizons={}, by_risk=by_risk, by_subgroup=by_subgroup)
