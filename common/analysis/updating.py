"""A saved model, made ready for these patients: with its gaps filled, and perhaps a new intercept and slope."""

from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.calibration import Estimate, calibrate
from common.analysis.federation import Federation
from common.analysis.overview import Overview
from common.errors import NoFit
from common.models.design import Factor
from common.models.predictors import Model
from common.models.saved import SavedModel
from common.protocol.questions.preparation import Slice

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


def recalibrated(trainers: Federation, model: Model) -> tuple[Model, Recalibration]:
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
            *intercepts, slope = map(Estimate, line.tolist(), covariance.diagonal().tolist())
            return updated(), Recalibration(intercepts, slope if with_slope else None)
    raise NoFit(
        "The saved model's log-odds are all alike, far too wide apart, or separate the outcomes perfectly, so this "
        "update has no fit. Check its coefficients and units, or use update=refit."
    )
