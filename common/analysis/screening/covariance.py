"""How the columns vary together, from a few coarse matrices, and which of them rest on too few patients.

Each matrix is of rows whitened by the one before, so that close correlations come out although every sum is rounded.
"""

import numpy as np

from common.analysis.fitting import Task
from common.models.design import Design
from common.privacy.small_counts import is_small
from common.protocol.questions.screening import REACH, CrossProducts
from common.values import Array

MOST_MATRICES = 4


def _rests_on_a_few(task: Task, squares: Array) -> Array:
    """Whether a few far patients have nine tenths of each column's variance."""
    summed, within, beyond = squares
    return np.asarray(is_small(beyond, task.settings.min_cell) & (10 * within < summed))


def rounding_noise(task: Task, columns: int) -> float:
    """The largest eigenvalue of the hospitals' rounding errors in a covariance, below which one says nothing."""
    return float(2 * REACH**2 * np.sqrt(columns * len(task.federation.hospitals) / 12) / task.prepared.patients)


def rough_covariance(task: Task, design: Design, variances: Array) -> tuple[list[int], Array]:
    """The terms that no few patients set apart from the others, and their covariance."""
    federation, patients, kept = task.federation, task.prepared.patients, np.arange(len(variances))
    root = np.diag(np.sqrt(variances))  # The covariance is about root @ root.T.
    for matrix in range(MOST_MATRICES):
        sums = federation.total(CrossProducts(design=design.only(kept.tolist()), whitening=np.linalg.inv(root).T))
        if not matrix:
            has_far_values = sums.squares[0, 2] > 0
        # Of two near twins, the later shows it against the earlier, unless the earlier has the odd value and it is far.
        thin, by_all = (_rests_on_a_few(task, squares) for squares in sums.squares)
        thin = thin if thin.any() else by_all & has_far_values[kept]
        white = np.diag(sums.squares[0, 0])
        white[np.triu_indices(len(kept), 1)] = sums.products
        sizes, directions = np.linalg.eigh(white / patients, UPLO="U")
        noise = rounding_noise(task, len(kept))
        if (blurred := ~federation.exceeding(sizes, 1.2 * noise)).any():  # Only their sum is known, from the diagonal.
            sizes[blurred] = max(sizes[blurred].mean(), min(noise, 1) / 10)
        root = root @ np.linalg.cholesky((directions * sizes) @ directions.T)
        if thin.any():
            kept, root = kept[~thin], np.linalg.cholesky(root[~thin] @ root[~thin].T)
            if not len(kept):
                break
        elif matrix and federation.exceeds(max(sizes.min() / 0.5, 1e-3 / np.diag(root).min()), 1):
            break
    return kept.tolist(), root @ root.T
