"""Questions that judge and explain a finished model."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import NonNegativeInt

from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Sum
from common.protocol.questions.preparation import ScoreValues, Slice
from common.settings import Share
from common.values import Array, Floats, Floats32, Value


class TallySums(NamedTuple):
    """Over the bins of every series, end to end."""

    counts: Array
    """[bins, (others, events)]"""
    scores: Array
    """[bins]"""
    expected: Array
    """[series]: the exact sum of all the scores"""
    unweighted: Array
    """For a time to an event with no late entry, the same with each patient counted once. Otherwise empty."""


class Tally(Sum[TallySums]):
    """Discloses, for each bin of a score, how many patients had the outcome and did not, and their summed score."""

    series: ScoreValues
    cuts: tuple[Floats32, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.series.parts

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """A bin beside a threshold may hold one patient, whose exact score would spell out the row."""
        return {"scores": 12, "unweighted": 8}


class ErrorSums(NamedTuple):
    confusion: Array
    """[slices, true class, likeliest class]; zeros for two classes, where the tally has it at the threshold"""
    squared: Array
    """[slices]"""


class Errors(Sum[ErrorSums]):
    """Discloses the confusion matrix and the summed squared error."""

    slices: tuple[Slice, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)


class CalibrationSums(NamedTuple):
    """Each begins with the shape of the question's lines."""

    score: Array
    information: Array
    log_likelihood: Array


class CalibrationStep(Sum[CalibrationSums]):
    """Discloses a Newton step for the logistic regression of the outcome on the predicted log-odds."""

    slices: tuple[Slice, ...]
    lines: Floats
    """[slices, fits, an intercept for each class but the first and then the slope]"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)


class Placements(Value):
    """DeLong's placement value for a patient in each bin of one series of a slice."""

    of: Slice
    series: int
    cuts: Floats32
    values: Floats
    """[bins, (others, events)]"""


class DifferenceSums(NamedTuple):
    squares: Array
    """[pairs, (others, events)]"""


class PlacementDifferences(Sum[DifferenceSums]):
    """Discloses the summed squared difference between two predictors' placement values."""

    pairs: tuple[tuple[Placements, Placements], ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(one.of.part for pair in self.pairs for one in pair)


class OverlapCounts(NamedTuple):
    counts: Array
    """[classes or 1, pairs]"""


class Overlaps(Sum[OverlapCounts]):
    """Discloses how many patients are in both subgroups of each pair, so that small cells can be avoided."""

    part: Part
    pairs: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]
    """0 is everyone, and the study's subgroups follow."""
    by_outcome: bool

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return (self.part,)


class ImportanceSums(NamedTuple):
    absolute: Array
    """[features, margins]"""
    patients: Array


class Importance(Sum[ImportanceSums]):
    """Discloses each feature's summed absolute SHAP value. Patients' own values stay at the hospital."""

    predictor: str
    part: Part
    sample: Share
    keep: bool
    """Whether the hospital also writes its ranking and figures to its own folder."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return (self.part,)
