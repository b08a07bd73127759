"""A smooth calibration curve: logistic regression of the outcome on a spline of the predicted log-odds."""

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.intervals import Z95
from common.models.log_odds import log_odds_of, risk_of
from common.study.transforms import KNOT_SHARES, spline_piece
from common.values import Array
from server.results.regression import Band

_POINTS, _FEWEST_BANDS, _FEWEST_EVENTS = 40, 12, 15


def _fitted(table: Array, events: Array, patients: Array) -> tuple[Array, Array] | None:
    """Coefficients and their covariance, unless the risks separate the outcomes."""
    beta = np.zeros(table.shape[1])
    for _ in range(30):
        risks = risk_of(table @ beta)
        covariance = np.linalg.inv((table.T * patients * risks * (1 - risks)) @ table + 1e-9 * np.eye(len(beta)))
        beta += (step := covariance @ table.T @ (events - patients * risks))
        if np.abs(table @ step).max() < 1e-6:
            return beta, covariance
    return None


def smooth_calibration(bands: Bands, min_cell: int) -> tuple[Band, float] | None:
    """The curve, and its mean distance from the predicted risks (Austin and Steyerberg's ICI).

    To three digits, and over all but the last few patients at each end, so that it gives no count away.
    """
    rarer, patients = min(bands.events, bands.others), bands.counts.sum(axis=1)
    if rarer < max(_FEWEST_EVENTS, 3 * min_cell) or np.count_nonzero(patients) < _FEWEST_BANDS:
        return None
    edges, used = np.concatenate([[0], bands.cuts, [1]]), patients > 0
    means = np.clip(bands.scores / patients.clip(1), edges[:-1], edges[1:]).clip(edges[1] / 2)[used]
    log_odds, running = log_odds_of(means), np.cumsum(patients[used]) / patients.sum()
    tail = max(0.01, min_cell / patients.sum())
    least, most = risk_of(log_odds[np.searchsorted(running, [tail, 1 - tail])])
    grid = np.linspace(least, most, _POINTS)
    knots = tuple(np.unique(log_odds[np.searchsorted(running, KNOT_SHARES[3 + (rarer >= 100) + (rarer >= 1000)])]))

    def terms(values: Array) -> Array:
        pieces = (spline_piece(values, knots, piece) for piece in range(1, len(knots) - 1))
        return np.column_stack([np.ones(len(values)), values, *pieces])

    if not (found := _fitted(terms(log_odds), bands.counts[used, 1], patients[used])):
        return None
    table = terms(log_odds_of(grid))
    line, margin = table @ found[0], Z95 * np.sqrt(((table @ found[1]) * table).sum(axis=1) * bands.of_a_rate)
    curves = (grid, risk_of(line), risk_of(line - margin), risk_of(line + margin))
    x, y, low, high = ([float(f"{value:.3g}") for value in curve] for curve in curves)
    distance = np.average(np.abs(risk_of(terms(log_odds) @ found[0]) - means), weights=patients[used])
    return Band(x=x, y=y, low=low, high=high), float(f"{distance:.3g}")
