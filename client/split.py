"""Which part each of a hospital's patients falls in: by a hash of the seed and the id, whatever the hospital."""

import numpy as np

from client.data.patients import Patients
from common.draws import draw
from common.parts import TEST, TRAIN, VALIDATION
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import Fold
from common.values import Array

UNUSED = -1


def split_patients(patients: Patients, seed: int, validation: float, test: float) -> Array:
    if patients.part is not None:
        return patients.part.copy()
    place = draw(patients.keys, "split", seed)
    return np.select([place < test, place < test + validation], [TEST, VALIDATION], TRAIN).astype(np.int8)


def fold_of(patients: Patients, seed: int, folds: int) -> Array:
    return (draw(patients.keys, "fold", seed) * folds).astype(int)


def parts_in(plan: Plan, hospital: str, patients: Patients, fold: Fold) -> Array:
    """Within a fold, its held-out patients test, and the run's test patients are unused."""
    if plan.roster[hospital].role == "test":
        return np.full(len(patients), TEST, np.int8)
    seed, split, folds = plan.settings.seed, plan.settings.split, plan.settings.folds
    parts = split_patients(patients, seed, split.validation, split.test)
    if fold == Fold():
        return parts
    if folds == "hospitals" and fold.hospital in plan.roster:
        held_out = np.full(len(parts), fold.hospital == hospital)
    elif isinstance(folds, int) and fold.index in range(folds):
        held_out = fold_of(patients, seed, folds) == fold.index
    else:
        raise Refusal(Reason.OUT_OF_SCOPE)
    return np.select([parts == TEST, held_out], [UNUSED, TEST], parts)
