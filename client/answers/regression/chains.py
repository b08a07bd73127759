"""The values that each chain has drawn for a hospital's incomplete training patients. They never leave."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from client.cohort import Cohort
from client.local.censoring import exposures
from common.models.imputer import Support
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.imputation import IMPUTATION, Equation, Imputation, LastPass, Parameters
from common.values import Array

_CELLS, _FEWEST_ROWS = 2**22, 256
_MOST_KEPT = 2**27
"""Numbers. Larger tables are built again for each question."""


def dense(equation: Equation, coefficients: Array, columns: int) -> Array:
    """[chains, statistics, the table's columns]"""
    matrix = np.zeros((len(coefficients), equation.outputs.max() + 1, columns), np.float32)
    matrix[:, equation.outputs, equation.columns] = coefficients
    return matrix


def probabilities(support: Support, statistics: Array, linear: Array) -> Array:
    """[chains, values, rows], from [chains, statistics, rows]."""
    logs = statistics.astype(np.float32) @ linear
    logs += np.log(support.shares).astype(np.float32)[:, None]
    logs -= logs.max(axis=1, keepdims=True)
    np.exp(logs, out=logs)
    logs /= logs.sum(axis=1, keepdims=True)
    return np.asarray(logs)


def _thresholds(support: Support) -> Array:
    return np.array([NormalDist().inv_cdf(share) for share in np.cumsum(support.shares)[:-1]], np.float32)


class ChainGroup:
    """Some patients, few enough that their table fits in a cache. Complete ones have a single copy for all chains."""

    def __init__(self, cohort: Cohort, job: Imputation, rows: Array, copies: int, *, keeps: bool) -> None:
        self.rows, self.copies, self._job, self._keeps = rows, copies, job, keeps
        self._table: Array | None = None
        self._spans, supports = job.table.spans(), job.table.supports
        self.outcome = cohort.patients.outcome[rows]
        raw = [cohort.patients.values[:, one.feature][rows] for one in supports]
        self.observed = [~np.isnan(column) for column in raw]
        self.places = [one.places(column).astype(np.int16) for one, column in zip(supports, raw, strict=True)]
        self._gaps = [np.flatnonzero(~known) for known in self.observed]
        self._drawn: dict[int, Array] = {}
        """By variable, [chains, its gaps]: places in its support."""
        shares = job.table.class_shares[1:, None]
        self._base = np.ones((1, self._spans[-1].stop, len(rows)), np.float32)
        self._base[0, 1 : 1 + len(shares)] = (self.outcome == np.arange(1, 1 + len(shares))[:, None]) - shares
        if baseline := job.table.baseline:
            expected = baseline.cumulative(exposures(cohort, baseline, rows)[0])
            self._base[0, 1 + len(shares) : job.table.leading] = (expected - shares) / shares
        if job.table.number:
            self._base[0, 1] = job.table.number.scaled(cohort.response[rows, 0])
        for variable, (one, column) in enumerate(zip(supports, raw, strict=True)):
            self._write(self._base, variable, slice(None), one.coded(column).T[None])

    def _write(self, table: Array, variable: int, rows: Array | slice, codes: Array) -> None:
        own, layout = self._spans[variable], self._job.table
        table[:, own.start : own.stop, rows] = codes
        if variable in layout.by_outcome:
            both = self._spans[len(layout.supports) + layout.by_outcome.index(variable)]
            products = codes[:, None] * self._base[:, 1 : layout.leading, None, rows]
            table[:, both.start : both.stop, rows] = products.reshape(len(codes), len(both), -1)

    def _write_drawn(self, table: Array, variable: int) -> None:
        codes = self._job.table.supports[variable].codes.astype(np.float32)[self._drawn[variable]]
        self._write(table, variable, self._gaps[variable], codes.transpose(0, 2, 1))

    def table(self) -> Array:
        """[copies, columns, rows]. A value that has yet to be drawn is the mean."""
        if self._table is not None:
            return self._table
        table = self._base.repeat(self.copies, axis=0) if self.copies > 1 else self._base
        for variable in self._drawn:
            self._write_drawn(table, variable)
        self._table = table if self._keeps else None
        return table

    def draw(self, parameters: Parameters, thresholds: Sequence[Array], random: np.random.Generator) -> None:
        table, supports = self.table(), self._job.table.supports
        for place, equation in enumerate(self._job.equations[at] for at in parameters.equations):
            if not len(gaps := self._gaps[variable := equation.variable]):
                continue
            slopes = dense(equation, parameters.coefficients[place], table.shape[1])
            used = np.unique(equation.columns) if 2 * len(equation.columns) < table.shape[1] else slice(None)
            linear = (slopes[..., used] @ table[:, used]).take(gaps, axis=2)
            if equation.statistics is None:
                spread = parameters.deviations[place].astype(np.float32)[:, self.outcome[gaps]]
                scores = linear[:, 0] + spread * random.standard_normal(spread.shape, np.float32)
                drawn = np.searchsorted(thresholds[variable], scores)
            else:
                fitted = probabilities(supports[variable], equation.statistics, linear)
                running = np.tri(fitted.shape[1], dtype=np.float32)[:-1] @ fitted
                drawn = (running < random.random((self.copies, 1, len(gaps)), np.float32)).sum(axis=1)
            self._drawn[variable] = drawn.astype(np.int16)
            self._write_drawn(table, variable)

    def completed(self, values: Array, features: Sequence[int]) -> Array:
        """[chains x rows, the study's features], of which only these are filled in."""
        filled = np.empty((values.shape[1], self.copies, len(self.rows)))
        for feature in features:
            filled[feature] = values[:, feature][self.rows]
        for variable, drawn in self._drawn.items():
            support = self._job.table.supports[variable]
            filled[support.feature][:, self._gaps[variable]] = support.values[drawn]
        return filled.reshape(len(filled), -1).T


class Chains:
    def __init__(self, cohort: Cohort, job: Imputation) -> None:
        self._cohort, self.job, self._passes = cohort, job, 0
        rows, supports, columns = cohort.rows("train"), job.table.supports, job.table.spans()[-1].stop
        lacking = np.zeros(len(rows), bool)
        for equation in job.equations:
            lacking |= np.isnan(cohort.patients.values[:, supports[equation.variable].feature][rows])

        def grouped(some: Array, copies: int, cells: int) -> list[ChainGroup]:
            size, keeps = max(_CELLS // cells, _FEWEST_ROWS), len(some) * copies * columns <= _MOST_KEPT
            return [
                ChainGroup(cohort, job, some[start : start + size], copies, keeps=keeps)
                for start in range(0, len(some), size)
            ]

        self.complete = rows[~lacking]
        self.groups = grouped(rows[lacking], job.chains, job.chains * columns)
        self.every_group = [*grouped(self.complete, 1, 16 * job.chains + columns), *self.groups]
        self._thresholds = [_thresholds(one) for one in supports]

    def catch_up(self, number: int, parameters: Parameters) -> None:
        if number > self._passes + 1:
            raise Refusal(Reason.OUT_OF_SCOPE)
        if number > self._passes:
            random = self._cohort.secret_draws("imputation", self.job.name, number)
            for group in self.groups:
                group.draw(parameters, self._thresholds, random)
            self._passes = number


def chains_of(cohort: Cohort, last: LastPass | None = None) -> Chains:
    """After a restart, the shared value holds every pass so far, and they are drawn again alike."""
    job = cohort.shared(IMPUTATION, Imputation)
    chains = cohort.cached(Chains, lambda: Chains(cohort, job))
    for number, parameters in enumerate(job.passes, start=1):
        chains.catch_up(number, parameters)
    if last:
        chains.catch_up(last.number, last.parameters)
    return chains
