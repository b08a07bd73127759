"""The bands of time in which predictions are judged."""

import numpy as np

from common.analysis.federation import Federation
from common.analysis.quantiles import Cells, find_cells
from common.analysis.time_bands import Clock, entry_cells
from common.errors import NoFit
from common.models.baseline import horizon_edges
from common.protocol.questions.preparation import OutcomeValues
from common.protocol.questions.survival import TimeCensus, TimeGrid
from common.study.outcome_survival import Survival

_BANDS, _CELLS_A_BAND = 40, 2


def time_grid(federation: Federation, every: Cells) -> TimeGrid | None:
    """From the cells of all the times. None unless the outcome is a time to an event."""
    if not isinstance(kind := federation.study.kind, Survival):
        return None
    parts, fewest = federation.settings.open_parts, federation.settings.min_cell
    census = federation.total(TimeCensus(parts=parts))
    for horizon, followed in zip(kind.horizons, census.followed, strict=True):
        if followed < fewest:
            raise NoFit(
                f"Fewer than {fewest} patients (min_cell) were followed as long as the horizon {horizon:g}, so no risk "
                "can be estimated there. Choose earlier `horizons`, and check the unit of `time`."
            )
    clock, least = Clock.of(federation, census), _CELLS_A_BAND * fewest
    (events,) = find_cells(federation, OutcomeValues(parts=parts, groups=((1, 0),)), 1, 2 * _BANDS)
    (entries,), horizons = entry_cells(federation, parts, None, [0]), horizon_edges(kind.horizons, clock.tick)
    if (start := clock.start(entries, fewest)) >= horizons[0]:
        raise NoFit(
            f"Fewer than {fewest} patients (min_cell) have entered before the horizon {kind.horizons[0]:g}. Horizons "
            "are on the scale of `time`, and are not counted from `entry`."
        )
    inner = np.concatenate([clock.edges(cells, _BANDS // 2, least) for cells in (events, every, entries) if cells])
    edges = np.unique(
        [start, *inner[inner > start], *horizons, max(clock.spans(every)[1, -1], horizons[-1]) + clock.tick]
    )
    return TimeGrid(edges=edges, tick=clock.tick, horizons=np.searchsorted(edges, horizons).tolist())
