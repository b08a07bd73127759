"""A hospital's share of many fits of one regression."""

from collections.abc import Iterator

import numpy as np

from client.answers.regression.chains import chains_of
from client.answers.regression.draws import in_fold, sample_weights
from client.answers.regression.likelihood import likelihood_of
from client.answers.regression.products import summed_against, times
from client.answers.regression.tables import TableBlock, blocks
from client.cohort import Cohort
from common.protocol.questions.resampling import HeldOutLoss, HeldOutSums, Refits, RefitSums, Replicates
from common.values import Array

_CELLS, _FEWEST_ROWS = 2**18, 64


def split_points(points: Array, terms: int) -> tuple[Array, Array]:
    """Intercepts and slopes."""
    return points[..., :-terms].astype(np.float32), points[..., -terms:].astype(np.float32)


def scored_blocks(cohort: Cohort, of: Replicates, *, imputed: bool) -> Iterator[tuple[TableBlock, Array, Array]]:
    """Each with its terms' sum [samples, folds, strengths, equations, rows], and weights [samples or 1, rows]."""
    samples, terms = len(of.points), len(of.design.estimated)
    slopes = split_points(of.points, terms)[1].reshape(samples, -1, terms)
    for whole in blocks(cohort, of.design, imputed=imputed, dtype=np.float32):
        whole = TableBlock(whole.rows, whole.table[:samples], whole.offset[:samples])
        for block in whole.pieces(max(_CELLS * terms // slopes.size, _FEWEST_ROWS)):
            linear = times(slopes, block.table)
            if len(of.design.terms) > terms:
                linear += block.offset
            weights = sample_weights(cohort, block.rows, samples) if of.resampled else np.ones_like(block.offset[0])
            yield block, linear.reshape(*of.points.shape[:-1], -1), weights


def refits(cohort: Cohort, question: Refits) -> RefitSums:
    of, scores = question.of, np.zeros(question.of.points.shape)
    (samples, folds, *_), (intercepts, _) = of.points.shape, split_points(of.points, len(of.design.estimated))
    if question.last:
        chains_of(cohort, question.last)
    for (rows, tables, offsets), linear, weights in scored_blocks(cohort, of, imputed=question.imputed):
        likelihood = likelihood_of(cohort, of.baseline, rows, np.float32)
        likelihood.at(intercepts, linear)
        weights = weights[:, None] * ~in_fold(cohort, rows, folds) if folds > 1 else weights[:, None]
        weights = weights[:, :, None, None]
        own, residuals = likelihood.intercept_scores(weights), likelihood.residuals * weights
        if question.firth is not None:  # In any sample the leverages add up to the same, so these take no weight.
            for place, (table, offset) in enumerate(zip(tables, offsets, strict=True)):
                fits = place if len(tables) > 1 else ...
                added = likelihood.firth(table, offset, question.firth, question.whitening, fits)
                residuals[fits] += added[0]
                own[fits] += added[1]
        slopes = summed_against(residuals.reshape(samples, -1, len(rows)), tables).reshape(*scores.shape[:-1], -1)
        scores += np.concatenate([own, slopes], axis=-1)
    return RefitSums(scores.reshape(*scores.shape[:3], -1) @ question.whitening)


def held_out_loss(cohort: Cohort, question: HeldOutLoss) -> HeldOutSums:
    of = question.of
    samples, folds, strengths, *_ = of.points.shape
    intercepts, _ = split_points(of.points, len(of.design.estimated))
    sums = np.zeros((samples, strengths))
    for (rows, _, _), linear, weights in scored_blocks(cohort, of, imputed=False):
        for fold, held_out in enumerate(in_fold(cohort, rows, folds)):
            likelihood = likelihood_of(cohort, of.baseline, rows[held_out], np.float32)
            likelihood.at(intercepts[:, fold], linear[:, fold][..., held_out])
            sums += np.vecdot(likelihood.losses(), weights[:, None, held_out])
    return HeldOutSums(sums)
