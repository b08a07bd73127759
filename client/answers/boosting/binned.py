"""A hospital's training and validation rows as bins, with their margins under the trees so far."""

import numpy as np

from client.cohort import Cohort
from common.models.tree_kernels import add_trees, are_sound, binned
from common.models.trees import Trees
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import Boosting


class BinnedRows:
    """The first `training` rows train, and the rest validate."""

    def __init__(self, cohort: Cohort, job: Boosting) -> None:
        train = cohort.rows("train")
        rows = np.concatenate([train, cohort.rows("validation")])
        if len(job.base) != cohort.study.kind.margins or len(job.bins.cuts) != len(job.design.terms):
            raise Refusal(Reason.OUT_OF_SCOPE)
        self.training = len(train)
        self.keys, self.rows = cohort.patients.keys[train], rows
        self.missing = job.bins.widths() - 1
        self.by_column = binned(job.design.columns(cohort.patients.values, rows), job.bins, len(rows))
        self.by_row = np.ascontiguousarray(self.by_column.T)
        self.margins = np.repeat(job.base[:, None], len(rows), axis=1)  # [margins, rows]
        self.rounds = 0
        self.add(job.trees)

    def check(self, trees: Trees) -> None:
        if len(trees.splits) % len(self.margins) or not are_sound(trees.splits, len(self.missing)):
            raise Refusal(Reason.OUT_OF_SCOPE)

    def add(self, trees: Trees) -> None:
        self.check(trees)
        add_trees(self.by_row, self.missing, trees.splits, trees.values, self.margins)
        self.rounds += len(trees.values) // len(self.margins)

    def catch_up(self, round_: int, last: Trees | None) -> None:
        """A question may be asked twice, so the last round's trees are added only if they are new."""
        if last is not None and self.rounds == round_ - 1:
            self.add(last)
        if self.rounds != round_:
            raise Refusal(Reason.OUT_OF_SCOPE)
