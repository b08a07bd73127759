"""What a private run surveys of an outcome that is no class, in bands that depend on no patient, and what follows."""

import math

import numpy as np

from common.models.baseline import Baseline
from common.models.numbers import Scaling
from common.study.outcome_survival import Survival
from common.study.variables import Outcome
from common.values import Array

_NUMBER_BINS = 24
EVENT_SHARE = 0.8
"""Of a patient's squared length. The time at risk has the rest."""


def time_bands(kind: Survival) -> Baseline:
    """Up to the last horizon, which bounds a patient's gradient. The rates are yet to be found."""
    ends = np.unique([*kind.horizons, *(kind.horizons[-1] / part for part in (2, 4) if len(kind.horizons) < 3)])
    starts, ends = (np.tile(edges, (kind.margins, 1)) for edges in (np.append(0, ends[:-1]), ends))
    return Baseline(starts=starts, ends=ends, log_rates=0 * ends, strata=np.zeros(ends.shape[1], np.int32), tick=0)


def surveyed_baseline(kind: Survival, sums: Array, noise: float) -> Baseline:
    bands = time_bands(kind)
    rows = sums.reshape(kind.margins + 1, -1)
    events, at_risk = np.maximum(rows[:-1], noise / 2), np.maximum(rows[-1], noise)
    rates = events / at_risk * math.sqrt((1 - EVENT_SHARE) / EVENT_SHARE / len(at_risk))
    return bands.at(np.log(rates / (bands.ends - bands.starts)))


def number_edges(outcome: Outcome) -> Array:
    """Finer at the low end, where stays and costs crowd."""
    low, high = outcome.range or (0, 1)
    high = high if outcome.cap is None or outcome.cap <= low else min(high, outcome.cap)
    return np.asarray(low + (high - low) * np.linspace(0, 1, _NUMBER_BINS + 1) ** 2)


def surveyed_scaling(outcome: Outcome, counts: Array, noise: float) -> Scaling:
    """From the bins that stand out of the noise around the fullest one."""
    edges, fullest = number_edges(outcome), int(counts.argmax())
    gaps = np.cumsum(counts < noise)
    shares = np.where(gaps == gaps[fullest], np.maximum(counts - noise / 2, 0), 0) + (np.arange(len(counts)) == fullest)
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    mean = np.average(middles, weights=shares)
    return Scaling(centre=mean, unit=math.sqrt(np.average((middles - mean) ** 2 + widths**2 / 12, weights=shares)))
