"""Each patient's outcome, as the loss of its kind takes it."""

import numpy as np

from client.cohort import Cohort
from client.local.censoring import exposures
from common.models.baseline import BASELINE, Baseline
from common.models.design import chunks
from common.models.numbers import SCALING, Scaling
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array

_LEAST_HAZARD = 1e-6
"""For an event at the time 0."""


def truth_of(cohort: Cohort, rows: Array) -> Array:
    kind = cohort.study.kind
    if isinstance(kind, Survival):
        baseline = cohort.shared(BASELINE, Baseline)
        truth = np.empty((len(rows), 2 * kind.margins), np.float32)
        for places in chunks(np.arange(len(rows))):
            spent, happened = exposures(cohort, baseline, rows[places])
            truth[places] = np.vstack([happened >= 0, np.log(baseline.cumulative(spent) + _LEAST_HAZARD)]).T
        return truth
    if isinstance(kind, NumberOutcome):
        return cohort.shared(SCALING, Scaling).scaled(cohort.response[rows]).astype(np.float32)
    return np.asarray(cohort.patients.outcome[rows])
