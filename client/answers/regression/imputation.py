"""A hospital's share of the sums from which the imputation's equations are fitted."""

import math
from collections.abc import Iterator

import numpy as np

from client.answers.regression.chains import ChainGroup, chains_of, dense, probabilities
from client.answers.regression.draws import sample_weights
from client.answers.regression.products import summed_against, times
from client.cohort import Cohort
from common.models.imputer import Support
from common.protocol.questions.imputation import (
    CodedProducts,
    CodedSums,
    Equation,
    EquationSums,
    ImputationStep,
)
from common.protocol.questions.screening import REACH
from common.values import Array


def _residuals(equation: Equation, support: Support, group: ChainGroup, linear: Array) -> tuple[Array, Array]:
    """[chains, statistics, rows]; and in the first chain, the statistics' covariance [statistics, statistics, rows]."""
    places = group.places[equation.variable]
    if equation.statistics is None:
        return support.codes.astype(np.float32)[places, 0] - linear, np.ones((1, 1, 1), np.float32)
    fitted, statistics = probabilities(support, equation.statistics, linear), equation.statistics.T
    means = statistics.astype(np.float32) @ fitted
    first = statistics @ (shares := fitted[0].astype(np.float64))
    covariance = (statistics[:, None] * statistics) @ shares - first[:, None] * first
    return statistics.astype(np.float32)[:, places] - means, covariance.astype(np.float32)


def _by_statistic(equation: Equation, table: Array, covariance: Array) -> Iterator[tuple[Array, Array, Array]]:
    """A patient's information in these rows is the outer product of the two tables' columns for that patient."""
    columns = table[equation.columns]
    for statistic, own in enumerate(covariance):
        rows = equation.outputs == statistic
        yield rows, columns[rows], columns * own[equation.outputs]


def imputation_step(cohort: Cohort, question: ImputationStep) -> EquationSums:
    chains, at, whitenings = chains_of(cohort, question.last), question.at, question.whitenings
    job, classes = chains.job, np.arange(len(cohort.study.classes))
    equations = [job.equations[place] for place in at.equations]
    scores = [np.zeros(coefficients.shape) for coefficients in at.coefficients]
    inverses = [(whitening @ whitening.T).astype(np.float32) for whitening in whitenings]
    matrices = [np.zeros(inverse.shape) for inverse in inverses]
    squares, columns = np.zeros((2, *at.deviations.shape)), job.table.spans()[-1].stop
    slopes = [dense(*pair, columns) for pair in zip(equations, at.coefficients, strict=True)]
    stacked, ends = np.concatenate(slopes, axis=1), np.cumsum([one.shape[1] for one in slopes])
    for group in chains.every_group:
        table, in_class = group.table(), (group.outcome[:, None] == classes).astype(np.float32)
        sampled = sample_weights(cohort, group.rows, job.chains) if job.resampled else np.ones((1, 1), np.float32)
        weighted = times(stacked, table)  # The linear predictors, which the weighted residuals then replace.
        for place, (equation, own) in enumerate(zip(equations, np.split(weighted, ends[:-1], axis=1), strict=True)):
            residuals, covariance = _residuals(equation, job.table.supports[equation.variable], group, own)
            parts = list(_by_statistic(equation, table[0], covariance))
            leverage = sum((left * (inverses[place][rows] @ right)).sum(axis=0) for rows, left, right in parts)
            excess = np.maximum(leverage / np.float32(question.most_leverage[place]), 1)
            weights = sampled * (counts := group.observed[equation.variable] / excess)
            np.multiply(residuals, weights[:, None], out=own)
            if equation.statistics is None:
                squares[0, place] += weights @ in_class
                squares[1, place] += (own[:, 0] * residuals[:, 0]) @ in_class
            for rows, left, right in parts if question.with_information else ():
                matrices[place][rows] += (left * counts) @ right.T
        sums = np.split(summed_against(weighted, table), ends[:-1], axis=1)
        for score, equation, own in zip(scores, equations, sums, strict=True):
            score += own[:, equation.outputs, equation.columns]
    spreads = at.spreads(job.table.class_shares)[..., None]
    matrices = [white.T @ matrix @ white for matrix, white in zip(matrices, whitenings, strict=True)]
    triangles = [matrix[np.triu_indices(len(matrix))] * math.sqrt(len(matrix)) for matrix in matrices]
    squares[1] /= at.deviations**2
    return EquationSums(
        np.hstack([score @ white / spread for score, white, spread in zip(scores, whitenings, spreads, strict=True)]),
        np.concatenate(triangles) if question.with_information else np.zeros(0),
        squares,
    )


def coded_products(cohort: Cohort, question: CodedProducts) -> CodedSums:
    chains = chains_of(cohort, question.last)
    layout = chains.job.table
    scales = np.concatenate([one.deviations for one in layout.supports])[:, None]
    start, sums, products = layout.leading, np.zeros(len(scales)), np.zeros((len(scales),) * 2)
    for group in chains.every_group:
        for codes in group.table()[:, start : start + len(scales)]:
            held = np.clip(codes / scales, -REACH, REACH)
            sums += held.sum(axis=1) / group.copies
            products += held @ held.T / group.copies
    return CodedSums(sums, np.triu(products))
