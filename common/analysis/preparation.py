"""Pooled counts, means and standard deviations, and the choice of columns that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.quantiles import Cells, column_cells
from common.errors import ConsiliumError
from common.models.columns import columns_of
from common.models.predictors import Scaling, margin_count
from common.parts import Part
from common.protocol.questions.preparation import Census, Drift, Moments, MomentSums
from common.settings import FeatureGroup
from common.study.features import Feature
from common.values import Array

_QUANTILE_BINS = 256
FEWEST_TO_TUNE_ON = 5
"""Validation events, to stop training or choose a threshold by."""


class NoFit(ConsiliumError):
    """These patients admit no such model. Others might."""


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
    centre = np.zeros(len(columns_of(federation.plan.study.features)))
    for _ in range(2):
        spread = Spread.of(federation.total(Moments(parts=parts, centre=centre)), centre)
        centre = spread.mean
    return spread


class Overview(NamedTuple):
    """All patients, for Table 1 and the check of units. No model learns from it."""

    census: dict[Part, Array]
    spread: Spread
    drifting: list[str]
    blank_somewhere: list[str]
    """Variables that a hospital lacks wholly, and most patients elsewhere have."""
    cells: dict[int, Cells]
    """Of each number, by its column."""


def overview_of(federation: Federation) -> Overview:
    parts, every = federation.plan.settings.open_parts, columns_of(federation.plan.study.features)
    if not federation.plan.own_results:
        holders = federation.total(Census(parts=())).holders
        if alone := [part for part, counts in zip(parts, holders.T, strict=True) if 1 in counts]:
            raise ConsiliumError(
                f"Only one hospital has {alone[0]} patients, so their results would be its own, which needs "
                "`own_results` from every hospital. Change the split, or ask for that consent."
            )
    census = federation.total(Census(parts=parts)).classes
    if not census.any():
        raise ConsiliumError("No patient is left to judge a model on. Check the study's exclusions and the split.")
    spread = pooled_spread(federation, parts)
    flags = federation.total(Drift(parts=parts, patients=int(census.sum()), **spread._asdict()))
    numeric = [place for place, column in enumerate(every) if column.numeric]
    return Overview(
        dict(zip(parts, census, strict=True)),
        spread,
        [every[place].name for place in np.flatnonzero(flags.hospitals)],
        list(
            dict.fromkeys(
                federation.plan.study.features[every[place].feature].variable for place in np.flatnonzero(flags.blank)
            )
        ),
        column_cells(federation, parts, numeric, spread.deviation > 0, _QUANTILE_BINS),
    )


@dataclass(frozen=True)
class Prepared:
    """What is known of the training patients before any model is fitted."""

    classes: Array
    validation: Array
    spread: Spread

    @property
    def patients(self) -> int:
        return int(self.classes.sum())

    def scaling(self, columns: Sequence[int]) -> Scaling:
        deviation = self.spread.deviation[list(columns)]
        return Scaling(mean=self.spread.mean[list(columns)], deviation=np.where(deviation > 0, deviation, 1))

    def base_margins(self) -> Array:
        """The margins that predict the pooled class shares, by XGBoost's convention."""
        shares = self.classes / self.patients
        if margin_count(len(shares)) == 1:
            return np.asarray(np.log(shares[1:] / shares[0]))
        logs = np.log(shares + 1e-6)
        return np.asarray(logs - logs.mean())


def prepare(federation: Federation, part: Part = "train") -> Prepared:
    classes, validation = federation.total(Census(parts=(part, "validation"))).classes
    if part == "train" and not classes.all():
        absent = [repr(name) for name, count in zip(federation.plan.study.classes, classes, strict=True) if not count]
        raise NoFit(
            f"No training patient has the outcome {' or '.join(absent)}. Check the study's outcome and the split."
        )
    return Prepared(classes, validation, pooled_spread(federation, (part,)))


def too_often_missing(federation: Federation, prepared: Prepared) -> set[int]:
    """Features, by the study's `max_missing`."""
    study = federation.plan.study
    absent = prepared.patients - prepared.spread.present > study.max_missing * prepared.patients + 1e-9
    return {column.feature for column, flag in zip(columns_of(study.features), absent, strict=True) if flag}


def usable_columns(federation: Federation, prepared: Prepared, group: FeatureGroup) -> tuple[int, ...]:
    """As in Zhou et al., the groups differ only where a number also exists as a flag: other flags are in all three."""
    study = federation.plan.study
    left_out = too_often_missing(federation, prepared)
    derived = {name: variable.when.names for name, variable in study.variables.items() if variable.when}
    numbers = {feature.name for feature in study.features if feature.kind == "number"}
    if group != "all":
        names = numbers if group == "discrete" else {name for name, used in derived.items() if numbers & set(used)}
        left_out |= {index for index, feature in enumerate(study.features) if feature.name in names}
    columns = tuple(place for place, column in enumerate(columns_of(study.features)) if column.feature not in left_out)
    if not columns:
        raise NoFit(f"No variable is left with features={group} and max_missing: {study.max_missing:g}.")
    return columns
