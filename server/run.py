"""One run from end to end: agree the plan, survey the patients, train, judge, publish."""

import time
from dataclasses import replace

from flwr.serverapp import Grid

from common.analysis.development import Development, Trained
from common.analysis.federation import Federation
from common.analysis.preparation import overview_of
from common.analysis.training import load_algorithms
from common.command import log
from common.files import write_atomically
from common.models.predictors import Model, SavedModel, input_names
from common.protocol.plan import Plan
from common.protocol.policy import Policy
from common.protocol.questions.session import Finish
from server.federation.checkpoint import CHECKPOINT_FILE, Checkpoint
from server.federation.roster import Roster
from server.findings import gather_findings
from server.job import FinishedRun, Job
from server.publication.cautions import drift_caution
from server.results import RESULTS_FILE, Results, Timing


def agree_plan(job: Job, policies: dict[str, Policy]) -> Plan:
    """The strictest `min_cell` applies. A hospital whose policy forbids the plan refuses it, and logs that."""
    settings = job.settings.model_copy(
        update={"min_cell": max(job.settings.min_cell, *(policy.min_cell for policy in policies.values()))}
    )
    plan = Plan(study=job.study, roster=dict(job.roster), settings=settings, own_results=True)
    needed = settings.needs_own_results or 1 in plan.group_sizes()
    if not needed and not all(policy.own_results for policy in policies.values()):
        plan = plan.model_copy(update={"own_results": False})
    return plan


class Run:
    def __init__(self, grid: Grid, job: Job) -> None:
        load_algorithms(job.settings)
        self._job, self._roster = job, Roster(grid, job.roster, job.wait_s, stateless_hospitals=job.stateless_hospitals)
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
        self._development = Development(self.everyone.among(plan.hospitals("train")), self._checkpoint)

    def train_candidates(self) -> dict[str, Trained]:
        self._development.train_candidates()
        return self._development.trained

    def complete(self) -> FinishedRun:
        overview = overview_of(self.everyone)
        if overview.drifting and not self._job.simulated:  # Early, so that a long run can be stopped.
            log.warning("%s", drift_caution(overview))
        if self._job.saved:
            self._development.adopt(self._job.saved)
        else:
            self._development.train_candidates()
            self._development.retrain()
        trained_at = time.perf_counter()
        outcome = gather_findings(self._checkpoint.run, self._job, self.everyone, overview, self._development)

        def timed() -> Results:
            now, train_s = time.perf_counter(), outcome.results.timing.train_s
            timing = Timing(train_s=train_s, after_training_s=now - trained_at, total_s=now - self._started)
            return outcome.results.model_copy(update={"timing": timing})

        self._hand_out(outcome.results, self._development.trained[outcome.results.model].fitted.model)
        if self._job.report:
            from server.report import write_report

            self._job.progress("writing the report", 0, 0)
            write_report(timed(), self._job.out)
        # This comes last: once it is there, the run is finished.
        results = timed()
        write_atomically(self._job.out / RESULTS_FILE, results.model_dump_json(indent=1))
        self._checkpoint.remove()
        return replace(outcome, results=results)

    def _hand_out(self, results: Results, model: Model) -> None:
        study = self._job.study
        inputs = input_names(model, study)
        saved = SavedModel(label=results.model, study=study, threshold=results.threshold, inputs=inputs, model=model)
        saved.write(self._job.out / "model")
        self._roster.tell(Finish(model=saved))
