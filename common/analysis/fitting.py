"""What every training algorithm is given and returns, and the rule that stops it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from common.analysis.federation import Federation
from common.analysis.preparation import FEWEST_TO_TUNE_ON, Prepared
from common.models.predictors import Model
from common.values import Value
from server.federation.checkpoint import Checkpoint, inner
from server.results import Coefficient, Loss, Privacy


@dataclass(frozen=True)
class Task:
    federation: Federation
    prepared: Prepared
    columns: tuple[int, ...]
    checkpoint: Checkpoint
    name: str
    """Unique within the run. States are saved under it."""

    @property
    def state_name(self) -> str:
        return inner(self.name, "state")

    def mean_loss(self, sums: Sequence[float]) -> Loss:
        validating = int(self.prepared.validation.sum())
        return Loss(train=sums[0] / self.prepared.patients, validation=sums[1] / validating if validating else None)

    def patience(self, wanted: int) -> int:
        """0, which turns early stopping off, where the validation loss would be mostly chance."""
        counts = self.prepared.validation
        return wanted if counts.sum() - counts.max() >= FEWEST_TO_TUNE_ON else 0

    def stopping_notes(self, wanted: int) -> tuple[str, ...]:
        unused = self.patience(wanted) != wanted and self.prepared.validation.any()
        return (
            ("Training was not stopped early, since too few validation patients had a rarer outcome.",)
            if unused
            else ()
        )


class Fitted(Value):
    model: Annotated[Model, Field(discriminator="kind")]
    rounds: int
    """That the model holds; for glm, the Newton exchanges."""
    losses: tuple[Loss, ...] = ()
    """After 0, 1, 2... rounds."""
    coefficients: dict[str, Coefficient] = Field(default_factory=dict)
    selected: tuple[str, ...] = ()
    privacy: Privacy | None = None
    notes: tuple[str, ...] = ()
    alarms: tuple[str, ...] = ()
    ridge: float | None = None
    """The penalty of guided logistic regression, as glm's `ridge` counts it."""
    weighted_deviations: dict[str, float] = Field(default_factory=dict)
    """For glm: each term's standard deviation, among the patients as the fit weighs them."""


class Stopping(Value):
    """The best round so far by validation loss, or the latest where there is no rule. Round 0 is no model."""

    best: int = 0
    loss: float | None = None

    def after(self, round_: int, loss: Loss, patience: int) -> "Stopping":
        if not patience or not round_ or loss.validation is None:
            return Stopping(best=round_)
        if self.loss is None or loss.validation < self.loss:
            return Stopping(best=round_, loss=loss.validation)
        return self

    def is_due(self, round_: int, patience: int) -> bool:
        return 0 < patience <= round_ - self.best
