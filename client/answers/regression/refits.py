"""A hospital's share of many fits of one regression."""

from collections.abc import Iterator

import numpy as np

from client.answers.regression.chains import chains_of
from client.answers.regression.draws import in_fold, sample_weights
from client.answers.regression.logistic import firth_counts, later_classes, risks, risks_and_losses
from client.answers.regression.products import summed_against, times
from client.answers.regression.tables import TableBlock, blocks
from client.cohort import Cohort
from common.protocol.questions.resampling import HeldOutLoss, HeldOutSums, Refits, RefitSums, Replicates
from common.values import Array

_CELLS, _FEWEST_ROWS = 2**18, 64


def scored_blocks(cohort: Cohort, of: Replicates, *, imputed: bool) -> Iterator[tuple[TableBlock, Array, Array]]:
    """Each with its log-odds [samples, folds, strengths, later classes, rows] and weights [samples or 1, rows]."""
    samples, *_, terms = of.points.shape
    points = of.points.reshape(samples, -1, terms).astype(np.float32)
    for whole in blocks(cohort, of.design, imputed=imputed, dtype=np.float32):
        whole = TableBlock(whole.rows, whole.table[:samples], whole.offset[:samples])
        for block in whole.pieces(max(_CELLS * terms // points.size, _FEWEST_ROWS)):
            log_odds = times(points, block.table)
            if len(of.design.terms) >= terms:
                log_odds += block.offset
            weights = sample_weights(cohort, block.rows, samples) if of.resampled else np.ones_like(block.offset[0])
            yield block, log_odds.reshape(*of.points.shape[:-1], -1), weights


def refits(cohort: Cohort, question: Refits) -> RefitSums:
    samples, folds, _, free, terms = shape = question.of.points.shape
    if question.last:
        chains_of(cohort, question.last)
    scores = np.zeros((samples, question.of.points[0].size // terms, terms))
    for (rows, tables, offsets), log_odds, weights in scored_blocks(cohort, question.of, imputed=question.imputed):
        fitted = risks(log_odds)
        residuals = later_classes(cohort.patients.outcome[rows], free) - fitted
        weights = weights[:, None] * ~in_fold(cohort, rows, folds) if folds > 1 else weights[:, None]
        residuals *= weights[:, :, None, None]
        if question.firth is not None:  # In any sample the leverages add up to the same, so these take no weight.
            pairs = zip(tables, risks(question.firth @ tables + offsets), strict=True)
            added = np.array([firth_counts(*pair, question.whitening) for pair in pairs])[:, None, None]
            residuals += added[..., 1:, :] - added.sum(axis=-2, keepdims=True) * fitted
        scores += summed_against(residuals.reshape(samples, -1, len(rows)), tables)
    return RefitSums(scores.reshape(*shape[:3], -1) @ question.whitening)


def held_out_loss(cohort: Cohort, question: HeldOutLoss) -> HeldOutSums:
    samples, folds, strengths, free, _ = question.of.points.shape
    sums = np.zeros((samples, strengths))
    for (rows, _, _), log_odds, weights in scored_blocks(cohort, question.of, imputed=False):
        own = np.einsum("sflcr,fr->slcr", log_odds, in_fold(cohort, rows, folds).astype(np.float32))
        losses = risks_and_losses(own, later_classes(cohort.patients.outcome[rows], free))[1]
        sums += np.vecdot(losses, weights[:, None])
    return HeldOutSums(sums)
