"""Pooled counts, means and standard deviations of the study's columns."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.parts import Part
from common.privacy.small_counts import is_small
from common.protocol.questions.preparation import Moments, MomentSums
from common.study import Study
from common.study.features import Feature
from common.values import Array


class Spread(NamedTuple):
    """Each is [columns]. The deviation divides by n (Zhou et al., equation 2)."""

    present: Array
    mean: Array
    deviation: Array

    @classmethod
    def of(cls, sums: MomentSums, centre: Array) -> Spread:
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


def commonest_level(study: Study, feature: int, spread: Spread, but: Iterable[int] = ()) -> int:
    """Less the levels that have a term, this is the one that stands for a regression's reference."""
    counts = level_counts(study.features[feature], study.first_columns[feature], spread)
    counts[list(but)] = -1
    return int(counts.argmax())


def numbers_where(study: Study, features: Array) -> tuple[int, ...]:
    """The columns of the numbers among these features, given as a mask."""
    return tuple(place for place, column in enumerate(study.columns) if column.numeric and features[column.feature])


def few_have(present: Array, min_cell: int) -> Array:
    """For each feature, from counts [..., 2, features]: whether any is small."""
    return np.asarray(is_small(present, min_cell).reshape(-1, present.shape[-1]).any(axis=0))


def pooled_spread(federation: Federation, parts: tuple[Part, ...], omitted: tuple[int, ...]) -> Spread:
    """The second pass is about the mean, so that a large offset costs no precision. Omitted columns seem all 0."""
    centre = np.zeros(len(federation.study.columns))
    for _ in range(2):
        spread = Spread.of(federation.total(Moments(parts=parts, centre=centre, omitted=omitted)), centre)
        centre = spread.mean
    return spread


def level_spread(federation: Federation, part: Part) -> Spread:
    """With counts alone: of flags, of levels, and of who has each number."""
    study = federation.study
    centre, numbers = np.zeros(len(study.columns)), numbers_where(study, np.ones(len(study.features)))
    return Spread.of(federation.total(Moments(parts=(part,), centre=centre, omitted=numbers)), centre)
