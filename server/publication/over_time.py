"""A time to an event as it may be shown: each horizon's measures, and incidence curves."""

from collections.abc import Collection

import numpy as np

from common.analysis.analyse import Analysis
from common.analysis.description import Description
from common.analysis.evaluation.following import LifeTable
from common.analysis.intervals import Z95
from common.analysis.life_table import incidence_from
from common.privacy.small_counts import is_small
from common.protocol.questions.survival import AT_END, EVENTS, TimeGrid
from server.publication.performance import performance
from server.results import IncidenceCurve, OverTime, Performance
from server.results.regression import Band


def _steps(tables: list[LifeTable], bands: int, min_cell: int) -> list[int]:
    """The bands after which all these curves have a point: in none do a few events lie between two."""
    running, steps = np.array([one.table[:bands, EVENTS].cumsum() for one in tables]).T, list[int]()
    for band, events in enumerate(running):
        since = events - (running[steps[-1]] if steps else 0)
        if not is_small(np.array([since, running[-1] - events]), min_cell).any():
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


def _curves(grid: TimeGrid, tables: dict[str, LifeTable], min_cell: int) -> dict[str, IncidenceCurve]:
    steps = _steps([*tables.values()], grid.horizons[-1], min_cell) if tables else []
    return {name: _curve(grid, one, steps, min_cell) for name, one in tables.items()} if steps else {}


def over_time(analysis: Analysis, subgroups: dict[str, Performance]) -> OverTime | None:
    """`subgroups` are as they are shown."""
    assessment, min_cell = analysis.assessment, analysis.plan.settings.min_cell
    if not (grid := analysis.overview.grid):
        return None
    shown = ((name, one) for name, one in assessment.subgroups.items() if subgroups[name].n is not None)
    by_subgroup = {name: _curves(grid, {name: one.followed}, min_cell) for name, one in shown if one and one.followed}
    everyone = dict(list(assessment.life_tables.items())[:1])
    return OverTime(
        horizons={f"{horizon:.15g}": performance(one, min_cell) for horizon, one in assessment.horizons.items()},
        by_risk=_curves(grid, assessment.life_tables, min_cell) or _curves(grid, everyone, min_cell),
        by_subgroup={name: curves[name] for name, curves in by_subgroup.items() if curves},
    )


def incidence_alone(found: Description, withheld: Collection[str]) -> OverTime | None:
    """With no model."""
    if not (grid := found.overview.grid):
        return None
    min_cell, curves = found.plan.settings.min_cell, dict[str | None, IncidenceCurve]()
    for name, one in found.life_tables.items():
        is_safe = not is_small(np.array([one.events, one.patients - one.events]), min_cell).any()
        if is_safe and name not in withheld and (curve := _curves(grid, {"": one}, min_cell).get("")):
            curves[name] = curve
    everyone = {"everyone": curves.pop(None)} if None in curves else {}
    return OverTime(horizons={}, by_risk=everyone, by_subgroup=curves)
