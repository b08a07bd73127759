"""From a run's analysis to its `Results`: all of the hiding, and no question."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Literal, NamedTuple

from common.analysis.analyse import Analysis
from common.analysis.bootstrap import BOOTSTRAP
from common.analysis.description import Description, Studied
from common.analysis.development import training_stage
from common.analysis.fitting import Loss
from common.analysis.updating import BEFORE
from common.parts import Part
from common.protocol.plan import STOCK_FLOWER
from common.settings import NO_MODEL
from common.study.outcome_kinds import OutcomeKind
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from server.publication.assessment import ShownAssessment
from server.publication.by_products import features_with_hidden_cells, shown_losses, subgroups_naming
from server.publication.cautions import cautions, driven_by_extremes, miscalibration
from server.publication.description import capacity, differences
from server.publication.explanation import explanation, withheld_importance
from server.publication.folds import cross_validation
from server.publication.inputs import blank_everywhere, input_cautions
from server.publication.over_time import incidence_alone, over_time
from server.publication.population import hospitals_to_hide, patient_flow, populations
from server.publication.regression import regression, regression_cautions
from server.publication.resampling import bootstrap_results, updating
from server.results import Comparison, Cost, NumberFacts, Performance, Population, Results, StudyFacts, Timing

_PACKAGES = ("consilium", "flwr", "numpy", "torch", "xgboost" if sys.platform == "darwin" else "xgboost-cpu", "shap")


class Circumstances(NamedTuple):
    """What is known of a run besides its analysis."""

    run: str
    simulated: str | None
    costs: Mapping[str, Cost]
    """By stage."""
    on_stock_flower: bool = False

    def training(self, label: str) -> Cost:
        return self.costs.get(training_stage(label), Cost())


def _losses(analysis: Analysis, label: str) -> tuple[Loss, ...]:
    """A local model's are of one hospital's patients, whose counts may be hidden."""
    settings = analysis.plan.settings
    if label not in settings.candidates:
        return ()
    return shown_losses(analysis.development.fitted[label].losses, analysis.overview.census, settings.min_cell)


def _comparison(analysis: Analysis, shown: ShownAssessment, label: str, cost: Cost) -> Comparison:
    kind: Literal["model", "score", "local", "baseline", "saved"] = "score"
    if label in analysis.plan.baselines:
        kind = "baseline"
    if label == BEFORE and analysis.development.before:
        kind = "saved"
    if trained := label in analysis.development.fitted:
        kind = "model" if label in analysis.plan.settings.candidates else "local"
    return Comparison(
        kind=kind,
        threshold=analysis.assessment.thresholds[label],
        metrics=shown.metrics(label),
        versus={} if kind == "saved" and analysis.development.recalibration else shown.versus(label),  # Same ranks.
        matched=shown.matched(label),
        losses=_losses(analysis, label),
        train_s=cost.seconds if trained else None,
        traffic=cost.traffic if trained else None,
    )


def _warnings(analysis: Analysis, of_regression: Iterable[str], *, has_sample_size: bool) -> dict[str, tuple[str, ...]]:
    study, min_cell = analysis.plan.study, analysis.plan.settings.min_cell
    is_saved = not analysis.plan.settings.candidates
    predictors = 0 if has_sample_size or is_saved else len(analysis.main.model.design.terms)
    overview, assessment, main = analysis.overview, analysis.assessment, analysis.main
    blank = blank_everywhere(study, overview, main.model, is_saved=is_saved)
    alarms = (*main.alarms, *miscalibration(assessment.main), *blank)
    fits_badly = any(miscalibration(assessment.main, factor=1.2))
    lesser = (
        *main.warnings,
        *of_regression,
        *input_cautions(study, overview, main.model, min_cell, is_saved=is_saved),
        *driven_by_extremes(study, overview, main.weighted_deviations, min_cell, fits_badly=fits_badly),
        *cautions(
            overview,
            predictors,
            assessment.judged_on,
            assessment.thresholds[analysis.label],
            needed=study.kind.needed_classes,
            is_corrected=bool(analysis.bootstrapped),
        ),
    )
    return {"alarms": alarms, "warnings": (*alarms, *lesser)}


def unhidden_metrics(analysis: Analysis) -> dict[str, dict[Part, Performance]]:
    shown = ShownAssessment(analysis.assessment, analysis.plan.settings.open_parts, 1)
    return {label: shown.metrics(label) for label in analysis.assessment.measured}


def _with_patients(
    found: Studied,
    circumstances: Circumstances,
    kind: OutcomeKind,
    pooled: Population,
    by_hospital: dict[str, Population],
) -> Callable[..., Results]:
    plan, study, excluded = found.plan, found.plan.study, found.exclusions
    return partial(
        Results,
        run=circumstances.run,
        study=StudyFacts(
            **{key: getattr(study, key) for key in ("name", "description", "synthetic", "digest")},
            classes=(kind.judged if isinstance(kind, Survival) else kind).classes,
            number=NumberFacts(unit=kind.unit, link=kind.link) if isinstance(kind, NumberOutcome) else None,
            follow_up=asdict(kind) if isinstance(kind, Survival) else None,
            outcome=study.outcome.column,
            label=study.outcome.label,
            units={feature.name: feature.unit for feature in study.features if feature.unit},
        ),
        settings=plan.settings,
        hospitals={name: member.role for name, member in plan.roster.items()},
        own_results=plan.own_results,
        simulated=circumstances.simulated,
        versions={package: version(package) for package in _PACKAGES},
        flow=None if excluded is None else patient_flow(study, excluded, pooled.n or 0, plan.settings.min_cell),
        patients=pooled,
        patients_by_hospital=by_hospital,
        unchecked=plan.why_unchecked() + (STOCK_FLOWER,) * circumstances.on_stock_flower,
    )


def publish_description(found: Description, circumstances: Circumstances) -> Results:
    study, overview, min_cell = found.plan.study, found.overview, found.plan.settings.min_cell
    pooled, by_hospital = populations(found, hospitals_to_hide(found.own_patients, 0, min_cell))
    withheld = subgroups_naming(study, features_with_hidden_cells(pooled))
    lacking = [f"Some hospital lacks these wholly: {', '.join(overview.blank_somewhere)}."] * bool(
        overview.blank_somewhere
    )
    return _with_patients(found, circumstances, study.kind, pooled, by_hospital)(
        model=NO_MODEL,
        over_time=incidence_alone(found, withheld),
        differences=tuple(differences(found)),
        capacity=capacity(study, pooled),
        warnings=[overview.drift_caution] * bool(overview.drifting) + lacking,
    )


def publish(analysis: Analysis, circumstances: Circumstances) -> Results:
    plan, overview, assessment = analysis.plan, analysis.overview, analysis.assessment
    study, settings, label, main = plan.study, plan.settings, analysis.label, analysis.main
    shown, min_cell = ShownAssessment(assessment, settings.open_parts, settings.min_cell), settings.min_cell
    hidden = hospitals_to_hide(analysis.own_patients, settings.open_parts.index(assessment.judged_on), min_cell)
    pooled, by_hospital = populations(analysis, hidden)
    # With a single part, the subgroups count the very patients of Table 1.
    doubled = features_with_hidden_cells(pooled) if len(overview.parts_with_patients) == 1 else set()
    notes = [*analysis.development.notes, *main.notes]
    if withheld := withheld_importance(analysis, pooled):
        notes.append(f"The importance of {', '.join(sorted(withheld))} is hidden: it would give away a count.")
    if analysis.explained and plan.caps_importance:
        notes.append(
            f"At each hospital, a feature's {min_cell - 1} largest SHAP values count as the next largest, so that a "
            "saved model cannot point to a patient. This understates rare findings."
        )
    threshold, cost = assessment.thresholds[label], circumstances.training(label)
    given: Literal["settings", "saved model"] = (
        "saved model" if plan.given_threshold and not settings.threshold else "settings"
    )
    (coefficients, fitted), metrics = regression(analysis), shown.metrics(label)
    kind = main.model.kind_for(study)
    return _with_patients(analysis, circumstances, kind, pooled, by_hospital)(
        model=label,
        predictors=int(main.estimates.beta[:, -len(main.model.design.estimated) :].any(axis=0).sum())
        if main.estimates
        else len(main.model.design.terms),
        threshold=threshold,
        threshold_from=None if threshold is None else assessment.threshold_from or given,
        metrics=metrics,
        judged_on=assessment.judged_on,
        timing=Timing(train_s=cost.seconds),
        traffic=cost.traffic,
        **{key: getattr(main, key) for key in ("rounds", "selected", "privacy", "ridge")},
        losses=_losses(analysis, label),
        comparisons={
            name: _comparison(analysis, shown, name, circumstances.training(name))
            for name in list(assessment.measured)[1:]
        },
        subgroups=(subgroups := shown.subgroups(subgroups_naming(study, doubled))),
        over_time=over_time(analysis, subgroups),
        by_hospital=shown.by_hospital(hidden),
        cross_validation=cross_validation(analysis.development.folds, min_cell),
        explanation=explanation(analysis, withheld),
        notes=tuple(notes),
        **_warnings(
            analysis,
            regression_cautions(analysis, coefficients, fitted),
            has_sample_size=bool(fitted and fitted.sample_size),
        ),
        coefficients=coefficients,
        regression=fitted,
        bootstrap=bootstrap_results(analysis, metrics["train"], circumstances.costs.get(BOOTSTRAP, Cost())),
        updating=updating(analysis),
        shapes=main.model.design.shapes,
    )
