"""Separation and collinearity among the values that patients have. Imputation would hide both behind its noise."""

import numpy as np

from common.analysis.estimates import Chained
from common.analysis.fitting import Task
from common.analysis.imputation.equations import has_gaps
from common.analysis.moments import level_counts
from common.analysis.regression.optimum import COLLINEAR, SEPARATION
from common.analysis.regression.scaling import carrier_counts
from common.errors import NoFit
from common.models.design import Design, Term

_DETERMINED = 0.06
"""The residual deviation of a normal score that other variables fix, but for the width of its groups."""


def require_each_outcome(task: Task, design: Design, *, at_each_level: bool) -> None:
    """Among those who have an incomplete variable; and perhaps among those with each of its values."""
    study, terms = task.study, list[Term]()
    for feature in (one for one in design.features if has_gaps(task, one)):
        counts = level_counts(study.features[feature], study.first_columns[feature], task.prepared.spread)
        levels: list[int | None] = [*np.flatnonzero((counts >= task.settings.min_cell) & at_each_level).tolist()]
        name = study.features[feature].name
        terms += [Term(name=name, feature=feature, level=level, numeric=True) for level in levels or [None]]
    if not terms:
        return
    found = carrier_counts(task, terms, with_gaps=True)
    for term, carriers, gaps in zip(terms, found.counts.T, found.gaps.T, strict=True):
        if (is_lacking := (gaps == task.prepared.classes) & (gaps > 0)).any():
            outcome = study.classes[is_lacking.argmax()]
            raise NoFit(
                f"No training patient with the outcome {outcome!r} has {term.name}, so nothing shows its effect."
            )
        if term.level is not None and not carriers[study.kind.needed_classes].all():
            raise NoFit(SEPARATION.format(term.name))


def require_own_variation(task: Task, chained: Chained) -> None:
    job = chained.job
    is_free = task.federation.exceeding(chained.centres.deviations.mean(axis=(1, 2)), _DETERMINED, 1e-4)
    fixed = [
        job.table.supports[one.variable].feature for one, free in zip(job.equations, is_free, strict=True) if not free
    ]
    if fixed:
        raise NoFit(
            COLLINEAR.format(", ".join(task.study.features[one].name for one in fixed) + " and those that fix it")
        )
