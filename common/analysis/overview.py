"""All of a run's patients, before any model: for Table 1, the patient flow and the check of units."""

from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.moments import Spread, pooled_spread
from common.analysis.quantiles import Cells, column_cells
from common.errors import NoFit
from common.parts import PARTS, Part
from common.protocol.questions.preparation import Census, Drift, Flow, Moments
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


def overview_of(federation: Federation) -> Overview:
    parts, every = federation.settings.open_parts, federation.study.columns
    if not federation.plan.own_results:
        holders = federation.total(Census(parts=())).holders
        if alone := [part for part, counts in zip(parts, holders.T, strict=True) if 1 in counts]:
            raise NoFit(
                f"Only one hospital has {alone[0]} patients, so their results would be its own, which needs "
                "`own_results` from every hospital. Change the split, or ask for that consent."
            )
    census = federation.total(Census(parts=parts)).classes
    if not census.any():
        raise NoFit("No patient is left to judge a model on. Check the study's exclusions and the split.")
    spread = pooled_spread(federation, parts)
    flags = federation.total(Drift(parts=parts, patients=int(census.sum()), **spread._asdict()))
    numeric = [place for place, column in enumerate(every) if column.numeric]
    return Overview(
        dict(zip(parts, census, strict=True)),
        spread,
        [every[place].name for place in np.flatnonzero(flags.hospitals)],
        list(
            dict.fromkeys(
                federation.study.features[every[place].feature].variable for place in np.flatnonzero(flags.blank)
            )
        ),
        column_cells(federation, parts, numeric, spread.deviation > 0, _QUANTILE_BINS),
    )


class OwnPatients(NamedTuple):
    classes: Array
    """[open parts, classes]"""
    spread: Spread


def patients_by_hospital(federation: Federation, overview: Overview) -> dict[str, OwnPatients]:
    parts, centre = tuple(overview.census), overview.spread.mean
    counts, moments = federation.each(Census(parts=parts)), federation.each(Moments(parts=parts, centre=centre))
    return {name: OwnPatients(counts[name].classes, Spread.of(moments[name], centre)) for name in counts}


def exclusions(federation: Federation, overview: Overview) -> Array | None:
    """By reason. Not asked where they would count training patients of a private run, or give a tiny part's size."""
    settings, sizes = federation.settings, [int(counts.sum()) for counts in overview.census.values()]
    if settings.open_parts != PARTS or any(0 < size < settings.min_cell for size in sizes):
        return None
    return federation.total(Flow()).excluded
