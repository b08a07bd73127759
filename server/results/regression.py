"""The part of results.json that a regression, its bootstrap and an update add."""

from typing import Literal

from pydantic import Field

from common.analysis.estimates import Penalty
from common.analysis.intervals import Interval, quantile_95
from common.settings import Update
from common.values import Value


class Coefficient(Value):
    """On the scale of the linear predictor. The interval is the ratio's, or for least squares the estimate's own.

    A ratio that is too large or too small for a float is None. So is all that a penalty makes invalid.
    """

    estimate: float
    se: float | None
    odds_ratio: float | None
    interval: tuple[float | None, float | None]
    p: float | None
    hazard_ratio: float | None = None
    mean_ratio: float | None = None
    """In place of the odds ratio: for a time to an event, and for a number under a log link."""
    df: float | None = None
    fmi: float | None = None
    """With multiple imputation: the degrees of freedom, and the fraction of missing information."""

    @property
    def margin(self) -> float | None:
        """Half the width of the interval, in log-odds."""
        return None if self.se is None or self.p is None else self.se * quantile_95(self.df)


class JointTest(Value):
    """Wald's, that all these coefficients are 0."""

    of: str
    part: Literal["all", "non-linear", "interactions"]
    chi_square: float
    df: int
    p: float


class OddsRatio(Value):
    variable: str
    change: str
    where: str
    """The class, and the values of the variables that it interacts with."""
    effect: Coefficient


class Band(Value):
    """A curve, with its lower and upper edges if it has them."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()


class SampleSize(Value):
    """The training patients that each of Riley's criteria asks for. None is more than any number."""

    parameters: int
    r2: float
    """Cox and Snell's, less its optimism."""
    for_shrinkage: int | None
    for_r2: int | None
    for_overall_risk: int

    def suffices(self, patients: int) -> bool:
        return all(n is not None and n <= patients for n in (self.for_shrinkage, self.for_r2, self.for_overall_risk))


class Regression(Value):
    equation: dict[str, float]
    """By term, in the variables' own units."""
    knots: dict[str, tuple[float, ...]]
    entangled: tuple[str, ...]
    """The terms whose coefficient is no odds ratio by itself."""
    formula: str | None = None
    penalty: Penalty = Penalty()
    imputations: int = 0
    imputed: tuple[str, ...] = ()
    mean_filled: tuple[str, ...] = ()
    by_person: bool = False
    """Whether standard errors are robust to a person's several stays."""
    tests: tuple[JointTest, ...] = ()
    contrasts: tuple[OddsRatio, ...] = ()
    effects: dict[str, dict[str, Band]] = Field(default_factory=dict)
    """By number, and then by class and by what it interacts with: the risk of an otherwise typical patient."""
    sample_size: SampleSize | None = None
    proportionality: tuple[JointTest, ...] = ()
    """For a time to an event: that each variable's hazard ratios do not change with time."""
    baseline_risks: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """By stratum, at each horizon: of a patient whose linear predictors are 0."""


class Optimism(Value):
    apparent: float
    optimism: float
    corrected: float
    error: float
    """The Monte Carlo standard error."""
    samples: int
    """That gave a value."""


class Bootstrap(Value):
    samples: int
    measures: dict[str, Optimism]
    instability: dict[str, Band]
    """By class: the main model's risk, and between which values 95% of the samples' models put such a patient."""
    mean_error: dict[str, float]
    """By class: the mean distance of a sample's risk from the main model's."""
    seconds: float
    round_trips: int


class Updating(Value):
    of: str
    """The saved model's label."""
    method: Update
    intercepts: dict[str, tuple[float, Interval]]
    """What is added to the log-odds of each class but the first. Empty for a refit."""
    slope: tuple[float, Interval] | None
