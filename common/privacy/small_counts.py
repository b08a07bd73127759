"""Counts from 1 to `min_cell` - 1, and what else would give one away."""

import numpy as np

from common.values import Array


def is_small(counts: Array | int, min_cell: int) -> Array:
    return np.asarray((np.asarray(counts) > 0) & (np.asarray(counts) < min_cell))


def withheld_rows(table: Array, min_cell: int, already: Array | None = None) -> Array:
    """For [rows, columns] whose column totals are published: the rows with a small count, and enough others.

    The hidden rows' sum follows by subtraction, so rows are added until it holds no small count either.
    """
    hidden = np.array(is_small(table, min_cell).any(axis=1) | (False if already is None else already))
    while (exposed := is_small(table[hidden].sum(axis=0), min_cell)).any():
        covering = np.flatnonzero(~hidden & table[:, exposed].any(axis=1))
        if not len(covering):
            return np.ones(len(table), bool)
        hidden[covering[table[covering].sum(axis=1).argmin()]] = True
    return hidden


def _remainder(gram: Array, known: list[int]) -> Array:
    """About how many patients set the last group apart from the nearest whole-number combination of the others."""
    basis: list[int] = []
    for group in known[:-1]:
        if np.linalg.matrix_rank(gram[np.ix_([*basis, group], [*basis, group])], 1e-6) > len(basis):
            basis.append(group)
    nearest = np.linalg.solve(gram[np.ix_(basis, basis)], gram[basis, known[-1]])
    factors, groups = np.append(-np.rint(nearest + 1e-6), 1), [*basis, known[-1]]  # A half rounds up on any machine.
    return np.asarray(factors @ gram[np.ix_(groups, groups)] @ factors)


def _gives_away(gram: Array, known: list[int], min_cell: int) -> bool:
    sizes = np.diag(gram)
    nested = gram[np.ix_(known, known)] == sizes[known]  # [i, j]: j lies within i
    if is_small(np.append((sizes[known][:, None] - sizes[known])[nested], _remainder(gram, known)), min_cell).any():
        return True
    explained = np.einsum("ij,ij->j", gram[known], np.linalg.pinv(gram[np.ix_(known, known)], 1e-12) @ gram[known])
    return bool((is_small(sizes, min_cell) & (np.abs(sizes - explained) < 1e-6)).any())


def publishable_subgroups(overlaps: Array, min_cell: int) -> list[bool]:
    """From [classes, 1 + subgroups, 1 + subgroups] counts of patients in both, with everyone first.

    A subgroup is shown if, with those before it, no small subgroup, intersection or remainder can be worked out.
    """
    known = [0]
    for group in range(1, overlaps.shape[1]):
        if not any(_gives_away(gram, [*known, group], min_cell) for gram in (*overlaps, overlaps.sum(axis=0))):
            known.append(group)
    return [group in known for group in range(1, overlaps.shape[1])]
