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
    with_slope = trainers.settings.update == "slope"
    trainers.share(BEFORE, model)
    found = calibrate(trainers, [Slice(predictor=BEFORE, part="train")]).estimates(0, int(with_slope))
    if found is None:
        raise NoFit(
            "The saved model's risks are all alike, or separate the outcomes perfectly, so no slope can be fitted. "
            "Use update=intercept, or update=refit."
        )
    *intercepts, slope = found
    shifts = trainers.study.kind.from_contrasts(np.array([[one.value] for one in intercepts]))[:, 0]
    return model.recalibrated(shifts, slope.value), Recalibration(intercepts, slope if with_slope else None)
