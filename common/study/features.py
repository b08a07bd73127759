"""Features, which are what is known of each patient, and the columns that they are coded as."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import StringConstraints

# Names come from another party and are shown on terminals, so they hold no control characters.
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$")]


SMALLEST_NUMBER, LARGEST_NUMBER = 1e-30, 1e38
"""Between these must lie the size of a variable's largest value, unless it is 0. Trees compare values as float32."""


@dataclass(frozen=True)
class Feature:
    """Its values are floats: a flag is 0 or 1, a category is the index of its level, and NaN is missing."""

    name: str
    kind: Literal["number", "flag", "category"]
    levels: tuple[str, ...] = ()
    range: tuple[float, float] | None = None
    unit: str = ""
    variable: str = ""

    def value_in_words(self, value: float) -> str:
        if self.kind == "number":
            return f"{value:.{6 if abs(value) < 1e6 else 15}g}"
        return (self.levels or ("no", "yes"))[int(value)]

    def in_words(self, value: float) -> str:
        """In the study's own names and units."""
        if math.isnan(value):
            return f"{self.name} missing"
        return f"{self.name} = {self.value_in_words(value)} {self.unit * (self.kind == 'number')}".rstrip()


class Column(NamedTuple):
    """A number, a flag, or one level of a category. The coding follows from the study alone."""

    name: str
    feature: int
    level: int | None
    numeric: bool
