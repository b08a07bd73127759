"""A smooth calibration curve: a regression of the outcome on a spline of the predicted risk."""

from collections.abc import Callable

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.following import FollowedByScore
from common.analysis.intervals import Z95
from common.models.log_odds import log_hazard_of, log_odds_of, risk_of
from common.study.transforms import KNOT_SHARES, spline_piece
from common.values import Array
from server.results.regression import Band

_POINTS, _FEWEST_BANDS, _FEWEST_EVENTS = 40, 12, 15


Curve = Callable[[Array], Array]
"""From predicted risks to [(estimate, low, high), risks] of the observed ones."""


def _spline(scale: Callable[[Array], Array], risks: Array, patients: Array, count: int) -> Callable[[Array], Array]:
    """From risks to [risks, terms], with no intercept."""
    knots = tuple(np.unique(scale(risks)[np.searchsorted(np.cumsum(patients) / patients.sum(), KNOT_SHARES[count])]))

    def terms(these: Array) -> Array:
        values = scale(these)
        return np.column_stack([values, *(spline_piece(values, knots, piece) for piece in range(1, len(knots) - 1))])

    return terms


def _newton(
    table: Array, observed: Array, moments: Callable[[Array], tuple[Array, Array]], beta: Array
) -> tuple[Array, Array] | None:
    """Coefficients and their covariance, unless the risks separate the outcomes. `observed` is summed for each term."""
    for _ in range(30):
        means, variances = moments(table @ beta)
        covariance = np.linalg.inv((table.T * variances) @ table + 1e-9 * np.eye(len(beta)))
        beta = beta + (step := covariance @ (observed - table.T @ means))
        if np.abs(table @ step).max() < 1e-6:
            return (beta, covariance) if np.linalg.eigvalsh(covariance)[0] > 0 else None
    return None


def _with_interval(line: Array, slopes: Array, covariance: Array) -> Array:
    return np.asarray(line + np.outer([0, -Z95, Z95], np.sqrt(((slopes @ covariance) * slopes).sum(axis=1))))


def _logistic(bands: Bands, risks: Array, counts: Array) -> Curve | None:
    patients, rarer = counts.sum(axis=1), min(bands.events, bands.others)
    spline = _spline(log_odds_of, risks, patients, 3 + (rarer >= 100) + (rarer >= 1000))

    def terms(these: Array) -> Array:
        return np.column_stack([np.ones(len(these)), spline(these)])

    def moments(log_odds: Array) -> tuple[Array, Array]:
        return patients * risk_of(log_odds), patients * risk_of(log_odds) * risk_of(-log_odds)

    table = terms(risks)
    if not (found := _newton(table, counts[:, 1] @ table, moments, np.zeros(table.shape[1]))):
        return None
    return lambda these: risk_of(_with_interval(terms(these) @ found[0], terms(these), found[1] * bands.of_a_rate))


def _cox(followed: FollowedByScore, risks: Array, patients: Array) -> Curve | None:
    """Austin, Harrell and van Klaveren's (2020). Unlike weights, it allows for censoring that depends on the risk."""
    spline = _spline(log_hazard_of, risks, patients, 3)
    used, bins = np.unique(np.searchsorted(followed.cuts - 1e-4, log_hazard_of(risks)), return_inverse=True)
    members = (bins == np.arange(len(used))[:, None]) * patients
    terms, ends = members @ spline(risks) / members.sum(axis=1)[:, None], [*used[:-1], -1]
    at_risk, events = np.diff(followed.at_risk[:, ends], prepend=0), np.diff(np.append(0, followed.events[1:, -1]))
    spent, events = (at_risk[1:] + at_risk[:-1])[events > 0] / 2, events[events > 0]
    if (spent.sum(axis=1) < 1).any():
        return None

    def moments(logs: Array) -> tuple[Array, Array]:
        return (expected := spent.ravel() * np.exp(np.minimum(logs, 20))), expected

    table = np.hstack([np.eye(len(events)).repeat(len(used), axis=0), np.tile(terms, (len(events), 1))])
    observed = np.append(events, np.diff(followed.events[-1, ends], prepend=0) @ terms)
    start = np.append(np.log(events / (spent @ np.exp(terms[:, 0])).clip(1e-9)), np.eye(terms.shape[1])[0])
    if not (found := _newton(table, observed, moments, start)):
        return None
    (logs, beta), covariance = np.split(found[0], [len(events)]), found[1]
    hazard = np.exp(logs).sum()

    def curve(these: Array) -> Array:
        slopes = np.hstack([np.tile(np.exp(logs) / hazard, (len(these), 1)), spline(these)])
        return np.asarray(
            -np.expm1(-hazard * np.exp(_with_interval(spline(these) @ beta, slopes, covariance).clip(max=50)))
        )

    return curve


def smooth_calibration(
    bands: Bands, min_cell: int, followed: FollowedByScore | None = None
) -> tuple[Band, float] | None:
    """The curve, and its mean distance from the predicted risks (Austin and Steyerberg's ICI).

    To three digits, and over all but the last few patients at each end, so that it gives no count away.
    """
    used = bands.counts.any(axis=1)
    if min(bands.events, bands.others) < max(_FEWEST_EVENTS, 3 * min_cell) or used.sum() < _FEWEST_BANDS:
        return None
    edges, patients = np.concatenate([[0], bands.cuts, [1]]), bands.counts[used].sum(axis=1)
    risks = np.clip(bands.scores[used] / patients, edges[:-1][used], edges[1:][used]).clip(edges[1] / 2)
    if not (curve := (followed and _cox(followed, risks, patients)) or _logistic(bands, risks, bands.counts[used])):
        return None
    tail = max(0.01, min_cell / patients.sum())
    least, most = risks[np.searchsorted(np.cumsum(patients) / patients.sum(), [tail, 1 - tail])]
    grid = np.linspace(least, most, _POINTS)
    x, y, low, high = ([float(f"{value:.3g}") for value in one] for one in (grid, *curve(grid)))
    distance = np.average(np.abs(curve(risks)[0] - risks), weights=patients)
    return Band(x=x, y=y, low=low, high=high), float(f"{distance:.3g}")
