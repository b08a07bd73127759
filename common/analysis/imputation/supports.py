"""The values that each variable may be imputed with, from pooled counts, and the statistics that its equation fits."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from common.analysis.fitting import Task
from common.analysis.moments import commonest_level, level_counts
from common.analysis.quantiles import Cells
from common.models.design import Design, Factor
from common.models.imputer import Support
from common.values import Array

GROUPS = 128
_COARSE = np.array([round(NormalDist().cdf(third / 3), 5) for third in range(-9, 10)])
_NEARLY_NORMAL = 0.975
"""The correlation of a model's term with the variable's normal score, above which a linear equation serves."""


class Imputable(NamedTuple):
    support: Support
    statistics: Array | None
    """As in `Equation`."""
    shared: int = 1
    """How many of them every predictor bears on. On the rest, only the outcome does."""


def _normal_scores(shares: Array) -> Array:
    """The mean of a normal variable in each group, scaled to a variance of 1."""
    normal = NormalDist()
    heights = [0, *(normal.pdf(normal.inv_cdf(share)) for share in np.cumsum(shares)[:-1]), 0]
    scores = -np.diff(heights) / shares
    return np.asarray(scores / np.sqrt(shares @ scores**2))


def _grouped(task: Task, feature: int, cells: Cells, cuts: Array) -> Support:
    counts = np.bincount(groups := cells.groups(cuts), cells.patients)
    means = np.bincount(groups, cells.patients * cells.values()) / counts
    return Support(
        feature=feature,
        values=np.clip(means, *(task.study.features[feature].range or (None, None))),
        # The cells are of values that were rounded to float32, so a cut lies where that rounding tips.
        cuts=cells.origin + (cuts.astype(np.float64) + np.nextafter(cuts, -np.inf)) / 2,
        shares=counts / counts.sum(),
        codes=_normal_scores(counts / counts.sum())[:, None],
    )


def _orthonormal(shares: Array, columns: Sequence[Array]) -> Iterator[tuple[Array, float]]:
    """Each less its regression on those before, scaled; with the share of its variance that was left."""
    basis = [np.ones(len(shares))]
    for column in columns:
        column = column - shares @ column
        rest = column - sum((shares @ (one * column)) * one for one in basis)
        if (left := shares @ rest**2) > 1e-8 * shares @ column**2:
            basis.append(rest / np.sqrt(left))
            yield basis[-1], float(left / (shares @ column**2))


def _of_number(task: Task, feature: int, cells: Cells, factors: Sequence[Factor]) -> Imputable | None:
    """The outcome must bear on a variable as the model's terms say, or imputation would flatten their effect."""

    def with_terms(support: Support) -> list[Array]:
        return [support.codes[:, 0], *(np.nan_to_num(factor.of_raw(support.values)) for factor in factors)]

    if not len(cuts := cells.cuts(GROUPS, task.settings.min_cell)):
        return None
    fine = _grouped(task, feature, cells, cuts)
    if len(factors) == 1 and 5 * fine.shares.max() <= 1:
        unexplained = sum(left for _, left in _orthonormal(fine.shares, with_terms(fine))) - 1
        if task.federation.exceeds(1 - _NEARLY_NORMAL**2, unexplained, 1e-4):
            return Imputable(fine, None)
    coarse = cells.cuts_at(_COARSE, task.settings.min_cell)
    support = _grouped(task, feature, cells, coarse if len(coarse) else cuts)
    score, *terms = with_terms(support)
    peaks = np.eye(len(score))[5 * support.shares > 1]
    statistics = [column for column, _ in _orthonormal(support.shares, [score, score**2, *terms, *peaks])]
    return Imputable(support, np.column_stack(statistics))


def _of_levels(task: Task, feature: int, factors: Sequence[Factor]) -> Imputable | None:
    """Levels that the model has no term for are one value, as they are in the model."""
    counts = level_counts(task.study.features[feature], task.study.first_columns[feature], task.prepared.spread)
    used = {1 if factor.level is None else factor.level for factor in factors}
    listed = [level for level in sorted(used) if counts[level]]
    has_others = counts.sum() > counts[listed].sum()
    first = commonest_level(task.study, feature, task.prepared.spread, used) if has_others else listed.pop(0)
    if not listed:
        return None
    shares = np.append(counts.sum() - counts[listed].sum(), counts[listed]) / counts.sum()
    codes = np.eye(len(shares))[:, 1:] - shares[1:]
    support = Support(feature=feature, values=[first, *listed], cuts=None, shares=shares, codes=codes)
    return Imputable(support, codes, len(listed))


def imputables(task: Task, design: Design, cells: Mapping[int, Cells]) -> list[Imputable]:
    """`cells` is by feature."""
    factors: dict[int, dict[object, Factor]] = {feature: {} for feature in design.features if feature != design.strata}
    for factor in design.factors:
        factors[factor.feature][factor.form] = factor
    found = (
        _of_number(task, feature, cells[feature], [*own.values()])
        if feature in cells
        else _of_levels(task, feature, [*own.values()])
        for feature, own in factors.items()
    )
    return [one for one in found if one]
