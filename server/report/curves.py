"""The panels that judge predictors, drawn from published bands only."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from common.analysis.fitting import Loss
from common.analysis.intervals import wilson
from common.values import Array
from server.report.canvas import COLOURS
from server.report.lines import Line, Panel
from server.results import ClassPerformance, Curve, Performance
from server.results.regression import Band

DIAGONAL = Line("", (0, 1), (0, 1), "reference")
ROC_AXES = ("1 \N{MINUS SIGN} specificity", "Sensitivity")
PRECISION_RECALL_AXES = ("Recall (sensitivity)", "Precision")
_EVENTS_IN_A_GROUP = 10
_GRID = np.linspace(0, 1, 201)


class Series(NamedTuple):
    """One predictor's view of one class."""

    of: ClassPerformance | None
    point: tuple[float, float] | None = None
    """Where its threshold lies on the ROC curve."""


def by_predictor(predictors: Mapping[str, Performance], outcome: str) -> dict[str, Series]:
    def point(one: Performance) -> tuple[float, float] | None:
        return None if one.specificity is None or one.recall is None else (1 - one.specificity, one.recall)

    return {label: Series(one.by_class.get(outcome), point(one)) for label, one in predictors.items()}


def by_class(performance: Performance) -> dict[str, Series]:
    return {name: Series(one) for name, one in performance.by_class.items()}


def _curves(series: Mapping[str, Series]) -> Iterator[tuple[int, str, ClassPerformance, Curve]]:
    """A series keeps its style in panels where an earlier one has no curve."""
    for style, (label, (one, _)) in enumerate(series.items()):
        if one and one.curve:
            yield style, label, one, one.curve


def thinned(lines: Sequence[Line]) -> list[Line]:
    """Past the last colour, lines turn grey and share one entry in the legend."""
    if len(lines) <= len(COLOURS):
        return list(lines)
    named = len(COLOURS) - 1
    crowd = [replace(line, label="", value="", style="crowd", mark=None, bounds=None) for line in lines[named:]]
    return [*lines[:named], replace(crowd[0], label=f"{len(crowd)} others"), *crowd[1:]]


def roc_panel(title: str, series: Mapping[str, Series]) -> Panel:
    lines = [
        Line(label, *curve.roc(), style, f"AUC {one.auc:.3f}", mark=series[label].point)
        for style, label, one, curve in _curves(series)
    ]
    return Panel(title, *ROC_AXES, [DIAGONAL, *thinned(lines)])


def precision_recall_panel(title: str, series: Mapping[str, Series]) -> Panel:
    lines = []
    for style, label, one, curve in _curves(series):
        recall, precision = curve.precision_recall()
        x, y = np.append(0, recall), np.append(precision[0], precision)
        lines.append(Line(label, x, y, style, f"AUPRC {one.auprc:.3f}", "steps"))
    return Panel(title, *PRECISION_RECALL_AXES, thinned(lines))


def mean_roc(label: str, runs: Sequence[Sequence[Curve]], style: int, value: str) -> Line:
    """The mean sensitivity at each specificity, and one SD about it. A run's several curves are averaged first."""
    heights = [np.mean([np.interp(_GRID, *curve.roc()) for curve in run], axis=0) for run in runs]
    return _mean_line(label, np.append(0, _GRID), np.pad(heights, ((0, 0), (1, 0))), style, value)


def mean_precision_recall(label: str, runs: Sequence[Curve], style: int, value: str) -> Line:
    points = (curve.precision_recall() for curve in runs)
    heights = [precision[np.searchsorted(recall, _GRID.clip(1e-9))] for recall, precision in points]
    return _mean_line(label, _GRID, np.array(heights), style, value)


def _mean_line(label: str, x: Array, heights: Array, style: int, value: str) -> Line:
    mean = heights.mean(axis=0)
    if len(heights) == 1:
        return Line(label, x, mean, style, value)
    sd = heights.std(axis=0, ddof=1)
    return Line(label, x, mean, style, value, bounds=((mean - sd).clip(0), (mean + sd).clip(max=1)))


def calibration_panel(title: str, series: Mapping[str, Series]) -> Panel:
    lines, top = [], 0.0
    for style, label, one, curve in _curves(series):
        ratio = "" if one.observed_expected is None else f"O/E {one.observed_expected:.2f}"
        if smooth := one.calibration:
            lines.append(band_line(label, smooth, style, ratio))
            top = max(top, *smooth.x, *smooth.high)
            continue
        # Bands end where their counts may be published, so groups of few events would zigzag for that reason alone.
        groups = min(sum(curve.events), sum(curve.others)) // _EVENTS_IN_A_GROUP
        predicted, events, patients = curve.calibration(min(max(groups, 3), 10))
        low, high = np.transpose([wilson(*group) for group in zip(events, patients, strict=True)])
        lines.append(Line(label, predicted, events / patients, style, ratio, "points", (low, high)))
        top = max(top, predicted.max(), high.max())
    reach = (-0.015 * top, 1.05 * top)
    ideal = replace(DIAGONAL, label="perfect calibration")
    return Panel(title, "Predicted probability", "Observed share", [*thinned(lines), ideal], reach, reach)


def decision_panel(title: str, series: Mapping[str, Series]) -> Panel:
    """Every series is of the same patients and the same event."""
    lines, share, widest = [], 0.0, 0.05
    for style, label, _, curve in _curves(series):
        thresholds, benefit, _everyone = curve.net_benefit()
        share = sum(curve.events) / (sum(curve.events) + sum(curve.others))
        if len(thresholds):
            lines.append(Line(label, np.append(0, thresholds), np.append(share, benefit), style))
            widest = max(widest, thresholds.max())
    grid = np.linspace(0, min(widest, 0.99), 100)
    references = [
        Line("treat everyone", grid, share - (1 - share) * grid / (1 - grid), "crowd"),
        Line("treat no one", (0, 1), (0, 0), "reference"),
    ]
    drawn = [*lines[: len(COLOURS)], *references] if lines else []
    return Panel(title, "Risk threshold", "Net benefit", drawn, (0, widest), (-0.15 * share, 1.08 * share))


def loss_panel(title: str, losses: Sequence[Loss]) -> Panel:
    lines = []
    for style, (label, field) in enumerate((("training", "train"), ("validation", "validation"))):
        known = {step: loss for step, one in enumerate(losses) if (loss := getattr(one, field)) is not None}
        if known:
            lines.append(Line(label, list(known), list(known.values()), style))
    return Panel(title, "Round", "Mean loss", lines, None, None, whole_x=True)


def band_line(label: str, band: Band, style: int, value: str = "") -> Line:
    return Line(label, band.x, band.y, style, value, bounds=(band.low, band.high) if band.low else None)
