"""What is known of the training patients before any model is fitted, and the columns that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from common.analysis.federation import Federation
from common.analysis.moments import Spread, few_have, numbers_where, pooled_spread
from common.analysis.outcome_spread import outcome_moments, standardising
from common.errors import NoFit
from common.models.design import Design, Term
from common.models.numbers import Scaling
from common.parts import Part
from common.protocol.questions.preparation import Census
from common.settings import FeatureGroup
from common.study import Study
from common.study.outcome_numbers import NumberOutcome
from common.values import Array

FEWEST_TO_TUNE_ON = 5
"""Validation events, to stop training or choose a threshold by."""


@dataclass(frozen=True)
class Prepared:
    classes: Array
    validation: Array
    spread: Spread
    fewest_in_a_class: Array
    """For each number, the least count above 0 of a class's patients who have a value, or one that is not 0."""
    scaling: Scaling | None = None
    """That standardises the outcome, if it is a number."""

    @property
    def patients(self) -> int:
        return int(self.classes.sum())

    def standardised(self, study: Study, columns: Iterable[int]) -> Design:
        """A missing value becomes the pooled mean, which is 0 after scaling."""
        mean, deviation = self.spread.mean, self.spread.deviation
        terms = (Term.of(study.columns[at], centre=mean[at], scale=deviation[at] or 1) for at in columns)
        return Design(terms=tuple(terms), imputes=True)


def _require_every_class(federation: Federation, classes: Array) -> None:
    """The gradient over a class of one is that patient's row. Part of the roster has consented to such things."""
    fewest = federation.settings.min_cell if federation.hospitals == federation.plan.hospitals("train") else 1
    kind = federation.study.kind
    counts = {
        name: n
        for place, (name, n) in enumerate(zip(kind.classes, classes, strict=True))
        if place in kind.needed_classes
    }
    absent = not all(counts.values())
    if names := [repr(name) for name, n in counts.items() if n < (1 if absent else fewest)]:
        how_many = "No training patient has" if absent else f"Fewer than {fewest} training patients (min_cell) have"
        raise NoFit(f"{how_many} the outcome {' or '.join(names)}. Check the study's outcome and the split.")


def prepare(federation: Federation, part: Part = "train", borrowed: tuple[Spread, Array] | None = None) -> Prepared:
    """`borrowed` is a spread and a mask of features, whose numbers take its mean and deviation and are not summed."""
    census, study = federation.total(Census(parts=(part, "validation"), by_class=part == "train")), federation.study
    if part == "train":
        _require_every_class(federation, census.classes[0])
    few = few_have(census.present[0], federation.settings.min_cell)
    spread = pooled_spread(federation, (part,), numbers_where(study, few | borrowed[1] if borrowed else few))
    if borrowed:
        places = list(numbers_where(study, borrowed[1] & ~few & (census.present[0, 1] > 0)))
        spread.mean[places], spread.deviation[places] = borrowed[0].mean[places], borrowed[0].deviation[places]
    fewest = np.where(census.by_class > 0, census.by_class, np.inf).min(axis=(0, 1), initial=np.inf)
    scaling = None
    if part == "train" and isinstance(study.kind, NumberOutcome):
        rough = outcome_moments(federation, (part,), 0).mean[0]
        scaling = standardising(outcome_moments(federation, (part,), rough))
    return Prepared(census.classes[0], census.classes[1], spread, fewest, scaling)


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
