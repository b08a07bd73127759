"""A regression's equation, coefficients and effects, and what a reader should know of them."""

from collections.abc import Iterator

import numpy as np

from common.analysis.analyse import Analysis
from common.analysis.estimates import Estimates
from common.analysis.imputation.chains import MOST_CYCLES
from common.analysis.imputation.equations import MOST_LEVELS
from common.models.design import Design
from common.models.predictors import LinearModel
from common.study import Study
from common.study.outcome_survival import Survival
from common.values import Array
from server.publication.effects import Effects, joint_tests
from server.publication.inference import Inference
from server.publication.sample_size import sample_size
from server.results.regression import Coefficient, Regression


def _names(study: Study, design: Design) -> list[str]:
    names = [term.name for term in design.terms]
    terms = ["(intercept)" if "intercept" in names else "intercept", *names]
    return [prefix + term for prefix in study.kind.term_prefixes() for term in terms]


def _to_own_units(study: Study, design: Design) -> Array:
    one = np.diag(np.concatenate([[1], 1 / design.scales]))
    one[0, 1:] = -design.centres / design.scales
    return np.kron(np.eye(study.kind.equations), one)


def _baseline_risks(study: Study, model: LinearModel) -> dict[str, list[float]]:
    if not model.baseline or not isinstance(study.kind, Survival):
        return {}
    levels, feature = np.unique(model.baseline.strata), model.design.strata
    risks = [
        model.baseline.risks(np.zeros((study.kind.margins, len(levels))), levels, one) for one in study.kind.horizons
    ]
    names = ["" if feature is None else study.features[feature].in_words(level) for level in levels.tolist()]
    return dict(zip(names, np.transpose(risks).tolist(), strict=True))


def _described(study: Study, model: LinearModel) -> Regression:
    design, names = model.design, _names(study, model.design)
    weights = _to_own_units(study, design) @ study.kind.contrasts(model.weights).ravel()
    involved = {
        one.feature
        for term in design.terms
        for one in term.factors
        if term.times or (one.transform and one.transform.bends)
    }
    entangled = {term.name for term in design.terms if term.feature in involved or term.is_offset}
    return Regression(
        baseline_risks=_baseline_risks(study, model),
        equation=dict(zip(names, weights.tolist(), strict=True)),
        knots={
            term.name.rstrip("'"): term.transform.knots
            for term in design.terms
            if term.transform and term.transform.knots and not term.times
        },
        entangled=[prefix + name for prefix in study.kind.term_prefixes() for name in sorted(entangled)],
    )


def _coefficients(study: Study, design: Design, inference: Inference) -> dict[str, Coefficient]:
    estimated, shifts = design.having(design.estimated), np.zeros(inference.beta.shape)
    shifts[:, 0] = -sum(term.centre for term in design.terms if term.is_offset)
    found = inference.of(_to_own_units(study, estimated), shifts.ravel())
    return dict(zip(_names(study, estimated), found, strict=True))


def _imputed(estimates: Estimates) -> list[int]:
    job = estimates.chained.job if estimates.chained else None
    return sorted(job.table.supports[one.variable].feature for one in job.equations) if job else []


def _mean_filled(analysis: Analysis, estimates: Estimates, fewest: int) -> list[int]:
    """Of the features that so many training patients lack."""
    prepared, first, imputed = analysis.development.prepared, analysis.plan.study.first_columns, _imputed(estimates)
    assert prepared
    gaps = prepared.patients - prepared.spread.present
    return [one for one in analysis.main.model.design.features if gaps[first[one]] >= fewest and one not in imputed]


def regression(analysis: Analysis) -> tuple[dict[str, Coefficient], Regression | None]:
    study, settings, model, estimates = (
        analysis.plan.study,
        analysis.plan.settings,
        analysis.main.model,
        analysis.main.estimates,
    )
    if not isinstance(model, LinearModel):
        return {}, None
    design = model.design
    # A FedAvg model may hold one number in several forms, which share its name.
    if len({term.name for term in design.terms}) < len(design.terms) or any(
        one.shape and one.shape.pole is not None for one in design.factors
    ):
        return {}, None
    if estimates is None:
        return {}, _described(study, model) if analysis.plan.saved else None
    kind = model.kind_for(study)
    classes, formula = analysis.overview.census["train"], settings.candidates[analysis.label].formula
    inference = Inference(estimates, int(classes.sum()), len(design.estimated), kind.ratio)
    effects = Effects(study, kind, analysis.overview, design, inference, estimates.thin_cells, settings.min_cell)
    parameters, has_size = len(design.estimated), study.kind.has_threshold and not model.baseline
    coefficients, proportionality = _coefficients(study, design, inference), []
    if model.baseline:
        coefficients = {name: one for place, (name, one) in enumerate(coefficients.items()) if place % (1 + parameters)}
    if estimates.trend is not None:
        trend = estimates.model_copy(update={"beta": estimates.trend, "between": None})
        tests = joint_tests(study, design, Inference(trend, int(classes.sum()), parameters, None))
        proportionality = [one for one in tests if one.part == "all"]
    return coefficients, _described(study, model).model_copy(
        update={
            "formula": formula and " ".join(study.formulas[formula].split()),
            "penalty": estimates.penalty,
            "imputations": estimates.chained.job.chains if estimates.chained else 0,
            "imputed": tuple(study.features[feature].name for feature in _imputed(estimates)),
            "mean_filled": tuple(study.features[feature].name for feature in _mean_filled(analysis, estimates, 1)),
            "by_person": estimates.by_person is not None,
            "tests": tuple(joint_tests(study, design, inference)) if inference.has_intervals else (),
            "proportionality": tuple(proportionality),
            "contrasts": tuple(effects.contrasts()),
            "effects": effects.curves(),
            "sample_size": sample_size(classes, parameters, estimates.log_likelihood) if has_size else None,
        }
    )


def regression_cautions(
    analysis: Analysis, coefficients: dict[str, Coefficient], found: Regression | None
) -> Iterator[str]:
    study, overview, estimates, saved = (
        analysis.plan.study,
        analysis.overview,
        analysis.main.estimates,
        analysis.plan.saved,
    )
    patients = sum(counts.sum() for counts in overview.census.values())
    unfilled = [
        one for one in (saved.unfilled if saved else ()) if overview.spread.present[study.first_columns[one]] < patients
    ]
    if unfilled:
        yield (
            f"The published model does not say what a missing value counts as, so the mean stands in for: "
            f"{', '.join(study.features[one].name for one in unfilled)}. Give the paper's own under `missing`."
        )
    if not estimates or not found:
        return
    if analysis.plan.settings.candidates[analysis.label].imputation == "multiple" and (
        left := _mean_filled(analysis, estimates, analysis.plan.settings.min_cell)
    ):
        yield (
            f"Not imputed, since they have over {MOST_LEVELS} levels or too few values, and so given their mean, which "
            f"biases coefficients: {', '.join(study.features[one].name for one in left)}. Merge levels, or remove them."
        )
    if changing := [one.of for one in found.proportionality[:-1] if one.p * len(found.proportionality) < 0.01]:
        yield (
            f"The hazard ratios of these change with time, so each is an average over the follow-up: "
            f"{', '.join(changing)}. Check the calibration at each horizon, or use strata() or `until`."
        )
    if found.by_person:
        yield (
            "Some patients have several stays. The coefficients' intervals allow for that; those of performance, and "
            "the sample size, count each stay as a patient. `stays: first` keeps one for each."
        )
    if found.sample_size and not found.sample_size.suffices(int(overview.census["train"].sum())):
        yield (
            "By Riley's criteria there are too few training patients for a model of this size, so it may be overfitted."
        )
    if estimates.chained and not estimates.chained.has_settled:
        yield f"The imputations still drifted after {MOST_CYCLES} cycles. Leave out variables that few patients have."
    most = max(one.fmi or 0 for one in coefficients.values())
    if 100 * most > 2 * found.imputations:
        yield (
            f"Up to {most:.0%} of the information on a coefficient is missing. For figures that another seed would "
            f"repeat, use imputations={10 * int(10 * most + 1)}."
        )
    if estimates.penalty.lasso and not estimates.beta[:, -len(analysis.main.model.design.estimated) :].any():
        yield "The penalty has set every coefficient to 0, so the model gives everyone the same risk."
