"""What follows from a life table [bands, 4]: cumulative incidence, and the weights that allow for censoring."""

from typing import NamedTuple

import numpy as np

from common.protocol.questions.survival import AT_END, EVENTS, EXPOSURE, OTHER_EVENTS, TimeGrid
from common.values import Array


class Incidence(NamedTuple):
    """Each is at the end of every band."""

    surviving: Array
    """Free of any event: Kaplan and Meier's curve, with a constant hazard in each band."""
    incidence: Array
    variance: Array
    each_event: Array
    """How far one event of the band lowers `surviving`."""


def incidence_from(table: Array) -> Incidence:
    own, events = table[:, EVENTS], table[:, EVENTS] + table[:, OTHER_EVENTS]
    at_risk = np.maximum(table[:, EXPOSURE], np.maximum(events, 0.5))
    surviving = np.cumprod(1 - events / at_risk)
    each_event = np.append(1, surviving[:-1]) / at_risk
    incidence = np.cumsum(own * each_event)
    # By the delta method, an event raises the incidence if it is of the cause, and takes from what comes later.
    later = np.triu(incidence - incidence[:, None]) / np.maximum(at_risk - events, 0.5)[:, None]
    reached = np.triu(np.ones_like(later))
    shifts = [(each_event[:, None] - later) * reached, -later]
    summed = own[:, None] * shifts[0] + (events - own)[:, None] * shifts[1]
    squares = own[:, None] * shifts[0] ** 2 + (events - own)[:, None] * shifts[1] ** 2 - summed**2 / at_risk[:, None]
    return Incidence(surviving, incidence, np.maximum(squares.sum(axis=0), 0), each_event)


def censoring_weights(grid: TimeGrid, table: Array, patients: int) -> tuple[Array, Array]:
    """For an event in each band, and for a survivor at each horizon. With them, patients add up to the curves."""
    found, last = incidence_from(table), np.array(grid.horizons) - 1
    left = table[last, AT_END]
    return patients * found.each_event, patients * found.surviving[last] / np.maximum(left, 1) * (left > 0)
