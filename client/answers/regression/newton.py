"""A hospital's share of one fit of a regression: its Newton steps, and the sums that check its assumptions."""

from collections.abc import Iterator

import numpy as np

from client.answers.regression.likelihood import Likelihood, Means, likelihood_of
from client.answers.regression.tables import TableBlock, blocks
from client.cohort import Cohort
from common.models.numbers import SCALING, Scaling
from common.models.predictors import LinearModel
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.numbers import Dispersion, PearsonSum
from common.protocol.questions.survival import TimeTrend, TrendSums
from common.protocol.questions.training import NewtonStep, NewtonSums, PersonScores, RepeatCount, Repeats, ScoreProducts

_ROWS = 4096


def _evaluated(cohort: Cohort, model: LinearModel, *, imputed: bool) -> Iterator[tuple[TableBlock, Likelihood, float]]:
    """Each block as one table, with its imputations side by side, and the share that one of them has."""
    beta, design = cohort.study.kind.contrasts(model.weights), model.design
    intercepts = model.baseline.log_rates if model.baseline else beta[:, :1]
    slopes = beta[:, 1 : 1 + len(design.estimated)]
    for whole in blocks(cohort, design, imputed=imputed):
        for rows, tables, offsets in whole.pieces(max(_ROWS // len(whole.table), 64)):
            table = np.hstack(list(tables)) if len(tables) > 1 else tables[0]
            block = TableBlock(np.tile(rows, len(tables)), table, offsets.ravel())
            likelihood = likelihood_of(cohort, model.baseline, block.rows, np.float64)
            likelihood.at(intercepts, slopes @ table + block.offset)
            yield block, likelihood, 1 / len(tables)


def newton_step(cohort: Cohort, question: NewtonStep) -> NewtonSums:
    whitening, equations = question.whitening, cohort.study.kind.equations
    shape = (equations, len(whitening) // equations)
    score, information, log_likelihood = np.zeros(shape), np.zeros(shape * 2), 0.0
    for (rows, table, offset), likelihood, share in _evaluated(cohort, question.model, imputed=question.imputed):
        own, residuals = likelihood.intercept_scores(np.ones((1, len(rows)))), likelihood.residuals
        if question.firth is not None:
            added = likelihood.firth(table, offset, question.firth, whitening, ...)
            residuals, own = residuals + added[0], own + added[1]
        log_likelihood -= share * likelihood.losses().sum()
        score += share * np.hstack([own, residuals @ table.T])
        for a, b, block in likelihood.information(table) if question.with_information else ():
            information[a, :, b] += share * block
    diagonal = above = np.zeros(0)
    if question.with_information:
        upper = np.triu(information.reshape(score.size, -1))
        white = whitening.T @ (upper + np.triu(upper, 1).T) @ whitening
        diagonal, above = white.diagonal(), white[np.triu_indices(len(white), 1)]
    return NewtonSums(score.ravel() @ whitening, diagonal, above, np.array(log_likelihood))


def dispersion(cohort: Cohort, question: Dispersion) -> PearsonSum:
    squares = 0.0
    for _, likelihood, share in _evaluated(cohort, question.model, imputed=question.imputed):
        if not isinstance(likelihood, Means):
            raise Refusal(Reason.OUT_OF_SCOPE)
        squares += share * (np.square(likelihood.residuals) / likelihood.variances).sum()
    return PearsonSum(np.array(squares * cohort.shared(SCALING, Scaling).dispersion))


def repeats(cohort: Cohort, _: Repeats) -> RepeatCount:
    keys = cohort.patients.keys[cohort.rows("train")]
    return RepeatCount(np.array(len(keys) - len(np.unique(keys))))


def person_scores(cohort: Cohort, question: PersonScores) -> ScoreProducts:
    """In the first imputation."""
    keys, size = cohort.patients.keys, len(question.whitening)
    persons = np.unique(keys[cohort.rows("train")])
    scores = np.zeros((len(persons), size))
    for (rows, table, _), likelihood, share in _evaluated(cohort, question.model, imputed=question.imputed):
        first = round(share * len(rows))
        own = np.concatenate([likelihood.row_scores(), likelihood.residuals[:, None] * table], axis=1)
        np.add.at(scores, np.searchsorted(persons, keys[rows[:first]]), own.reshape(size, -1).T[:first])
    white = scores @ question.whitening
    return ScoreProducts((white.T @ white)[np.triu_indices(size)])


def time_trend(cohort: Cohort, question: TimeTrend) -> TrendSums:
    score = np.zeros(len(question.whitening))
    for (_, table, _), likelihood, share in _evaluated(cohort, question.model, imputed=question.imputed):
        by_band = likelihood.row_scores() * question.lateness[..., None]
        score += share * np.hstack([by_band.sum(axis=-1), by_band.sum(axis=1) @ table.T]).ravel()
    return TrendSums(score @ question.whitening)
