"""What is known of the training patients before any model is fitted, and the columns that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass

from common.analysis.federation import Federation
from common.analysis.moments import Spread, pooled_spread
from common.errors import NoFit
from common.models.design import Design, Term
from common.parts import Part
from common.protocol.questions.preparation import Census
from common.settings import FeatureGroup
from common.study import Study
from common.values import Array

FEWEST_TO_TUNE_ON = 5
"""Validation events, to stop training or choose a threshold by."""


@dataclass(frozen=True)
class Prepared:
    classes: Array
    validation: Array
    spread: Spread

    @property
    def patients(self) -> int:
        return int(self.classes.sum())

    def standardised(self, study: Study, columns: Iterable[int]) -> Design:
        """A missing value becomes the pooled mean, which is 0 after scaling."""
        mean, deviation = self.spread.mean, self.spread.deviation
        terms = (Term.of(study.columns[at], centre=mean[at], scale=deviation[at] or 1) for at in columns)
        return Design(terms=tuple(terms), imputes=True)


def prepare(federation: Federation, part: Part = "train") -> Prepared:
    classes, validation = federation.total(Census(parts=(part, "validation"))).classes
    if part == "train" and not classes.all():
        absent = [repr(name) for name, count in zip(federation.study.classes, classes, strict=True) if not count]
        raise NoFit(
            f"No training patient has the outcome {' or '.join(absent)}. Check the study's outcome and the split."
        )
    return Prepared(classes, validation, pooled_spread(federation, (part,)))


def too_often_missing(federation: Federation, prepared: Prepared) -> set[int]:
    """Features, by the study's `max_missing`."""
    study = federation.study
    absent = prepared.patients - prepared.spread.present > study.max_missing * prepared.patients + 1e-9
    return {column.feature for column, flag in zip(study.columns, absent, strict=True) if flag}


def usable_columns(federation: Federation, prepared: Prepared, group: FeatureGroup) -> tuple[int, ...]:
    """As in Zhou et al., the groups differ only where a number also exists as a flag: other flags are in all three."""
    study = federation.study
    left_out = too_often_missing(federation, prepared)
    derived = {name: variable.when.names for name, variable in study.variables.items() if variable.when}
    numbers = {feature.name for feature in study.features if feature.kind == "number"}
    if group != "all":
        names = numbers if group == "discrete" else {name for name, used in derived.items() if numbers & set(used)}
        left_out |= {index for index, feature in enumerate(study.features) if feature.name in names}
    columns = tuple(place for place, column in enumerate(study.columns) if column.feature not in left_out)
    if not columns:
        raise NoFit(f"No variable is left with features={group} and max_missing: {study.max_missing:g}.")
    return columns
