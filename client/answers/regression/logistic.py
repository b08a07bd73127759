"""The logistic likelihood for many models at once. Log-odds are [..., classes but the first, rows]."""

import numpy as np

from common.protocol.questions.evaluation import CalibrationSums
from common.values import Array


def later_classes(outcome: Array, count: int) -> Array:
    """[classes but the first, rows]"""
    return np.asarray(outcome == np.arange(1, count + 1)[:, None])


def _bounded(log_odds: Array) -> Array:
    return np.asarray(np.minimum(log_odds, 600 if log_odds.dtype == np.float64 else 70))


def _shares(bounded: Array) -> tuple[Array, Array]:
    powers = np.exp(bounded)
    total = powers.sum(axis=-2, keepdims=True)
    total += 1
    powers /= total
    return powers, total[..., 0, :]


def risks(log_odds: Array) -> Array:
    return _shares(_bounded(log_odds))[0]


def risks_and_losses(log_odds: Array, targets: Array) -> tuple[Array, Array]:
    fitted, total = _shares(bounded := _bounded(log_odds))
    bounded *= targets
    return fitted, np.log(total) - bounded.sum(axis=-2)


def with_first_class(fitted: Array) -> Array:
    return np.concatenate([1 - fitted.sum(axis=-2, keepdims=True), fitted], axis=-2)


def _firth_counts(table: Array, fitted: Array, whitening: Array) -> Array:
    """[classes, rows]: the shares of a patient that Firth's penalty adds to each class (Kosmidis and Firth, 2011).

    `table` is [terms, rows]. A class's share is half its risk, times the squared whitened score that it would give.
    """
    table = np.vstack([np.ones(table.shape[1], table.dtype), table])
    white = np.swapaxes(whitening.reshape(len(fitted), len(table), -1), 1, 2) @ table  # [later classes, coefs, rows]
    mean = (fitted[:, None] * white).sum(axis=0)
    lengths = [np.square(one - mean).sum(axis=0) for one in (0, *white)]
    return np.asarray(with_first_class(fitted) * lengths / 2)


def firth_residuals(table: Array, offset: Array, anchor: Array, whitening: Array, fitted: Array) -> Array:
    """What those shares add to the residuals, for fits with these risks."""
    added = _firth_counts(table, risks(anchor[:, :1] + anchor[:, 1:] @ table + offset), whitening)
    return np.asarray(added[1:] - added.sum(axis=0) * fitted)


def line_sums(log_odds: Array, outcome: Array, weights: Array, lines: Array) -> CalibrationSums:
    """For each line [..., intercepts and the slope], the regression of the outcome on these log-odds."""
    targets, lines = later_classes(outcome, log_odds.shape[-2]), lines.astype(log_odds.dtype)
    fitted, losses = risks_and_losses(lines[..., :-1, None] + lines[..., -1:, None] * log_odds, targets)
    weighted, weights = fitted * weights[..., None, :], weights[..., None, :]
    residuals = targets * weights - weighted
    pulls = weighted * (log_odds - (fitted * log_odds).sum(axis=-2, keepdims=True))
    score, information = np.empty(lines.shape), np.empty((*lines.shape, lines.shape[-1]))
    score[..., :-1], score[..., -1] = residuals.sum(axis=-1), np.vecdot(residuals, log_odds).sum(axis=-1)
    information[..., :-1, :-1] = weighted.sum(axis=-1)[..., None] * np.eye(len(targets))
    information[..., :-1, :-1] -= np.vecdot(weighted[..., None, :], fitted[..., None, :, :])
    information[..., -1, :-1] = information[..., :-1, -1] = pulls.sum(axis=-1)
    information[..., -1, -1] = np.vecdot(pulls, log_odds).sum(axis=-1)
    return CalibrationSums(score, information, -np.vecdot(losses, weights[..., 0, :]).astype(np.float64))
