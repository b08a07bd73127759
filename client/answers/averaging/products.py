"""The coarse sums from which the coordinator learns how the columns vary together."""

import numpy as np

from client.cohort import Cohort
from common.models.design import chunks
from common.protocol.questions.averaging import REACH, CrossProducts, ProductSums


def cross_products(cohort: Cohort, question: CrossProducts) -> ProductSums:
    count = len(question.design.terms)
    products, squares = np.zeros((count, count)), np.zeros(count)
    for rows in chunks(cohort.rows("train")):
        white = question.design.matrix(cohort.patients.values, rows) @ question.whitening
        squares += np.einsum("ij,ij->j", white, white)
        np.clip(white, -REACH, REACH, out=white)
        products += white.T @ white
    return ProductSums(products[np.triu_indices(count, 1)], np.array([squares, products.diagonal()]))
