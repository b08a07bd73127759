"""The bootstrap weights and tuning folds of a hospital's patients. All of one person's rows get the same."""

import math

import numpy as np

from client.cohort import Cohort
from common.draws import draw
from common.values import Array

_POISSON = np.cumsum([1 / math.e / math.factorial(count) for count in range(8)])


def sample_weights(cohort: Cohort, rows: Array, samples: int) -> Array:
    """[samples, rows]. Poisson counts need no word from the other hospitals, as a fixed size of sample would."""

    def for_everyone() -> Array:
        training = cohort.rows("train")
        keys, secret = cohort.patients.keys[training], cohort.secret
        weights = np.zeros((samples, len(training)), np.uint8)
        for sample, own in enumerate(weights):
            own += (draw(keys, "bootstrap", secret, sample) > _POISSON[:, None]).sum(axis=0, dtype=np.uint8)
        return weights

    everyone = cohort.cached(("bootstrap", samples), for_everyone)
    return np.asarray(everyone.take(np.searchsorted(cohort.rows("train"), rows), axis=1), np.float32)


def in_fold(cohort: Cohort, rows: Array, folds: int) -> Array:
    """[folds, rows]"""
    drawn = (draw(cohort.patients.keys[rows], "tuning", cohort.secret) * folds).astype(int)
    return np.asarray(drawn == np.arange(folds)[:, None])
