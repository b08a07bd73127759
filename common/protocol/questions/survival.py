"""Questions about follow-up. Time enters only in wide bands: sums at exact times would differ by single patients."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt

from common.models.baseline import Baseline
from common.models.predictors import LinearModel, TaggedModel
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.kinds import Blur, Sum
from common.protocol.questions.preparation import Slice
from common.values import Array, Floats, Floats32, Value

WEIGHING = "weighing"
"""The name of a shared value."""

EVENTS, OTHER_EVENTS, EXPOSURE, AT_END = range(4)


class TimeCounts(NamedTuple):
    fractions: Array
    followed: Array
    """[horizons]"""


class TimeCensus(Sum[TimeCounts]):
    """Discloses how many hospitals have a time that is no whole number, and how many patients reach each horizon."""

    parts: tuple[Part, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.parts


class BandSums(NamedTuple):
    """Each is [causes, bands]."""

    events: Array
    expected: Array


class BandTotals(Sum[BandSums]):
    """Discloses each band's events among training patients, and how many this baseline expects."""

    baseline: Baseline
    model: TaggedModel | None = None
    """Whose hazard ratios multiply the baseline."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)


class TrendSums(NamedTuple):
    score: Array


class TimeTrend(Sum[TrendSums]):
    """Discloses, once and rounded, the whitened gradient with each band weighted by how late it is."""

    model: LinearModel
    whitening: Floats
    imputed: bool
    lateness: Floats
    """[causes, bands]"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"score": 6}


class TimeGrid(Value):
    """The bands in which predictions are judged. Each holds its end, and each horizon ends one."""

    edges: Floats
    tick: float
    horizons: tuple[int, ...]
    """How many bands lie before each."""


class Followed(Value):
    of: Slice
    scores: tuple[float, float] | None = None
    """From the first, and below the second."""


class FollowUpSums(NamedTuple):
    table: Array
    """[groups, bands, (EVENTS, OTHER_EVENTS, EXPOSURE in whole bands, AT_END)]"""
    patients: Array
    """[groups, (patients, events)]"""


class FollowUp(Sum[FollowUpSums]):
    """Discloses a life table for each group: in each band its events, its time at risk and who is left."""

    grid: TimeGrid
    groups: tuple[Followed, ...]

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(one.of.part for one in self.groups)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """Finer, the time at risk in a band that one patient leaves would be that patient's time."""
        return {"table": 1}


class Weights(Value):
    """How many patients each one stands for, given those who were censored."""

    part: Part
    subgroup: str | None
    events: Floats
    """[bands], for an event of any cause"""
    survivors: Floats
    """[horizons]. 0 where nobody is followed so long."""


class Weighing(Value):
    kind: Literal["weighing"] = "weighing"
    grid: TimeGrid
    ordered_by: str
    """The predictor along whose scores the weights are rounded to whole patients."""
    weights: tuple[Weights, ...]


class RiskSetCounts(NamedTuple):
    counts: Array
    """[slices, (at risk at each edge, events before it), edges, bins]: those in or below each bin of the score"""


class RiskSets(Sum[RiskSetCounts]):
    """Discloses, blurred, how the scores of those at risk and of the events are spread, at each band's edge."""

    slices: tuple[Slice, ...]
    cuts: Floats32
    """[slices, bins - 1]"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)

    def blur(self, plan: Plan) -> Blur:
        return Blur(repr([(one.predictor, one.part, one.subgroup) for one in self.slices]), {"counts": 1.5})

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"counts": 3}


class PairSums(NamedTuple):
    sums: Array
    """[slices, (Harrell's, Uno's), (concordant pairs, comparable pairs, and for their variance three products)]"""


class Concordance(Sum[PairSums]):
    """Discloses how many pairs of patients are in the right order, each patient being placed in those counts."""

    sets: RiskSets
    counts: Floats | None
    """None is the hospital's own, for its own results."""
    weights: Floats
    """[slices, 2, bands], of a pair whose event falls there"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return self.sets.exact_parts(plan)


class SlopeSums(NamedTuple):
    at_risk: Array
    """[slices, bands, 3]: the time at risk, weighted by the hazard ratio, times 1, the log hazard and its square"""
    events: Array
    """[slices]: the events' summed log hazards"""


class SlopeStep(Sum[SlopeSums]):
    """Discloses, rounded, a Newton step for Cox's regression on each model's log hazard. It has the first few bands."""

    slices: tuple[Slice, ...]
    bands: tuple[NonNegativeInt, ...]
    centres: Floats
    slopes: Floats

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return tuple(which.part for which in self.slices)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        """Coarser than one patient's share of a band, so that neither a time nor a risk shows."""
        return {"at_risk": 2, "events": 4}
