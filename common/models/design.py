"""A fitted design: how a patient's raw variables become the matrix that a model takes. It is saved with the model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from common.models.familiarity import Familiar
from common.models.imputer import Guess, Imputer
from common.study import Study
from common.study.features import Column
from common.study.transforms import Transform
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


class Factor(Value):
    """A column of the study, shaped and transformed."""

    name: str
    feature: NonNegativeInt
    level: NonNegativeInt | None
    numeric: bool
    shape: Shape | None = None
    transform: Transform | None = None
    fill: float | None = None
    """What it counts as where its variable is missing. Without one, the whole term counts as its centre."""

    @property
    def form(self) -> Hashable:
        """Equal for factors that are the same function of a patient."""
        return self.feature, self.level, self.shape, self.transform

    def of_raw(self, raw: Array) -> Array:
        column = coded(raw, self.level)
        column = self.shape.apply(column) if self.shape else column
        return self.transform.apply(column) if self.transform else column

    def at_mean(self, mean: float) -> float:
        """For a patient whose column of the study is at this value. 0 where the factor is not defined."""
        return float(np.nan_to_num(self.of_raw(np.array([mean]))[0]) if self.numeric else mean)

    def filled(self, raw: Array, guess: Guess | None = None) -> Array:
        """With a guess, a gap gets the factor's expected value."""
        column = self.of_raw(raw)
        if guess:
            column = column.copy()
            column[guess.rows] = (self.of_raw(guess.values) * guess.weights).sum(axis=1)
        return column if self.fill is None else np.where(np.isnan(column), self.fill, column)


class Term(Factor):
    """One column of the matrix: a factor, times any others, less `centre`, over `scale`."""

    times: tuple[Factor, ...] = ()
    centre: float = 0.0
    scale: PositiveFloat = 1.0
    is_offset: bool = False
    """Its coefficient is 1, and is not estimated. Offsets come last."""

    @classmethod
    def of(cls, column: Column, **fitted: Any) -> Self:
        return cls(**column._asdict(), **fitted)

    @classmethod
    def product(cls, *factors: Factor) -> Self:
        first, *others = ({key: getattr(factor, key) for key in Factor.model_fields} for factor in factors)
        return cls(**first | {"name": ":".join(factor.name for factor in factors)}, times=others)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (self, *self.times)

    @property
    def is_plain(self) -> bool:
        """Whether it is one of the study's columns, at most shaped."""
        return not (self.transform or self.times)

    @property
    def has_number(self) -> bool:
        return any(factor.numeric for factor in self.factors)

    def with_factors(self, change: Callable[[Factor], Mapping[str, Any]]) -> Self:
        times = tuple(factor.model_copy(update=change(factor)) for factor in self.times)
        return self.model_copy(update={**change(self), "times": times})


class Design(Value):
    terms: Annotated[tuple[Term, ...], Field(min_length=1)]
    """A number may stand in several, each with its own shape."""
    imputes: bool
    """Whether a missing value becomes its term's centre. Trees keep it missing."""
    familiar: tuple[Familiar, ...] = ()
    """Empty during training, where training disclosed nothing exact, and in models of format 1."""
    strata: NonNegativeInt | None = None
    """The feature whose levels have their own baseline hazards."""
    imputer: Imputer | None = None
    """Comes before the factors' fills and the terms' centres."""

    @classmethod
    def unscaled(cls, columns: Sequence[Column], origins: Sequence[float] = ()) -> Self:
        """As trees take them: gaps stay, and a number may be counted from an origin."""
        pairs = zip(columns, origins or [0.0] * len(columns), strict=True)
        return cls(terms=tuple(Term.of(column, centre=origin) for column, origin in pairs), imputes=False)

    def only(self, places: Iterable[int]) -> Self:
        """These of its terms, counted from 0."""
        return self.having(self.terms[place] for place in places)

    def having(self, terms: Iterable[Term]) -> Self:
        return self.model_copy(update={"terms": tuple(terms)})

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term.factors]

    @property
    def estimated(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if not term.is_offset)

    @property
    def least(self) -> dict[int, float]:
        """By feature, the smallest value that every term is defined for, where there is one."""
        found: dict[int, float] = {}
        for factor in self.factors:
            if factor.transform and (least := factor.transform.least) is not None:
                found[factor.feature] = max(least, found.get(factor.feature, least))
        return found

    @property
    def features(self) -> list[int]:
        return sorted({*(factor.feature for factor in self.factors), *([] if self.strata is None else [self.strata])})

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
            if term.shape and not term.times and not (term.transform and term.transform.bends):
                named[term.name] = (*named.get(term.name, ()), term.shape)
        return named

    def places(self, study: Study) -> list[int]:
        """Of each term in the study's columns, by which pooled sums are ordered."""
        return [study.first_columns[term.feature] + (term.level or 0) for term in self.terms]

    def by_importance(self, means: Array) -> list[int]:
        """Its features, by means [features, margins]. Rounded, so that the order of sums cannot decide a tie."""
        return sorted(self.features, key=lambda one: (-round(float(means[one].sum()), 9), one))

    def factor_values(self, values: Array, rows: Array) -> Callable[[Factor], Array]:
        """The function that gives a factor's column, from values [patients, the study's features]."""
        known = {one.feature: one for one in self.familiar}

        def taken(feature: int) -> Array:
            raw = values[:, feature][rows]
            return known[feature].as_taken(raw) if feature in known else raw

        if not self.imputer:
            return lambda factor: factor.filled(taken(factor.feature))
        every = {feature: taken(feature) for feature in {*self.features, *(s.feature for s in self.imputer.supports)}}
        guesses = self.imputer.guesses(every)
        return lambda factor: factor.filled(every[factor.feature], guesses.get(factor.feature))

    def columns(self, values: Array, rows: Array) -> Iterator[Array]:
        """Term by term."""
        of_factor = self.factor_values(values, rows)
        for term in self.terms:
            column = reduce(np.multiply, map(of_factor, term.factors))
            if term.centre or term.scale != 1:
                column = (column - term.centre) / term.scale
            yield np.where(np.isnan(column), 0, column) if self.imputes else column

    def matrix(self, values: Array, rows: Array) -> Array:
        """[rows, terms]"""
        table: Array = np.empty((len(rows), len(self.terms)), order="F")
        for place, column in enumerate(self.columns(values, rows)):
            table[:, place] = column
        return table
