"""Logistic, Cox and linear regression as on the pooled rows: its terms, its imputations, its penalty and its fit."""

from dataclasses import replace
from functools import cache

import numpy as np

from common.analysis.baseline import null_baseline, refitted, short_follow_up
from common.analysis.estimates import Estimates, Penalty
from common.analysis.fitting import Fitted, Task
from common.analysis.imputation import imputing
from common.analysis.imputation.equations import has_gaps
from common.analysis.imputation.supports import GROUPS
from common.analysis.quantiles import Cells, column_cells
from common.analysis.regression.assumptions import score_covariance, time_trend
from common.analysis.regression.dispersion import at_own_dispersion, excess_dispersion, first_scaling
from common.analysis.regression.information import weighted_deviations
from common.analysis.regression.observed import require_each_outcome, require_own_variation
from common.analysis.regression.optimum import Optimum, Problem, first_guess, optimum, ridge_in_whitening
from common.analysis.regression.replicates import Refitter
from common.analysis.regression.terms import terms_for
from common.analysis.regression.tuning import tuned
from common.errors import NoFit
from common.protocol.questions.resampling import REFIT_BLUR
from common.settings import Candidate, GlmSettings
from common.study.outcome_survival import Survival
from common.values import Array


def _cells(task: Task) -> dict[int, Cells]:
    """Of the training patients' numbers, by feature."""
    every, varies = task.study.columns, task.prepared.spread.deviation > 0
    numbers = [place for place in task.columns if every[place].numeric and varies[place]]
    found = column_cells(task.federation, ("train",), numbers, varies, GROUPS)
    return {every[place].feature: cells for place, cells in found.items()}


def _by_rubins_rules(problem: Problem, penalty: Penalty, stacked: Optimum, count: int) -> tuple[Array, Array]:
    """The mean of the fits to each imputation, and their covariance, less what the blur adds to it."""
    starts = np.broadcast_to(stacked.beta, (count, 1, 1, *stacked.beta.shape))
    refitter = Refitter(problem, f"{problem.task.name}: each imputation", resampled=False)
    fits, has_converged = refitter.fit(stacked, penalty, starts, np.zeros(1))
    if not has_converged.all():
        raise NoFit(
            "The regression did not converge in some of the imputations, as where they separate the outcomes. Leave "
            "out variables that few patients have, or set model.penalty=firth or model.ridge=1."
        )
    fits = fits.reshape(count, -1)
    between = np.cov(fits.T) - REFIT_BLUR**2 * stacked.whitening @ stacked.whitening.T
    return fits.mean(axis=0).reshape(stacked.beta.shape), between


def _weighted_deviations(problem: Problem, penalty: Penalty, found: Optimum) -> dict[str, float]:
    if problem.baseline:
        return {}
    root, design = np.linalg.inv(found.whitening), problem.screened.design
    information = root.T @ root - np.diag(problem.on_slopes(ridge_in_whitening(penalty)))
    pairs = zip(design.terms, weighted_deviations(information, len(found.beta)) * design.scales, strict=True)
    bent = {term.feature for term in design.terms if term.transform}
    return {term.name: sd for term, sd in pairs if term.is_plain and not term.shape and term.feature not in bent}


def fit(task: Task, candidate: Candidate, settings: GlmSettings) -> Fitted:
    cells, scaling = cache(lambda: _cells(task)), first_scaling(task, settings.link)
    terms, between = terms_for(task, candidate.formula, cells, scaling.line[1] if scaling else 1), None
    count = candidate.imputations * (candidate.imputation == "multiple")
    penalty = Penalty(
        name=settings.penalty_in_force,
        strength=settings.strength or settings.ridge,
        lasso_share=settings.lasso_share or 0,
    )
    baseline, events = (
        null_baseline(task, terms.design.strata) if isinstance(task.study.kind, Survival) else (None, None)
    )
    problem = Problem(task, terms.screened, terms.design, False, settings.max_steps, baseline, events, scaling)
    is_shrunk, start = settings.lasso_share is not None, first_guess(problem, penalty)
    is_tested = not is_shrunk and not task.precedent
    if imputes := count and is_tested and any(has_gaps(task, one) for one in terms.design.features):
        require_each_outcome(task, terms.design, at_each_level=penalty.name == "none")
    if imputes or (scaling and is_tested):
        start = optimum(problem, penalty, start, roughly=True)  # With means for gaps, collinear variables stay so.
        problem, start = at_own_dispersion(problem, start) if scaling else (problem, start)
    with imputing(task, terms.design, baseline, cells, count) as imputed:
        problem = replace(problem, imputed=imputed is not None)
        if imputed and not is_shrunk:
            require_own_variation(task, imputed.chained)
        design = terms.design.model_copy(update={"imputer": imputed and imputed.imputer})
        if is_shrunk and not penalty.strength:
            penalty, start = tuned(problem, design, penalty)
        found = optimum(problem, penalty, start)
        beta, by_person = found.beta, score_covariance(problem, found) if is_tested else None
        trend = time_trend(problem, found) if is_tested else None
        excess = excess_dispersion(problem, beta) if scaling and is_tested else 1
        if imputed and not is_shrunk:  # A lasso must choose once, so it keeps the fit to all the imputations.
            beta, between = _by_rubins_rules(problem, penalty, found, count)
    estimates = Estimates(
        beta=beta,
        whitening=found.whitening,
        log_likelihood=found.log_likelihood,
        penalty=penalty,
        chained=imputed and imputed.chained,
        between=between,
        by_person=by_person,
        trend=trend,
        scaling=problem.scaling,
        excess=excess,
        thin_cells=terms.thin_cells,
    )
    model = problem.model(beta).model_copy(update={"design": design})
    if model.baseline and penalty.name == "firth":  # It has added half an event to each band.
        model = model.model_copy(update={"baseline": refitted(task.federation, model.baseline, model)[0]})
    return Fitted(
        model=model.in_own_unit(scaling) if scaling else model,
        rounds=found.exchanges,
        notes=terms.notes,
        warnings=(*terms.warnings, *short_follow_up(task, terms.design.strata)),
        weighted_deviations=_weighted_deviations(problem, penalty, found),
        screened=terms.screened,
        estimates=estimates,
    )
