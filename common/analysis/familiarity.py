"""Gives a fitted model what training showed of each feature, so that it knows an input that it never saw."""

import numpy as np

from common.analysis.fitting import Task
from common.analysis.moments import level_counts
from common.analysis.quantiles import split_like
from common.models.design import Design
from common.models.familiarity import Familiar
from common.models.predictors import Model, TreeModel
from common.models.trees import BIN, COLUMN, LEAF, MISSING_LEFT
from common.protocol.questions.preparation import ColumnValues, CountBelow
from common.values import Array

_STEPS = np.concatenate([-np.ldexp(1.0, np.arange(16, -5, -1)), np.ldexp(1.0, np.arange(-4, 17))])
"""In standard deviations from the mean. So coarse that no bound says more of a patient than a power of two."""


def _reach(task: Task, numbers: list[int]) -> dict[int, dict[str, object]]:
    """How far all but a few training patients reach, for each of these columns."""
    spread, fewest = task.prepared.spread, task.settings.min_cell
    study = task.study
    every = study.columns
    series = ColumnValues(parts=("train",), columns=tuple(numbers), origins=tuple(spread.mean[numbers]))
    steps = np.outer(spread.deviation[numbers], _STEPS)
    cuts = np.column_stack([steps, -spread.mean[numbers]]).clip(-3e38, 3e38)
    counts = task.federation.total(CountBelow(series=series, cuts=tuple(cuts))).below.reshape(cuts.shape)
    found: dict[int, dict[str, object]] = {}
    for place, own, (*below, negative) in zip(numbers, steps, counts, strict=True):
        low, high = own[np.less(below, fewest)][-1], own[spread.present[place] - np.array(below) < fewest][0]
        low, high = spread.mean[place] + 2 * low - high, spread.mean[place] + 2 * high - low
        found[place] = {
            "bounds": (low if negative else max(low, 0), high),
            "has_negatives": negative >= fewest,
            "may_be_coded": study.features[every[place].feature].range is None,
        }
    return found


def _familiar(task: Task, design: Design) -> list[Familiar]:
    study, spread, fewest = task.study, task.prepared.spread, task.settings.min_cell
    every, places, used, least = study.columns, dict[int, list[int]](), design.features, design.least
    for place in task.columns:
        places.setdefault(every[place].feature, []).append(place)
    varies = (spread.deviation > 0) & (spread.present >= 4 * fewest)
    numbers = [
        own[0] for feature, own in places.items() if every[own[0]].numeric and varies[own[0]] and feature in used
    ]
    reach, found = _reach(task, numbers) if numbers else {}, []
    for feature, own in places.items():
        counts = level_counts(study.features[feature], own[0], spread)
        has_gaps = feature not in used or task.prepared.patients - spread.present[own[0]] >= fewest
        unseen = tuple(np.flatnonzero(counts == 0).tolist())
        known = {"has_gaps": has_gaps, "unseen_levels": unseen, "least": least.get(feature)}
        found.append(Familiar(feature=feature, **known, **reach.get(own[0], {})))
    return found


def _typical_bins(task: Task, model: TreeModel) -> Array:
    """Of each column: that of its median, or of its category's commonest level."""
    every, spread, bins = task.study.columns, task.prepared.spread, model.forest.bins
    places = model.design.places(task.study)
    series = ColumnValues(parts=("train",), columns=tuple(places), origins=tuple(model.design.centres))
    below = task.federation.total(CountBelow(series=series, cuts=bins.cuts)).below
    counts = split_like(below, bins.cuts)
    commonest = {every[place].feature: place for place in sorted(places, key=lambda place: spread.mean[place])}
    return np.array(
        [
            np.sum(2 * own < spread.present[place])
            if every[place].level is None
            else commonest[every[place].feature] == place
            for place, own in zip(places, counts, strict=True)
        ]
    )


def _sending_gaps_with_the_typical(task: Task, model: TreeModel) -> TreeModel:
    """Where no patient was missing, a split's direction for the missing is an accident of the search."""
    gapless = {one.feature for one in model.design.familiar if not one.has_gaps}
    forest, unlearned = model.forest, np.array([term.feature in gapless for term in model.design.terms])
    splits = forest.trees.splits.copy()
    column = splits[..., COLUMN]
    nodes = (column != LEAF) & unlearned[column]
    splits[nodes, MISSING_LEFT] = _typical_bins(task, model)[column[nodes]] <= splits[nodes, BIN]
    trees = forest.trees.model_copy(update={"splits": splits})
    return model.model_copy(update={"forest": forest.model_copy(update={"trees": trees})})


def informed(task: Task, model: Model) -> Model:
    if "train" not in task.settings.open_parts:
        return model
    design = model.design.model_copy(update={"familiar": tuple(_familiar(task, model.design))})
    model = model.model_copy(update={"design": design})
    return _sending_gaps_with_the_typical(task, model) if isinstance(model, TreeModel) else model
