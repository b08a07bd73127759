"""Harrell's bootstrap: how much better each sample's model does in its own sample than in the training patients."""

from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.calibration import fit_lines
from common.analysis.evaluation.measurement import Measured
from common.analysis.evaluation.numbers import measures_from
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted, Task
from common.analysis.imputation import imputing_samples
from common.analysis.regression.optimum import Optimum, Problem
from common.analysis.regression.replicates import Refitter
from common.analysis.regression.tuning import tuned_in_samples
from common.models.log_odds import log_odds_of
from common.models.numbers import SCALING
from common.protocol.questions.evaluation import CalibrationSums
from common.protocol.questions.numbers import SampleErrors
from common.protocol.questions.resampling import (
    SAMPLES,
    RiskSpread,
    SampleCalibration,
    SampleCounts,
    SampleModels,
    SampleRanks,
)
from common.protocol.questions.survival import AT_END, EVENTS, TimeGrid
from common.values import Array

BOOTSTRAP = "bootstrap"
_BANDS, _CELLS_A_BAND, _EDGES = 20, 4, 10
_MARGIN = 0.5
"""Log-odds, by which the bins reach past the main model's risks."""


class Bootstrapped(NamedTuple):
    measures: dict[str, Array]
    """Each is [samples, (in the sample, in the training patients)]. NaN is not estimable, or not converged."""
    bands: list[Array]
    """For each modelled class, [bands, (the main model's log-odds, the samples' 2.5th and 97.5th centiles)]"""
    errors: Array
    """For each modelled class, the mean distance of a sample's risk from the main model's."""


def _fit_samples(task: Task, main: Fitted) -> tuple[Array, Array]:
    """Imputation, tuning and the fit are repeated. The terms and their knots stay."""
    assert main.estimates and main.screened
    estimates, samples, design = main.estimates, task.settings.bootstrap, main.model.design
    bare = design.model_copy(update={"imputer": None, "familiar": ()})
    problem = Problem(task, main.screened, bare, estimates.chained is not None, 0, main.model.baseline)
    if estimates.scaling:
        task.federation.share(SCALING, estimates.scaling)
    fit, penalty = Optimum(estimates.beta, estimates.whitening), estimates.penalty
    with imputing_samples(task, estimates.chained, samples) as last:
        refitter, strengths = Refitter(problem, task.name, True, last), np.array([penalty.strength])
        if penalty.tuning:
            strengths = tuned_in_samples(refitter, design, fit, penalty, samples)
        starts = np.broadcast_to(fit.beta, (samples, 1, 1, *fit.beta.shape))
        points, has_converged = refitter.fit(fit, penalty, starts, strengths[:, None, None])
    return points[:, 0, 0], has_converged[:, 0, 0]


def _span(bands: Bands, least: int) -> Array:
    """Of all but the few lowest and highest risks."""
    running = np.cumsum(bands.counts.sum(axis=1))
    tail = min(max(least, running[-1] // 100), running[-1] // 4)
    ends = np.searchsorted(running, [max(tail, 1), running[-1] - tail])
    edges = np.concatenate([[0], bands.cuts, [1]])
    risks = np.clip(bands.scores[ends] / bands.counts[ends].sum(axis=1), edges[ends], edges[ends + 1])
    return np.asarray(log_odds_of(np.maximum(risks, edges[1] / 100)) + np.array([-_MARGIN, _MARGIN]))


def _wide_cuts(bands: Bands, least: int) -> Array:
    running = np.cumsum(bands.counts.sum(axis=1))
    size, places, done = max(least, running[-1] // _BANDS), [], 0
    for place, count in enumerate(running[:-1].tolist()):
        if min(count - done, running[-1] - count) >= size:
            places.append(place)
            done = count
    # A cut is some patients' own risk, which rounds either way.
    return log_odds_of(bands.cuts[places].astype(np.float64)) - 1e-4


def _edges(grid: TimeGrid | None, apparent: Measured, least: int) -> list[float]:
    """A few of the grid's, with about as many events between each two, while enough patients are at risk."""
    if not grid or not apparent.followed:
        return []
    table = apparent.followed.table
    usable = np.flatnonzero(table[:, AT_END] >= least)
    running = table[:, EVENTS].cumsum()[usable]
    shares = np.arange(1, _EDGES + 1) * running.max(initial=0) // _EDGES
    return list(grid.edges[1:][usable[np.unique(np.searchsorted(running, shares))]]) if len(usable) else []


def _ranked(federation: Federation) -> dict[str, Array]:
    """The AUC is the events' mean rank among the others."""
    running, at_risk = federation.total(SampleCounts())
    sums = federation.total(SampleRanks(ranks=running - np.diff(running, prepend=0) / 2, at_risk=at_risk))
    patients, events = (
        sums.classes.sum(axis=-1, keepdims=True),
        sums.classes[..., -federation.study.kind.judged.margins :],
    )
    pairs = np.where(events * (patients - events) > 0, events * (patients - events), np.nan)
    auc = ((sums.ranks - events**2 / 2) / pairs).mean(axis=-1)
    c_index = sums.pairs[..., 0] / np.where(sums.pairs[..., 1] > 0, sums.pairs[..., 1], np.nan)
    return {"c_index": c_index, "auc": auc, "brier": sums.squared / np.maximum(patients[..., 0], 1)}


def _calibrated(federation: Federation, samples: int) -> dict[str, Array]:
    def ask(sets: Array, lines: Array) -> CalibrationSums:
        return federation.total(SampleCalibration(samples=sets, lines=lines))

    points = fit_lines(federation, ask, (samples, 4), tolerance=0.03).points
    return {"calibration_intercept": points[:, ::2, 0], "calibration_slope": points[:, 1::2, -1]}


def bootstrap(task: Task, main: Fitted, apparent: Measured, grid: TimeGrid | None) -> Bootstrapped:
    """`apparent` is of the main model among the training patients."""
    assert main.estimates
    federation, least = task.federation, _CELLS_A_BAND * task.settings.min_cell
    points, has_converged = _fit_samples(task, main)
    # A sample that did not converge is left out of the measures, and in the spread of risks another stands in for it.
    points[~has_converged] = np.resize(points[has_converged], points[~has_converged].shape)
    series, standard = apparent.series, apparent.errors and apparent.errors.scaling
    spans = [_span(bands, least) for bands in series]
    federation.share(
        SAMPLES,
        SampleModels(
            design=main.model.design,
            baseline=main.model.baseline,
            main=main.estimates.beta,
            points=points,
            spans=spans,
            standard=standard,
            edges=_edges(grid, apparent, least),
        ),
    )
    if apparent.errors:
        measures = measures_from(federation.total(SampleErrors()).sums, apparent.errors.scaling.unit)
        cuts = [apparent.errors.cuts - 1e-4]
    else:
        measures = _ranked(federation) | (_calibrated(federation, len(points)) if task.study.kind.has_threshold else {})
        cuts = [_wide_cuts(bands, least) for bands in series]
    spread = federation.total(RiskSpread(cuts=cuts))
    each = np.split(spread.bands, np.cumsum([len(some) + 1 for some in cuts])[:-1])
    return Bootstrapped(
        {name: np.where(has_converged[:, None], values, np.nan) for name, values in measures.items()},
        [sums[sums[:, 0] >= least, 1:] / sums[sums[:, 0] >= least, :1] for sums in each],
        spread.errors / task.prepared.patients,
    )
