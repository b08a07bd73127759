"""For each patient, in words: the inputs that are unlike any that the model was trained on."""

import numpy as np

from common.models.saved import SavedModel
from common.values import Array

NO_INPUT = "no input at all"
_MEANINGS = (
    "though it hardly ever was in training, so taken as typical",
    "which no training patient had, so taken as missing",
    "which looks like a code, so taken as missing",
    "far outside the training data, so taken as less extreme",
    "which the model's formula cannot take, so taken as missing",
)
"""In the order of `Unfamiliar`."""


def missing_inputs(saved: SavedModel, values: Array) -> tuple[Array, Array]:
    """For each patient, how many of the model's features count as missing, and whether all do."""
    known, used = {one.feature: one for one in saved.model.design.familiar}, saved.model.design.features
    count = np.zeros(len(values), np.int32)
    for feature in used:
        count += np.isnan(known[feature].as_taken(values[:, feature]) if feature in known else values[:, feature])
    return count, count == len(used)


def cautions(saved: SavedModel, values: Array, has_no_input: Array) -> Array:
    """Text for each patient, or None."""
    found = np.full(len(values), None, object)
    for familiar in saved.model.design.familiar:
        feature, column = saved.study.features[familiar.feature], values[:, familiar.feature]
        for mask, meaning in zip(familiar.unfamiliar(column), _MEANINGS, strict=True):
            if len(rows := np.flatnonzero(mask)):
                distinct, which = np.unique(column[rows], return_inverse=True)
                texts = np.array([f"{feature.in_words(value)}, {meaning}" for value in distinct], object)[which]
                earlier = found[rows].astype(bool)
                texts[earlier] = found[rows[earlier]] + "; " + texts[earlier]
                found[rows] = texts
    found[has_no_input] = NO_INPUT
    return found
