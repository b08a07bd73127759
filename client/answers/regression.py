"""A hospital's share of a Newton step for logistic regression, with the first class as the reference."""

from itertools import combinations_with_replacement

import numpy as np

from client.cohort import Cohort
from common.models.design import chunks
from common.protocol.questions.training import NewtonStep, NewtonSums


def newton_step(cohort: Cohort, question: NewtonStep) -> NewtonSums:
    model, free = question.model, len(cohort.study.classes) - 1
    terms = model.weights.shape[1]
    score, information, log_likelihood = np.zeros((free, terms)), np.zeros((free, terms, free, terms)), 0.0
    for rows in chunks(cohort.rows("train")):
        table = np.ones((len(rows), terms), order="F")
        table[:, 1:] = model.design.matrix(cohort.patients.values, rows)
        outcome = cohort.patients.outcome[rows]
        logs = cohort.study.kind.log_probabilities(table @ model.weights.T)
        fitted = np.exp(logs[:, 1:])  # [rows, free]
        log_likelihood += logs[np.arange(len(rows)), outcome].sum()
        score += ((outcome[:, None] == np.arange(1, free + 1)) - fitted).T @ table
        for a, b in combinations_with_replacement(range(free), 2) if question.with_information else ():
            information[a, :, b] += (table.T * (fitted[:, a] * ((a == b) - fitted[:, b]))) @ table
    diagonal = above = np.zeros(0)
    if question.with_information:
        upper = np.triu(information.reshape(free * terms, -1))
        white = question.whitening.T @ (upper + np.triu(upper, 1).T) @ question.whitening
        diagonal, above = white.diagonal(), white[np.triu_indices(len(white), 1)]
    return NewtonSums(score.ravel() @ question.whitening, diagonal, above, np.array(log_likelihood))
