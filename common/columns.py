"""The columns that models see: a study's features, with each category coded one-hot."""

from collections.abc import Sequence
from typing import NamedTuple

from common.study import Feature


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
