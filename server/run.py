"""One run from end to end: agree the plan, then ask, then hide, then draw."""

import time
from functools import partial

from flwr.serverapp import Grid

from common.analysis.analyse import JUDGING, Analysis, analyse
from common.analysis.bootstrap import BOOTSTRAP
from common.analysis.description import Description
from common.analysis.training import load_algorithms
from common.command import log
from common.errors import NoFit
from common.files import write_atomically
from common.protocol.plan import Plan
from common.protocol.policy import Policy
from common.protocol.shared_values import SharedValues
from server.federation.checkpoint import CHECKPOINT_FILE, Checkpoint
from server.federation.exchange import CoordinatorExchange
from server.federation.messenger import Messenger
from server.job import FinishedRun, Job
from server.publication.publish import Circumstances, publish, publish_description, unhidden_metrics
from server.results import RESULTS_FILE, Cost, Results, Timing


def agree_plan(job: Job, policies: dict[str, Policy]) -> Plan:
    """The strictest `min_cell` applies. A hospital whose policy forbids the plan refuses it, and logs that."""
    settings = job.settings.model_copy(
        update={"min_cell": max(job.settings.min_cell, *(policy.min_cell for policy in policies.values()))}
    )
    plan = Plan(
        study=job.study,
        roster=dict(job.roster),
        settings=settings,
        own_results=True,
        saved=job.saved,
        baselines=dict(job.baselines),
    )
    needed = settings.needs_own_results or 1 in plan.group_sizes()
    if not needed and not all(policy.own_results for policy in policies.values()):
        plan = plan.model_copy(update={"own_results": False})
    return plan


def open_run(grid: Grid, job: Job) -> CoordinatorExchange:
    """Returns once every hospital has accepted the plan and read its data."""
    load_algorithms(job.settings)
    job.progress("waiting for the hospitals", 0, 0)
    messenger = Messenger(grid, job.roster, job.wait_s)
    messenger.attendance.gather(time.monotonic() + job.wait_s)
    plan = agree_plan(job, messenger.attendance.policies)
    checkpoint = Checkpoint(None if job.simulated else job.out / CHECKPOINT_FILE, plan.digest())
    if checkpoint.load():
        log.info("Resuming run %s.", checkpoint.run)
    shared = SharedValues(plan.roster, stateless_hospitals=job.stateless_hospitals)
    warn = partial(log.debug if job.simulated else log.warning, "%s")
    exchange = CoordinatorExchange(plan, messenger, shared, checkpoint, job.progress, warn)
    job.progress("hospitals are reading their data", 0, 0)
    exchange.roster.open()
    return exchange


def _analysis(exchange: CoordinatorExchange) -> Analysis | Description:
    try:
        return analyse(exchange)
    except NoFit:
        exchange.checkpoint.remove()  # Resuming would end the same way.
        raise
    finally:
        exchange.checkpoint.write()


def complete_run(grid: Grid, job: Job) -> FinishedRun:
    exchange = open_run(grid, job)
    analysis = _analysis(exchange)
    trained_at = time.perf_counter() - sum(exchange.costs.get(stage, Cost()).seconds for stage in (JUDGING, BOOTSTRAP))
    circumstances = Circumstances(exchange.checkpoint.run, job.simulated, exchange.costs, job.stateless_hospitals)
    results = (
        publish(analysis, circumstances)
        if isinstance(analysis, Analysis)
        else publish_description(analysis, circumstances)
    )

    def timed() -> Results:
        now, train_s = time.perf_counter(), results.timing.train_s
        timing = Timing(train_s=train_s, after_training_s=now - trained_at, total_s=now - exchange.started)
        return results.model_copy(update={"timing": timing})

    saved = analysis.saved_model()
    exchange.roster.send_final_model(saved)
    if saved:
        saved.write(job.out / "model")
    if job.report:
        from server.report import write_report

        job.progress("writing the report", 0, 0)
        write_report(timed(), job.out)
    # This comes last: once it is there, the run is finished.
    results = timed()
    write_atomically(job.out / RESULTS_FILE, results.model_dump_json(indent=1))
    exchange.checkpoint.remove()
    return FinishedRun(results, unhidden_metrics(analysis) if job.simulated and isinstance(analysis, Analysis) else {})
