"""The coarse sums from which the coordinator learns how the columns vary together."""

import numpy as np

from client.answers import scoring
from client.cohort import Cohort, chunks
from common.privacy.masking import to_fixed
from common.protocol.questions.averaging import REACH, CrossProducts, ProductSums


def cross_products(cohort: Cohort, question: CrossProducts) -> ProductSums:
    count = len(question.inputs.columns)
    products, squares = np.zeros((count, count)), np.zeros(count)
    for rows in chunks(cohort.rows("train")):
        white = scoring.inputs(question.inputs, cohort.study, cohort.patients.values, rows) @ question.whitening
        squares += np.einsum("ij,ij->j", white, white)
        np.clip(white, -REACH, REACH, out=white)
        products += white.T @ white
    above = products[np.triu_indices(count, 1)] / REACH**2
    return ProductSums(to_fixed(above, 0), to_fixed(np.array([squares, products.diagonal()]), 0))
