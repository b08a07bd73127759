"""The bands of time in which predictions are judged."""

import numpy as np

from common.analysis.federation import Federation
from common.analysis.quantiles import Cells, edges_from, find_cells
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
    tick = float(not census.fractions)
    (events,) = find_cells(federation, OutcomeValues(parts=parts, groups=((1, 0),)), 1, 2 * _BANDS)
    horizons = horizon_edges(kind.horizons, tick)
    inner = np.union1d(*(edges_from(cells, _BANDS // 2, _CELLS_A_BAND * fewest, tick) for cells in (events, every)))
    last = 1.001 * max(every.highest(), horizons[-1]) + tick
    edges = np.unique([-tick / 2, *inner, *horizons, last])
    return TimeGrid(edges=edges, tick=tick, horizons=np.searchsorted(edges, horizons).tolist())
