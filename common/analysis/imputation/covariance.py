"""How the coded variables vary together, from one coarse matrix."""

from collections.abc import Sequence

import numpy as np

from common.analysis.fitting import Task
from common.analysis.imputation.equations import observed
from common.analysis.screening.covariance import rounding_noise
from common.models.imputer import Imputer, Support
from common.protocol.questions.imputation import IMPUTATION, ChainTable, CodedProducts, CodedSums, Imputation
from common.protocol.questions.screening import REACH
from common.values import Array


def _symmetric(sums: CodedSums) -> Array:
    return np.asarray(sums.products + np.triu(sums.products, 1).T)


def closeness(task: Task, table: ChainTable) -> Array:
    """[variables, variables]: the largest product of their codes, for each patient who has the second."""
    job = Imputation(name=task.name, table=table, equations=(), chains=1, resampled=False, passes=())
    task.federation.share(IMPUTATION, job)
    sizes = np.abs(_symmetric(task.federation.total(CodedProducts(last=None))))
    starts = [span.start - table.leading for span in table.spans()[: len(table.supports)]]
    largest = np.maximum.reduceat(np.maximum.reduceat(sizes, starts, axis=0), starts, axis=1)
    return np.asarray(largest / np.sqrt([observed(task, one.feature) for one in table.supports]))


def imputer_from(task: Task, supports: Sequence[Support], sums: CodedSums) -> Imputer:
    """From the completed variables. The outcome is no part of it."""
    patients = task.prepared.patients
    means = sums.sums / patients
    sizes, directions = np.linalg.eigh(_symmetric(sums) / patients - np.outer(means, means))
    inverse = (directions / np.maximum(sizes, np.clip(rounding_noise(task, len(means)), 0.005, 0.5))) @ directions.T
    # Holding a flag within REACH only codes it anew, and that is undone here.
    held = [np.clip(one.codes / one.deviations, -REACH, REACH) for one in supports]
    pairs = list(zip(supports, held, strict=True))
    scales = np.concatenate([np.ptp(one.codes, axis=0) / np.ptp(codes, axis=0) for one, codes in pairs])
    centres = np.concatenate([one.shares @ codes for one, codes in pairs])
    precision = inverse / np.outer(scales, scales)
    return Imputer(supports=tuple(supports), means=scales * (means - centres), precision=precision)
