"""Questions that fit and judge a regression many times in one exchange: by imputation, fold or bootstrap sample.

Each hospital draws its own patients' bootstrap weights and tuning folds, in secret.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from common.models.baseline import Baseline
from common.models.design import Design
from common.models.numbers import Scaling
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.evaluation import CalibrationSums
from common.protocol.questions.imputation import LastPass
from common.protocol.questions.kinds import Blur, Sum
from common.values import Array, Floats, Ints32, Value

SAMPLES = "samples"
"""The name of a shared value."""

REFIT_BLUR = 0.1
"""In standard errors."""
SAMPLE_BINS, RISK_SET_BINS = 64, 16


class Replicates(Value):
    design: Design
    baseline: Baseline | None
    points: Floats
    """[samples, folds, strengths, classes but the first, intercepts and slopes]. One fold is everyone."""
    resampled: bool
    """Whether the samples are the bootstrap's. Otherwise every patient counts once in each."""


class RefitSums(NamedTuple):
    scores: Array
    """[samples, folds, strengths, coefficients], whitened"""


class Refits(Sum[RefitSums]):
    """Discloses, blurred, the gradient of the log-likelihood in each sample, without each fold. It asks no hessian."""

    turn: str
    of: Replicates
    whitening: Floats
    imputed: bool
    """Whether each sample takes the shared imputation of its own number."""
    last: LastPass | None
    firth: Floats | None

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def blur(self, plan: Plan) -> Blur:
        is_by_imputation = not self.of.resampled and len(self.of.points) > 1  # Their mean is the estimate.
        return Blur(self.turn, {"scores": REFIT_BLUR}, shared_axis=2, is_centred=is_by_imputation)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"scores": 6}


class HeldOutSums(NamedTuple):
    losses: Array
    """[samples, strengths]"""


class HeldOutLoss(Sum[HeldOutSums]):
    """Discloses the loss of all the training patients, each under the model that was fitted without their fold."""

    of: Replicates

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"losses": 6}


class SampleModels(Value):
    """The model of each bootstrap sample. Each is judged on two sides: its own sample, and the training patients."""

    kind: Literal["samples"] = "samples"
    design: Design
    baseline: Baseline | None
    main: Floats
    points: Floats
    """[samples, classes but the first, intercepts and slopes]"""
    spans: Floats
    """[modelled classes, 2]: the log-odds between which there are SAMPLE_BINS even bins"""
    standard: Scaling | None = None
    """For a number: predictions on this scale stand in for risks and for log-odds."""
    edges: tuple[float, ...] = ()
    """For a time to an event. In C, an event is compared with those who are at risk at the next of these."""


class BinCounts(NamedTuple):
    running: Array
    """[samples, sides, modelled classes, bins]"""
    at_risk: Array
    """[samples, sides, edges, RISK_SET_BINS]"""


class SampleCounts(Sum[BinCounts]):
    """Discloses, blurred and without their outcomes, how many patients each sample's model puts in or below each bin.

    With outcomes, a lone event could be followed from model to model, which would spell out the row.
    """

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def blur(self, plan: Plan) -> Blur:
        return Blur(SAMPLES, dict.fromkeys(BinCounts._fields, 10.0))

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return dict.fromkeys(BinCounts._fields, 2)


class RankSums(NamedTuple):
    """Each is [samples, sides, ...]."""

    ranks: Array
    classes: Array
    squared: Array
    pairs: Array
    """In the right order, and comparable."""


class SampleRanks(Sum[RankSums]):
    """Discloses, for each sample's model, each class's count and summed ranks, and the summed squared error."""

    ranks: Floats
    """Of the bins, shaped like `BinCounts.running`."""
    at_risk: Floats

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"ranks": 0, "classes": 0, "squared": 6, "pairs": 0}


class SampleCalibration(Sum[CalibrationSums]):
    """Discloses, rounded, a `CalibrationStep` for these samples' models."""

    samples: Ints32
    lines: Floats
    """[samples, sides and fits, coefficients]"""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return dict.fromkeys(CalibrationSums._fields, 7)


class SpreadSums(NamedTuple):
    bands: Array
    """[the bands of each modelled class in turn, (patients, log-odds, their 2.5th and 97.5th centiles)]"""
    errors: Array
    """[modelled classes]: the mean distance from the main risk, summed over the patients"""


class RiskSpread(Sum[SpreadSums]):
    """Discloses, for wide bands of the main model's risk, how far the samples' models differ on the mean patient."""

    cuts: tuple[Floats, ...]
    """In log-odds."""

    def exact_parts(self, plan: Plan) -> tuple[Part, ...]:
        return ("train",)

    def precision(self, plan: Plan) -> Mapping[str, int]:
        return {"bands": 4, "errors": 8}
