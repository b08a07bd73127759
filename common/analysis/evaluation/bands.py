"""One score's pooled counts on a fine grid, and the measures of discrimination that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.analysis.intervals import Interval, around
from common.values import Array


@dataclass(frozen=True)
class Bands:
    """Patients within a band count as tied."""

    cuts: Array
    counts: Array
    """[bands, (others, events)]"""
    scores: Array
    """[bands], summed"""
    expected: float | None = None
    """Where patients stand in for others, the summed scores of the patients as they are."""
    inflation: tuple[float, float] = (1.0, 1.0)
    """Of the variance among the others and the events, where patients stand in for those who were censored."""

    @cached_property
    def others(self) -> int:
        return int(self.counts[:, 0].sum())

    @cached_property
    def events(self) -> int:
        return int(self.counts[:, 1].sum())

    @property
    def estimable(self) -> bool:
        return self.others > 0 and self.events > 0

    @cached_property
    def placements(self) -> Array:
        """[bands, 2]: the share of events above another patient, and of other patients below an event (DeLong)."""
        below = (np.cumsum(self.counts, axis=0) - self.counts / 2) / (self.others, self.events)
        return np.column_stack([1 - below[:, 1], below[:, 0]])

    @cached_property
    def auc(self) -> float:
        return float(self.counts[:, 1] @ self.placements[:, 1] / self.events)

    def variance_of_mean(self, squares: Array, mean: float) -> float | None:
        """DeLong's, from the summed squares of placement values, or of their differences, among others and events."""
        sizes = np.array([self.others, self.events])
        return (
            max(float(((squares - sizes * mean**2) / (sizes - 1) / sizes) @ self.inflation), 0.0)
            if sizes.min() > 1
            else None
        )

    @cached_property
    def auc_variance(self) -> float | None:
        return self.variance_of_mean((self.counts * self.placements**2).sum(axis=0), self.auc)

    def auc_interval(self) -> Interval | None:
        if self.auc_variance is None:
            return None
        low, high = around(self.auc, self.auc_variance)
        return max(low, 0.0), min(high, 1.0)

    def average_precision(self, *, tied: bool) -> float:
        """Within a band of a continuous score, the mean over all orders: counting those as ties would bias it low."""
        counts = self.counts[::-1][self.counts[::-1].any(axis=1)]
        events, size = counts[:, 1], counts.sum(axis=1)
        found, seen = np.cumsum(events), np.cumsum(size)
        slope, harmonic = (
            (events - 1) / np.maximum(size - 1, 1),
            np.append(0, np.cumsum(1 / np.arange(1, seen[-1] + 1))),
        )
        shuffled = (
            slope + (found - events + 1 - slope * (seen - size + 1)) * (harmonic[seen] - harmonic[seen - size]) / size
        )
        # The grid would have cut a band this large, had its scores differed.
        is_tie = tied | (size > max(20, seen[-1] / 200))
        return float(events @ np.where(is_tie, found / seen, shuffled) / self.events)

    @property
    def of_a_rate(self) -> float:
        """The inflation of the variance of the share of events."""
        return (self.events * self.inflation[0] + self.others * self.inflation[1]) / max(self.events + self.others, 1)

    def log_observed_expected(self) -> tuple[float, float] | None:
        """With its variance (Debray et al., 2017)."""
        expected = float(self.scores.sum()) if self.expected is None else self.expected
        if not self.estimable or expected <= 0:
            return None
        return math.log(self.events / expected), self.others / (
            self.others + self.events
        ) / self.events * self.of_a_rate

    def first_band_at(self, threshold: float) -> int:
        """The threshold must be one of the cuts."""
        return int(np.searchsorted(self.cuts, np.float32(threshold), "right"))

    def confusion_from(self, band: int) -> Array:
        """[true class, predicted class], when this band and those above it predict the event."""
        return np.column_stack([self.counts[:band].sum(axis=0), self.counts[band:].sum(axis=0)])

    def last_band_finding(self, events: float) -> int:
        """The highest band from which at least this many events are found."""
        found = np.cumsum(self.counts[::-1, 1])[::-1]
        return int(np.flatnonzero(found >= events - 1e-9)[-1])

    def threshold_for(self, sensitivity: float) -> float:
        band = self.last_band_finding(sensitivity * self.events) if self.events else 0
        return float(self.cuts[band - 1]) if band else 0.0
