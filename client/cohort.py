"""A hospital's patients within one run: their split, the values shared so far, and what is cached from both."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from client.data.patients import Patients
from client.site import Site
from common.models.columns import Column, columns_of
from common.models.familiarity import Familiar
from common.models.trees import Bins
from common.parts import PARTS, TEST, TRAIN, VALIDATION, Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.training import FOLD, Fold
from common.values import Array

T = TypeVar("T")

UNUSED = -1
CHUNK = 32_768
"""Rows at a time, wherever a float copy of a large table would not be worth its memory."""


def salt(*words: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(words).encode(), digest_size=8).digest(), "little")


def draw(keys: Array, *words: object) -> Array:
    """A uniform number in [0, 1) for each patient that depends on the id and not on the hospital (SplitMix64)."""
    mixed = keys + np.uint64(salt(*words))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray((mixed >> np.uint64(11)) * 2.0**-53)


def split_patients(patients: Patients, seed: int, validation: float, test: float) -> Array:
    if patients.part is not None:
        return patients.part.copy()
    place = draw(patients.keys, "split", seed)
    return np.select([place < test, place < test + validation], [TEST, VALIDATION], TRAIN).astype(np.int8)


def column_values(values: Array, column: Column, rows: Array | slice, familiar: Familiar | None = None) -> Array:
    """A missing category is missing in every one of its columns."""
    raw = values[:, column.feature][rows]
    raw = familiar.as_taken(raw) if familiar else raw
    return raw if column.level is None else np.where(np.isnan(raw), np.nan, raw == column.level)


def _columns(values: Array, columns: Sequence[Column], rows: Array, familiar: Iterable[Familiar]) -> Iterator[Array]:
    known = {one.feature: one for one in familiar}
    return (column_values(values, column, rows, known.get(column.feature)) for column in columns)


def design(values: Array, columns: Sequence[Column], rows: Array, familiar: Iterable[Familiar] = ()) -> Array:
    """[rows, columns], with NaN for missing."""
    table: Array = np.empty((len(rows), len(columns)), order="F")
    for place, column in enumerate(_columns(values, columns, rows, familiar)):
        table[:, place] = column
    return table


def tree_columns(
    values: Array, columns: Sequence[Column], rows: Array, bins: Bins, familiar: Iterable[Familiar] = ()
) -> Iterator[Array]:
    """Each column as trees see it."""
    for place, raw in enumerate(_columns(values, columns, rows, familiar)):
        yield (raw - origin if (origin := bins.origin(place)) else raw).astype(np.float32)


def chunks(rows: Array) -> Iterator[Array]:
    return (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK))


class Cohort:
    def __init__(self, site: Site, run: str, plan: Plan, patients: Patients) -> None:
        self.site, self.run, self.plan, self.patients = site, run, plan, patients
        self.name, self.study, self.settings = site.name, plan.study, plan.settings
        self.folder = site.results(run)
        self._shared: dict[str, object] = {}
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.study.features)

    @cached_property
    def fingerprint(self) -> bytes:
        return self.patients.fingerprint()

    def select(self, places: Sequence[int]) -> list[Column]:
        return [self.columns[place] for place in places]

    def share(self, values: dict[str, Any]) -> None:
        if values:
            self._shared |= values
            self._cache.clear()

    def shared(self, name: str, kind: type[T]) -> T:
        value = self._shared.get(name)
        if not isinstance(value, kind):
            raise Refusal(Reason.OUT_OF_SCOPE)
        return value

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Anything cached can be built again from the patients and the shared values."""
        if key not in self._cache:
            self._cache[key] = build()
        value: T = self._cache[key]
        return value

    def rows(self, *parts: Part) -> Array:
        """For an exact answer. A differentially private run gives none about training patients."""
        if self.settings.private and "train" in parts:
            raise Refusal(Reason.OUT_OF_SCOPE)
        return self.rows_for_local_use(*parts)

    def rows_for_local_use(self, *parts: Part) -> Array:
        """For what stays at the hospital, or leaves only with noise."""
        codes = [PARTS.index(part) for part in parts]
        return self.cached(parts, lambda: np.flatnonzero(np.isin(self.cached("parts", self._parts), codes)))

    def _parts(self) -> Array:
        if self.plan.roster[self.name].role == "test":
            return np.full(len(self.patients), TEST, np.int8)
        seed, split, folds = self.settings.seed, self.settings.split, self.settings.folds
        parts = split_patients(self.patients, seed, split.validation, split.test)
        fold = self.shared(FOLD, Fold) if FOLD in self._shared else Fold()
        if fold == Fold():
            return parts
        if folds == "hospitals" and fold.hospital in self.plan.roster:
            held_out = np.full(len(parts), fold.hospital == self.name)
        elif isinstance(folds, int) and fold.index in range(folds):
            held_out = (draw(self.patients.keys, "fold", seed) * folds).astype(int) == fold.index
        else:
            raise Refusal(Reason.OUT_OF_SCOPE)
        return np.select([parts == TEST, held_out], [UNUSED, TEST], parts)
