"""What a reader should know before trusting a result."""

from collections.abc import Iterator, Mapping
from math import sqrt

from common.analysis.evaluation.measurement import Measured
from common.analysis.overview import Overview
from common.analysis.shaping import bulk_deviation
from common.parts import Part
from common.study import Study

EVENTS_PER_PREDICTOR = 10
EVENTS_TO_VALIDATE = 100
GROSSLY = 1.5
"""Times too high or too low, for the mean risk and for the calibration slope."""
_BEYOND_CHANCE = 3  # standard errors


def _calibration_faults(measured: Measured, factor: float) -> Iterator[str]:
    for name, bands in zip(measured.kind.modelled_names, measured.series, strict=False):
        expected, patients = float(bands.scores.sum()), bands.events + bands.others
        # Whichever side of the outcome is rarer shows the error.
        sides = ((bands.events, expected), (bands.others, patients - expected))
        if any(
            max(side) > factor * min(side)
            and 2 * abs(sqrt(side[0] + 3 / 8) - sqrt(side[1] + 3 / 8)) > _BEYOND_CHANCE * sqrt(bands.of_a_rate or 1)
            for side in sides
        ):
            yield f"the risk of “{name}” is far too {'high' if expected > bands.events else 'low'} on average"
    shift, rmse = (measured.others.get(name) for name in ("calibration_intercept", "rmse"))
    if shift and rmse and abs(shift.value) > max((factor - 1) * rmse.value, _BEYOND_CHANCE * sqrt(shift.variance)):
        yield f"they are far too {'low' if shift.value > 0 else 'high'} on average"
    what, slope = "they" if measured.errors else "the risks", measured.others.get("calibration_slope", measured.slope)
    if slope and abs(slope.value - 1) > _BEYOND_CHANCE * sqrt(slope.variance):
        if slope.value < 1 / factor:
            yield f"{what} are far too extreme, with the high ones too high and the low ones too low"
        elif slope.value > factor:
            yield f"{what} are far too close together, with the high ones too low and the low ones too high"


def miscalibration(by_part: Mapping[Part, Measured], factor: float = GROSSLY) -> Iterator[str]:
    """Gross, beyond chance, and in held-out patients. It gives no figure: a part with few events hides those."""
    for part, measured in by_part.items():
        if part != "train" and (faults := list(_calibration_faults(measured, factor))):
            what = "predictions" if measured.errors else "risks"
            yield f"Do not act on this model's {what}. Among {part} patients, {', and '.join(faults)}."


def driven_by_extremes(
    study: Study, overview: Overview, weighted: Mapping[str, float], min_cell: int, *, fits_badly: bool
) -> Iterator[str]:
    """Numbers whose extreme values give a regression most of its information about their coefficient.

    A fit gives no weight to patients of whom it is sure. If it is wrong to be, their extreme values count too.
    """
    every, names = study.columns, []
    for place, cells in overview.cells.items():
        name = every[place].name
        bulk = bulk_deviation(cells, min_cell) if name in weighted else 0
        if bulk and (weighted[name] > sqrt(2) * bulk or (fits_badly and overview.spread.deviation[place] > 1.1 * bulk)):
            names.append(name)
    if names:
        yield (
            f"Extreme values drive the fit of: {', '.join(names)}. If they are mistakes, give the variable a "
            "`range` in the study. If it is skewed, model=logistic bounds it and tries its logarithm."
        )


def cautions(
    overview: Overview, predictors: int, judged_on: Part, threshold: float | None, *, needed: range, is_corrected: bool
) -> Iterator[str]:
    """The text repeats no count, since it may be hidden."""
    there_are = "There are" if len(overview.census[judged_on]) == 1 else "The rarest outcome has"
    if overview.drifting:
        yield overview.drift_caution
    if "train" in overview.census and 0 < overview.census["train"][needed].min() < EVENTS_PER_PREDICTOR * predictors:
        yield (
            f"{there_are} fewer than {EVENTS_PER_PREDICTOR} training patients for each of the model's "
            f"{predictors} predictors, so the model may be overfitted."
        )
    if threshold == 0:
        yield "Only calling everyone high risk reaches the sensitivity. Lower `sensitivity`, or give a `threshold`."
    if judged_on != "test":
        remedy = " Report the figures that the bootstrap has corrected." if is_corrected else ""
        yield f"There are no test patients. Performance on {judged_on} patients is optimistic.{remedy}"
    if overview.census[judged_on][needed].min() < EVENTS_TO_VALIDATE:
        yield (
            f"{there_are} fewer than {EVENTS_TO_VALIDATE} {judged_on} patients, too few to validate a "
            "model precisely. Read the intervals, not the estimates."
        )
