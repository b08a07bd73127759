"""Chained equations, with every chain in each exchange.

An exchange takes one Newton step for an equation, or for several. Its coefficients are then drawn about that estimate,
and with them the hospitals draw its variable's missing values anew.
"""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from common.analysis.estimates import Chained
from common.analysis.fitting import Task
from common.analysis.imputation.equations import Planned, in_turns
from common.draws import normals
from common.protocol.questions.imputation import (
    INFORMATION_BLUR,
    SCORE_BLUR,
    Equation,
    Imputation,
    ImputationStep,
    LastPass,
    Parameters,
)
from common.values import Array

MOST_CYCLES = 20
_WINDOW = 3
_PRIOR, _INTERCEPT_PRIOR = 0.4, 0.01
"""Precisions, which keep an equation finite where the patients separate or are few."""
_LONGEST_STEP, _MOST_STEPS = 2.0, 12
_POOLING, _LEAST_DEVIATION = 10, 0.02
"""How many patients' worth a class's residual variance borrows from the others."""


def _prior(equation: Equation) -> Array:
    return np.where(equation.columns == 0, _INTERCEPT_PRIOR, _PRIOR)


def _first_whitening(planned: Planned, fitted: Array) -> Array:
    return np.asarray(np.diag((planned.patients * planned.variances + _prior(planned.equation)) ** -0.5)[:, fitted])


def _whitening_change(triangle: Array, whitening: Array, prior: Array) -> Array:
    size = whitening.shape[1]
    white = np.zeros((size, size))
    white[np.triu_indices(size)] = triangle / math.sqrt(size)
    sizes, directions = np.linalg.eigh(white + (whitening.T * prior) @ whitening, UPLO="U")
    return np.asarray((directions / np.sqrt(np.maximum(sizes, 2 * INFORMATION_BLUR))) @ directions.T)


def _renewed(deviations: Array, residuals: Array, size: int) -> tuple[Array, Array]:
    """Each class's residual deviation, and the patients' worth behind it: [chains, classes]."""
    patients, squares = np.maximum(residuals, 0.5)
    squares, patients = squares * deviations**2, patients * np.maximum(1 - size / patients.sum(axis=1)[:, None], 0.5)
    pooled = squares.sum(axis=1, keepdims=True) / patients.sum(axis=1, keepdims=True)
    variances = (squares + _POOLING * pooled) / (patients + _POOLING)
    return np.maximum(np.sqrt(variances), _LEAST_DEVIATION), patients + _POOLING


class Sampler:
    """The coordinator's side of the chains."""

    def __init__(self, task: Task, state: Chained) -> None:
        self._task, self._state, self._job = task, state, state.job
        self._coefficients, self._deviations = list(state.centres.coefficients), state.centres.deviations.copy()
        self._whitenings, self._passes = list(state.whitenings), list(state.job.passes)
        self._patients = np.full_like(self._deviations, np.inf)
        self._all, self._sent, self._steps = state.centres.equations, len(self._passes), 0

    @classmethod
    def starting(cls, task: Task, job: Imputation, planned: Sequence[Planned]) -> Sampler:
        sizes = np.array([len(one.variances) for one in planned])
        state = Chained(
            job=job,
            centres=Parameters(
                equations=range(len(planned)),
                coefficients=tuple(np.zeros((job.chains, size)) for size in sizes),
                deviations=np.ones((len(planned), job.chains, len(job.table.class_shares))),
            ),
            whitenings=tuple(_first_whitening(one, one.comes_first) for one in planned),
            most_leverage=np.maximum(0.5 / task.settings.min_cell, 2 * sizes / [one.patients for one in planned]),
            turns=in_turns(task, planned),
            has_settled=True,
        )
        return cls(task, state)

    @classmethod
    def after(cls, task: Task, main: Chained, chains: int, *, resampled: bool) -> Sampler:
        """For a fold or for bootstrap samples: from where the main fit's chains ended, and with their matrices."""
        order = np.arange(chains) % main.job.chains

        def repeated(one: Parameters) -> Parameters:
            coefficients = tuple(some[order] for some in one.coefficients)
            return Parameters(equations=one.equations, coefficients=coefficients, deviations=one.deviations[:, order])

        passes = (repeated(main.job.passes[0]), repeated(main.centres))
        job = main.job.model_copy(
            update={"name": task.name, "chains": chains, "resampled": resampled, "passes": passes}
        )
        return cls(task, main.model_copy(update={"job": job, "centres": passes[-1]}))

    def job(self) -> Imputation:
        return self._job.model_copy(update={"passes": tuple(self._passes)})

    def unsent(self) -> LastPass | None:
        """It rides on the next question."""
        if self._sent == len(self._passes):
            return None
        self._sent = len(self._passes)
        return LastPass(number=self._sent, parameters=self._passes[-1])

    def _centres(self, places: Sequence[int]) -> Parameters:
        coefficients = tuple(self._coefficients[place] for place in places)
        return Parameters(equations=places, coefficients=coefficients, deviations=self._deviations[list(places)])

    def _ended(self, *, has_settled: bool) -> Chained:
        changes = {"job": self.job(), "centres": self._centres(self._all), "whitenings": tuple(self._whitenings)}
        return self._state.model_copy(update=changes | {"has_settled": has_settled})

    def _step(self, places: Sequence[int], *, with_information: bool) -> list[Array]:
        """Returns each equation's moves [chains, coefficients], in standard errors."""
        self._steps += 1
        self._task.federation.exchange.progress(f"{self._job.name}: imputing")
        at, whitenings = self._centres(places), [self._whitenings[place] for place in places]
        sums = self._task.federation.total(
            ImputationStep(
                turn=f"{self._job.name} {self._steps}",
                last=self.unsent(),
                at=at,
                whitenings=whitenings,
                most_leverage=self._state.most_leverage[list(places)],
                with_information=with_information,
            )
        )
        sizes, spreads = np.array([one.shape[1] for one in whitenings]), at.spreads(self._job.table.class_shares)
        moves = np.split(sums.scores, np.cumsum(sizes)[:-1], axis=1)
        triangles = np.split(sums.information, np.cumsum(sizes * (sizes + 1) // 2)[:-1])
        for own, (place, whitening, spread) in enumerate(zip(places, whitenings, spreads[..., None], strict=True)):
            prior = _prior(equation := self._job.equations[place])
            moves[own] = moves[own] - (prior * at.coefficients[own] / spread) @ whitening
            if with_information:
                change = _whitening_change(triangles[own], whitening, prior)
                moves[own], self._whitenings[place] = moves[own] @ change, whitening @ change
            step = spread * moves[own] @ self._whitenings[place].T
            if equation.statistics is None:
                renewed = _renewed(at.deviations[own], sums.residuals[:, own], sizes[own])
                self._deviations[place], self._patients[place] = renewed
            else:
                longest = np.maximum(np.abs(at.coefficients[own]), _LONGEST_STEP)
                step /= np.maximum((np.abs(step) / longest).max(axis=1, keepdims=True), 1)
            self._coefficients[place] = at.coefficients[own] + step
        return moves

    def _draw(self, places: Sequence[int]) -> None:
        """A bootstrap sample's own weights give its equations their spread."""
        centres, words = self._centres(places), (self._job.name, self._task.settings.seed, len(self._passes))
        if self._job.resampled:
            self._passes.append(centres)
            return
        spreads = centres.spreads(self._job.table.class_shares)[..., None] * math.sqrt(1 - SCORE_BLUR**2)
        coefficients = []
        for place, mean, spread in zip(places, centres.coefficients, spreads, strict=True):
            whitening = self._whitenings[place]
            errors = normals(len(mean) * whitening.shape[1], place, *words).reshape(len(mean), -1)
            coefficients.append(mean + spread * errors @ whitening.T)
        chance = normals(centres.deviations.size, "deviations", *words).reshape(centres.deviations.shape)
        deviations = centres.deviations * np.exp(chance / np.sqrt(2 * self._patients[list(places)]))
        self._passes.append(Parameters(equations=places, coefficients=coefficients, deviations=deviations))

    def _converge(self) -> None:
        """On the values as they stand, to within a few standard errors."""
        places = self._all
        for _ in range(_MOST_STEPS):
            moves = np.array([np.abs(own.mean(axis=0)).max() for own in self._step(places, with_information=True)])
            if not (places := tuple(compress(places, self._task.federation.exceeding(moves, 3, 1e-4)))):
                return

    def _cycle(self, *, with_information: bool) -> None:
        for places in self._state.turns:
            self._step(places, with_information=with_information)
            self._draw(places)

    def settle(self, planned: Sequence[Planned]) -> Chained:
        """The first pass draws each variable from earlier ones alone, which is right at once for those that are
        missing together. Then cycles draw it from all the others, until no equation drifts."""
        self._converge()
        self._draw(self._all)
        self._whitenings = [
            np.hstack([whitening, _first_whitening(one, ~one.comes_first)])
            for whitening, one in zip(self._whitenings, planned, strict=True)
        ]
        self._converge()
        earlier = [list(self._coefficients)]
        for cycle in range(MOST_CYCLES):
            self._cycle(with_information=cycle < 2 or not cycle % 4)
            earlier.append(list(self._coefficients))
            if cycle >= _WINDOW and not self._drifts(earlier[-1 - _WINDOW]):
                return self._ended(has_settled=True)
        return self._ended(has_settled=False)

    def _drifts(self, before: Sequence[Array]) -> bool:
        """Whether the outcome's bearing on a variable, which mirrors that variable's coefficient in the model, has
        moved one way in all the chains, by more than chance and than would matter. One in twenty may."""
        shares, drifts = self._job.table.class_shares, list[float]()
        for place, spread in enumerate(self._centres(self._all).spreads(shares)):
            of_outcome = np.isin(self._job.equations[place].columns, range(1, self._job.table.leading))
            errors = spread.mean() * np.linalg.norm(self._whitenings[place][of_outcome], axis=1)
            moved = (self._coefficients[place] - before[place])[:, of_outcome] / errors
            chance = np.clip(moved.std(axis=0, ddof=1), 1.5 * SCORE_BLUR, 3) / math.sqrt(len(moved))
            drifts.append((np.abs(moved.mean(axis=0)) / (0.5 + 3.5 * chance)).max())
        return self._task.federation.exceeds(np.quantile(drifts, 0.95, method="higher"), 1, 1e-4)

    def go_on(self, cycles: int) -> Chained:
        for _ in range(cycles):
            self._cycle(with_information=False)
        return self._ended(has_settled=self._state.has_settled)
