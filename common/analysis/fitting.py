"""What every training algorithm is given and returns, and the rule that stops it."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from common.analysis.estimates import Estimates
from common.analysis.federation import Federation
from common.analysis.preparation import FEWEST_TO_TUNE_ON, Prepared
from common.draws import uniforms
from common.models.design import Design
from common.models.predictors import Model
from common.settings import Settings
from common.study import Study
from common.values import Array, Floats, Value


class Loss(Value):
    train: float | None
    validation: float | None


class Privacy(Value):
    epsilon: float
    delta: float
    noise: float
    """The standard deviation of the noise in a released sum, in units of one patient's largest effect on it."""


@dataclass(frozen=True)
class Task:
    federation: Federation
    prepared: Prepared
    columns: tuple[int, ...]
    name: str
    """Unique within the run."""
    precedent: Fitted | None = None
    """In a fold, the main fit. Its matrices serve again, since many coarse ones would add up to a fine one."""
    template: Design | None = None
    """For a regression: terms that are given, by a saved model."""

    @property
    def study(self) -> Study:
        return self.federation.study

    @property
    def settings(self) -> Settings:
        return self.federation.settings

    @property
    def base_margins(self) -> Array:
        return self.study.kind.base_margins(self.prepared.classes)

    def first_slopes(self, rows: int, terms: int) -> Array:
        """0, but not in a fold: at one point, the main fit's gradient less the fold's would be the fold's patients'."""
        if self.precedent is None:
            return np.zeros((rows, terms))
        return np.asarray((2 * uniforms(rows * terms, "start", self.name).reshape(rows, terms) - 1) / math.sqrt(terms))

    def progress(self, done: int, most: int) -> None:
        self.federation.exchange.progress(self.name, done, most)

    def mean_loss(self, train: Array, validation: Array) -> Loss:
        validating = int(self.prepared.validation.sum())
        return Loss(
            train=float(train) / self.prepared.patients,
            validation=float(validation) / validating if validating else None,
        )

    def patience(self, wanted: int) -> int:
        """0, which turns early stopping off, where the validation loss would be mostly chance."""
        return wanted if self.study.kind.informative(self.prepared.validation) >= FEWEST_TO_TUNE_ON else 0

    def stopping_notes(self, wanted: int) -> tuple[str, ...]:
        unused = self.patience(wanted) != wanted and self.prepared.validation.any()
        return (
            ("Training was not stopped early, since too few validation patients had a rarer outcome.",)
            if unused
            else ()
        )


class Screened(Value):
    """The terms that enough patients carry."""

    design: Design
    covariance: Floats
    """Of its terms, roughly; or only their variances."""
    left_out: tuple[str, ...]


class Fitted(Value):
    model: Model
    rounds: int
    """That the model holds; for glm, the Newton exchanges."""
    losses: tuple[Loss, ...] = ()
    """After 0, 1, 2... rounds."""
    selected: tuple[str, ...] = ()
    privacy: Privacy | None = None
    notes: tuple[str, ...] = ()
    alarms: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    screened: Screened | None = None
    estimates: Estimates | None = None
    """For glm."""
    ridge: float | None = None
    """The penalty of guided logistic regression, as glm's `ridge` counts it."""
    weighted_deviations: dict[str, float] = Field(default_factory=dict)
    """For glm: each term's standard deviation, among the patients as the fit weighs them."""


class Stopping(Value):
    """The best round so far by validation loss, or the latest where there is no rule. Round 0 is no model."""

    best: int = 0
    loss: float | None = None

    def after(self, round_: int, loss: Loss, patience: int) -> Stopping:
        if not patience or not round_ or loss.validation is None:
            return Stopping(best=round_)
        if self.loss is None or loss.validation < self.loss:
            return Stopping(best=round_, loss=loss.validation)
        return self

    def is_due(self, round_: int, patience: int) -> bool:
        return 0 < patience <= round_ - self.best
