"""A hospital's share of the sums about an outcome that is a number."""

from collections.abc import Iterator

import numpy as np

from client.answers.scored import rows_of, shared_model
from client.cohort import Cohort
from common.models.numbers import Scaling
from common.privacy.lanes import Wide
from common.protocol.questions.numbers import BandMeans, Influences, OutcomeMoments, Residuals, ResidualSums
from common.protocol.questions.preparation import MomentSums, PredictedValues, Slice
from common.values import Array

_WIDEST, _SAVED_BITS = 2**12, 10
"""In standard deviations of the outcome."""


def response_moments(cohort: Cohort, question: OutcomeMoments) -> MomentSums:
    gaps = cohort.response[cohort.rows(*question.parts), :1] - question.centre
    return MomentSums(np.array([len(gaps)]), gaps.sum(axis=0).view(Wide), np.square(gaps).sum(axis=0).view(Wide))


def _scaled(cohort: Cohort, which: Slice, scaling: Scaling) -> tuple[Array, Array]:
    """Outcomes and predictions. A saved model could be made to spell a row out in its digits, so few are kept."""

    def predict() -> tuple[Array, Array]:
        rows, model = rows_of(cohort, which), shared_model(cohort, which.predictor)
        predicted = scaling.scaled(model.means(cohort.study.kind, cohort.patients.values, rows)).clip(-_WIDEST, _WIDEST)
        if cohort.plan.saved and cohort.settings.min_cell > 1:
            predicted = np.ldexp(np.rint(np.ldexp(predicted.clip(-16, 16), _SAVED_BITS)), -_SAVED_BITS)
        return scaling.scaled(cohort.response[rows, 0]), predicted

    return cohort.cached((which, scaling), predict)


def moments_of(y: Array, p: Array) -> list[Array]:
    """The terms of the first six ERROR_SUMS."""
    return [np.ones_like(y), y, y * y, p, p * p, p * y]


def residuals(cohort: Cohort, question: Residuals) -> ResidualSums:
    sums, scaling = [], question.scaling
    for which in question.slices:
        (y, p), interval = _scaled(cohort, which, scaling), shared_model(cohort, which.predictor).interval
        ends = scaling.scaled(interval.about(scaling.centre + scaling.unit * p, None)) if interval else (np.inf, 0)
        size = np.abs(y - p)
        terms = [*moments_of(y, p), size, p * size, np.minimum(size, 2**7) ** 4, (ends[0] <= y) & (y <= ends[1])]
        sums.append([term.sum() for term in terms])
    return ResidualSums(np.array(sums, float))


def influences(cohort: Cohort, question: Influences) -> ResidualSums:
    sums = []
    for which, (mean_y, mean_p, unexplained, slope) in zip(question.slices, question.lines, strict=True):
        y, p = _scaled(cohort, which, question.scaling)
        main = _scaled(cohort, which.model_copy(update={"predictor": question.main}), question.scaling)[1]
        squared, off_line = np.square(y - p), y - mean_y - slope * (p - mean_p)
        terms = [squared - unexplained * np.square(y - mean_y), (p - mean_p) * off_line, squared - np.square(y - main)]
        sums.append([np.minimum(np.square(term), 2**28).sum() for term in terms])
    return ResidualSums(np.array(sums, float))


def band_means(cohort: Cohort, question: BandMeans) -> ResidualSums:
    sums = []
    for which, cuts in zip(question.slices, question.cuts, strict=True):
        y, p = _scaled(cohort, which, question.scaling)
        bands = np.searchsorted(cuts, p.astype(np.float32), "right")
        sums.append(np.transpose([np.bincount(bands, term, len(cuts) + 1) for term in (None, p, y, y * y)]))
    return ResidualSums(np.concatenate(sums, dtype=float))


def predicted_values(cohort: Cohort, series: PredictedValues) -> Iterator[Array]:
    scaling = series.scaling
    for which in series.slices:
        y, p = _scaled(cohort, which, scaling)
        if series.over is None:
            yield p
        else:
            errors = scaling.unit * (y - p) / series.over.sizes(scaling.centre + scaling.unit * p)
            bands = np.searchsorted(series.cuts, p.astype(np.float32), "right")
            yield from (errors[bands == band] for band in range(len(series.cuts) + 1))
