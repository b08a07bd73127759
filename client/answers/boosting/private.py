"""A hospital's side of private_trees: sums that no patient can move by more than UNIT. The exit adds the noise."""

import numpy as np

from client.answers.boosting.binned import BinnedRows
from client.answers.boosting.outcome_terms import leaf_terms, outcome_cells
from client.answers.outcome_truth import truth_of
from client.cohort import Cohort
from common.models.design import chunks
from common.models.tree_kernels import are_sound, find_leaves
from common.models.trees import Trees
from common.privacy.accounting import survey_weights
from common.privacy.lanes import to_fixed
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.private import LeafSums, Leaves, Survey, SurveySums
from common.protocol.questions.training import TRAINING, Boosting
from common.study.outcome_kinds import LOSS_BITS
from common.values import Array

_LARGEST_MARGIN = 40.0


def stays_of(keys: Array) -> Array:
    """For each row, how many rows its person has. Each counts for that fraction, so a person counts once."""
    _, person, stays = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(stays[person])


def _sum_by(cells: Array, terms: Array, count: int) -> Array:
    sums = np.zeros(count, np.int64)
    np.add.at(sums, cells, terms)
    return sums


def _binned(cohort: Cohort, job: Boosting) -> tuple[BinnedRows, Array]:
    if job.bins.widths().max() - 1 > cohort.plan.mechanism.settings.max_bin:
        raise Refusal(Reason.OUT_OF_SCOPE)
    rows = BinnedRows(cohort, job)
    return rows, stays_of(rows.keys)


def survey(cohort: Cohort, question: Survey) -> SurveySums:
    base, none = np.zeros(cohort.study.kind.margins), Trees.stumps(0, 1)
    job = Boosting(design=question.design, bins=question.bins, base=base, trees=none, patients=1, subsample=1)
    rows, stays = _binned(cohort, job)
    for_class, for_cell = (weight // stays for weight in survey_weights(len(question.design.terms)))
    classes = sum(
        (outcome_cells(cohort, rows.rows[places]) * for_class[places]).astype(np.int64).sum(axis=1)
        for places in (np.arange(0), *chunks(np.arange(rows.training)))
    )
    columns = zip(rows.by_column, question.bins.widths(), strict=True)
    cells = [_sum_by(codes[: rows.training], for_cell, width) for codes, width in columns]
    return SurveySums(np.asarray(classes), np.concatenate(cells))


def leaves(cohort: Cohort, question: Leaves) -> LeafSums:
    kind, count = cohort.study.kind, 2**cohort.plan.mechanism.settings.max_depth
    rows, stays = cohort.cached(BinnedRows, lambda: _binned(cohort, cohort.shared(TRAINING, Boosting)))
    if not are_sound(question.shapes.splits, len(rows.missing)):
        raise Refusal(Reason.OUT_OF_SCOPE)
    # A question may be asked twice, so the last round's trees are added only if they are new.
    if rows.rounds + len(question.last.values) // kind.margins == question.done:
        rows.add(question.last)
    if rows.rounds != question.done:
        raise Refusal(Reason.OUT_OF_SCOPE)
    # The bound must hold for any trees at all. Refusing a NaN would tell whether a patient is in its leaf.
    finite = np.nan_to_num(rows.margins.T.astype(np.float64)).clip(-_LARGEST_MARGIN, _LARGEST_MARGIN)
    targets, training = cohort.cached(Leaves, lambda: kind.targets(truth_of(cohort, rows.rows))), rows.training
    terms = leaf_terms(cohort, finite[:training], targets[:training], stays)
    sums = np.empty((len(question.shapes.values), count, 2 * kind.margins), np.int64)
    nodes = np.empty(training, np.uint32)
    for splits, tree in zip(question.shapes.splits, sums, strict=True):
        find_leaves(rows.by_row[:training], rows.missing, splits, nodes)
        leaf = nodes.astype(np.intp) - (count - 1)
        tree[:] = np.transpose([_sum_by(leaf, term, count) for term in terms])
    loss = to_fixed(kind.losses(finite[training:], targets[training:]), LOSS_BITS).sum()
    return LeafSums(sums.reshape(-1, count, 2, kind.margins), np.array(loss))
