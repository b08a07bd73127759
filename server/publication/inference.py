"""Intervals and tests for a regression's coefficients, by Rubin's rules where there are several imputations."""

from collections.abc import Sequence

import numpy as np

from common.analysis.estimates import Estimates
from common.analysis.intervals import quantile_95, ratio_from_log, two_sided_p
from common.values import Array
from server.results.regression import Coefficient

_LEAST_SHARE = 1e-4
"""Of the variance that is due to the imputations, so that the degrees of freedom are finite."""


class Inference:
    """Coefficients are standardised, and run class by class."""

    def __init__(self, estimates: Estimates, patients: int, terms: int, ratio: str | None) -> None:
        """Of several intercepts, it keeps one. `ratio` is the kind's."""
        kept = np.arange(estimates.beta.size).reshape(estimates.beta.shape)[:, -1 - terms :].ravel()
        shift, unit = estimates.scaling.line if estimates.scaling else (0, 1)
        self.beta, self._penalty, self._ratio = unit * estimates.beta[:, -1 - terms :], estimates.penalty, ratio
        self.beta[:, 0] += shift
        whitening = unit * estimates.whitening[kept]
        middle = estimates.excess * np.eye(estimates.beta.size) if estimates.by_person is None else estimates.by_person
        self._within, self._free = whitening @ middle @ whitening.T, max(patients - self.beta.size, 3)
        self._is_student = estimates.scaling is not None
        self._imputations = estimates.chained.job.chains if estimates.chained and estimates.between is not None else 0
        between = 0 * self._within if estimates.between is None else unit**2 * estimates.between[np.ix_(kept, kept)]
        self._added = between * (1 + 1 / max(self._imputations, 1))

    @property
    def has_intervals(self) -> bool:
        """A shrunken coefficient is biased, so an interval about it would not cover."""
        return not self._penalty.strength

    def _degrees_of_freedom(self, share: float) -> float | None:
        """Barnard and Rubin's."""
        if not self._imputations:
            return self._free if self._is_student else None
        observed = (self._free + 1) / (self._free + 3) * self._free * (1 - share)
        return 1 / (max(share, _LEAST_SHARE) ** 2 / (self._imputations - 1) + 1 / observed)

    def of(self, rows: Array, shifts: Array | float = 0.0) -> list[Coefficient]:
        """Of each combination [rows, coefficients], plus a known shift."""
        within, added = (((rows @ matrix) * rows).sum(axis=1).clip(0) for matrix in (self._within, self._added))
        found = []
        for estimate, own, more in zip((rows @ self.beta.ravel() + shifts).tolist(), within, added, strict=True):
            se, share = float(np.sqrt(own + more)), float(more / (own + more or 1))
            df, has_interval = self._degrees_of_freedom(share), self.has_intervals and se > 0
            margin = se * quantile_95(df)
            shown = ratio_from_log if self._ratio else float
            low, high = (shown(estimate + step) if has_interval else None for step in (-margin, margin))
            ratios = {"odds_ratio": None} | ({self._ratio.replace(" ", "_"): shown(estimate)} if self._ratio else {})
            found.append(
                Coefficient(
                    estimate=estimate,
                    se=None if self._penalty.lasso else se,
                    **ratios,
                    interval=(low, high),
                    p=two_sided_p(estimate / se, df) if has_interval else None,
                    df=df,
                    fmi=share + (1 - share) * 2 / (df + 3) if df and self._imputations else None,
                )
            )
        return found

    def joint(self, terms: Sequence[int]) -> tuple[float, int, float]:
        """Wald's statistic, its degrees of freedom and p, for these terms (counted from 0) in every class."""
        from scipy.special import chdtrc, fdtrc

        places = np.arange(self.beta.size).reshape(self.beta.shape)[:, 1:][:, terms].ravel()
        cells, beta = np.ix_(places, places), self.beta.ravel()[places]
        total = self._within[cells] + self._added[cells]
        statistic, size = float(beta @ np.linalg.solve(total, beta)), len(places)
        share = float(np.trace(np.linalg.solve(total, self._added[cells]))) / size
        df = self._degrees_of_freedom(max(share, 0))
        return statistic, size, float(chdtrc(size, statistic) if df is None else fdtrc(size, df, statistic / size))
