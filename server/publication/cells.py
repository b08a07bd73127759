"""Which counts to hide, so that none from 1 to `min_cell` - 1 is shown or follows from those that are."""

import numpy as np

from common.privacy.small_counts import is_small, withheld_rows
from common.values import Array


def shown(counts: Array, min_cell: int) -> list[int | None]:
    """Counts whose total is published."""
    return [None if hide else int(n) for n, hide in zip(counts, withheld_rows(counts[:, None], min_cell), strict=True)]


def lower_bound(right: int, wrong: int, min_cell: int) -> float | None:
    """The share that is right, with the errors rounded up to a multiple of `min_cell`."""
    rounded = -(-wrong // min_cell) * min_cell
    return 1 - rounded / (right + wrong) if right + wrong and (right >= 2 * min_cell or min_cell == 1) else None


def band_starts(counts: Array, min_cell: int, least: int) -> list[int]:
    """Merge neighbouring bands [bands, 2] until each has `least` patients and no small count. The total has none."""
    starts, sums = [0], [[0, 0]]
    for band, (others, events) in enumerate(counts.tolist()):
        a, b = sums[-1]
        if a + b >= least and not (0 < a < min_cell or 0 < b < min_cell):
            starts.append(band)
            sums.append([0, 0])
        sums[-1] = [sums[-1][0] + others, sums[-1][1] + events]
    while len(sums) > 1 and (not any(sums[-1]) or any(0 < count < min_cell for count in sums[-1])):
        (others, events), _ = sums.pop(), starts.pop()
        sums[-1] = [sums[-1][0] + others, sums[-1][1] + events]
    return starts


def margins_give_away(confusion: Array, min_cell: int) -> bool:
    """Whether a confusion matrix's diagonal and totals, which each class's rates reveal, fix any small count."""
    right, size = np.diag(confusion), len(confusion)
    margins = np.concatenate([confusion.sum(axis=1) - right, confusion.sum(axis=0) - right])
    if is_small(np.concatenate([right, margins]), min_cell).any():
        return True
    from scipy.optimize import linprog

    rows, columns = np.nonzero(~np.eye(size, dtype=bool))
    equations = np.vstack([rows == np.arange(size)[:, None], columns == np.arange(size)[:, None]]).astype(float)
    for cell in np.eye(len(rows))[is_small(confusion[rows, columns], min_cell)]:
        least, most = (sign * linprog(sign * cell, A_eq=equations, b_eq=margins).fun for sign in (1, -1))
        if most - least < 0.5:
            return True
    return False
