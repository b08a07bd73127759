"""How the columns vary together, from a few coarse matrices, and which of them rest on too few patients.

Each matrix is of rows whitened by the one before, so that close correlations come out although every sum is rounded.
"""

import numpy as np

from common.analysis.fitting import Task
from common.models.design import Design
from common.protocol.questions.screening import REACH, CrossProducts
from common.values import Array

MOST_MATRICES = 4


def rough_covariance(task: Task, design: Design, variances: Array) -> tuple[Array, Array]:
    """With it, which columns differ from a sum of earlier ones in only a few patients."""
    count, patients = len(variances), task.prepared.patients
    # The largest eigenvalue of the hospitals' rounding errors, below which an eigenvalue says nothing.
    noise = 2 * REACH**2 * np.sqrt(count * len(task.federation.hospitals) / 12) / patients
    root = np.diag(np.sqrt(variances))  # The covariance is about root @ root.T.
    thin, fewest = np.zeros(count, bool), task.settings.min_cell
    for _ in range(MOST_MATRICES):
        sums = task.federation.total(CrossProducts(design=design, whitening=np.linalg.inv(root).T * ~thin))
        squares, held = np.where(thin, patients, sums.squares)  # Nothing more is asked of a column once it is thin.
        thin |= (held < REACH**2 * (fewest - 0.5)) & (squares > 2 * np.maximum(held, REACH**2))
        white = np.diag(squares.astype(np.float64))
        white[np.triu_indices(count, 1)] = sums.products
        sizes, directions = np.linalg.eigh(white / patients, UPLO="U")
        is_resolved = task.federation.exceeds(sizes[0], 3 * noise)
        if (
            blurred := ~task.federation.exceeding(sizes, 1.2 * noise)
        ).any():  # Only their sum is known, from the diagonal.
            sizes[blurred] = max(sizes[blurred].mean(), min(noise, 1) / 10)
        root = root @ np.linalg.cholesky((directions * sizes) @ directions.T)
        if is_resolved or task.federation.exceeds(max(sizes.min() / 0.5, 1e-3 / np.diag(root).min()), 1):
            break
    return root @ root.T, thin
