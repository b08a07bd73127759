"""A hospital's side of private_trees: sums that no patient can move far, paid for, with its share of the noise."""

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import enable_features

from client.answers.boosting import kernels
from client.answers.boosting.binned import BinnedRows
from client.answers.scoring import log_probabilities
from client.cohort import Cohort
from client.gate import budget
from common.models.predictors import margin_count
from common.models.trees import COLUMN, LEAF, LOSS_BITS, Trees
from common.privacy.accounting import UNIT, Mechanism, Noise, survey_weights
from common.privacy.masking import to_fixed
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.private import LeafSums, Leaves, Survey, SurveySums
from common.protocol.questions.training import TRAINING, Boosting
from common.protocol.wire import MAX_MESSAGE
from common.values import Array

_LARGEST_MARGIN = 40.0


def with_noise(sums: Array, noise: Noise) -> Array:
    """OpenDP samples the discrete Gaussian exactly, from a secure generator that takes no seed."""
    enable_features("contrib")
    add = make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale=noise.share * UNIT)
    return np.array(add(sums.flatten()), np.int64).reshape(sums.shape)


def stays_of(keys: Array) -> Array:
    """For each row, how many rows its person has. Each counts for that fraction, so a person counts once."""
    _, person, stays = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(stays[person])


def leaf_terms(log_p: Array, outcome: Array, stays: Array) -> Array:
    """Integer gradients and hessians [(g, h) x margins, rows], no longer than UNIT for all of a person's rows.

    Each row is scaled by the length that its least likely outcome would give. That uses all of the bound, and
    unlike clipping it does not depend on the true outcome, so the fit stays calibrated.
    """
    classes = log_p.shape[1]
    margins = margin_count(classes)
    p = np.exp(log_p.T[-margins:])
    gradient, hessian = p - (outcome == np.arange(classes)[-margins:, None]), p * (1 - p)
    longest = np.maximum(p[0], 1 - p[0]) ** 2 if margins == 1 else np.square(p).sum(axis=0) + 1 - 2 * p.min(axis=0)
    # UNIT - 1 leaves room for rounding in the lengths, and the cast rounds towards zero.
    scale = (UNIT - 1) / np.sqrt(longest + np.square(hessian).sum(axis=0)) / stays
    return np.asarray(np.concatenate([gradient, hessian]) * scale).astype(np.int64)


def _sum_by(cells: Array, terms: Array, count: int) -> Array:
    sums = np.zeros(count, np.int64)
    np.add.at(sums, cells, terms)
    return sums


class Releases:
    """The noise and its cost follow from the plan. No number in a question can lower either."""

    def __init__(self, cohort: Cohort) -> None:
        if not cohort.settings.private or cohort.plan.roster[cohort.name].role != "train":
            raise Refusal(Reason.OUT_OF_SCOPE)
        self._cohort, self._site, self._mechanism = cohort, cohort.site, Mechanism.of(cohort.plan)
        self._settings, self._classes = self._mechanism.settings, len(cohort.study.classes)

    def require_budget(self) -> None:
        """A run starts only if all of it can be paid for. One that has started may always come back."""
        ledger = budget.Ledger.read(self._site.folder)
        if self._cohort.run not in ledger.rho:
            ledger.require(self._mechanism.rho, self._site.policy())

    def _pay(self, rho: float) -> float:
        if not rho:
            return budget.Ledger.read(self._site.folder).rho.get(self._cohort.run, 0.0)
        return budget.charge(self._site.folder, self._site.policy(), self._cohort.run, rho)

    def _binned(self, job: Boosting) -> tuple[BinnedRows, Array]:
        if (
            len(job.bins.cuts) != len(job.columns)
            or max(job.columns) >= len(self._cohort.columns)
            or job.bins.widths().max() - 1 > self._settings.max_bin
        ):
            raise Refusal(Reason.OUT_OF_SCOPE)
        rows = BinnedRows(self._cohort, job)
        return rows, stays_of(rows.keys)

    def survey(self, question: Survey) -> SurveySums:
        base, none = np.zeros(margin_count(self._classes)), Trees.stumps(0, 1)
        job = Boosting(columns=question.columns, bins=question.bins, base=base, trees=none, patients=1, subsample=1)
        rows, stays = self._binned(job)
        for_class, for_cell = (weight // stays for weight in survey_weights(len(question.columns)))
        classes = _sum_by(rows.outcome[: rows.training], for_class, self._classes)
        columns = zip(rows.by_column, question.bins.widths(), strict=True)
        cells = np.concatenate([_sum_by(codes[: rows.training], for_cell, width) for codes, width in columns])
        noise = self._mechanism.survey
        self._pay(noise.rho)
        return SurveySums(with_noise(classes, noise), with_noise(cells, noise))

    def _check(self, shapes: Trees, columns: int) -> None:
        count, nodes = shapes.values.shape
        inner = shapes.splits[:, : nodes // 2, COLUMN]
        if (
            count > self._settings.trees
            or nodes != 2 ** (self._settings.max_depth + 1) - 1
            or not ((inner >= 0) & (inner < columns)).all()
            or (shapes.splits[:, nodes // 2 :, COLUMN] != LEAF).any()
        ):
            raise Refusal(Reason.OUT_OF_SCOPE)
        if 8 * count * (nodes + 1) * margin_count(self._classes) > MAX_MESSAGE // 2:
            raise Refusal(Reason.TOO_LARGE)

    def leaves(self, question: Leaves) -> LeafSums:
        cohort, margins, leaves = self._cohort, margin_count(self._classes), 2**self._settings.max_depth
        rows, stays = cohort.cached(BinnedRows, lambda: self._binned(cohort.shared(TRAINING, Boosting)))
        self._check(question.shapes, len(rows.missing))
        # A question may be asked twice, so the last round's trees are added only if they are new.
        if rows.rounds + len(question.last.values) // margins == question.done:
            rows.add(question.last)
        if rows.rounds != question.done:
            raise Refusal(Reason.OUT_OF_SCOPE)
        # The bound must hold for any trees at all. Refusing a NaN would tell whether a patient is in its leaf.
        finite = np.nan_to_num(rows.margins.T.astype(np.float64)).clip(-_LARGEST_MARGIN, _LARGEST_MARGIN)
        log_p, training = log_probabilities(finite), rows.training
        terms = leaf_terms(log_p[:training], rows.outcome[:training], stays)
        sums = np.empty((len(question.shapes.values), leaves, 2 * margins), np.int64)
        nodes = np.empty(training, np.uint32)
        for splits, tree in zip(question.shapes.splits, sums, strict=True):
            kernels.find_leaves(rows.by_row[:training], rows.missing, splits, nodes)
            leaf = nodes.astype(np.intp) - (leaves - 1)
            tree[:] = np.transpose([_sum_by(leaf, term, leaves) for term in terms])
        loss = to_fixed(-log_p[np.arange(training, len(log_p)), rows.outcome[training:]], LOSS_BITS).sum()
        noise = self._mechanism.tree
        spent = self._pay(noise.rho * len(sums))
        return LeafSums(with_noise(sums, noise).reshape(-1, leaves, 2, margins), np.array(loss), np.array(spent))


def survey(cohort: Cohort, question: Survey) -> SurveySums:
    return Releases(cohort).survey(question)


def leaves(cohort: Cohort, question: Leaves) -> LeafSums:
    return Releases(cohort).leaves(question)
