"""A regression's likelihood among some patients, for many fits at once.

Intercepts are [..., equations, intercepts], and all that has a value for each patient is [..., equations, rows].
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from client.answers.regression.logistic import firth_residuals, later_classes, risks, risks_and_losses
from client.cohort import Cohort
from client.local.censoring import exposures
from common.models.baseline import Baseline
from common.models.numbers import SCALING, Scaling, mean_from
from common.protocol.policy import Reason, Refusal
from common.study.outcome_numbers import NumberOutcome
from common.values import Array


class Likelihood(ABC):
    """`at` sets the point that the other methods speak of."""

    residuals: Array

    @abstractmethod
    def at(self, intercepts: Array, linear: Array) -> None:
        """It may change `linear`."""

    @abstractmethod
    def losses(self) -> Array:
        """[..., rows]"""

    @abstractmethod
    def intercept_scores(self, weights: Array) -> Array:
        """With weights [..., 1, rows]."""

    @abstractmethod
    def row_scores(self) -> Array:
        """Of one fit's intercepts: [equations, intercepts, rows]"""

    @abstractmethod
    def information(self, table: Array) -> Iterator[tuple[int, int, Array]]:
        """Of one fit: two equations, and their block of intercepts and slopes."""

    def firth(self, table: Array, offset: Array, anchor: Array, whitening: Array, fits: Any) -> tuple[Array, Array]:
        """What Firth's penalty adds to the residuals and to the intercepts' scores, for the fits at this index."""
        raise Refusal(Reason.OUT_OF_SCOPE)


class _OneIntercept(Likelihood):
    def intercept_scores(self, weights: Array) -> Array:
        return np.asarray(np.vecdot(self.residuals, weights)[..., None])

    def row_scores(self) -> Array:
        return self.residuals[:, None]


class Means(_OneIntercept):
    """Least squares; or under a log link, Poisson's quasi-likelihood."""

    def __init__(self, outcome: Array, scaling: Scaling) -> None:
        self._outcome, self._link, self._dispersion = outcome, scaling.link, scaling.dispersion

    def at(self, intercepts: Array, linear: Array) -> None:
        linear += intercepts
        self._linear, self._fitted = linear, mean_from(linear, self._link)
        self.variances = self._fitted if self._link == "log" else np.ones(linear.shape[-1:], linear.dtype)
        self.residuals = (self._outcome - self._fitted) / self._dispersion

    def losses(self) -> Array:
        if self._link == "log":
            return np.asarray((self._fitted - self._outcome * (1 + self._linear))[..., 0, :] / self._dispersion)
        return np.asarray(np.square(self.residuals[..., 0, :]) * (self._dispersion / 2))

    def information(self, table: Array) -> Iterator[tuple[int, int, Array]]:
        table = np.vstack([np.ones(table.shape[1]), table])
        yield 0, 0, (table * (self.variances / self._dispersion)) @ table.T


class Logistic(_OneIntercept):
    def __init__(self, outcome: Array, equations: int) -> None:
        self._targets = later_classes(outcome, equations)

    def at(self, intercepts: Array, linear: Array) -> None:
        linear += intercepts
        self._log_odds, self.fitted = linear, risks(linear)
        self.residuals = self._targets - self.fitted

    def losses(self) -> Array:
        return risks_and_losses(self._log_odds, self._targets)[1]

    def firth(self, table: Array, offset: Array, anchor: Array, whitening: Array, fits: Any) -> tuple[Array, Array]:
        added = firth_residuals(table, offset, anchor, whitening, self.fitted[fits])
        return added, added.sum(axis=-1, keepdims=True)

    def information(self, table: Array) -> Iterator[tuple[int, int, Array]]:
        table = np.vstack([np.ones(table.shape[1]), table])
        for a, b in combinations_with_replacement(range(len(self.fitted)), 2):
            yield a, b, (table * (self.fitted[a] * ((a == b) - self.fitted[b]))) @ table.T


class Hazards(Likelihood):
    """Cox's model with a hazard that is constant in each band, for each cause. The intercepts are its logs."""

    def __init__(self, spent: Array, happened: Array) -> None:
        self._spent, self._happened = spent, happened

    def at(self, intercepts: Array, linear: Array) -> None:
        self._intercepts, self._linear = intercepts, np.minimum(linear, 40, out=linear)
        self._rates, self._ratios = np.exp(np.minimum(intercepts, 40)), np.exp(linear)
        self._expected = self._ratios * np.stack(
            [self._rates[..., at, :] @ own for at, own in enumerate(self._spent)], -2
        )
        self.residuals = (self._happened >= 0) - self._expected

    def losses(self) -> Array:
        logs = np.stack([self._intercepts[..., at, own] for at, own in enumerate(self._happened)], axis=-2)
        return np.asarray((self._expected - (logs + self._linear) * (self._happened >= 0)).sum(axis=-2))

    def _events(self) -> Array:
        return np.asarray(self._happened[:, None] == np.arange(self._spent.shape[1])[:, None])

    def intercept_scores(self, weights: Array) -> Array:
        exposed, scores = self._ratios * weights, np.zeros(self._rates.shape)
        for cause, (spent, happened) in enumerate(zip(self._spent, self._happened, strict=True)):
            events = np.flatnonzero(happened >= 0)
            counted = weights[..., 0, events] @ np.eye(len(spent), dtype=spent.dtype)[happened[events]]
            scores[..., cause, :] = counted - self._rates[..., cause, :] * (exposed[..., cause, :] @ spent.T)
        return scores

    def row_scores(self) -> Array:
        return np.asarray(self._events() - self._rates[..., None] * self._spent * self._ratios[:, None])

    def information(self, table: Array) -> Iterator[tuple[int, int, Array]]:
        for cause, (rates, spent, ratios) in enumerate(zip(self._rates, self._spent, self._ratios, strict=True)):
            across = rates[:, None] * (spent @ (table * ratios).T)
            slopes = (table * self._expected[cause]) @ table.T
            yield cause, cause, np.block([[np.diag(rates * (spent @ ratios)), across], [across.T, slopes]])

    def firth(self, table: Array, offset: Array, anchor: Array, whitening: Array, fits: Any) -> tuple[Array, Array]:
        """Half of a patient's leverage in each band counts as an event there."""
        bands, added = self._spent.shape[1], []
        for beta, spent, white in zip(anchor, self._spent, np.split(whitening, len(anchor)), strict=True):
            expected = np.exp(np.minimum(beta[:bands, None] + beta[bands:] @ table + offset, 40)) * spent
            covariance = white @ white.T
            through = covariance[:, bands:] @ table
            lengths = covariance.diagonal()[:bands, None] + 2 * through[:bands] + (through[bands:] * table).sum(axis=0)
            added.append(expected * lengths / 2)
        return np.sum(added, axis=1), np.sum(added, axis=2)


def likelihood_of(cohort: Cohort, baseline: Baseline | None, rows: Array, dtype: type) -> Likelihood:
    if isinstance(cohort.study.kind, NumberOutcome):
        scaling = cohort.shared(SCALING, Scaling)
        return Means(scaling.scaled(cohort.response[rows, 0]).astype(dtype), scaling)
    if baseline is None:
        return Logistic(cohort.patients.outcome[rows], cohort.study.kind.equations)
    spent, happened = exposures(cohort, baseline, rows)
    return Hazards(spent.astype(dtype, copy=False), happened)
