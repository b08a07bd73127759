"""Pooled counts, means and standard deviations of the study's columns."""

from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.parts import Part
from common.protocol.questions.preparation import Moments, MomentSums
from common.study.features import Feature
from common.values import Array


class Spread(NamedTuple):
    """Each is [columns]. The deviation divides by n (Zhou et al., equation 2)."""

    present: Array
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, sums: MomentSums, centre: Array) -> "Spread":
        count = np.maximum(sums.present, 1)
        shift = sums.first / count
        deviation = np.sqrt(np.maximum(sums.second / count - shift**2, 0))
        return cls(sums.present, centre + shift, np.where(deviation > 1e-15 * np.abs(centre), deviation, 0))


def level_counts(feature: Feature, first_column: int, spread: Spread) -> Array:
    """The patients at each level; for a flag, with no and with yes; for a number, nothing."""
    shares = spread.mean[first_column : first_column + len(feature.levels)]
    if feature.kind == "flag":
        shares = np.array([1 - spread.mean[first_column], spread.mean[first_column]])
    return np.asarray(np.rint(shares * spread.present[first_column]), int)


def pooled_spread(federation: Federation, parts: tuple[Part, ...]) -> Spread:
    """The second pass is about the mean, so that a large offset costs no precision."""
    centre = np.zeros(len(federation.study.columns))
    for _ in range(2):
        spread = spread_about(federation, parts, centre)
        centre = spread.mean
    return spread


def spread_about(federation: Federation, parts: tuple[Part, ...], centre: Array) -> Spread:
    return Spread.of(federation.total(Moments(parts=parts, centre=centre)), centre)
