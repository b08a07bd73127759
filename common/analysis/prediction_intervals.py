"""The interval within which a patient's number falls 19 times in 20, from the errors as they are, skewed or not."""

import math

import numpy as np

from common.analysis.federation import Federation
from common.analysis.outcome_spread import has_negative_outcomes, outcome_moments, standardising
from common.analysis.preparation import Prepared
from common.analysis.quantiles import find_cells
from common.models.numbers import PredictionInterval
from common.models.predictors import Model
from common.protocol.questions.numbers import ERROR_SUMS, Residuals
from common.protocol.questions.preparation import PredictedValues, Slice

_MODEL = "model without an interval"
_FEWEST, _FEWEST_TO_WIDEN = 40, 20
_BINS = 400
_MOST_BANDS, _PATIENTS_A_BAND = 5, 300


def with_interval(federation: Federation, prepared: Prepared, model: Model, coefficients: int | None) -> Model:
    """Errors in training are too small: by a known factor for so many coefficients, or else as validation shows."""
    source, validating = federation.settings.open_parts[0], int(prepared.validation.sum())
    by_validation = source == "train" and not coefficients
    if prepared.patients < max(_FEWEST, 2 * (coefficients or 0)) or (by_validation and validating < _FEWEST_TO_WIDEN):
        return model.model_copy(update={"interval": None})
    scaling = prepared.scaling or standardising(outcome_moments(federation, (source,), 0))
    slices = [Slice(predictor=_MODEL, part=part) for part in (source, "validation")[: 1 + by_validation]]
    federation.share(_MODEL, model)
    sums = federation.total(Residuals(slices=slices, scaling=scaling)).sums
    mean = dict(zip(ERROR_SUMS, sums[0] / sums[0, 0], strict=True))
    size = max(mean["absolute"], 1e-6)
    slope = (mean["p_absolute"] - mean["p"] * size) / (max(mean["pp"] - mean["p"] ** 2, 0) + 1e-3)
    start = scaling.unit * (size - slope * mean["p"]) - slope * scaling.centre
    predictions = PredictedValues(slices=slices[:1], scaling=scaling)
    (predicted,) = find_cells(federation, predictions, 1, _BINS // 8)
    cuts = predicted.cuts(_MOST_BANDS, _PATIENTS_A_BAND)
    counts = np.bincount(predicted.groups(cuts), predicted.patients)
    interval = PredictionInterval(
        size=(start, slope),
        least=scaling.unit * size / 4,
        at=[
            scaling.centre + scaling.unit * predicted.quantile(share)
            for share in (counts.cumsum() - counts / 2) / counts.sum()
        ],
        quantiles=(),
        is_never_negative=not has_negative_outcomes(federation, source),
    )
    errors = find_cells(
        federation, predictions.model_copy(update={"over": interval, "cuts": tuple(cuts.tolist())}), len(counts), _BINS
    )
    factor = math.sqrt((prepared.patients + (coefficients or 0)) / (prepared.patients - (coefficients or 0)))
    if by_validation:
        factor = max(sums[1, ERROR_SUMS.index("absolute")] / validating / size, 1)
    tails = zip(errors, 0.025 - 0.5 / counts, strict=True)
    quantiles = tuple((factor * cells.quantile(tail), factor * cells.quantile(1 - tail)) for cells, tail in tails)
    return model.model_copy(update={"interval": interval.model_copy(update={"quantiles": quantiles})})
