"""A hospital's training and validation rows as bins, with their margins under the trees so far."""

import numpy as np

from client.boosting import kernels
from client.cohort import Cohort, column_values
from common.policy import Reason, Refusal
from common.predictors import margin_count
from common.questions.training import Boosting
from common.trees import Trees


class BinnedRows:
    """The first `training` rows train, and the rest validate."""

    def __init__(self, cohort: Cohort, job: Boosting) -> None:
        train = cohort.rows_for_local_use("train")
        rows = np.concatenate([train, cohort.rows_for_local_use("validation")])
        if len(job.base) != margin_count(len(cohort.study.classes)):
            raise Refusal(Reason.OUT_OF_SCOPE)
        self.training = len(train)
        self.keys, self.outcome = cohort.patients.keys[train], cohort.patients.outcome[rows]
        self.missing = job.bins.widths() - 1
        self.by_column = np.empty((len(job.columns), len(rows)), np.uint8)
        for codes, column, cuts in zip(self.by_column, cohort.select(job.columns), job.bins.cuts, strict=True):
            kernels.bin_column(column_values(cohort.patients.values, column, rows).astype(np.float32), cuts, codes)
        self.by_row = np.ascontiguousarray(self.by_column.T)
        self.margins = np.repeat(job.base[:, None], len(rows), axis=1)  # [margins, rows]
        self.rounds = 0
        self.add(job.trees)

    def check(self, trees: Trees) -> None:
        if len(trees.splits) % len(self.margins) or not kernels.are_sound(trees.splits, len(self.missing)):
            raise Refusal(Reason.OUT_OF_SCOPE)

    def add(self, trees: Trees) -> None:
        self.check(trees)
        kernels.add_trees(self.by_row, self.missing, trees.splits, trees.values, self.margins)
        self.rounds += len(trees.values) // len(self.margins)

    def catch_up(self, round_: int, last: Trees | None) -> None:
        """A question may be asked twice, so the last round's trees are added only if they are new."""
        if last is not None and self.rounds == round_ - 1:
            self.add(last)
        if self.rounds != round_:
            raise Refusal(Reason.OUT_OF_SCOPE)
