"""One run from end to end: agree the plan, train, judge, explain, publish."""

import time
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
from flwr.serverapp import Grid

from common.columns import columns_of
from common.command import log
from common.errors import ConsiliumError
from common.files import write_atomically
from common.plan import Plan
from common.policy import Policy, Reason
from common.predictors import ClinicalScore, SavedModel
from common.questions.kinds import PARTS, Part
from common.questions.preparation import Census
from common.questions.session import Finish
from common.settings import Candidate
from common.values import Array, Value
from server.assessment import Assessment, Contender
from server.checkpoint import CHECKPOINT_FILE, Checkpoint
from server.cross_validation import cross_validate
from server.explanation import explain
from server.federation import Federation
from server.fitting import Fitted
from server.job import Job, Outcome
from server.preparation import Prepared, drifting_columns, pooled_spread, prepare, too_often_missing
from server.publication.cautions import sample_size_cautions
from server.publication.cells import withheld_rows
from server.publication.population import describe, patient_flow
from server.results import RESULTS_FILE, Comparison, Results, StudyFacts, Timing, Traffic
from server.roster import Declined, HospitalLost, Roster, refusal_error
from server.training import load_algorithms, train

_PACKAGES = ("consilium", "flwr", "numpy", "torch", "shap")


class Trained(Value):
    fitted: Fitted
    train_s: float = 0.0
    traffic: Traffic = Traffic()


def agree_plan(job: Job, policies: dict[str, Policy]) -> Plan:
    """The strictest `min_cell` applies. Hospitals check their own policy too; this names every objection at once."""
    settings = job.settings.model_copy(
        update={"min_cell": max(job.settings.min_cell, *(policy.min_cell for policy in policies.values()))}
    )
    plan = Plan(study=job.study, roster=dict(job.roster), settings=settings, own_results=True)
    needed = settings.needs_own_results or 1 in plan.group_sizes()
    if not needed and not all(policy.own_results for policy in policies.values()):
        plan = plan.model_copy(update={"own_results": False})
    objections: dict[str, Reason] = {name: reason for name, p in policies.items() if (reason := p.objection(plan))}
    if objections:
        raise refusal_error(objections)
    return plan


class Run:
    def __init__(self, grid: Grid, job: Job) -> None:
        load_algorithms(job.settings)
        self._job, self._roster = job, Roster(grid, job.roster, job.wait_s, forgetful=job.forgetful)
        job.progress("waiting for the hospitals", 0, 0)
        plan = agree_plan(job, self._roster.policies())
        self._started = time.perf_counter()
        self._checkpoint = Checkpoint(None if job.simulated else job.out / CHECKPOINT_FILE, plan.digest())
        if self._checkpoint.resumed:
            log.info("Resuming run %s.", self._checkpoint.run)
        job.progress("hospitals are reading their data", 0, 0)
        self._roster.begin(self._checkpoint.run, plan, self._checkpoint.data_tags)
        self._checkpoint.data_tags = self._roster.data_tags
        self.everyone = Federation(self._roster, job.progress)
        self._trainers = self.everyone.among(plan.hospitals("train"))
        self._study, self._settings = plan.study, plan.settings
        self._parts: tuple[Part, ...] = PARTS[1:] if plan.settings.private else PARTS
        self._notes: list[str] = []
        self._warnings: list[str] = []

    def _train(self, federation: Federation, prepared: Prepared, candidate: Candidate, label: str) -> Trained:
        def timed() -> Trained:
            start, before = time.perf_counter(), asdict(self._roster.traffic)
            fitted = train(federation, prepared, candidate, self._checkpoint, label)
            traffic = {name: count - before[name] for name, count in asdict(self._roster.traffic).items()}
            return Trained(fitted=fitted, train_s=time.perf_counter() - start, traffic=Traffic(**traffic))

        return self._checkpoint.step(label, Trained, timed)

    def train_candidates(self) -> dict[str, Trained]:
        if saved := self._job.saved:
            return {saved.label: Trained(fitted=Fitted(model=saved.model, rounds=0))}
        prepared = prepare(self._trainers, self._parts[0])
        if dropped := sorted(too_often_missing(self._trainers, prepared)):
            names = ", ".join(self._study.features[index].name for index in dropped)
            self._notes.append(f"Left out as missing in over {self._study.max_missing:.0%} of patients: {names}.")
        candidates = self._settings.candidates.items()
        return {label: self._train(self._trainers, prepared, candidate, label) for label, candidate in candidates}

    def _train_alone(self, candidate: Candidate) -> dict[str, Trained]:
        trained = {}
        for name in self._trainers.hospitals:
            alone = self._trainers.among([name])
            try:
                trained[f"{name} alone"] = self._train(alone, prepare(alone), candidate, f"{name} alone")
            except (HospitalLost, Declined):
                raise
            except ConsiliumError as error:
                self._notes.append(f"{name} cannot train a model alone. {error}")
        return trained

    def _contenders(self, trained: dict[str, Trained]) -> dict[str, Contender]:
        two_classes, saved = len(self._study.classes) == 2, self._job.saved
        threshold = (self._settings.threshold or (saved.threshold if saved else None)) if two_classes else None
        models = {label: one.fitted.model for label, one in trained.items()} | dict(self._job.baselines)
        contenders = {label: Contender(model, threshold) for label, model in models.items()}
        for name, score in self._study.scores.items() if two_classes else ():
            label = score.label if score.label not in contenders else f"{score.label} (score {name})"
            contenders[label] = Contender(ClinicalScore(name=name), score.high_risk_from)
        return contenders

    def _comparison(self, assessment: Assessment, label: str, trained: Trained | None) -> Comparison:
        kind: Literal["model", "score", "local", "baseline"] = "baseline" if label in self._job.baselines else "score"
        cost: dict[str, Any] = {}
        if trained:
            kind = "model" if label in self._settings.candidates else "local"
            cost = {"train_s": trained.train_s, "traffic": trained.traffic, "losses": trained.fitted.losses}
        return Comparison(
            kind=kind,
            threshold=assessment.thresholds[label],
            metrics=assessment.metrics(label),
            versus=assessment.versus(label),
            matched=assessment.matched(label),
            **cost,
        )

    def complete(self) -> Outcome:
        job, everyone, settings, parts = self._job, self.everyone, self._settings, self._parts
        census = everyone.total(Census(parts=parts)).classes
        if not census.any():
            raise ConsiliumError("No patient is left to judge a model on. Check the study's exclusions and the split.")
        spread = pooled_spread(everyone, parts)
        if drifting := drifting_columns(everyone, parts, spread):
            self._warnings.append(
                f"At some hospital the mean is far from the others' for: {', '.join(drifting)}. "
                "That may be a wrong unit; its operator has been told."
            )
            log.warning("%s", self._warnings[-1])

        trained = self.train_candidates()
        label, main = next(iter(trained.items()))
        model, candidate = main.fitted.model, settings.candidates.get(label)
        if candidate and settings.local_baselines:
            trained |= self._train_alone(candidate)
        folds = cross_validate(self._trainers, candidate, self._checkpoint) if candidate and settings.folds else None

        job.progress("judging", 0, 0)
        by_part = dict(zip(parts, census, strict=True))
        contenders = self._contenders(trained)
        assessment = Assessment(everyone, contenders, by_part)
        each = everyone.plan.own_results and len(everyone.hospitals) > 1
        own = {name: sums.classes for name, sums in everyone.each(Census(parts=parts)).items()} if each else {}
        hidden = _hospitals_to_hide(own, parts.index(assessment.judged_on), settings.min_cell)
        pooled, by_hospital = describe(everyone, parts, spread, census, own, hidden)

        explanation = None
        if settings.explain.patients:
            job.progress("explaining", 0, 0)
            part = next(part for part, counts in by_part.items() if counts.any())
            holders = everyone if part == "test" else self._trainers
            explanation = explain(holders, model, part, int(by_part[part].sum()))

        training = by_part.get("train") if candidate else None
        cautions = sample_size_cautions(
            training, len(model.columns), assessment.judged_on, by_part[assessment.judged_on]
        )
        threshold, study = assessment.thresholds[label], self._study
        given: Literal["settings", "saved model"] = (
            "saved model" if job.saved and not settings.threshold else "settings"
        )
        results = Results(
            run=self._checkpoint.run,
            study=StudyFacts(
                **{key: getattr(study, key) for key in ("name", "description", "synthetic", "digest", "classes")},
                units={feature.name: feature.unit for feature in study.features if feature.unit},
            ),
            settings=settings,
            hospitals={name: member.role for name, member in job.roster.items()},
            own_results=everyone.plan.own_results,
            simulated=job.simulated,
            versions={package: version(package) for package in _PACKAGES},
            model=label,
            predictors=len(model.columns),
            threshold=threshold,
            threshold_from=None if threshold is None else assessment.threshold_from or given,
            metrics=assessment.metrics(label),
            judged_on=assessment.judged_on,
            traffic=main.traffic,
            **{key: getattr(main.fitted, key) for key in ("rounds", "losses", "coefficients", "selected", "privacy")},
            comparisons={name: self._comparison(assessment, name, trained.get(name)) for name in list(contenders)[1:]},
            subgroups=assessment.subgroups(),
            by_hospital=assessment.by_hospital(hidden) if each else None,
            cross_validation=folds,
            explanation=explanation,
            flow=None if settings.private or pooled.n is None else patient_flow(everyone, pooled.n),
            patients=pooled,
            patients_by_hospital=by_hospital,
            notes=(*self._notes, *main.fitted.notes),
            warnings=(*self._warnings, *cautions),
            timing=Timing(train_s=main.train_s, total_s=time.perf_counter() - self._started),
        )
        names = tuple(column.name for column in columns_of(study.features))
        inputs = tuple(names[place] for place in model.columns)
        self._publish(results, SavedModel(label=label, study=study, threshold=threshold, inputs=inputs, model=model))
        return Outcome(results, {name: assessment.metrics(name, 1) for name in contenders} if job.simulated else {})

    def _publish(self, results: Results, saved: SavedModel) -> None:
        """results.json comes last: once it is there, the run is finished."""
        out = self._job.out
        saved.write(out / "model")
        self._roster.tell(Finish(model=saved))
        if self._job.report:
            from server.report import write_report

            self._job.progress("writing the report", 0, 0)
            write_report(results, out)
        write_atomically(out / RESULTS_FILE, results.model_dump_json(indent=1))
        self._checkpoint.remove()


def _hospitals_to_hide(own: dict[str, Array], judged: int, min_cell: int) -> dict[str, bool]:
    """One decision for Table 1's outcomes and for each hospital's performance, since either would undo the other's."""
    if not own:
        return {}
    table = np.array([[*counts[judged], *(counts.sum(axis=0) - counts[judged])] for counts in own.values()])
    tiny = withheld_rows(table.sum(axis=1, keepdims=True), min_cell)
    return dict(zip(own, withheld_rows(table, min_cell, tiny).tolist(), strict=True))
