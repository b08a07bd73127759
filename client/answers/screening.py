"""A hospital's share of the coarse sums and capped counts by which columns are screened."""

import numpy as np

from client.cohort import Cohort
from common.models.design import CHUNK, chunks
from common.privacy.lanes import Wide
from common.protocol.questions.screening import (
    REACH,
    CappedCounts,
    CarrierCounts,
    Carriers,
    CrossProducts,
    Exceptions,
    Nesting,
    ProductSums,
    TermMoments,
    TermSums,
)
from common.values import Array


def _squares(columns: Array) -> Array:
    squares = np.square(columns)
    beyond = squares > REACH**2
    return np.array([squares.sum(axis=0), squares.sum(axis=0, where=~beyond), np.count_nonzero(beyond, axis=0)])


def cross_products(cohort: Cohort, question: CrossProducts) -> ProductSums:
    count = len(question.design.terms)
    products, squares = np.zeros((count, count)), np.zeros((2, 3, count))
    to_residuals = question.whitening.T / np.linalg.norm(question.whitening, axis=1)
    for rows in chunks(cohort.rows("train")):
        white = question.design.matrix(cohort.patients.values, rows) @ question.whitening
        for sums, columns in zip(squares, (white, white @ to_residuals), strict=True):
            sums += _squares(columns)
        np.clip(white, -REACH, REACH, out=white)
        products += white.T @ white
    return ProductSums(products[np.triu_indices(count, 1)], squares)


def exceptions(cohort: Cohort, question: Exceptions) -> CappedCounts:
    """Most rules are broken often enough within the first few rows, and are then looked at no more."""
    most, rows, entries = cohort.settings.min_cell, cohort.rows("train"), question.entries
    counts, start = np.zeros(len(question.constants), np.int64), 0
    while start < len(rows) and len(entries := entries[counts[entries[:, 0]] < most]):
        some = rows[start : (start := start + int(np.clip(2**21 // len(entries), 16, CHUNK)))]
        flags = np.nan_to_num(question.design.matrix(cohort.patients.values, some), nan=0.5)
        rules, firsts = np.unique(entries[:, 0], return_index=True)
        sums = np.add.reduceat(flags.T[entries[:, 1]] * entries[:, 2:], firsts)
        counts[rules] += (sums != question.constants[rules, None]).sum(axis=1)
    return CappedCounts(np.minimum(counts, most))


def nesting(cohort: Cohort, question: Nesting) -> CappedCounts:
    outside = np.zeros((len(question.rare), len(question.rarer)), bool)
    for rows in chunks(cohort.rows("train")):
        has = (question.design.matrix(cohort.patients.values, rows) == question.rarer).astype(np.float32)
        outside |= has[:, question.rare].T @ (1 - has) > 0
    return CappedCounts(outside.astype(np.int64))


def carriers(cohort: Cohort, question: Carriers) -> CarrierCounts:
    rows, classes, design = cohort.rows("train"), len(cohort.study.classes), question.design
    outcome, counts = cohort.patients.outcome[rows], np.zeros((2, classes, len(design.terms)), np.int64)
    for place, column in enumerate(design.columns(cohort.patients.values, rows)):
        carried = outcome[np.abs(column) > 0] * design.terms[place].has_number
        counts[..., place] = [np.bincount(some, minlength=classes) for some in (carried, outcome[np.isnan(column)])]
    return CarrierCounts(counts[0], counts[1] * question.with_gaps)


def term_moments(cohort: Cohort, question: TermMoments) -> TermSums:
    columns = question.design.columns(cohort.patients.values, cohort.rows("train"))
    first, second = np.transpose([(column.sum(), column @ column) for column in columns])
    return TermSums(first.view(Wide), second.view(Wide))
