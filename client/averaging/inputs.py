"""The coarse sums from which the coordinator chooses how columns are shaped, and learns how they vary together."""

from collections.abc import Iterator

import numpy as np

from client import scoring
from client.cohort import Cohort, chunks
from common.masking import to_fixed
from common.predictors import Inputs
from common.questions.averaging import REACH, ClassSums, CrossProducts, ProductSums, SumsByClass
from common.values import Array


def _training_rows(cohort: Cohort, inputs: Inputs) -> Iterator[tuple[Array, Array]]:
    for rows in chunks(cohort.rows("train")):
        yield scoring.inputs(inputs, cohort.study, cohort.patients.values, rows), cohort.patients.outcome[rows]


def class_sums(cohort: Cohort, question: ClassSums) -> SumsByClass:
    classes = np.arange(len(cohort.study.classes))
    sums = np.zeros((len(classes), len(question.inputs.columns)))
    for table, outcome in _training_rows(cohort, question.inputs):
        sums += (classes[:, None] == outcome) @ table
    return SumsByClass(to_fixed(sums, 0))


def cross_products(cohort: Cohort, question: CrossProducts) -> ProductSums:
    count = len(question.inputs.columns)
    products, squares = np.zeros((count, count)), np.zeros(count)
    for table, _ in _training_rows(cohort, question.inputs):
        white = table @ question.whitening
        squares += np.einsum("ij,ij->j", white, white)
        np.clip(white, -REACH, REACH, out=white)
        products += white.T @ white
    above = products[np.triu_indices(count, 1)] / REACH**2
    return ProductSums(to_fixed(above, 0), to_fixed(np.array([squares, products.diagonal()]), 0))
