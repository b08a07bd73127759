"""The columns that models see: a study's features, with each category coded one-hot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from common.study.features import Feature
from common.values import Array


class Column(NamedTuple):
    name: str
    feature: int
    level: int | None
    numeric: bool


def columns_of(features: Sequence[Feature]) -> list[Column]:
    """The coding follows from the study alone, so it is the same at every hospital."""
    columns = []
    for index, feature in enumerate(features):
        if feature.kind == "category":
            columns += [Column(f"{feature.name}={name}", index, k, False) for k, name in enumerate(feature.levels)]
        else:
            columns.append(Column(feature.name, index, None, feature.kind == "number"))
    return columns


def by_importance(columns: Iterable[Column], means: Array) -> list[int]:
    """The columns' features, by means [features, margins]. Rounded, so that the order of sums cannot decide a tie."""
    return sorted({column.feature for column in columns}, key=lambda one: (-round(float(means[one].sum()), 9), one))
