"""A fitted design: how a patient's raw variables become the matrix that a model takes. It is saved with the model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from common.models.familiarity import Familiar
from common.study import Study
from common.study.features import Column
from common.values import Array, Value

CHUNK = 32_768
"""Rows at a time, wherever a float copy of a large table would not be worth its memory."""


def chunks(rows: Array) -> Iterator[Array]:
    return (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK))


def coded(raw: Array, level: int | None) -> Array:
    """A feature's values as one column. A missing category is missing in every one of its columns."""
    return raw if level is None else np.where(np.isnan(raw), np.nan, raw == level)


class Shape(Value):
    """What is done to a number before it is scaled, in its own unit: it is held within bounds, and perhaps logged."""

    low: float
    high: float
    pole: float | None = None
    """The logarithm is of the distance from this value, which lies outside the bounds."""

    def apply(self, values: Array) -> Array:
        bounded = np.clip(values, self.low, self.high)
        if self.pole is None:
            return np.asarray(bounded)
        return np.asarray(np.log(bounded - self.pole) if self.pole < self.low else -np.log(self.pole - bounded))


class Term(Value):
    """One column of the matrix: a column of the study, shaped, less `centre`, over `scale`."""

    name: str
    feature: NonNegativeInt
    level: NonNegativeInt | None
    numeric: bool
    shape: Shape | None = None
    centre: float = 0.0
    scale: PositiveFloat = 1.0

    @classmethod
    def of(cls, column: Column, **fitted: Any) -> Self:
        return cls(**column._asdict(), **fitted)


class Design(Value):
    terms: Annotated[tuple[Term, ...], Field(min_length=1)]
    """A number may stand in several, each with its own shape."""
    imputes: bool
    """Whether a missing value becomes its term's centre. Trees keep it missing."""
    familiar: tuple[Familiar, ...] = ()
    """Empty during training, where training disclosed nothing exact, and in models of format 1."""

    @classmethod
    def unscaled(cls, columns: Sequence[Column], origins: Sequence[float] = ()) -> Self:
        """As trees take them: gaps stay, and a number may be counted from an origin."""
        pairs = zip(columns, origins or [0.0] * len(columns), strict=True)
        return cls(terms=tuple(Term.of(column, centre=origin) for column, origin in pairs), imputes=False)

    def only(self, places: Iterable[int]) -> Self:
        """These of its terms, counted from 0."""
        return self.model_copy(update={"terms": tuple(self.terms[place] for place in places)})

    @property
    def features(self) -> list[int]:
        return sorted({term.feature for term in self.terms})

    @property
    def centres(self) -> Array:
        return np.array([term.centre for term in self.terms])

    @property
    def scales(self) -> Array:
        return np.array([term.scale for term in self.terms])

    @property
    def shapes(self) -> dict[str, tuple[Shape, ...]]:
        named: dict[str, tuple[Shape, ...]] = {}
        for term in self.terms:
            if term.shape:
                named[term.name] = (*named.get(term.name, ()), term.shape)
        return named

    def places(self, study: Study) -> list[int]:
        """Of each term in the study's columns, by which pooled sums are ordered."""
        return [study.first_columns[term.feature] + (term.level or 0) for term in self.terms]

    def by_importance(self, means: Array) -> list[int]:
        """Its features, by means [features, margins]. Rounded, so that the order of sums cannot decide a tie."""
        return sorted(self.features, key=lambda one: (-round(float(means[one].sum()), 9), one))

    def columns(self, values: Array, rows: Array) -> Iterator[Array]:
        """Term by term, from values [patients, the study's features]."""
        known = {one.feature: one for one in self.familiar}
        for term in self.terms:
            raw = values[:, term.feature][rows]
            column = coded(known[term.feature].as_taken(raw) if term.feature in known else raw, term.level)
            column = term.shape.apply(column) if term.shape else column
            if term.centre or term.scale != 1:
                column = (column - term.centre) / term.scale
            if self.imputes:
                np.copyto(column, 0, where=np.isnan(column))
            yield column

    def matrix(self, values: Array, rows: Array) -> Array:
        """[rows, terms]"""
        table: Array = np.empty((len(rows), len(self.terms)), order="F")
        for place, column in enumerate(self.columns(values, rows)):
            table[:, place] = column
        return table
