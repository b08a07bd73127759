"""A saved model, made ready for these patients: with its gaps filled, and perhaps a new intercept and slope."""

import math
from typing import NamedTuple

import numpy as np

from common.analysis.baseline import null_baseline, refitted
from common.analysis.evaluation.calibration import Estimate, calibrate
from common.analysis.evaluation.following import follow, hazard_slopes, ranking
from common.analysis.evaluation.measurement import find_grids
from common.analysis.evaluation.numbers import measure_numbers
from common.analysis.federation import Federation
from common.analysis.fitting import Task
from common.analysis.overview import Overview
from common.analysis.prediction_intervals import with_interval
from common.analysis.preparation import Prepared
from common.errors import NoFit
from common.models.design import Factor
from common.models.predictors import Model
from common.models.saved import SavedModel
from common.protocol.questions.preparation import Slice
from common.protocol.questions.survival import TimeGrid

BEFORE = "before updating"
_MOST_FITS, _NEGLIGIBLE = 8, 0.002


def with_fills(saved: SavedModel, overview: Overview) -> Model:
    """Where a published model does not say what a missing value counts as, it counts as these patients' mean."""
    study, design = saved.study, saved.model.design

    def change(factor: Factor) -> dict[str, float]:
        if factor.feature not in saved.unfilled:
            return {}
        place = study.first_columns[factor.feature] + (factor.level or 0)
        if place in overview.omitted or not overview.spread.present[place]:
            name = study.features[factor.feature].name
            raise NoFit(f"Too few patients have {name} to take its mean. Give its value under `missing` in the model.")
        return {"fill": factor.at_mean(overview.spread.mean[place])}

    if not saved.unfilled:
        return saved.model
    return saved.model.model_copy(update={"design": design.having(term.with_factors(change) for term in design.terms)})


class Recalibration(NamedTuple):
    intercepts: list[Estimate]
    """For each class but the first."""
    slope: Estimate | None


def _of_classes(trainers: Federation, model: Model) -> tuple[Model, Recalibration]:
    """Hospitals hold a saved model's log-odds within bounds, so one that is far off is brought in by several fits."""
    kind, with_slope = trainers.study.kind, trainers.settings.update == "slope"
    line = unchanged = np.eye(len(kind.classes))[-1]  # The intercepts, and then the slope.

    def updated() -> Model:
        return model.recalibrated(kind.from_contrasts(line[:-1, None])[:, 0], float(line[-1]))

    for _ in range(_MOST_FITS):
        trainers.share(BEFORE, updated())
        lines = calibrate(trainers, [Slice(predictor=BEFORE, part="train")])
        fit = int(with_slope and lines.estimates(0, 1) is not None)
        if lines.estimates(0, fit) is None:
            break
        onward = np.column_stack([np.eye(len(line))[:, :-1], line])
        line, covariance = onward @ lines.points[0, fit], onward @ lines.covariances[0, fit] @ onward.T
        if trainers.exceeds(_NEGLIGIBLE, np.abs(lines.points[0, fit] - unchanged).max(), 1e-3):
            if fit != with_slope:
                break
            *intercepts, slope = map(Estimate, line.tolist(), covariance.diagonal().tolist(), strict=True)
            return updated(), Recalibration(intercepts, slope if with_slope else None)
    raise NoFit(
        "The saved model's log-odds are all alike, far too wide apart, or separate the outcomes perfectly, so this "
        "update has no fit. Check its coefficients and units, or use update=refit."
    )


_NO_SLOPE = "The saved model's predictions are all alike, or far too wide apart, so no slope fits. Use update=refit."


def _of_hazards(trainers: Federation, model: Model, prepared: Prepared, grid: TimeGrid) -> tuple[Model, Recalibration]:
    """The baseline hazard is found anew, in these patients' own bands."""
    assert model.baseline
    slope, which = None, Slice(predictor=BEFORE, part="train")
    if trainers.settings.update == "slope":
        if model.baseline.feature is not None or model.baseline.starts[1:].size:
            raise NoFit("With strata or competing risks, no one slope serves. Use update=intercept or update=refit.")
        trainers.share(BEFORE, model)
        following, cuts = follow(trainers, grid, [which]), find_grids(trainers, [which])[ranking(which)][0]
        assert following
        if not (slope := hazard_slopes(trainers, following, {ranking(which): cuts}).get(ranking(which))):
            raise NoFit(_NO_SLOPE)
        model = model.recalibrated(np.zeros(1), slope.value)
    baseline, _ = null_baseline(Task(trainers, prepared, (), BEFORE), model.design.strata)
    return model.model_copy(update={"baseline": refitted(trainers, baseline, model)[0]}), Recalibration([], slope)


def _of_a_number(trainers: Federation, model: Model, prepared: Prepared) -> tuple[Model, Recalibration]:
    assert prepared.scaling
    scaling, which, slope = prepared.scaling, Slice(predictor=BEFORE, part="train"), None
    trainers.share(BEFORE, model)
    found = measure_numbers(trainers, [which], scaling).measured[which].others
    shift, predicted = found["calibration_intercept"], scaling.centre - found["calibration_intercept"].value
    if trainers.settings.update == "slope":
        if model.link == "log":
            raise NoFit("Under a log link, use update=intercept or update=refit.")
        if not (slope := found.get("calibration_slope")):
            raise NoFit(_NO_SLOPE)
        shift = Estimate(scaling.centre - slope.value * predicted, shift.variance + slope.variance * predicted**2)
    elif model.link == "log":
        if min(scaling.centre, predicted) <= 0:
            raise NoFit("The saved model has a log link, and these patients' mean outcome is not above 0.")
        shift = Estimate(math.log(scaling.centre / predicted), shift.variance / scaling.centre**2)
    model = model.recalibrated(np.array([shift.value]), slope.value if slope else 1)
    return with_interval(trainers, prepared, model, 2), Recalibration([shift], slope)


def recalibrated(
    trainers: Federation, model: Model, prepared: Prepared, overview: Overview
) -> tuple[Model, Recalibration]:
    if overview.grid:
        return _of_hazards(trainers, model, prepared, overview.grid)
    return _of_a_number(trainers, model, prepared) if prepared.scaling else _of_classes(trainers, model)
