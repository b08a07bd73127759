"""Questions about the patients, before any model exists."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeInt

from common.models.numbers import PredictionInterval, Scaling
from common.parts import PARTS, Part
from common.protocol.plan import Plan
from common.protocol.policy import Reason
from common.protocol.questions.kinds import Blur, Sum
from common.values import Array, Floats, Floats32, Value


class FlowCounts(NamedTuple):
    excluded: Array
    """[reasons]"""


class Flow(Sum[FlowCounts]):
    """Discloses how many rows were left out, for each of the study's reasons."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return PARTS


class CensusCounts(NamedTuple):
    classes: Array
    """[parts, classes]"""
    holders: Array
    """[(training, test hospitals), every open part]"""
    patients: Array
    """[every open part]"""
    present: Array
    """[parts, 2, features]: of a number, how many have a value, and how many one that is not 0"""
    by_class: Array
    """[classes, 2, features]: the same for training patients, if `by_class` is asked"""


class Census(Sum[CensusCounts]):
    """Discloses how many patients and hospitals each part has; and in `parts`, how many have each outcome and value."""

    parts: tuple[Part, ...]
    by_class: bool = False

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return (*self.parts, *plan.settings.open_parts, *PARTS[: self.by_class])


class FoldCounts(NamedTuple):
    classes: Array
    """[folds, classes]"""
    present: Array
    """[folds, 2, features], as in `CensusCounts`"""


class FoldCensus(Sum[FoldCounts]):
    """Discloses, of the training patients in each fold, how many have each outcome and each variable."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def objection(self, plan: Plan) -> Reason | None:
        return Reason.OUT_OF_SCOPE if plan.settings.folds in (0, "hospitals") else None


class MomentSums(NamedTuple):
    """Each is [columns], over the patients with a value."""

    present: Array
    first: Array
    second: Array


class Moments(Sum[MomentSums]):
    """Discloses each column's count, and its sum and sum of squares about `centre`."""

    parts: tuple[Part, ...]
    centre: Floats
    omitted: tuple[NonNegativeInt, ...] = ()
    """Columns of which only the count is given."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.parts


class Flags(NamedTuple):
    """Each counts hospitals, for each column."""

    hospitals: Array
    blank: Array


class Drift(Sum[Flags]):
    """Discloses how many hospitals find a column's mean far from the others', or lack one that the others mostly have.

    Only their operators learn which.
    """

    parts: tuple[Part, ...]
    patients: int
    present: Floats
    mean: Floats
    deviation: Floats

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.parts


class Gaps(NamedTuple):
    squares: Array
    hospitals: Array


class Between(Sum[Gaps]):
    """Discloses, to about a tenth, how far the hospitals' means lie from the pooled ones in all, and not whose.

    The series are each column, whether each feature is missing, each class, and any number or time of the outcome.
    """

    means: Floats
    variances: Floats
    """0 for a series that is not asked about."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def blur(self, plan: Plan) -> Blur:
        return Blur("", {"squares": 0.5})

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"squares": 1}


class ColumnValues(Value):
    parts: tuple[Part, ...]
    columns: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
    """Places in the study's columns."""
    origins: tuple[float, ...] = ()
    """Subtracted from each column's values, before they are rounded to float32."""


class Slice(Value):
    """A predictor, by its shared name, on some of the patients."""

    predictor: str
    part: Part
    subgroup: str | None = None
    horizon: int | None = -1
    """For a time to an event: at which of the study's horizons. None ranks everyone by the cause's own hazard."""
    by_own_follow_up: bool = False
    """Whether the hospital allows for its own censoring, and not for the pooled."""


class ScoreValues(Value):
    """For each slice in turn, each modelled class's score."""

    slices: tuple[Slice, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)


class OutcomeValues(Value):
    """For each group, its patients' outcomes if they are numbers, or the times at which follow-up ended."""

    parts: tuple[Part, ...]
    strata: NonNegativeInt | None = None
    groups: tuple[tuple[int | None, int], ...] = ((None, 0),)
    """How it ended, or None for any way; and the stratum."""
    of_entry: bool = False
    """Whether the times are those at which follow-up began."""


class PredictedValues(Value):
    """For each slice, of a number: its predictions; or, with an interval, its errors over their expected sizes."""

    slices: tuple[Slice, ...]
    scaling: Scaling
    over: PredictionInterval | None = None
    cuts: tuple[float, ...] = ()
    """Of the scaled prediction. Each band between them then has its own series of errors."""

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)


CountedValues = ColumnValues | ScoreValues | OutcomeValues | PredictedValues


class IntervalCounts(NamedTuple):
    below: Array
    """[all cuts]"""


class CountBelow(Sum[IntervalCounts]):
    """Discloses how many values of each series lie below each cut."""

    series: CountedValues
    cuts: tuple[Floats32, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.series.parts
