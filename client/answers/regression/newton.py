"""A hospital's share of a Newton step for logistic regression, with the first class as the reference."""

from itertools import combinations_with_replacement

import numpy as np

from client.answers.regression.logistic import firth_counts, later_classes, risks, risks_and_losses
from client.answers.regression.tables import blocks
from client.cohort import Cohort
from common.models.predictors import LinearModel
from common.protocol.questions.training import NewtonStep, NewtonSums, PersonScores, RepeatCount, Repeats, ScoreProducts
from common.values import Array


def _coefficients(cohort: Cohort, model: LinearModel) -> Array:
    return cohort.study.kind.contrasts(model.weights)[:, : 1 + len(model.design.estimated)]


def newton_step(cohort: Cohort, question: NewtonStep) -> NewtonSums:
    design, whitening = question.model.design, question.whitening
    beta = _coefficients(cohort, question.model)
    score, information, log_likelihood = np.zeros(beta.shape), np.zeros(beta.shape * 2), 0.0
    for rows, tables, offsets in blocks(cohort, design, imputed=question.imputed):
        table, offset, share = (
            np.hstack(list(tables)) if len(tables) > 1 else tables[0],
            offsets.ravel(),
            1 / len(tables),
        )
        targets = np.tile(later_classes(cohort.patients.outcome[rows], len(beta)), len(tables))
        fitted, losses = risks_and_losses(beta @ table + offset, targets)
        residuals = targets - fitted
        if question.firth is not None:
            added = firth_counts(table, risks(question.firth @ table + offset), whitening)
            residuals += added[1:] - added.sum(axis=0) * fitted
        log_likelihood -= share * losses.sum()
        score += share * residuals @ table.T
        for a, b in combinations_with_replacement(range(len(beta)), 2) if question.with_information else ():
            information[a, :, b] += (table * (share * fitted[a] * ((a == b) - fitted[b]))) @ table.T
    diagonal = above = np.zeros(0)
    if question.with_information:
        upper = np.triu(information.reshape(beta.size, -1))
        white = whitening.T @ (upper + np.triu(upper, 1).T) @ whitening
        diagonal, above = white.diagonal(), white[np.triu_indices(len(white), 1)]
    return NewtonSums(score.ravel() @ whitening, diagonal, above, np.array(log_likelihood))


def repeats(cohort: Cohort, _: Repeats) -> RepeatCount:
    keys = cohort.patients.keys[cohort.rows("train")]
    return RepeatCount(np.array(len(keys) - len(np.unique(keys))))


def person_scores(cohort: Cohort, question: PersonScores) -> ScoreProducts:
    """In the first imputation."""
    beta, keys = _coefficients(cohort, question.model), cohort.patients.keys
    persons = np.unique(keys[cohort.rows("train")])
    scores = np.zeros((len(persons), beta.size))
    for rows, tables, offsets in blocks(cohort, question.model.design, imputed=question.imputed):
        residuals = later_classes(cohort.patients.outcome[rows], len(beta)) - risks(beta @ tables[0] + offsets[0])
        np.add.at(
            scores, np.searchsorted(persons, keys[rows]), (residuals[:, None] * tables[0]).reshape(beta.size, -1).T
        )
    white = scores @ question.whitening
    return ScoreProducts((white.T @ white)[np.triu_indices(beta.size)])
