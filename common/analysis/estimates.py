"""What a regression found besides its model: for its intervals, and for the folds and samples that build on it."""

from pydantic import NonNegativeFloat

from common.models.numbers import Scaling
from common.protocol.questions.imputation import Imputation, Parameters
from common.settings import PenaltyName
from common.values import Floats, Value


class Penalty(Value):
    """It takes `lasso` times the sizes of the standardised slopes from the log-likelihood, and `ridge` times half
    their squares."""

    name: PenaltyName = "none"
    strength: NonNegativeFloat = 0.0
    lasso_share: float = 0.0
    tuning: tuple[tuple[float, float], ...] = ()
    """Each strength that cross-validation tried, with the mean held-out loss."""
    folds: int = 0

    @property
    def lasso(self) -> float:
        return self.strength * self.lasso_share

    @property
    def ridge(self) -> float:
        return self.strength - self.lasso

    def at(self, strength: float) -> Penalty:
        return self.model_copy(update={"strength": strength})


class Chained(Value):
    """Where the chained equations ended."""

    job: Imputation
    centres: Parameters
    whitenings: tuple[Floats, ...]
    most_leverage: Floats
    turns: tuple[tuple[int, ...], ...]
    """The equations that share each exchange of a cycle."""
    has_settled: bool


class Estimates(Value):
    beta: Floats
    """[classes but the first, the intercepts and then the standardised terms that are not offsets]"""
    whitening: Floats
    """The square root of the inverse of the penalised information."""
    log_likelihood: float
    penalty: Penalty
    chained: Chained | None = None
    by_person: Floats | None = None
    """The whitened covariance of the score, where persons have several stays."""
    trend: Floats | None = None
    """For a time to an event, shaped like `beta`: what the test of proportional hazards is on."""
    scaling: Scaling | None = None
    excess: float = 1.0
    """For a number: the scale of `beta`, and what the dispersion there must be multiplied by."""
    thin_cells: tuple[tuple[tuple[int, int], ...], ...] = ()
    """Combinations of levels, as features and values, that got no effect of their own."""
    between: Floats | None = None
    """The covariance of the coefficients over the imputations, where the penalty allows intervals."""
