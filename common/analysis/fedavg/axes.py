"""How the columns vary together, from a few coarse matrices, and which of them rest on too few patients.

Each matrix is of rows whitened by the one before, so that close correlations come out although every sum is rounded.
"""

import numpy as np

from common.analysis.fitting import Task
from common.errors import NoFit
from common.models.curvature import restricted
from common.models.design import Design
from common.protocol.questions.averaging import REACH, CrossProducts
from common.values import Array, Floats, Value

MOST_MATRICES = 4
MOST_COLUMNS = 1000
"""Wider than this, correlations are left for the rounds themselves to find."""


class Screened(Value):
    design: Design
    covariance: Floats
    """Of its terms; or only their variances."""
    notes: tuple[str, ...]


def _carriers(task: Task, design: Design) -> Array:
    """How many patients have each number, or the rarer side of each flag and level. 0 where nothing varies."""
    spread, places = task.prepared.spread, design.places(task.study)
    rarer = np.where([term.numeric for term in design.terms], 1, np.minimum(spread.mean, 1 - spread.mean)[places])
    return np.asarray(np.rint(spread.present[places] * rarer) * (spread.deviation[places] > 0))


def _covariance(task: Task, design: Design, variances: Array) -> tuple[Array, Array]:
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


def screen(task: Task, design: Design) -> Screened:
    places, fewest = design.places(task.study), task.settings.min_cell
    carriers, spread = _carriers(task, design), task.prepared.spread
    # A category's commonest level comes last, so that it is the one that rare levels merge with.
    order = sorted(
        np.flatnonzero(carriers >= fewest).tolist(),
        key=lambda place: (design.terms[place].feature, spread.mean[places[place]]),
    )
    variances = spread.present[places] / task.prepared.patients
    if 1 < len(order) <= MOST_COLUMNS:
        covariance, thin = _covariance(task, design.only(order), variances[order])
        rows = [row for row in np.argsort(order) if not thin[row]]
        kept, covariance = [order[row] for row in rows], restricted(covariance, rows)
    else:
        kept = sorted(order)
        covariance = variances[kept]
    if not kept:
        raise NoFit(f"No variable varies among {fewest} training patients or more (min_cell), so nothing is learned.")
    left_out = [task.study.columns[place].name for place in sorted(set(places) - {places[term] for term in kept})]
    note = (
        "Given no weight of their own, since few or no training patients set them apart from the other variables: "
        f"{', '.join(left_out)}."
    )
    return Screened(design=design.only(kept), covariance=covariance, notes=(note,) if left_out else ())
