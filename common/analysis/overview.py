"""All of a run's patients, before any model: for Table 1, the patient flow and the check of units."""

from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.time_grid import time_grid
from common.analysis.federation import Federation
from common.analysis.moments import Spread, few_have, numbers_where, pooled_spread
from common.analysis.outcome_spread import OutcomeSpread, outcome_spread
from common.analysis.quantiles import Cells, column_cells
from common.errors import NoFit
from common.parts import PARTS, Part
from common.privacy.small_counts import is_small
from common.protocol.questions.numbers import OutcomeMoments
from common.protocol.questions.preparation import Census, Drift, Flow, Moments
from common.protocol.questions.survival import TimeGrid
from common.values import Array

_QUANTILE_BINS = 256


class Overview(NamedTuple):
    """No model learns from it."""

    census: dict[Part, Array]
    spread: Spread
    drifting: list[str]
    blank_somewhere: list[str]
    """Variables that a hospital lacks wholly, and most patients elsewhere have."""
    cells: dict[int, Cells]
    """Of each number, by its column."""
    omitted: tuple[int, ...] = ()
    """Numbers of which only the count is known, since too few patients, or too few held-out ones, have them."""
    outcome: OutcomeSpread | None = None
    grid: TimeGrid | None = None

    @property
    def parts_with_patients(self) -> list[Part]:
        """The last is the most held out."""
        return [part for part, counts in self.census.items() if counts.any()]

    @property
    def drift_caution(self) -> str:
        return (
            f"At some hospital the mean is far from the others' for: {', '.join(self.drifting)}. "
            "That may be a wrong unit; its operator has been told."
        )


def _require_enough(federation: Federation) -> None:
    """From sizes alone, before anything is asked of the patients."""
    sizes, min_cell = federation.total(Census(parts=())), federation.settings.min_cell
    if not sizes.patients.any():
        raise NoFit("No patient is left to judge a model on. Check the study's exclusions and the split.")
    for part, patients, holders in zip(federation.settings.open_parts, sizes.patients, sizes.holders.T, strict=True):
        if 1 in holders and not federation.plan.own_results:
            raise NoFit(
                f"Only one hospital has {part} patients, so their results would be its own, which needs "
                "`own_results` from every hospital. Change the split, or ask for that consent."
            )
        if is_small(patients, min_cell):
            raise NoFit(
                f"Fewer than {min_cell} patients (min_cell) are in the {part} part, so sums over it would be their own "
                "values. Check the study's exclusions, or change the split: a part may be empty."
            )


def overview_of(federation: Federation) -> Overview:
    _require_enough(federation)
    study, parts, min_cell = federation.study, federation.settings.open_parts, federation.settings.min_cell
    census, outcome = federation.total(Census(parts=parts)), outcome_spread(federation, parts)
    # The first part is summed alone too, for the model, so the rest follows by subtraction.
    few = few_have(np.array([census.present.sum(axis=0), census.present[1:].sum(axis=0)]), min_cell)
    omitted = numbers_where(study, few)
    spread = pooled_spread(federation, parts, omitted)
    known = spread._replace(present=np.where(np.isin(range(len(study.columns)), omitted), 0, spread.present))
    flags = federation.total(Drift(parts=parts, patients=int(census.classes.sum()), **known._asdict()))
    numbers = numbers_where(study, ~few)
    blank = (study.features[study.columns[place].feature].variable for place in np.flatnonzero(flags.blank))
    return Overview(
        dict(zip(parts, census.classes, strict=True)),
        spread,
        [study.columns[place].name for place in np.flatnonzero(flags.hospitals)],
        list(dict.fromkeys(blank)),
        column_cells(federation, parts, numbers, spread.deviation > 0, _QUANTILE_BINS),
        omitted,
        outcome,
        outcome and time_grid(federation, outcome.cells),
    )


class OwnPatients(NamedTuple):
    classes: Array
    """[open parts, classes]"""
    spread: Spread
    outcome: Spread | None


def patients_by_hospital(federation: Federation, overview: Overview) -> dict[str, OwnPatients]:
    parts, centre = tuple(overview.census), overview.spread.mean
    counts, moments = (
        federation.each(Census(parts=parts)),
        federation.each(Moments(parts=parts, centre=centre, omitted=overview.omitted)),
    )
    outcomes = {}
    if overview.outcome:
        mean = overview.outcome.spread.mean
        own = federation.each(OutcomeMoments(parts=parts, centre=mean[0]))
        outcomes = {name: Spread.of(sums, mean) for name, sums in own.items()}
    return {
        name: OwnPatients(counts[name].classes, Spread.of(moments[name], centre), outcomes.get(name)) for name in counts
    }


def exclusions(federation: Federation) -> Array | None:
    """By reason. Not asked where they would count the training patients of a private run."""
    return federation.total(Flow()).excluded if federation.settings.open_parts == PARTS else None
