"""What each patient adds to the sums of private_trees, for each kind of outcome: a vector no longer than 1."""

import math

import numpy as np

from client.cohort import Cohort
from client.local.censoring import exposures
from common.models.baseline import BASELINE, Baseline
from common.privacy.accounting import UNIT
from common.privacy.outcome_survey import EVENT_SHARE, number_edges, time_bands
from common.study.outcome_kinds import Classes, SeparateMargins
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array

_LARGEST_ERROR = 3.0
"""In standard deviations of the outcome."""


def outcome_cells(cohort: Cohort, rows: Array) -> Array:
    """[cells, rows], for the survey."""
    kind = cohort.study.kind
    if isinstance(kind, Survival):
        bands = time_bands(kind)
        spent, happened = exposures(cohort, bands, rows)
        count, shares = bands.ends.shape[1], spent[0] / (bands.ends - bands.starts)[0, :, None]
        events = np.concatenate([own == np.arange(count)[:, None] for own in happened])
        return np.vstack([events * math.sqrt(EVENT_SHARE), shares * math.sqrt((1 - EVENT_SHARE) / count)])
    if isinstance(kind, NumberOutcome):
        inner = number_edges(cohort.study.outcome)[1:-1]
        return np.asarray(np.searchsorted(inner, cohort.response[rows, 0]) == np.arange(len(inner) + 1)[:, None])
    return np.asarray(cohort.patients.outcome[rows] == np.arange(len(kind.classes))[:, None])


def _with_longest(cohort: Cohort, margins: Array, targets: Array) -> tuple[Array, Array, Array | float]:
    """Gradients and hessians [margins, rows], and the squared length that the least likely outcome would give."""
    kind = cohort.study.kind
    if isinstance(kind, Classes):
        p = np.exp(kind.log_probabilities(margins).T[-kind.margins :])
        return p - targets.T, p * (1 - p), kind.longest_gradient(p) + np.square(p * (1 - p)).sum(axis=0)
    assert isinstance(kind, SeparateMargins)
    _, gradient, hessian = (one.T for one in kind.derivatives(margins, targets))
    if not isinstance(kind, Survival):
        return gradient.clip(-_LARGEST_ERROR, _LARGEST_ERROR), hessian, _LARGEST_ERROR**2 + 1
    baseline = cohort.shared(BASELINE, Baseline)
    most = baseline.cumulative((baseline.ends - baseline.starts)[..., None]) * np.exp(margins.T)
    return gradient, hessian, np.maximum(2 * np.square(most).sum(axis=0) + np.maximum(1 - 2 * most.min(axis=0), 0), 1)


@np.errstate(all="ignore")
def leaf_terms(cohort: Cohort, margins: Array, targets: Array, stays: Array) -> Array:
    """Integer gradients and hessians [(g, h) x margins, rows], no longer than UNIT for all of a person's rows.

    Each row is scaled by the length that its least likely outcome would give. That uses all of the bound, and
    unlike clipping it does not depend on the true outcome, so the fit stays calibrated.
    """
    *both, longest = _with_longest(cohort, margins, targets)
    terms = np.concatenate(both)
    # The bound must hold under any shared baseline or scale. Refusing a NaN would tell of a patient.
    terms = np.where(np.isfinite(terms), terms, 0)
    length = np.sqrt(np.fmax(longest, np.square(terms).sum(axis=0)))
    # UNIT - 1 leaves room for rounding in the lengths, and the cast rounds towards zero.
    return np.asarray(np.nan_to_num(terms * ((UNIT - 1) / length / stays), posinf=0, neginf=0)).astype(np.int64)
