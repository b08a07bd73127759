"""Clinical scores such as PESI, written as data in a study file."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from common.study.conditions import Condition
from common.study.features import Feature, Name
from common.values import FloatArray
from common.yamlfile import YamlSection, close_name


class Item(YamlSection):
    """Points `when` a condition holds, or `per` unit of a number."""

    when: Condition | None = None
    per: Name | None = None
    points: float = 1.0

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.when is None) == (self.per is None):
            raise ValueError("give either `when` (a condition) or `per` (a number's name).")
        return self


class Score(YamlSection):
    """A sum of items. An item that a missing input leaves open scores no points, as if the finding were normal."""

    label: Name
    items: tuple[Item, ...] = Field(min_length=1, max_length=200)
    high_risk_from: float | None = None

    def check(self, features: Mapping[str, Feature]) -> None:
        """Raise a ValueError unless it can be worked out from these features."""
        for item in self.items:
            if item.when is not None:
                item.when.check(features)
            elif item.per not in features or features[str(item.per)].kind == "category":
                raise ValueError(f"{item.per!r} is not a number of this study.{close_name(str(item.per), features)}")

    def points(self, features: Sequence[Feature], values: FloatArray) -> FloatArray:
        """Each patient's total, from values [n, F] in the study's own units: [n]."""
        names = [feature.name for feature in features]
        total = np.zeros(len(values))
        for item in self.items:
            if item.when is not None:
                total += item.points * item.when.holds(features, values)
            else:
                total += item.points * np.nan_to_num(values[:, names.index(str(item.per))])
        return total
