"""Cautions on inputs: those that patients lack wholly, and those that a model meets for the first time."""

from collections.abc import Iterator

import numpy as np

from common.analysis.moments import level_counts
from common.analysis.overview import Overview
from common.models.familiarity import Familiar
from common.models.predictors import Model
from common.study import Study


def blank_everywhere(study: Study, overview: Overview, model: Model, *, is_saved: bool) -> Iterator[str]:
    first = study.first_columns
    needed = model.design.features if is_saved else range(len(study.features))
    if names := ", ".join(study.features[one].name for one in needed if not overview.spread.present[first[one]]):
        effect = "The model is judged without" if is_saved else "The model has learned nothing of"
        yield f"{effect} these variables, since no patient has a value: {names}. Check the export, units and ranges."


def _novelties(study: Study, overview: Overview, familiar: Familiar, place: int, fewest: int) -> Iterator[str]:
    feature, spread = study.features[familiar.feature], overview.spread
    present, patients = spread.present[place], sum(counts.sum() for counts in overview.census.values())
    if not familiar.has_gaps and present and patients - present >= fewest:
        yield f"{feature.name} missing"
    for level in familiar.unseen_levels:
        if level_counts(feature, place, spread)[level]:
            yield feature.in_words(level)
    if cells := overview.cells.get(place):
        _, _, code, far, undefined = familiar.unfamiliar(cells.values())
        if cells.patients[undefined].sum() >= fewest:
            yield f"{feature.name} too low for the formula, which counts as missing"
        stray = code | far | (familiar.may_be_coded and not familiar.has_negatives and cells.values() <= -1)
        if cells.patients[np.asarray(stray)].sum() >= fewest:
            yield f"{feature.name} far outside its values"


def input_cautions(study: Study, overview: Overview, model: Model, min_cell: int, *, is_saved: bool) -> Iterator[str]:
    if overview.blank_somewhere:
        yield (
            f"Some hospital has no value at all for: {', '.join(overview.blank_somewhere)}. They count as missing "
            "there, which weakens the model."
        )
    # In a run that trains, the survey counts the training patients' own few exceptions too.
    first, fewest = study.first_columns, 1 if is_saved else 2 * min_cell
    found = [
        text for one in model.design.familiar for text in _novelties(study, overview, one, first[one.feature], fewest)
    ]
    if found:
        yield (
            f"Patients have inputs that training did not see: {'; '.join(found)}. A new level or a code counts as "
            "missing, a gap as a typical value, and a far value as less extreme. Each hospital lists such patients in "
            "its own cautions.csv."
        )
