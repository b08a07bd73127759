"""A design's matrix for the training patients, in blocks: once for the complete, and by imputation for the rest."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from client.answers.regression.chains import chains_of
from client.cohort import Cohort
from common.models.design import Design, chunks
from common.values import Array, digest_of

_MOST_KEPT = 2**25
"""Numbers. Larger tables are built again for each question."""


class TableBlock(NamedTuple):
    rows: Array
    table: Array
    """[1 or imputations, terms that are not offsets, rows]"""
    offset: Array
    """[1 or imputations, 1, rows]"""

    def pieces(self, size: int) -> Iterator[TableBlock]:
        for start in range(0, len(self.rows), size):
            yield TableBlock(*(array[..., start : start + size] for array in self))


def kept_if_small[T](cohort: Cohort, key: Hashable, size: int, build: Callable[[], Iterator[T]]) -> Iterable[T]:
    return cohort.cached(key, lambda: list(build())) if size <= _MOST_KEPT else build()


def _block(design: Design, rows: Array, values: Array, places: Array, dtype: type) -> TableBlock:
    copies, fitted = len(places) // len(rows), len(design.estimated)
    table: Array = np.empty((copies, fitted, len(rows)), dtype)
    offset: Array = np.zeros((copies, 1, len(rows)), dtype)
    for place, column in enumerate(design.columns(values, places)):
        if place < fitted:
            table[:, place] = column.reshape(copies, -1)
        else:
            offset[:, 0] += column.reshape(copies, -1)
    return TableBlock(rows, table, offset)


def blocks(cohort: Cohort, design: Design, *, imputed: bool, dtype: type = np.float64) -> Iterable[TableBlock]:
    chains = chains_of(cohort) if imputed else None
    complete, values = chains.complete if chains else cohort.rows("train"), cohort.patients.values
    groups = chains.groups if chains else []

    def build() -> Iterator[TableBlock]:
        yield from (_block(design, rows, values, rows, dtype) for rows in chunks(complete))
        for group in groups:
            completed = group.completed(values, design.features)
            yield _block(design, group.rows, completed, np.arange(len(completed)), dtype)

    rows = len(complete) + sum(len(group.rows) * group.copies for group in groups)
    return kept_if_small(cohort, (digest_of(design), imputed, dtype), rows * len(design.terms), build)
