"""A hospital's gradient and hessian histograms for one level of a round's trees (Nan et al., 3.2)."""

import numpy as np

from client.answers.boosting import kernels
from client.answers.boosting.binned import BinnedRows
from client.answers.outcome_truth import truth_of
from client.cohort import Cohort
from common.draws import draw
from common.models.trees import gradient_format
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import TRAINING, Boosting, Histograms, HistogramSums
from common.protocol.wire import MAX_MESSAGE
from common.values import Array


class Grower:
    """Follows the coordinator down the trees. After a restart it catches up from the question alone."""

    def __init__(self, cohort: Cohort) -> None:
        self._job, self._seed = cohort.shared(TRAINING, Boosting), cohort.settings.seed
        agreed, self._gradients = cohort.settings.exact_tree_models, cohort.study.kind.tree_gradients()
        self._depth, self._widths = max(model.max_depth for model in agreed), self._job.bins.widths()
        if self._widths.max() - 1 > max(model.max_bin for model in agreed):
            raise Refusal(Reason.OUT_OF_SCOPE)
        self._rows = rows = BinnedRows(cohort, self._job)
        if rows.training > self._job.patients:
            raise OverflowError
        self._bits, self._narrow = gradient_format(self._job.patients)
        self._truth, self._term_bits = truth_of(cohort, rows.rows), self._bits - cohort.study.kind.gradient_bits
        trees = len(rows.margins)
        self._packed = np.empty((trees, rows.training), np.int64)
        self._order, self._spare = np.empty((trees, rows.training), np.uint32), np.empty(rows.training, np.uint32)
        self._spans = np.zeros((trees, 2**self._depth, 2), np.int64)
        self._round, self._level = -1, 0

    def _start_round(self, question: Histograms) -> None:
        rows = self._rows
        self._losses = self._gradients(rows.margins, self._truth, self._term_bits, self._packed)
        sample: Array = np.arange(rows.training, dtype=np.uint32)
        if self._job.subsample < 1:
            sample = sample[draw(rows.keys, "subsample", self._seed, question.round) < self._job.subsample]
        self._order[:, : len(sample)] = sample
        self._spans[:, 0] = 0, len(sample)
        if question.columns.ndim != 1 or question.columns.min() < 0:
            raise Refusal(Reason.OUT_OF_SCOPE)
        ends = np.cumsum(self._widths[question.columns])
        self._columns, self._cells = question.columns.astype(np.uint64), int(ends[-1])
        self._offsets = (ends - self._widths[question.columns]).astype(np.uint64)
        self._round, self._level = question.round, 0

    def _check(self, question: Histograms) -> None:
        level, splits, first = question.level, question.trees.splits, 2**question.level - 1
        trees = len(self._order)
        if any(not (0 <= t < trees and first <= n <= 2 * first) for t, n in question.wanted.tolist()):
            raise Refusal(Reason.OUT_OF_SCOPE)
        if level:
            self._rows.check(question.trees)
            if len(splits) != trees or splits.shape[1] < first:
                raise Refusal(Reason.OUT_OF_SCOPE)

    def answer(self, question: Histograms) -> HistogramSums:
        self._check(question)
        rows = self._rows
        rows.catch_up(question.round, None if question.level else question.trees)
        if self._round != question.round or self._level > question.level:
            self._start_round(question)
        for level in range(self._level, question.level):
            kernels.partition(
                rows.by_column, rows.missing, question.trees.splits, level, self._order, self._spans, self._spare
            )
        self._level = question.level
        shape = (len(question.wanted), self._cells, 1 if self._narrow else 2)
        if 8 * shape[0] * shape[1] * shape[2] > MAX_MESSAGE:
            raise Refusal(Reason.TOO_LARGE)
        cells = np.zeros(shape, np.int64)
        kernels.histograms(
            rows.by_row,
            self._packed,
            self._order,
            self._spans,
            question.wanted,
            self._columns,
            self._offsets,
            self._bits,
            cells,
        )
        # Gradients and losses are bounded, so the pooled count bounds every sum.
        return HistogramSums(cells.view(np.uint64), self._losses[: 0 if question.level else 2].astype(np.uint64))


def histograms(cohort: Cohort, question: Histograms) -> HistogramSums:
    return cohort.cached(Grower, lambda: Grower(cohort)).answer(question)
