"""From a run's trained models to its `Results`."""

import sys
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from common.analysis.development import Development, Trained
from common.analysis.evaluation.assessment import Assessment, Contender
from common.analysis.explanation import explain
from common.analysis.federation import Federation
from common.analysis.preparation import Overview
from common.models.predictors import ClinicalScore, named_shapes
from common.protocol.questions.preparation import Census
from common.values import Array
from server.job import FinishedRun, Job
from server.publication.by_products import features_with_hidden_cells, shown_losses, subgroups_naming
from server.publication.cautions import cautions, driven_by_extremes, miscalibration
from server.publication.cells import withheld_rows
from server.publication.inputs import blank_everywhere, input_cautions
from server.publication.population import describe, features_with_small_cells, patient_flow
from server.results import Comparison, Loss, Results, StudyFacts, Timing

_PACKAGES = ("consilium", "flwr", "numpy", "torch", "xgboost" if sys.platform == "darwin" else "xgboost-cpu", "shap")


def _contenders(job: Job, trained: dict[str, Trained]) -> dict[str, Contender]:
    two_classes, saved = len(job.study.classes) == 2, job.saved
    threshold = (job.settings.threshold or (saved.threshold if saved else None)) if two_classes else None
    models = {label: one.fitted.model for label, one in trained.items()} | dict(job.baselines)
    contenders = {label: Contender(model, threshold) for label, model in models.items()}
    for name, score in job.study.scores.items() if two_classes else ():
        label = score.label if score.label not in contenders else f"{score.label} (score {name})"
        contenders[label] = Contender(ClinicalScore(name=name), score.high_risk_from)
    return contenders


def _comparison(
    job: Job, assessment: Assessment, label: str, trained: Trained | None, losses: tuple[Loss, ...]
) -> Comparison:
    kind: Literal["model", "score", "local", "baseline"] = "baseline" if label in job.baselines else "score"
    cost: dict[str, Any] = {}
    if trained:
        kind = "model" if label in job.settings.candidates else "local"
        cost = {"train_s": trained.train_s, "traffic": trained.traffic}
    return Comparison(
        kind=kind,
        threshold=assessment.thresholds[label],
        metrics=assessment.metrics(label),
        versus=assessment.versus(label),
        matched=assessment.matched(label),
        losses=losses,
        **cost,
    )


def _hospitals_to_hide(own: dict[str, Array], judged: int, min_cell: int) -> dict[str, bool]:
    """One decision for Table 1's outcomes and for each hospital's performance, since either would undo the other's."""
    if not own:
        return {}
    table = np.array([[*counts[judged], *(counts.sum(axis=0) - counts[judged])] for counts in own.values()])
    tiny = withheld_rows(table.sum(axis=1, keepdims=True), min_cell)
    return dict(zip(own, withheld_rows(table, min_cell, tiny).tolist(), strict=True))


def gather_findings(
    run: str, job: Job, everyone: Federation, overview: Overview, development: Development
) -> FinishedRun:
    plan, trained, parts = everyone.plan, development.trained, tuple(overview.census)
    study, settings = plan.study, plan.settings
    label, main = next(iter(trained.items()))
    model, contenders = main.fitted.model, _contenders(job, trained)

    job.progress("judging", 0, 0)
    assessment = Assessment(everyone, contenders, overview.census)
    each = plan.own_results and len(everyone.hospitals) > 1
    own = {name: sums.classes for name, sums in everyone.each(Census(parts=parts)).items()} if each else {}
    hidden = _hospitals_to_hide(own, parts.index(assessment.judged_on), settings.min_cell)
    pooled, by_hospital = describe(everyone, overview, own, hidden)

    # With a single part, the subgroups count the very patients of Table 1.
    same_patients = sum(counts.any() for counts in overview.census.values()) == 1
    subgroups = assessment.subgroups(
        subgroups_naming(study, features_with_hidden_cells(pooled)) if same_patients else ()
    )

    explanation, notes = None, [*development.notes, *main.fitted.notes]
    if settings.explain.patients:
        job.progress("explaining", 0, 0)
        part = next(part for part, counts in overview.census.items() if counts.any())
        holders = everyone if part == "test" else everyone.among(plan.hospitals("train"))
        patients, withheld = int(overview.census[part].sum()), set[str]()
        if main.fitted.coefficients:  # A flag's importance, over its coefficient, is a function of its count.
            withheld = features_with_hidden_cells(pooled) | features_with_small_cells(holders, part, patients)
            withheld &= {feature.name for feature in study.features if feature.kind != "number"}
        if withheld:
            notes.append(f"The importance of {', '.join(sorted(withheld))} is hidden: it would give away a count.")
        explanation = explain(holders, model, part, patients, withheld)

    # A local model's losses are of one hospital's patients, whose counts may be hidden.
    losses = {
        name: shown_losses(one.fitted.losses, overview.census, settings.min_cell)
        for name, one in trained.items()
        if name == label or name in settings.candidates
    }
    threshold = assessment.thresholds[label]
    given: Literal["settings", "saved model"] = "saved model" if job.saved and not settings.threshold else "settings"
    is_miscalibrated = any(miscalibration(assessment.held_out(), study.classes, factor=1.2))
    miscalibrated, is_saved = miscalibration(assessment.held_out(), study.classes), job.saved is not None
    alarms = (*main.fitted.alarms, *miscalibrated, *blank_everywhere(study, overview, model, is_saved=is_saved))
    results = Results(
        run=run,
        study=StudyFacts(
            **{key: getattr(study, key) for key in ("name", "description", "synthetic", "digest", "classes")},
            outcome=study.outcome.column,
            units={feature.name: feature.unit for feature in study.features if feature.unit},
        ),
        settings=settings,
        hospitals={name: member.role for name, member in plan.roster.items()},
        own_results=plan.own_results,
        simulated=job.simulated,
        versions={package: version(package) for package in _PACKAGES},
        model=label,
        predictors=len(model.columns),
        threshold=threshold,
        threshold_from=None if threshold is None else assessment.threshold_from or given,
        metrics=assessment.metrics(label),
        judged_on=assessment.judged_on,
        timing=Timing(train_s=main.train_s),
        traffic=main.traffic,
        **{key: getattr(main.fitted, key) for key in ("rounds", "coefficients", "selected", "privacy", "ridge")},
        losses=losses[label],
        comparisons={
            name: _comparison(job, assessment, name, trained.get(name), losses.get(name, ()))
            for name in list(contenders)[1:]
        },
        subgroups=subgroups,
        by_hospital=assessment.by_hospital(hidden) if each else None,
        cross_validation=development.folds,
        explanation=explanation,
        flow=None if settings.private or pooled.n is None else patient_flow(everyone, pooled.n),
        patients=pooled,
        patients_by_hospital=by_hospital,
        notes=tuple(notes),
        warnings=(
            *alarms,
            *input_cautions(study, overview, model, settings.min_cell, is_saved=is_saved),
            *driven_by_extremes(
                study, overview, main.fitted.weighted_deviations, settings.min_cell, fits_badly=is_miscalibrated
            ),
            *cautions(overview, len(model.columns), assessment.judged_on, threshold),
        ),
        alarms=alarms,
        shapes=named_shapes(model, study),
    )
    return FinishedRun(results, {name: assessment.metrics(name, 1) for name in contenders} if job.simulated else {})
