"""A predictor's measures on one slice."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.measurement import Measured, NumberErrors
from common.analysis.intervals import Z95, Interval, around, wilson
from common.privacy.small_counts import is_small
from server.publication.cells import band_starts, lower_bound
from server.publication.outcome_rates import add_rates
from server.publication.smoothing import smooth_calibration
from server.results import ClassPerformance, Curve, Performance
from server.results.regression import Band

_CURVE_POINTS = 200
_FEW_VALUES = 30
_POSSIBLE = {"c_index": (0, 1), "uno_c": (0, 1), "r2": (-np.inf, 1), "rmse": (0, np.inf), "mae": (0, np.inf)}


def _curve(bands: Bands, min_cell: int, divide_at: int) -> Curve:
    """Every curve is drawn from these bands, which break at a published threshold, so no two can be subtracted."""
    least = max((bands.others + bands.events) // _CURVE_POINTS, 1)
    starts = [
        start + offset
        for start, end in pairwise((0, divide_at, len(bands.counts)))
        if bands.counts[start:end].any()
        for offset in band_starts(bands.counts[start:end], min_cell, least)
    ]
    counts = np.add.reduceat(bands.counts, starts)
    return Curve(
        cuts=bands.cuts[np.array(starts[1:], int) - 1].tolist(),
        others=counts[:, 0].tolist(),
        events=counts[:, 1].tolist(),
        mean_score=(np.add.reduceat(bands.scores, starts) / counts.sum(axis=1)).tolist(),
    )


def digits_allowed(measured: Measured, min_cell: int) -> int | None:
    """Where a score takes few values, its exact areas could be solved for a small count. 0 hides them; None is all."""
    values = [
        int(bands.counts.any(axis=1).sum()) for bands in measured.series if is_small(bands.counts, min_cell).any()
    ]
    if not values or min(values) > _FEW_VALUES or measured.classes.sum() <= 2 * min_cell * min(values):
        return None
    return 0 if min(values) <= 3 else 3


def rounded(value: Any, digits: int | None) -> Any:
    """Every float within it."""
    if isinstance(value, tuple):
        return tuple(rounded(inner, digits) for inner in value)
    if isinstance(value, dict):
        return {key: rounded(inner, digits) for key, inner in value.items()}
    return round(value, digits) if digits and isinstance(value, float) else value


def _discrimination(bands: Bands, is_probability: bool) -> dict[str, Any]:
    if not bands.estimable:
        return {}
    found: dict[str, Any] = {
        "auc": bands.auc,
        "auc_interval": bands.auc_interval(),
        "auprc": bands.average_precision(tied=not is_probability),
    }
    if is_probability and (log := bands.log_observed_expected()):
        found["observed_expected"] = math.exp(log[0])
        found["observed_expected_interval"] = tuple(map(math.exp, around(*log)))
    return found


def has_small_counts(measured: Measured, min_cell: int) -> bool:
    followed = measured.followed
    counts = np.array([followed.events, followed.patients - followed.events]) if followed else measured.classes
    return bool(is_small(counts, min_cell).any())


def _others(measured: Measured) -> tuple[dict[str, float], dict[str, Interval]]:
    intervals = {}
    for name, (value, variance) in measured.others.items():
        if math.isfinite(variance):
            low, high = np.clip(around(value, variance), *_POSSIBLE.get(name, (-np.inf, np.inf))).tolist()
            intervals[name] = low, high
    return {name: one.value for name, one in measured.others.items()}, intervals


def _agreement(errors: NumberErrors) -> Band | None:
    if len(bands := errors.bands[errors.bands[:, 0] > 1]) < 2:
        return None
    predicted, observed, squares = bands[:, 1:].T / bands[:, 0]
    margin = Z95 * np.sqrt(np.maximum(squares - observed**2, 0) / (bands[:, 0] - 1))
    x, y, low, high = errors.scaling.centre + errors.scaling.unit * np.array(
        [predicted, observed, observed - margin, observed + margin]
    )
    return Band(x=x, y=y, low=low, high=high)


def _of_a_number(measured: Measured, errors: NumberErrors, min_cell: int) -> Performance:
    if is_small(errors.patients, min_cell):
        return Performance(n=None, hidden=True)
    (values, intervals), at_least = _others(measured), {}
    inside = round(values.get("coverage", 0) * errors.patients)
    if is_small(np.array([inside, errors.patients - inside]), min_cell).any():
        del values["coverage"], intervals["coverage"]
        if (bound := lower_bound(inside, errors.patients - inside, min_cell)) is not None:
            at_least["coverage"] = bound
    elif "coverage" in values:
        intervals["coverage"] = wilson(inside, errors.patients)
    return Performance(
        n=errors.patients, **values, intervals=intervals, at_least=at_least, agreement=_agreement(errors)
    )


def performance(measured: Measured, min_cell: int, *, brief: bool = False) -> Performance:
    """`brief` leaves out curves and the threshold's counts, for a slice that lies within a published one."""
    if measured.errors:
        return _of_a_number(measured, measured.errors, min_cell)
    if not (followed := measured.followed):
        return _of_classes(measured, min_cell, brief=brief)
    if has_small_counts(measured, min_cell):
        return Performance(n=None if is_small(followed.patients, min_cell) else followed.patients, hidden=True)
    # A count is an estimate here, and may rest on fewer patients than it says.
    found = _of_classes(measured, min_cell * round(measured.series[0].inflation[1]) if min_cell > 1 else 1, brief=brief)
    intervals = {name: one for name, one in found.intervals.items() if name.startswith(("auc", "observed", "calib"))}
    values, more = _others(measured)
    return found.model_copy(update={"n": followed.patients, "confusion": None, "intervals": intervals | more, **values})


def _of_classes(measured: Measured, min_cell: int, *, brief: bool) -> Performance:
    counts, total = measured.classes, int(measured.classes.sum())
    if not total or is_small(counts, min_cell).any():
        return Performance(n=None if is_small(total, min_cell) else total, hidden=total > 0)
    if (digits := digits_allowed(measured, min_cell)) == 0:
        return Performance(n=total, classes=tuple(counts.tolist()), hidden=True)
    found: dict[str, Any] = {"n": total, "classes": counts.tolist(), "intervals": {}}
    kind, rates, by_class = measured.kind.judged, {}, {}
    if not brief and measured.confusion is not None:
        found["hidden"] = bool(is_small(measured.confusion, min_cell).any())
        rates = add_rates(kind, measured.confusion, min_cell, found)
        if not found["hidden"]:
            found["confusion"] = measured.confusion.tolist()
    for place, bands in zip(kind.modelled, measured.series, strict=True):
        own = rounded(_discrimination(bands, measured.is_probability), digits) | {
            name: rate[place] for name, rate in rates.items()
        }
        if bands.estimable and not brief:
            published = measured.threshold is not None and "confusion" in found
            own["curve"] = _curve(bands, min_cell, bands.first_band_at(measured.threshold or 0) if published else 0)
            if (
                measured.is_probability
                and not digits
                and (smooth := smooth_calibration(bands, min_cell, measured.by_score))
            ):
                own["calibration"], found["ici"] = smooth[0], smooth[1] if kind.has_threshold else None
        by_class[kind.classes[place]] = ClassPerformance(**own)
    if all(bands.estimable for bands in measured.series):
        found |= {name: np.mean([getattr(one, name) for one in by_class.values()]) for name in ("auc", "auprc")}
    if "observed_expected" in kind.measures:
        (event,) = by_class.values()
        found["observed_expected"] = event.observed_expected
        intervals = {"auc": event.auc_interval, "observed_expected": event.observed_expected_interval}
        found["intervals"] |= {name: interval for name, interval in intervals.items() if interval}
    if measured.squared_error is not None:
        found["brier"] = rounded(measured.squared_error / total, digits)
    for name, estimate in (("calibration_intercept", measured.intercept), ("calibration_slope", measured.slope)):
        if estimate:
            found[name], found["intervals"][name] = rounded((estimate.value, around(*estimate)), digits)
    return Performance(**found, by_class=by_class)
