"""A hospital's training and validation rows as bins, with their margins under the trees so far."""

from collections.abc import Iterable

import numpy as np

from client.answers.boosting import kernels
from client.cohort import Cohort, tree_columns
from common.models.predictors import margin_count
from common.models.trees import Bins, Forest, Trees
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import Boosting
from common.values import Array


def _codes(columns: Iterable[Array], bins: Bins, rows: int) -> Array:
    """[columns, rows]"""
    codes = np.empty((len(bins.cuts), rows), np.uint8)
    for out, values, cuts in zip(codes, columns, bins.cuts, strict=True):
        kernels.bin_column(np.ascontiguousarray(values, np.float32), cuts, out)
    return codes


def _check(trees: Trees, margins: int, columns: int) -> None:
    if len(trees.splits) % margins or not kernels.are_sound(trees.splits, columns):
        raise Refusal(Reason.OUT_OF_SCOPE)


def forest_margins(forest: Forest, table: Array) -> Array:
    """[rows, margins], as stock XGBoost gives for the exported forest, by the routing that training uses."""
    _check(forest.trees, len(forest.base), len(forest.bins.cuts))
    codes = np.ascontiguousarray(_codes(table.T, forest.bins, len(table)).T)
    margins = np.repeat(forest.base[:, None], len(table), axis=1)
    kernels.add_trees(codes, forest.bins.widths() - 1, forest.trees.splits, forest.trees.values, margins)
    return margins.T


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
        columns = tree_columns(cohort.patients.values, cohort.select(job.columns), rows, job.bins)
        self.by_column = _codes(columns, job.bins, len(rows))
        self.by_row = np.ascontiguousarray(self.by_column.T)
        self.margins = np.repeat(job.base[:, None], len(rows), axis=1)  # [margins, rows]
        self.rounds = 0
        self.add(job.trees)

    def check(self, trees: Trees) -> None:
        _check(trees, len(self.margins), len(self.missing))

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
