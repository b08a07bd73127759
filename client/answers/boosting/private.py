"""A hospital's side of private_trees: sums that no patient can move by more than UNIT. The exit adds the noise."""

import numpy as np

from client.answers.boosting.binned import BinnedRows
from client.cohort import Cohort
from common.models.tree_kernels import are_sound, find_leaves
from common.models.trees import Trees
from common.privacy.accounting import UNIT, survey_weights
from common.privacy.lanes import to_fixed
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.private import LeafSums, Leaves, Survey, SurveySums
from common.protocol.questions.training import TRAINING, Boosting
from common.study.outcome_kinds import LOSS_BITS, OutcomeKind
from common.values import Array

_LARGEST_MARGIN = 40.0


def stays_of(keys: Array) -> Array:
    """For each row, how many rows its person has. Each counts for that fraction, so a person counts once."""
    _, person, stays = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(stays[person])


def leaf_terms(kind: OutcomeKind, log_p: Array, outcome: Array, stays: Array) -> Array:
    """Integer gradients and hessians [(g, h) x margins, rows], no longer than UNIT for all of a person's rows.

    Each row is scaled by the length that its least likely outcome would give. That uses all of the bound, and
    unlike clipping it does not depend on the true outcome, so the fit stays calibrated.
    """
    p = np.exp(log_p.T[-kind.margins :])
    gradient, hessian, longest = p - kind.targets(outcome).T, p * (1 - p), kind.longest_gradient(p)
    # UNIT - 1 leaves room for rounding in the lengths, and the cast rounds towards zero.
    scale = (UNIT - 1) / np.sqrt(longest + np.square(hessian).sum(axis=0)) / stays
    return np.asarray(np.concatenate([gradient, hessian]) * scale).astype(np.int64)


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
    classes = _sum_by(rows.outcome[: rows.training], for_class, len(cohort.study.classes))
    columns = zip(rows.by_column, question.bins.widths(), strict=True)
    cells = [_sum_by(codes[: rows.training], for_cell, width) for codes, width in columns]
    return SurveySums(classes, np.concatenate(cells))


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
    log_p, training = kind.log_probabilities(finite), rows.training
    terms = leaf_terms(kind, log_p[:training], rows.outcome[:training], stays)
    sums = np.empty((len(question.shapes.values), count, 2 * kind.margins), np.int64)
    nodes = np.empty(training, np.uint32)
    for splits, tree in zip(question.shapes.splits, sums, strict=True):
        find_leaves(rows.by_row[:training], rows.missing, splits, nodes)
        leaf = nodes.astype(np.intp) - (count - 1)
        tree[:] = np.transpose([_sum_by(leaf, term, count) for term in terms])
    loss = to_fixed(-log_p[np.arange(training, len(log_p)), rows.outcome[training:]], LOSS_BITS).sum()
    return LeafSums(sums.reshape(-1, count, 2, kind.margins), np.array(loss))
