"""Follow-up in bands of time, and a baseline hazard that is constant within each."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from common.values import Array, Floats, Ints32, Value

BASELINE = "baseline"
"""The name of a shared value."""


def at_risk_between(times: Array, ending: Array, tick: float) -> tuple[Array, Array]:
    """From [rows, (exit, entry)]. With whole days, a day spans half a `tick` either side: an event falls in its
    middle, as Efron's method for ties has it, and who is censored or enters on it does so at its end."""
    return np.nan_to_num(times[:, 1], nan=-tick) + tick / 2, times[:, 0] + tick / 2 * (ending == 0)


def horizon_edges(horizons: Sequence[float], tick: float) -> Array:
    """With whole days, a horizon's day counts to its end."""
    return np.sort((np.floor(horizons) if tick == 1 else np.array(horizons)) + tick / 2)


def time_in_bands(starts: Array, ends: Array, entry: Array, exit_: Array) -> Array:
    """[..., bands, rows]"""
    spent = np.minimum(exit_, ends[..., None])
    spent -= np.maximum(entry, starts[..., None])
    return np.asarray(np.maximum(spent, 0, out=spent))


class Baseline(Value):
    """Each cause has the same number of bands in a stratum, with its own edges. A band holds its end.

    Outside the bands there is no hazard.
    """

    kind: Literal["baseline"] = "baseline"
    starts: Floats
    ends: Floats
    log_rates: Floats
    """These three are [causes, bands]."""
    strata: Ints32
    """[bands]: the level that each is for. A level with none, or a missing one, takes the first."""
    feature: int | None = None
    """That has those levels."""
    tick: float

    def levels(self, values: Array, rows: Array) -> Array:
        return np.zeros(len(rows)) if self.feature is None else np.asarray(values[:, self.feature][rows])

    def at(self, log_rates: Array) -> Self:
        return self.model_copy(update={"log_rates": log_rates})

    def stratum_of(self, levels: Array) -> Array:
        return np.where(np.isin(levels, self.strata), levels, self.strata[0])

    def exposures(self, times: Array, ending: Array, levels: Array) -> tuple[Array, Array]:
        """[causes, bands, rows]: the time at risk. And [causes, rows]: the band of the event, or -1 for none."""
        entry, exit_ = at_risk_between(times, ending, self.tick)
        spent, own = time_in_bands(self.starts, self.ends, entry, exit_), self.stratum_of(levels)
        happened = np.full((len(self.starts), len(ending)), -1)
        for stratum in np.unique(self.strata):
            bands, rows = np.flatnonzero(self.strata == stratum), own == stratum
            if not rows.all():
                spent[:, bands[0] : bands[-1] + 1] *= rows
            for cause, ends in enumerate(self.ends[:, bands]):
                events = rows & (ending == cause + 1) & (self.starts[cause, bands[0]] <= exit_) & (exit_ <= ends[-1])
                happened[cause, events] = bands[np.searchsorted(ends, exit_[events])]
        return spent, happened

    def cumulative(self, spent: Array) -> Array:
        """[causes, rows], from the times at risk."""
        return np.asarray(np.einsum("cb,cbr->cr", np.exp(self.log_rates), spent))

    def log_hazard_by(self, horizon: float, levels: Array) -> Array:
        """[rows]: of the first cause, cumulative, at a hazard ratio of 1."""
        spent = time_in_bands(
            self.starts[0], self.ends[0], self.starts.min(keepdims=True)[0], horizon_edges([horizon], self.tick)
        )
        each = np.bincount(self.strata, np.exp(self.log_rates[0]) * spent[:, 0])
        return np.asarray(np.log(each + 1e-6 * (each == 0))[self.stratum_of(levels).astype(np.intp)])

    def risks(self, margins: Array, levels: Array, horizon: float, log_rates: Array | None = None) -> Array:
        """[..., rows], of the first cause by the horizon, from margins [..., causes, rows] (Aalen and Johansen)."""
        rates, ratios = np.exp(self.log_rates if log_rates is None else log_rates), np.exp(np.minimum(margins, 50))
        found, own = np.zeros(margins[..., 0, :].shape), self.stratum_of(levels)
        (end,) = horizon_edges([horizon], self.tick)
        for stratum in np.unique(self.strata):
            bands, rows = np.flatnonzero(self.strata == stratum), own == stratum
            # The shares of the causes hold between any two edges; and with one cause, throughout.
            edges = np.unique(
                np.append([self.starts[:, bands], self.ends[:, bands]] if len(self.starts) > 1 else -1 - self.tick, end)
            )
            edges, surviving, risks = edges[edges <= end], 1.0, 0.0
            spent = time_in_bands(self.starts[:, bands], self.ends[:, bands], edges[:-1], edges[1:])
            for summed in np.einsum("...cb,cbs->s...c", rates[..., bands], spent):
                hazards = summed[..., None] * ratios[..., rows]
                leaving = -np.expm1(-(total := hazards.sum(axis=-2)))
                risks += surviving * leaving * hazards[..., 0, :] / np.maximum(total, 1e-300)
                surviving *= 1 - leaving
            found[..., rows] = risks
        return found
