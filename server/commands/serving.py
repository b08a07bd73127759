"""Coordinating the hospitals that are enrolled in a network folder."""

from dataclasses import replace
from functools import partial

from flwr.serverapp import Grid

from common.addresses import address_in_force
from common.command import log
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.privacy.lanes import MAX_HOSPITALS
from common.protocol.certificates import Identity, check_issued, has_expired, to_text
from common.protocol.invitation import invited_name
from common.protocol.plan import Member
from common.protocol.safe_bounds import require_safe_bounds
from server.app import coordinate
from server.commands import terminal
from server.commands.configuration import ServerConfig
from server.commands.proposing import await_approval
from server.federation.attendance import HospitalLost
from server.federation.checkpoint import CHECKPOINT_FILE
from server.federation.enrolment import Authority
from server.federation.grid import GrpcGrid
from server.federation.messenger import Declined
from server.job import Job, claimed


def check_roster_size(count: int) -> None:
    if count > MAX_HOSPITALS:
        raise ConsiliumError(f"A run takes at most {MAX_HOSPITALS} hospitals, and this one has {count}.")


def job_for(config: ServerConfig, *, can_wait: bool = False, earlier: Job | None = None) -> Job:
    """With the study, model and settings of an `earlier` job, whatever has become of their files."""
    authority = Authority(config.network)
    authority.settings()
    study, saved = (earlier.study, earlier.saved) if earlier else config.study_and_model()
    enrolled = authority.members()
    names = sorted({*(enrolled if config.hospitals is None else config.hospitals), *config.test_hospitals})
    check_roster_size(len(names))
    authority.require(names)
    only_judges = saved and not config.update
    testers = names if only_judges else config.test_hospitals
    if not names or (not only_judges and set(names) == set(testers)):
        raise ConsiliumError("No hospital is left to train. Invite some with `python -m server invite`.")
    invited = tuple(name for name in names if invited_name(enrolled[name]))
    for name in names:
        if name in invited and (has_expired(enrolled[name]) or not can_wait):
            state = (
                "its invitation has expired. Invite it again" if can_wait else "this run cannot wait. Let it join first"
            )
            raise ConsiliumError(f"{name} has not joined, and {state}, or run `python -m server remove {name}`.")
        check_issued(enrolled[name], authority.certificate())
    roster = {
        name: Member(role="test" if name in testers else "train", certificate=to_text(enrolled[name]))
        for name in names
        if name not in invited
    }
    settings = earlier.settings if earlier else config.settings(test_hospitals=bool(testers))
    check_run_size(study, settings)
    require_safe_bounds(study, settings, saved)
    return Job(study, settings, roster, config.out, config.wait_s, saved, invited=invited)


def run_and_report(grid: Grid, job: Job) -> None:
    try:
        with terminal.progress_bar() as progress:
            outcome = coordinate(grid, replace(job, progress=progress))
    except HospitalLost, Declined, KeyboardInterrupt:
        if (job.out / CHECKPOINT_FILE).exists():
            log.info("The work so far is saved. To resume, run the same command with out=%s", job.out)
        raise
    terminal.print_results(outcome.results, job.out)


def serve(config: ServerConfig) -> None:
    job, authority = job_for(config, can_wait=config.approval_s > 0), Authority(config.network)
    current_job = partial(job_for, config, can_wait=True, earlier=job)
    file, identity = authority.settings(), Identity.read(authority.folder)
    listen = address_in_force("CONSILIUM_LISTEN", file.listen)
    with (
        claimed(job.out),
        GrpcGrid(identity, listen, authority.is_enrolled, file.keepalive_s, authority.redeem) as grid,
    ):
        log.info("Listening on %s for %s.", listen, ", ".join(sorted([*job.roster, *job.invited])))
        run_and_report(
            grid, await_approval(grid, authority, current_job, config.approval_s) if config.approval_s else job
        )
